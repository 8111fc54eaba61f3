"""The `key = value` files that scanners and viewers write, in any locale and spelling."""

import re
from collections import Counter, defaultdict

from tomoloom import InputError
from tomoloom.formats import parse_number

_REMARK = re.compile(r"\s+[;#]\D.*")  # "sample #3" is a name
_FRACTION = re.compile(r"-?\d+([.,])\d+")
_PERHAPS_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
_FLAGS = {"true": True, "1": True, "on": True, "yes": True, "false": False, "0": False, "off": False, "no": False}


class Settings:
    """Names are written `Section/Key`, or `Key` in a file without sections. Case and spaces in them do not matter."""

    def __init__(self, lines: list[str]) -> None:
        self._lines_by_value: dict[str, dict[str, int]] = defaultdict(dict)
        prefix = ""
        for number, line in enumerate(lines, 1):
            key, equals, value = line.partition("=")
            if heading := re.match(r"\s*\[(.*?)\]", key):
                prefix = f"{heading[1]}/"
            elif equals:
                value = _REMARK.sub("", value).strip().strip('"')
                self._lines_by_value[_plain(prefix + key)].setdefault(value, number)
        words = [word for values in self._lines_by_value.values() for value in values for word in value.split()]
        marks = Counter(match[1] for word in words if (match := _FRACTION.fullmatch(word)))
        self._decimal_mark = "," if marks[","] > marks["."] else "."

    def __contains__(self, name: str) -> bool:
        """Whether it has a value that is not blank."""
        return any(self._lines_by_value.get(_plain(name), ()))

    def text(self, name: str, default: str = "") -> str:
        return self.required(name) if name in self else default

    def remark(self, name: str) -> str:
        """For text that only the report shows, and that therefore is never a fault: the first that is given."""
        return next(filter(None, self._lines_by_value.get(_plain(name), ())), "")

    def required(self, name: str) -> str:
        section, _, key = name.rpartition("/")
        if name not in self:
            where = f" under [{section}]" if section else ""
            raise InputError(f"it has no {key}{where}: it is truncated, or of another format")
        (text, line), *others = self._lines_by_value[_plain(name)].items()
        if others:
            raise InputError(f"lines {line} and {others[0][1]} give {key} different values")
        return text

    def flag(self, name: str, default: bool = False) -> bool:
        if name not in self:
            return default
        text = self.required(name)
        if text.lower() not in _FLAGS:
            raise InputError(f"{self._place(name)} is {text[:40]!r}, which is neither true nor false")
        return _FLAGS[text.lower()]

    def number(self, name: str, default: float | None = None) -> float:
        if name not in self and default is not None:
            return default
        return self._parsed(name, self.required(name))

    def numbers(self, name: str, length: int | None = None) -> list[float]:
        return [self._parsed(name, word) for word in self._words(name, length)]

    def positive(self, name: str) -> float:
        if (number := self.number(name)) <= 0:
            raise InputError(f"{self._place(name)} is {number:g}, but must be above 0")
        return number

    def count(self, name: str, default: int | None = None) -> int:
        """Above 0, unless that is its default."""
        if default is not None and self.number(name, default) == default:
            return default
        return self._whole(name, self.required(name))

    def counts(self, name: str, length: int) -> list[int]:
        return [self._whole(name, word) for word in self._words(name, length)]

    def _words(self, name: str, length: int | None) -> list[str]:
        words = [word.rstrip(",") for word in self.required(name).replace(";", " ").split()]
        if length and len(words) != length:
            raise InputError(f"{self._place(name)} is {self.required(name)[:40]!r}, not {length} numbers")
        return words

    def _parsed(self, name: str, text: str) -> float:
        place = self._place(name)
        if (match := _PERHAPS_THOUSANDS.fullmatch(text)) and match[1] != self._decimal_mark:
            raise InputError(
                f"{place} is {text}, which may be thousands or a fraction: write it like the other numbers"
            )
        if (number := parse_number(text)) is None:
            raise InputError(f"{place} is {text[:40]!r}, not a number (write no unit and no thousands separator)")
        return number

    def _whole(self, name: str, text: str) -> int:
        number = self._parsed(name, text)
        if number <= 0:
            raise InputError(f"{self._place(name)} is {number:g}, but must be above 0")
        if not number.is_integer() or _PERHAPS_THOUSANDS.fullmatch(text):
            raise InputError(f"{self._place(name)} is {text}, not a whole number (write no thousands separator)")
        return int(number)

    def _place(self, name: str) -> str:
        line = min(self._lines_by_value[_plain(name)].values())
        return f"line {line}: {name.rpartition('/')[2]}"


def _plain(name: str) -> str:
    return "".join(name.casefold().split())
