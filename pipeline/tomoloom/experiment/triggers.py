"""The `schedule:` and `watch:` blocks of an experiment, which `tomoloom serve` acts on."""

from pathlib import Path, PurePath
from typing import Literal, Self
from zoneinfo import available_timezones

from pydantic import Field, PositiveInt, field_validator, model_validator

from tomoloom.base.text import closest
from tomoloom.plugin.params import Params

_CRON_FIELDS = 5  # libraries disagree on what a sixth means


class Schedule(Params):
    """When `tomoloom serve` runs the experiment. With `watch`, the scans that have arrived wait for it.

    Without `watch`, each result goes to `DIR/NAME/DATE_TIME`. These share unchanged steps through hard links, and any
    of them can be deleted. Of the runs that were missed while the service was stopped or busy, the last is made up.
    """

    cron: str | None = None
    """Minute, hour, day, month and weekday, as in "0 2 * * *"."""
    interval_s: float | None = Field(None, ge=1, le=1e9)
    """The time from one run to the next."""
    timezone: str | None = None
    """That of `cron`, such as Europe/Oslo. By default, the machine's."""

    @field_validator("cron")
    @classmethod
    def _five_fields(cls, cron: str | None) -> str | None:
        """Prefect, which follows the schedule, checks the rest."""
        if cron and not cron.startswith("@") and len(cron.split()) != _CRON_FIELDS:
            raise ValueError('wrong number of fields: give minute, hour, day, month and weekday, as in "0 2 * * *"')
        return cron

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, zone: str | None) -> str | None:
        if zone and zone not in available_timezones():
            meant = closest(zone, available_timezones())
            advice = f"Did you mean `{meant}`?" if meant else "Write it like Asia/Tokyo."
            raise ValueError(f"there is no zone {zone}. {advice}")
        return zone

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.cron is None) == (self.interval_s is None):
            raise ValueError("give either `cron` or `interval_s`")
        return self


class Watch(Params):
    """Each scan that arrives becomes the path of `read`, and gets a result folder of its own.

    A scan is taken when none of its files has changed for `settle_s`, and none is open for writing in a process that
    the service can see. Its files are all of a folder; for a file that is alone in its subfolder, all of that
    subfolder; and otherwise the file and those whose names start like it. A folder that has been seen to fill with
    pauses gets twice the longest pause, up to 12 times `settle_s`. Hidden names, endings such as `.part` and `.tmp`,
    and empty folders are passed over. So it is safest to copy under such a name, and then rename.

    A copy can stall for longer than any `settle_s`, and a folder of images does not say how many belong to it. So that
    number must come from the angles (their `count`, a list, or the scanner's file) or from `images`. Until the rest
    arrives, the scan is an `error`.

    Scans are never moved or changed. New ones are seen within a second or so. Judged ones are looked at in turns, so
    among thousands, one that is overwritten may wait for minutes or hours.

    - A scan that changes while it runs gets no verdict, and is taken again once it has settled.
    - A judged scan that is touched, copied again with the same bytes, archived or deleted keeps its verdict in the
      index.
    - One that gains files, such as darks that came late, is judged again in the same folder.
    - One that is overwritten gets a new folder, and the index marks the earlier result `replaced`. A `fail` or a
      `review` is never replaced by a scan of fewer files.
    - A scan with bad input is tried again when it changes, and at a start after the experiment, `--memory`, tomoloom or
      a file that it lacked has changed.
    """

    folder: Path
    """Where scans arrive."""
    pattern: str = "*"
    """The files or folders in it that are scans, such as "*.h5" or "*/*.xtekct"."""
    settle_s: float = Field(10, gt=0)
    """A scan has arrived when none of its files has changed for this long."""
    images: PositiveInt | Literal["any"] | None = None
    """How many projections or slices a whole scan has. A folder of images gets no verdict unless this or its angles
    tell, since a copy may stall. `any` trusts `settle_s` alone."""

    @field_validator("pattern")
    @classmethod
    def _inside(cls, pattern: str) -> str:
        if not pattern or PurePath(pattern).is_absolute() or ".." in PurePath(pattern).parts:
            raise ValueError("it must name something inside `folder`")
        return pattern
