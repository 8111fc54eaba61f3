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
    """One case of a sweep, as `Stage.summarize` gets it."""

    coordinates: Coordinates
    """Its choice on each axis of the sweep."""
    scene: Scene
    """The scene after the summarizing step."""
    stage: Any
    """The summarizing stage, with this case's parameters."""
    seconds: Mapping[str, float]
    """The time that each step took when it was computed, by the step's id."""


@dataclass(frozen=True)
class Table:
    """A table for a sweep's report, which is also written as CSV. A cell is text, a number, a `Value` or None."""

    title: str
    rows: Sequence[Mapping[str, Any]]
    caption: str = ""
    answer: str = ""
    """Text for the head of the report. Give it if the first row is the setting to choose, and say why."""


Findings = dict[str, Table | Chart | Value | Note]
"""What `Stage.summarize` returns, by name."""


def is_repeat(axis: str) -> bool:
    """Seeds and input files repeat a trial. All other axes make its setting."""
    return axis.rpartition(".")[2] in ("seed", "path")


def by_setting(cases: Iterable[Case]) -> list[tuple[Coordinates, list[Case]]]:
    """The cases, grouped by setting. Cases have the same setting if they differ only in their seed or input file."""
    groups: dict[tuple[tuple[str, Label], ...], list[Case]] = {}
    for case in cases:
        setting = tuple((axis, label) for axis, label in case.coordinates.items() if not is_repeat(axis))
        groups.setdefault(setting, []).append(case)
    return [(dict(setting), group) for setting, group in groups.items()]


def caption(coordinates: Mapping[str, Label]) -> str:
    """A name for a case or a setting, such as `tv, photons 1000`. A number follows the name of its parameter."""
    parts = []
    for axis, label in coordinates.items():
        if isinstance(label, str) and not label[:1].isdigit():
            parts.append(label)
        else:
            parameter = axis.rpartition(".")[2]
            parts.append(f"{parameter} {text_of(label)}")
    return ", ".join(parts)
