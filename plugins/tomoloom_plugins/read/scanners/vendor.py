"""What the readers of laboratory scanners share: a metadata file that describes a numbered series of images."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from unicodedata import normalize

from tomoloom import MOST_VIEWS, Array, Doubt, Facts, Geometry, GeometrySpec, InputError, Reader, Scan
from tomoloom.formats import Frames, fetch, read_angles, reading
from tomoloom_plugins.read.folders import listed, visible
from tomoloom_plugins.read.images import tiff
from tomoloom_plugins.read.images.frames import image_frames
from tomoloom_plugins.read.settings import Settings

MICRONS_PER_MM = 1000
_MOST_LEAN_DEG = 1.0  # a plain choice: scanners state smaller ones for an axis that is meant to be upright

_TABLE_SUFFIXES = (".ang", ".csv", ".pcp", ".txt")  # of what scanners write beside their metadata


@dataclass(frozen=True)
class Series:
    """Images named as a prefix and a number."""

    folder: Path
    prefix: str
    first: int
    digits: int
    suffixes: tuple[str, ...] = tiff.SUFFIXES

    @cached_property
    def present(self) -> dict[int, Path]:
        files = visible(self.folder, self.suffixes) if self.folder.is_dir() else []
        exact = re.escape(normalize("NFC", self.prefix))  # macOS stores accents apart from their letters
        loose = re.sub(r"[^\0-\x7f]+", lambda _: r"[^\0-\x7f]+", exact)  # the scanner may use another code page
        for prefix in (exact, loose):
            pattern = re.compile(rf"{prefix}(\d+)", re.IGNORECASE)
            matches = {file: pattern.fullmatch(normalize("NFC", file.stem)) for file in files}
            if found := {int(match[1]): file for file, match in matches.items() if match}:
                return found
        return {}

    def files(self, count: int, step: int = 1) -> list[Path]:
        numbers = range(self.first, self.first + count * step, step)
        missing = [self._expected(number) for number in numbers if number not in self.present]
        if len(missing) == count:
            raise InputError(f"its {count:,} images, {missing[0]} to {missing[-1]}, are missing from {self.folder}")
        if missing:
            raise InputError(f"of its {count:,} images, {self.folder} lacks {listed(missing)}")
        return [self.present[number] for number in numbers]

    def frames(self, shape: tuple[int, int, int], step: int = 1) -> Frames:
        """The images that the metadata promise."""
        frames = image_frames(self.files(shape[0], step))
        if frames.shape != shape:
            found = f"{frames.files[0].name} is {frames.shape[1]} x {frames.shape[2]}"
            raise InputError(f"it describes single images of {shape[1]} x {shape[2]}, but {found}")
        return frames

    def _expected(self, number: int) -> Path:
        return Path(f"{self.prefix}{number:0{self.digits}}{self.suffixes[0]}")


@dataclass(frozen=True)
class Metadata:
    """All that is known without the images. The geometry lists its angles in degrees, and has the detector's size."""

    geometry: GeometrySpec
    series: Series
    facts: Facts = field(default_factory=dict)
    tables: list[Path] = field(default_factory=list)
    """The other files that it was read from."""
    seen_from_detector: bool = False
    off_circle: str = ""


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
            path = self.only_scan(self.candidates(path))
        with reading(path):
            fetch(*visible(path.parent, _TABLE_SUFFIXES))
            return self.scan(path, self.describe(path))

    def only_scan(self, files: list[Path]) -> Path:
        """Each reconstruction leaves a copy of the scanner's own file, under a longer name."""
        first = min(files, key=lambda file: len(file.name))
        if len(files) > 1 and len({self._series_of(file) for file in files}) > 1:
            raise InputError(f"it holds several scans: name one of {listed(files)}")
        return first

    def scan(self, path: Path, metadata: Metadata) -> Scan:
        geometry = metadata.geometry
        views = len(geometry.angles_deg)  # type: ignore[arg-type]
        frames = metadata.series.frames((views, geometry.detector.rows, geometry.detector.columns))  # type: ignore[arg-type]
        facts = dict(metadata.facts)
        # Scanners close a turn with one more image, which repeats the first.
        if (extra := len(metadata.series.present) - views) > 1:
            text = f"{extra} images lie beyond the {views} that {path.name} describes, so it may be of another scan."
            facts["extra_images"] = Doubt(text, "scan")
        return Scan(
            frames,
            [path, *metadata.tables, *frames.files],
            geometry,
            "counts",
            facts=facts,
            top_row_first=True,
            seen_from_detector=metadata.seen_from_detector,
            off_circle=metadata.off_circle,
        )

    def _series_of(self, path: Path) -> Series:
        with reading(path):
            return self.describe(path).series


def view_count(settings: Settings, name: str) -> int:
    if (views := settings.count(name)) > MOST_VIEWS:
        raise InputError(f"{name} is {views:,}, which is over the limit of {MOST_VIEWS:,} views")
    return views


def measured_angles(table: Path, views: int) -> Array:
    """The table may close the turn with one more row."""
    angles = read_angles(table)
    if len(angles) not in (views, views + 1):
        raise InputError(f"{table} lists {len(angles)} angles, but there are {views} projections")
    return angles[:views]


def require_upright_axis(settings: Settings, name: str) -> None:
    lean = settings.number(name, 0)
    if abs(lean) > _MOST_LEAN_DEG:
        raise InputError(f"{name} is {lean:g} degrees: an axis that leans toward the source is not supported")


def partial_scan(cause: str) -> Facts:
    return {"partial_scan": Doubt(f"{cause}, so this is one of several scans of the part, and shows only some of it.")}


def shifted_detector(rows: Array, columns: Array) -> Callable[[Geometry], Geometry]:
    """In each view, pixel (r, c) holds what belongs at (r + rows, c + columns)."""

    def refine(geometry: Geometry) -> Geometry:
        if geometry.beam != "cone" and rows.any():
            raise InputError(f"its views are shifted along the axis, which a {geometry.beam} beam cannot follow")
        shifts = rows[:, None] * geometry.v + columns[:, None] * geometry.u
        return replace(geometry, detector=geometry.detector + shifts)

    return refine
