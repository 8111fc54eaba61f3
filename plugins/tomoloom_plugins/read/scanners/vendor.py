"""What the readers of laboratory scanners share: a metadata file that describes a numbered series of TIFFs."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from tomoloom import MOST_VIEWS, Array, Facts, Geometry, GeometrySpec, InputError, Note, Reader, Scan
from tomoloom.formats import read_column, reading
from tomoloom_plugins.read.folders import listed, only_one, visible
from tomoloom_plugins.read.scanners.settings import Settings
from tomoloom_plugins.read.tiff.frames import tiff_frames
from tomoloom_plugins.read.tiff.names import SUFFIXES

MOST_LEAN_DEG = 1.0


@dataclass(frozen=True)
class Series:
    """Images named as a prefix and a number."""

    folder: Path
    prefix: str
    first: int
    digits: int

    @cached_property
    def present(self) -> dict[int, Path]:
        # A letter that the scanner wrote in its own code page is unreadable, and stands for any.
        prefix = re.escape(self.prefix).replace("\N{REPLACEMENT CHARACTER}", ".")
        pattern = re.compile(rf"{prefix}(\d+)", re.IGNORECASE)
        files = visible(self.folder, SUFFIXES) if self.folder.is_dir() else []
        return {int(match[1]): file for file in files if (match := pattern.fullmatch(file.stem))}

    def files(self, count: int) -> list[Path]:
        present, numbers = self.present, range(self.first, self.first + count)
        missing = [Path(f"{self.prefix}{number:0{self.digits}}.tif") for number in numbers if number not in present]
        if len(missing) == count:
            raise InputError(f"its {count:,} images, {missing[0]} to {missing[-1]}, are missing from {self.folder}")
        if missing:
            raise InputError(f"of its {count:,} images, {self.folder} lacks {listed(missing)}")
        return [present[number] for number in numbers]


@dataclass(frozen=True)
class Metadata:
    """All that is known without the images. The geometry lists its angles in degrees, and has the detector's size."""

    geometry: GeometrySpec
    series: Series
    facts: Facts = field(default_factory=dict)
    tables: list[Path] = field(default_factory=list)
    """The other files that it was read from."""
    refine: Callable[[Geometry], Geometry] | None = None
    seen_from_detector: bool = False


class VendorReader(Reader):
    """Takes the metadata file, or the folder that holds it."""

    priority = 1

    def describe(self, path: Path) -> Metadata:
        raise NotImplementedError

    def candidates(self, folder: Path) -> list[Path]:
        return visible(folder, self.suffixes)

    def accepts(self, path: Path) -> bool:
        return bool(self.candidates(path)) if path.is_dir() else super().accepts(path)

    def open(self, path: Path) -> Scan:
        if path.is_dir():
            path = only_one(self.candidates(path))
        with reading(path):
            metadata = self.describe(path)
            views, detector = len(metadata.geometry.angles_deg), metadata.geometry.detector  # type: ignore[arg-type]
            images = metadata.series.files(views)
            frames, facts = tiff_frames(images), dict(metadata.facts)
            if frames.shape != (views, detector.rows, detector.columns):
                found = f"{images[0].name} is {frames.shape[1]} x {frames.shape[2]}"
                raise InputError(f"it describes single images of {detector.rows} x {detector.columns}, but {found}")
        # Scanners close a turn with one more image, which repeats the first.
        if (extra := len(metadata.series.present) - views) > 1:
            facts["frames_unused"] = Note(f"{extra} images lie beyond the {views} that {path.name} describes.")
        return Scan(
            frames,
            [path, *metadata.tables, *images],
            metadata.geometry,
            "counts",
            facts=facts,
            refine=metadata.refine,
            top_row_first=True,
            seen_from_detector=metadata.seen_from_detector,
        )


def view_count(settings: Settings, name: str) -> int:
    if (views := settings.count(name)) > MOST_VIEWS:
        raise InputError(f"{name} is {views:,}, which is over the limit of {MOST_VIEWS:,} views")
    return views


def measured_angles(table: Path, views: int) -> Array:
    """The table may close the turn with one more row."""
    if len(angles := read_column(table)) not in (views, views + 1):
        raise InputError(f"{table} lists {len(angles)} angles, but there are {views} projections")
    return angles[:views]


def require_upright_axis(settings: Settings, name: str) -> None:
    if abs(lean := settings.number(name, 0)) > MOST_LEAN_DEG:
        raise InputError(f"{name} is {lean:g} degrees: an axis that leans toward the source is not supported")


def shifted_detector(rows: Array, columns: Array) -> Callable[[Geometry], Geometry]:
    """In each view, pixel (r, c) holds what belongs at (r + rows, c + columns)."""

    def refine(geometry: Geometry) -> Geometry:
        if geometry.beam != "cone" and rows.any():
            raise InputError(f"its views are shifted along the axis, which a {geometry.beam} beam cannot follow")
        return replace(
            geometry, detector=geometry.detector + rows[:, None] * geometry.v + columns[:, None] * geometry.u
        )

    return refine
