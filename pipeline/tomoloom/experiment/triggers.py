"""The `schedule:` and `watch:` blocks of an experiment, which `tomoloom serve` acts on."""

from pathlib import Path, PurePath
from typing import Literal, Self
from zoneinfo import available_timezones

from pydantic import Field, PositiveInt, field_validator, model_validator

from tomoloom.base.text import closest
from tomoloom.plugin.params import Params

_CRON_FIELDS = 5  # libraries disagree on what a sixth means


class Schedule(Params):
    """When `tomoloom serve` runs the experiment. With `watch`, the scans that have arrived wait until then.

    Without `watch`, each result goes to `DIR/NAME/DATE_TIME`. These folders share unchanged steps through hard links,
    and you can delete any of them. If runs were missed while the service was stopped or busy, it makes up for the last
    one. `tomoloom check` has Prefect check the `cron` line.
    """

    cron: str | None = None
    """Minute, hour, day, month and weekday, as in "0 2 * * *"."""
    interval_s: float | None = Field(None, ge=1, le=1e9)
    """The time from one run to the next."""
    timezone: str | None = None
    """The time zone of `cron`, such as Europe/Oslo. By default it is the machine's."""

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
    the service can see. If the scan is a folder, all files in it count. If it is a file that is the only scan in its
    subfolder, all files in that subfolder count. Otherwise the file counts, with the files whose names start like it.
    If the service has seen a folder fill with pauses, it waits twice as long as the longest pause, but at most 12 times
    `settle_s`. Hidden names, endings such as `.part` and `.tmp`, and empty folders are ignored. So it is safest to copy
    a scan under such a name, and then rename it.

    A copy can stall for longer than any `settle_s`. A single file that is cut short fails to open, but a folder of
    images does not say how many belong to it. So that number must come from the angles (their `count`, a list, or the
    scanner's file) or from `images`. Until all images have arrived, the scan's status is `error`.

    Scans are never moved or changed. New ones are noticed within about a second. Judged ones are checked a few at a
    time, so among thousands it can take minutes or hours to notice that one was overwritten.

    - A scan that changes while it runs gets no verdict, and is taken again once it has settled.
    - A judged scan that is touched, copied again with the same bytes, archived or deleted keeps its verdict in the
      index.
    - A judged scan that gains files, such as darks that came late, is judged again in the same folder.
    - A judged scan that is overwritten gets a new folder, and the index marks the earlier result `replaced`. A `fail`
      or a `review` is never replaced by a scan of fewer files.
    - A scan with bad input is tried again when it changes. It is also tried again at the service's next start, if the
      experiment, `--memory`, tomoloom or a file that it lacked has changed by then.
    """

    folder: Path
    """The folder in which scans arrive."""
    pattern: str = "*"
    """The files or folders in it that are scans, such as "*.h5" or "*/*.xtekct"."""
    settle_s: float = Field(10, gt=0)
    """A scan has arrived when none of its files has changed for this long."""
    images: PositiveInt | Literal["any"] | None = None
    """How many projections or slices a whole scan has. A copy may stall, so a folder of images gets no verdict unless
    this or its angles give the number. `any` relies on `settle_s` alone."""

    @field_validator("pattern")
    @classmethod
    def _inside(cls, pattern: str) -> str:
        if not pattern or PurePath(pattern).is_absolute() or ".." in PurePath(pattern).parts:
            raise ValueError("it must name something inside `folder`")
        return pattern
