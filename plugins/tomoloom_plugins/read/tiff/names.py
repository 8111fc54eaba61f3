"""What the names in a folder say: which TIFFs form a series, which are flats or darks, and where the angles are."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

from tomoloom import InputError
from tomoloom.formats import Calibration
from tomoloom_plugins.read.folders import listed, visible

SUFFIXES = (".tif", ".tiff")
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_KINDS: dict[Calibration, str] = {
    "darks": r"dark(s|fields?|end)?|df|di|dc|offset",
    "flats": r"(flat|white|bright)(s|fields?)?|ff|ob|io|open|openbeam|ref(s|hst|erence)?|gain|air",
}
_FILLER = {"field", "fields", "beam", "before", "after", "pre", "post", "start", "end", "img", "image", "images", "avg"}


def tiffs_in(folder: Path) -> list[Path]:
    """In numeric order."""
    return sorted(visible(folder, SUFFIXES), key=lambda file: (_pattern(file), _numbers(file)))


def words(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)} - {"tif", "tiff"}


def kind_of(path: Path, shared: Iterable[str] = (), strictly: bool = False) -> Calibration | None:
    """Words that it shares with the projections do not count: they may show dark chocolate.

    Strictly, a name with any other word is taken to belong to another scan.
    """
    own = words(path.name) - set(shared) - _FILLER
    for kind, pattern in _KINDS.items():
        matches = [re.fullmatch(pattern, word) for word in own]
        if any(matches) and (all(matches) or not strictly):
            return kind
    return None


def projection_series(folder: Path) -> tuple[list[Path], str]:
    """The projections in a folder or its one folder of them, and what is missing among them."""
    series: dict[str, list[Path]] = defaultdict(list)
    for file in tiffs_in(folder):
        series[_pattern(file)].append(file)
    # Flats may outnumber the projections, but not by far.
    files = max(series.values(), key=lambda files: len(files) / (4 if kind_of(files[0]) else 1), default=[])
    if (not files or kind_of(files[0])) and (inner := image_folders(folder)):
        if len(inner) > 1:
            raise InputError(f"several of its folders hold images: name one of {listed(inner)}")
        return projection_series(inner[0])
    if not files:
        raise InputError("it holds no projections, only folders of flats or darks")
    numbers = [*map(_numbers, files)]
    shared, gaps = words(files[0].name), _gaps(files, numbers)
    strays = [
        file for other in series.values() if other is not files and not kind_of(other[0], shared) for file in other
    ]
    strays += [file for file, (before, own) in zip(files[1:], pairwise(numbers), strict=True) if before == own]
    if strays:
        series_name = f"{files[0].name} to {files[-1].name}"
        raise InputError(
            f"{listed(strays)} does not belong with {series_name}: move it away{gaps and f'. Also, {gaps}'}"
        )
    return files, gaps


def image_folders(folder: Path) -> list[Path]:
    """All but those of flats and darks. "Air valve" is a scan, and "valve flats" beside "valve" is none."""
    inner = {item: tiffs[0] for item in visible(folder) if item.is_dir() and (tiffs := _searchable(item, SUFFIXES))}
    shared = words(" ".join(f"{item.name} {first.name}" for item, first in inner.items() if not kind_of(item)))
    return [item for item in inner if not (kind_of(item, strictly=True) or kind_of(item, shared, strictly=True))]


def calibration_files(first: Path, kind: Calibration, is_series: bool) -> list[Path]:
    """Beside the first projection or in a subfolder; for a folder of projections, failing that, one level up."""
    shared = words(first.name)
    places = [(first.parent, not is_series), *([(first.parent.parent, True)] if is_series else [])]
    for folder, strictly in places:
        pattern, files = _pattern(first), []
        for item in _searchable(folder):
            if _pattern(item) != pattern and item != first.parent and kind_of(item, shared, strictly) == kind:
                files += tiffs_in(item) if item.is_dir() else [item] * item.name.lower().endswith(SUFFIXES)
        if files:
            return files
    return []


def angle_file(first: Path, is_series: bool) -> Path | None:
    for folder in (first.parent, *([first.parent.parent] if is_series else [])):
        found = [
            item
            for item in _searchable(folder, (".txt", ".csv", ".dat", ".npy"))
            if (own := words(item.stem) - words(first.name) - {"deg", "degrees", "rad", "radians", "rotation", "list"})
            and own <= {"angle", "angles", "theta", "thetas"}
        ]
        if found:
            return found[0] if len(found) == 1 else None
    return None


def _searchable(folder: Path, suffixes: tuple[str, ...] = ("",)) -> list[Path]:
    """A neighboring folder may be closed to this user."""
    try:
        return visible(folder, suffixes)
    except PermissionError:
        return []


def _pattern(file: Path) -> str:
    return _NUMBER.sub("#", file.stem.lower())


def _numbers(file: Path) -> list[float]:
    return [float(number) for number in _NUMBER.findall(file.stem)]


def _gaps(files: list[Path], numbers: list[list[float]]) -> str:
    """By the first number in the names that changes, if it counts in even steps."""
    fields = list(zip(*numbers, strict=True))
    place = next((place for place, field in enumerate(fields) if len(set(field)) > 1), None)
    if place is None or not all(number.is_integer() for number in fields[place]):
        return ""
    steps = [int(second - first) for first, second in pairwise(fields[place])]
    step = min(steps)
    if step == 0 or steps.count(step) < len(steps) / 2:
        return ""

    def renumbered(file: Path, by: int) -> str:
        match = list(_NUMBER.finditer(file.stem))[place]
        return f"{file.name[: match.start()]}{int(float(match[0])) + by:0{len(match[0])}}{file.name[match.end() :]}"

    gaps = [
        f"{renumbered(before, step)} is missing"
        if jump <= 2 * step
        else f"{jump // step - 1} images between {before.name} and {after.name} are missing"
        for (before, after), jump in zip(pairwise(files), steps, strict=True)
        if jump > step
    ]
    return ", ".join(gaps[:3]) + (f", and there are {len(gaps) - 3} more gaps" if len(gaps) > 3 else "")
