"""Which step made each output, from what, and how long the output holds. docs/concepts.md states these rules.

Every output belongs to a subject: the object, its scan, the image or the labels. Each subject is made from the one
before it, so a step that replaces a subject retires what belongs to it and to those after it.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum

import xarray as xr


class Subject(IntEnum):
    NONE = 0
    TRUTH = 1
    DATA = 2
    IMAGE = 3
    LABELS = 4


MAIN_VARIABLES = {"truth": Subject.TRUTH, "data": Subject.DATA, "image": Subject.IMAGE, "labels": Subject.LABELS}
LEADING = {**MAIN_VARIABLES, "geometry": Subject.DATA, "model": Subject.DATA}
"""The names whose replacement retires others. A scan's geometry is as much a part of it as its data are."""
_OF_THE_IMAGE = ("std", "draws")


@dataclass(frozen=True, eq=False)
class Origin:
    """The step that made an output. All outputs of one step share one."""

    step: str = ""
    """Its id."""
    stage: str = ""
    """Its stage's name."""
    sources: Mapping[str, "Origin"] = field(default_factory=dict, repr=False)
    """The names that it asked for, each with the origin of what it got."""
    subject: Subject = Subject.NONE
    """What its outputs belong to, where their names do not tell."""

    def descends_from(self, other: "Origin") -> bool:
        """Whether it was made from an output of `other`, directly or through further steps."""
        waiting = list(self.sources.values())
        seen = set()
        while waiting:
            origin = waiting.pop()
            if origin is other:
                return True
            if origin not in seen:
                seen.add(origin)
                waiting.extend(origin.sources.values())
        return False


def subject_of(name: str, origin: Origin) -> Subject:
    if name in _OF_THE_IMAGE:
        return max(Subject.IMAGE, origin.subject)
    return LEADING.get(name, origin.subject)


def subject_of_step(gives: Iterable[str], sees: Mapping[str, Origin]) -> Subject:
    """The first subject that it gives; if it gives none, the last that it can have looked at."""
    given = [LEADING[name] for name in gives if name in LEADING]
    if given:
        return min(given)
    return max((subject_of(name, origin) for name, origin in sees.items()), default=Subject.NONE)


def outdated_by(leading: str, new: Origin, origins: Mapping[str, Origin], arrays: Collection[str]) -> set[str]:
    """The names that no longer hold once `new` has replaced one of the leading ones."""
    old = origins[leading]
    subject = LEADING[leading]
    is_correction = leading in new.sources or leading not in MAIN_VARIABLES
    if subject == Subject.DATA and not is_correction and _has_other_object(old, new, origins):
        subject = Subject.TRUTH

    subjects = {name: subject_of(name, origin) for name, origin in origins.items()}
    later = {name for name in origins if subjects[name] > subject}
    own = {name for name in origins if subjects[name] == subject}
    if not is_correction or subject == Subject.IMAGE:
        return later | own
    if subject == Subject.LABELS:  # the numbers that say how the labels were made still hold
        makers = _makers_of_labels(old)
        return {name for name in own if name in arrays or origins[name] not in makers}
    return later  # a corrected scan keeps its geometry, its flats and its center


def _makers_of_labels(last: Origin) -> list[Origin]:
    """The step that gave them, and each before it whose labels were edited on the way."""
    makers = [last]
    while edited := makers[-1].sources.get("labels"):
        makers.append(edited)
    return makers


def _has_other_object(old: Origin, new: Origin, origins: Mapping[str, Origin]) -> bool:
    """Whether the old scan was of the scene's `truth`, and the new one is not."""
    truth = origins.get("truth")
    if truth is None or new.descends_from(truth):
        return False
    return old is truth or old.descends_from(truth)


def table_of(name: str, array: xr.DataArray) -> str | None:
    """The table that an array is a column of: `defect_x_mm` along `defect` is one of the table `defect`."""
    if array.ndim == 1 and name.startswith(f"{array.dims[0]}_"):
        return str(array.dims[0])
    return None


def outdated_columns(
    given: Mapping[str, xr.DataArray], variables: Mapping[str, xr.DataArray], origins: Mapping[str, Origin]
) -> set[str]:
    """A step that gives one of a table's first columns again replaces all of it. Any other adds columns."""
    outdated = set()
    for table in {table_of(name, array) for name, array in given.items()} - {None}:
        columns = [name for name, array in variables.items() if table_of(name, array) == table]
        first_columns = [name for name in columns if origins[name] is origins[columns[0]]]
        if any(name in given for name in first_columns):
            outdated.update(columns)
    return outdated
