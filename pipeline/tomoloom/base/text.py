"""Names and numbers as text for people."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from math import isfinite
from typing import Any

_FOLDER_NAME_BYTES = 100  # a plain choice, well under the 255 that file systems allow
_LEAST_SIMILARITY = 0.65  # of a suggestion to what was typed; a plain choice, a little over difflib's 0.6
_FORMULA_STARTS = ("=", "+", "-", "@")


def natural(name: str) -> list[Any]:
    """A key that sorts scan_2 before scan_10."""
    parts: list[Any] = re.split(r"([0-9]+)", name)
    parts[1::2] = map(int, parts[1::2])
    return parts


def printable(name: str) -> str:
    """A file's name, with any bytes that are not UTF-8 spelled out."""
    return name.encode(errors="backslashreplace").decode()


def as_safe_cell(cell: Any) -> Any:
    """For a CSV file. Text that starts like a formula gets an apostrophe, or a spreadsheet would run it."""
    if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS):
        return f"'{cell}"
    return cell


def text_of(label: Any) -> str:
    """A sweep's label. A float loses its rounding error, and a whole one its `.0`."""
    return f"{label:.12g}" if isinstance(label, float) else str(label)


def number(value: float | None) -> str:
    """With four or five digits, but a large number in full."""
    if value is None or not isfinite(value):
        return "not finite"
    if 1e4 <= abs(value) < 1e15:
        return f"{value:,.0f}"
    if abs(value) >= 100:
        return f"{value:.5g}"
    return f"{value:z.4g}"


def folder_name(name: str) -> str:
    """A form of the name that is safe in a path."""
    plain = re.sub(r"[^\w-]+", "_", name)
    short = plain.encode()[:_FOLDER_NAME_BYTES].decode(errors="ignore")
    return short.strip("_") or "_"


def closest(given: Any, known: Iterable[str]) -> str | None:
    """The known name that was probably meant: a similar one, or else one that adds a word, such as a unit."""
    known = list(known)
    by_lower_case = {name.lower(): name for name in known}
    if similar := get_close_matches(str(given).lower(), by_lower_case, n=1, cutoff=_LEAST_SIMILARITY):
        return by_lower_case[similar[0]]
    return next((name for name in known if name.startswith(f"{given}_")), None)


def suggestion(given: Any, known: Iterable[str]) -> str:
    """A sentence for the message about a name that is not among the known ones."""
    known = list(known)
    if not known:
        return "There are none."
    if meant := closest(given, known):
        return f"Did you mean `{meant}`?"
    return f"Choose from: {', '.join(known)}."
