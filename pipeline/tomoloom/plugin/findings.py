"""What `Stage.summarize` is given about the cases of a sweep, and what it returns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tomoloom.base.text import text_of
from tomoloom.plugin.facts import Chart, Note, Value
from tomoloom.plugin.scene import Scene

Label = str | int | float
Coordinates = dict[str, Label]


@dataclass(frozen=True)
class Case:
    coordinates: Coordinates
    """Its choice on each axis of the sweep."""
    scene: Scene
    stage: Any
    """The summarizing stage, with this case's parameters."""
    seconds: Mapping[str, float]
    """What each step took when it was computed, by id."""


@dataclass(frozen=True)
class Table:
    """It is also written as a CSV file. A cell is text, a number, a Value or None."""

    title: str
    rows: Sequence[Mapping[str, Any]]
    caption: str = ""
    answer: str = ""
    """If its first row is the one to choose, the sentences that say so. They head the report."""


Findings = dict[str, Table | Chart | Value | Note]


def is_repeat(axis: str) -> bool:
    """Seeds and input files repeat a trial. All other axes make its setting."""
    return axis.rpartition(".")[2] in ("seed", "path")


def by_setting(cases: Iterable[Case]) -> list[tuple[Coordinates, list[Case]]]:
    """Each setting, with its cases: those that differ only in their seed or input file."""
    groups: dict[tuple[tuple[str, Label], ...], list[Case]] = {}
    for case in cases:
        setting = tuple((axis, label) for axis, label in case.coordinates.items() if not is_repeat(axis))
        groups.setdefault(setting, []).append(case)
    return [(dict(setting), group) for setting, group in groups.items()]


def caption(coordinates: Mapping[str, Label]) -> str:
    """Such as `tv, photons 1000`. A word stands alone, and a number follows the name of its parameter."""
    parts = []
    for axis, label in coordinates.items():
        if isinstance(label, str) and not label[:1].isdigit():
            parts.append(label)
        else:
            parameter = axis.rpartition(".")[2]
            parts.append(f"{parameter} {text_of(label)}")
    return ", ".join(parts)
