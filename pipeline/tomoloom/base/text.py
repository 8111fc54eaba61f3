"""Names and numbers as text for people."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from math import isfinite
from typing import Any


def natural(name: str) -> list[Any]:
    """Sorts scan_2 before scan_10."""
    return [int(part) if number % 2 else part for number, part in enumerate(re.split(r"([0-9]+)", name))]


def printable(name: str) -> str:
    """A file's name may hold bytes that are not UTF-8."""
    return name.encode(errors="backslashreplace").decode()


def text_of(label: Any) -> str:
    return f"{label:.12g}" if isinstance(label, float) else str(label)


def number(value: float | None) -> str:
    if value is None or not isfinite(value):
        return "not finite"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.5g}" if abs(value) >= 100 else f"{value:.4g}"


def folder_name(name: str) -> str:
    return re.sub(r"[^\w-]+", "_", name).encode()[:100].decode(errors="ignore").strip("_") or "_"


def suggestion(given: Any, known: Iterable[str]) -> str:
    known = list(known)
    lowered = {name.lower(): name for name in known}
    close = [lowered[name] for name in get_close_matches(str(given).lower(), lowered, 1, 0.65)]
    if close := close or [name for name in known if name.startswith(f"{given}_")]:
        return f"Did you mean `{close[0]}`?"
    return f"Choose from: {', '.join(known)}." if known else "There are none."
