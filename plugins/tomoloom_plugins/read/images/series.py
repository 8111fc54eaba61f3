"""Which of the images in a folder are the projections or slices, and whether any are missing."""

from collections import defaultdict
from itertools import pairwise
from pathlib import Path

from tomoloom import InputError
from tomoloom_plugins.read.folders import listed, visible
from tomoloom_plugins.read.images import names

# Plain choices.
_FLATS_PER_VIEW = 4  # flats may outnumber the projections, but not by more than this
_MOST_GAPS_NAMED = 3


def images_in(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """In numeric order. A folder that is closed to this user has none."""
    try:
        files = visible(folder, suffixes)
    except PermissionError:
        return []
    return sorted(files, key=lambda file: (names.pattern(file), names.numbers(file)))


def main_series(folder: Path, suffixes: tuple[str, ...]) -> tuple[list[Path], str]:
    """The series in a folder or in its one folder of a scan, and a text on what is missing from it."""
    series: dict[str, list[Path]] = defaultdict(list)
    for file in images_in(folder, suffixes):
        series[names.pattern(file)].append(file)
    files = max(series.values(), key=_weight, default=[])
    if (not files or names.kind_of(files[0])) and (inner := scan_folders(folder, suffixes)):
        if len(inner) > 1:
            raise InputError(f"several of its folders hold images: name one of {listed(inner)}")
        return main_series(inner[0], suffixes)
    if not files:
        raise InputError("it holds no projections, only folders of flats or darks")

    shared = names.words(files[0].name)
    others = [other for other in series.values() if other is not files]
    strays = [file for other in others if not names.kind_of(other[0], shared) for file in other]
    strays += [file for before, file in pairwise(files) if names.numbers(before) == names.numbers(file)]
    gaps = _gaps(files)
    if strays:
        fault = f"{listed(strays)} does not belong with {files[0].name} to {files[-1].name}: move it away"
        raise InputError(f"{fault}. Also, {gaps}" if gaps else fault)
    return files, gaps


def scan_folders(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """Its folders of images, but for flats, darks and previews. "Air valve" is a scan, and "valve flats" is none."""
    contents = {item: images for item in visible(folder) if item.is_dir() and (images := images_in(item, suffixes))}
    plain = [item for item in contents if not names.kind_of(item)]
    shared = names.words(" ".join(f"{item.name} {contents[item][0].name}" for item in plain))
    views = max((len(contents[item]) for item in plain), default=0)

    def is_scan(item: Path) -> bool:
        has_own_words = any(part.isalpha() and part not in shared for part in names.subject(item.name))
        return item in plain or has_own_words or (views > 0 and may_be_part(item, len(contents[item]), views))

    return [item for item in contents if is_scan(item)]


def may_be_part(item: Path, count: int, views: int) -> bool:
    """Whether a folder or file that is named like flats or darks, as "reference" and "DC 1001" are, may be a scan."""
    if names.is_sure(item) or names.kind_of(item) == "companions":
        return False
    has_part_number = item.is_dir() and any(part.isdigit() and len(part) > 2 for part in names.subject(item.name))
    return has_part_number or 2 * count >= views


def _weight(series: list[Path]) -> float:
    return len(series) / _FLATS_PER_VIEW if names.kind_of(series[0]) else len(series)


def _gaps(files: list[Path]) -> str:
    """By the first number in the names that changes, if it counts in even steps."""
    fields = list(zip(*map(names.numbers, files), strict=True))
    place = next((place for place, field in enumerate(fields) if len(set(field)) > 1), None)
    if place is None or not all(number.is_integer() for number in fields[place]):
        return ""
    jumps = [int(second - first) for first, second in pairwise(fields[place])]
    step = min(jumps)
    if step == 0 or jumps.count(step) < len(jumps) / 2:
        return ""

    gaps = []
    for (before, after), jump in zip(pairwise(files), jumps, strict=True):
        if jump > 2 * step:
            gaps.append(f"{jump // step - 1} images between {before.name} and {after.name} are missing")
        elif jump > step:
            gaps.append(f"{_renumbered(before, place, step)} is missing")
    text = ", ".join(gaps[:_MOST_GAPS_NAMED])
    more = len(gaps) - _MOST_GAPS_NAMED
    return f"{text}, and there are {more} more gaps" if more > 0 else text


def _renumbered(file: Path, place: int, step: int) -> str:
    match = list(names.NUMBER.finditer(file.stem))[place]
    number = int(float(match[0])) + step
    return f"{file.name[: match.start()]}{number:0{len(match[0])}}{file.name[match.end() :]}"
