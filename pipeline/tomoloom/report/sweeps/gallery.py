"""The central slices of a sweep's cases, side by side."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from tomoloom.plugin.findings import caption, is_repeat
from tomoloom.report.pictures import Window, data_url, window_of
from tomoloom.report.thumbnails import as_png, central_slice
from tomoloom.results.comparison import Trial

_MOST_PICTURES = 36  # of noise, they take 5 MB


@dataclass(frozen=True)
class Picture:
    name: str
    """For its file."""
    caption: str
    png: bytes

    @property
    def url(self) -> str:
        return data_url(self.png)


@dataclass(frozen=True)
class Row:
    title: str
    pictures: list[Picture]
    window: Window
    units: str


@dataclass(frozen=True)
class Gallery:
    rows: list[Row]
    count: int
    """Of the pictures that there would be, with room for all."""

    @property
    def shown(self) -> int:
        return sum(len(row.pictures) for row in self.rows)


class _Subject(NamedTuple):
    name: str
    caption: str
    volume: xr.DataArray


def gallery_of(axes: dict[str, list[Any]], trials: list[Trial]) -> Gallery | None:
    """A row for each seed or input file, as far as there is room, and in it a picture for each setting."""
    rows: dict[str, list[_Subject]] = {}
    for trial in trials:
        variables = trial.variables
        if "image" not in variables:
            continue
        name = trial.variant.name
        chosen = {axis: label for axis, label in trial.variant.coordinates.items() if len(axes[axis]) > 1}
        repeat = caption({axis: label for axis, label in chosen.items() if is_repeat(axis)})
        setting = caption({axis: label for axis, label in chosen.items() if not is_repeat(axis)})
        if setting:
            truth = [_Subject(f"{name}-truth", "truth", variables["truth"])] if "truth" in variables else []
            rows.setdefault(repeat, truth).append(_Subject(name, setting, variables["image"]))
        else:
            rows.setdefault("", []).append(_Subject(name, repeat, variables["image"]))
    if not rows:
        return None
    room = max(1, _MOST_PICTURES // max(map(len, rows.values())))
    drawn = [_drawn(title, row[:_MOST_PICTURES]) for title, row in list(rows.items())[:room]]
    return Gallery(drawn, sum(map(len, rows.values())))


def _drawn(title: str, subjects: list[_Subject]) -> Row:
    slices = [central_slice(subject.volume) for subject in subjects]
    black, white = np.median([window_of([cut]) for cut in slices], axis=0)  # a few noisy ones do not decide it
    pictures = [
        Picture(subject.name, subject.caption, as_png(cut, (black, white)))
        for subject, cut in zip(subjects, slices, strict=True)
    ]
    return Row(title, pictures, (black, white), subjects[-1].volume.attrs.get("units", ""))
