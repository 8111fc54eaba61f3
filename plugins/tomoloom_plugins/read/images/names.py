"""What a file's name says: its place in a series, and whether it is a flat, a dark, a preview or a list of angles."""

import re
from collections.abc import Collection
from pathlib import Path

# A minus is a sign only where it cannot be a hyphen: in proj_-30, but not in proj-30.
NUMBER = re.compile(r"(?:(?<![^_(\[=-])[-+])?\d+(?:\.\d+)?")
_WORD = r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])"
_SUFFIX_WORDS = {"tif", "tiff", "png", "bmp"}
_KINDS = {
    # Previews, masks of bad pixels, and the black-body images that measure the scatter of neutrons.
    "companions": r"prev(iews?)?|thumb(nail)?s?|spr|arc|pp|(pix)?mask|badpixels?|bb(s|ob|i)?|black(body)?",
    "darks": r"dark(s|fields?|end)?|df|di|dc|offset",
    "flats": r"(flat|white|bright)(s|fields?)?|ff|ob|io|open|openbeam|ref(s|hst|erence)?|gain|air",
}
_SURE = r"(flat|dark)(s|fields?)?|openbeam"  # the other words of flats and darks may as well name a part
_FILLER = {"field", "fields", "beam", "body", "before", "after", "pre", "post", "start", "end", "avg"}
_GENERIC = r"(img|image|proj|projection|tomo|view|radio|radiograph|frame|tif|tiff|sample|scan)s?|raw|data|ct"
_ANGLE_WORDS = {"angle", "angles", "theta", "thetas"}
_RADIANS = {"rad", "radians"}
_DEGREES = {"deg", "degrees"}


def words(name: str) -> set[str]:
    return {word.lower() for word in re.findall(_WORD, name)} - _SUFFIX_WORDS


def pattern(file: Path) -> str:
    """The same for all files of a series."""
    return NUMBER.sub("#", file.stem.lower())


def numbers(file: Path) -> list[float]:
    return [float(number) for number in NUMBER.findall(file.stem)]


def kind_of(path: Path, shared: Collection[str] = ()) -> str | None:
    """`flats`, `darks` or `companions`. Words that the projections share do not count: they may show dark chocolate."""
    own = words(path.name).difference(shared)
    return next((kind for kind, pattern in _KINDS.items() if any(re.fullmatch(pattern, word) for word in own)), None)


def is_sure(path: Path) -> bool:
    """Whether it is named as only flats and darks are."""
    return any(re.fullmatch(_SURE, word) for word in words(path.name))


def subject(name: str, shared: Collection[str] = ()) -> list[str]:
    """The words and numbers that say what was scanned: `valve`, `2` in valve_2_flats."""
    parts = [part.lower() for part in re.findall(rf"{_WORD}|\d+", name)]
    of_kind = "|".join(_KINDS.values())
    plain = [part for part in parts if part not in _FILLER | _SUFFIX_WORDS and not re.fullmatch(_GENERIC, part)]
    return [part for part in plain if part in shared or not re.fullmatch(of_kind, part)]


def names_angles(name: str, shared: Collection[str] = ()) -> bool:
    own = words(name).difference(shared, _RADIANS, _DEGREES, {"rotation", "list"})
    return bool(own) and own <= _ANGLE_WORDS


def angle_unit_in(name: str) -> str:
    """`rad`, `deg` or nothing."""
    if words(name) & _RADIANS:
        return "rad"
    return "deg" if words(name) & _DEGREES else ""
