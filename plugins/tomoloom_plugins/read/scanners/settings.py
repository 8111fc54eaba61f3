"""The `key=value` files that scanners write, in any locale and spelling."""

import re
from collections import Counter, defaultdict
from pathlib import Path

from tomoloom import InputError
from tomoloom.formats import parse_number, read_lines

_REMARK = re.compile(r"\s+[;#]\D.*")  # "sample #3" is a name
_PERHAPS_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")


class Settings:
    """Names are written `Section/Key`. Case and spaces in them do not matter."""

    def __init__(self, path: Path) -> None:
        self._values: dict[str, dict[str, int]] = defaultdict(dict)
        section = ""
        for number, line in enumerate(read_lines(path), 1):
            key, equals, value = line.partition("=")
            if heading := re.match(r"\s*\[(.*?)\]", key):
                section = heading[1]
            elif equals:
                value = _REMARK.sub("", value).strip().strip('"')
                self._values[_plain(f"{section}/{key}")].setdefault(value, number)
        values = [value for lines in self._values.values() for value in lines]
        marks = Counter(match[1] for value in values if (match := re.fullmatch(r"-?\d+([.,])\d+", value)))
        self._decimal_mark = "," if marks[","] > marks["."] else "."

    def __contains__(self, name: str) -> bool:
        return any(self._values.get(_plain(name), ()))

    def text(self, name: str, default: str = "") -> str:
        return self._entry(name)[0] if name in self else default

    def number(self, name: str, default: float | None = None) -> float:
        if name not in self and default is not None:
            return default
        text, place = self._entry(name)
        if (match := _PERHAPS_THOUSANDS.fullmatch(text)) and match[1] != self._decimal_mark:
            raise InputError(
                f"{place} is {text}, which may be thousands or a fraction: write it like the other numbers"
            )
        if (number := parse_number(text)) is None:
            raise InputError(f"{place} is {text[:40]!r}, not a number (write no unit and no thousands separator)")
        return number

    def positive(self, name: str) -> float:
        if (number := self.number(name)) <= 0:
            raise InputError(f"{self._entry(name)[1]} is {number:g}, but must be above 0")
        return number

    def count(self, name: str) -> int:
        (text, place), number = self._entry(name), self.positive(name)
        if not number.is_integer() or _PERHAPS_THOUSANDS.fullmatch(text):
            raise InputError(f"{place} is {text}, not a whole number (write no thousands separator)")
        return int(number)

    def _entry(self, name: str) -> tuple[str, str]:
        section, _, key = name.partition("/")
        if name not in self:
            raise InputError(f"it has no {key} under [{section}]: it is truncated, or not this scanner's file")
        (text, line), *others = self._values[_plain(name)].items()
        if others:
            raise InputError(f"lines {line} and {others[0][1]} give {key} different values")
        return text, f"line {line}: {key}"


def _plain(name: str) -> str:
    return "".join(name.casefold().split())
