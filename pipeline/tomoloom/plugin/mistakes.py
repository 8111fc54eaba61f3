"""Puts pydantic's errors into words that say what to change."""

import re
from typing import Any

from pydantic import ValidationError

from tomoloom.addresses.address import without_secrets
from tomoloom.base.text import printable, suggestion
from tomoloom.plugin.params import Place, UnknownKey

_FORM_OF_UNION = re.compile(r"[\[A-Z]|^(constrained-)?(int|float|str|bool)$")  # as pydantic names one in a place
_NUMBER_WITH_COMMA = re.compile(r"-?\d+,\d+(e-?\d+)?")
_NUMBER_WITH_UNIT = re.compile(r"[-<>=≤≥ ]*[\d.]+ ?[^\W\d]*[%°]?")  # such as "0.5 mm" or "< 1%"
_MOST_QUOTED = 60  # characters of a wrong value in a message


def explain(failure: ValidationError) -> tuple[Place, str]:
    """Where the likeliest fault is, and what it is."""
    error = max(failure.errors(), key=_how_far)
    place = tuple(part for part in error["loc"] if not _FORM_OF_UNION.search(str(part)))
    cause = error.get("ctx", {}).get("error")
    if isinstance(cause, UnknownKey):
        return (*place, cause.key), str(cause)
    name = ".".join(part for part in place if isinstance(part, str))
    return place, _in_words(error, name, cause)


def _how_far(error: Any) -> tuple[bool, int]:
    """A union reports one fault for each of its forms. The form that got furthest is the one that was meant."""
    had_right_type = not error["type"].endswith("_type")
    return had_right_type, len(error["loc"])


def _in_words(error: Any, name: str, cause: Exception | None) -> str:
    kind = error["type"]
    given = without_secrets(error["input"])
    quoted = repr(str(given)[:_MOST_QUOTED])
    if kind == "missing":
        return f"`{name}` is required"
    if kind == "literal_error":
        choices = re.findall(r"'([^']*)'", error["ctx"]["expected"])
        return f"`{name}` cannot be {given!r}. {suggestion(given, choices)}"
    if isinstance(given, str) and _NUMBER_WITH_COMMA.fullmatch(given):
        return f"`{name}` is {given!r}: write numbers with a decimal point and no thousands separator"
    if kind.endswith("_parsing") and _NUMBER_WITH_UNIT.fullmatch(str(given)):
        return f"`{name}` is {given!r}: write the bare number, in the unit that the name gives"
    if isinstance(given, str) and printable(given) != given:
        return f"`{name}`: the name {printable(given)} is not UTF-8 text: rename the file"
    if kind == "model_type":
        return f"`{name}` takes names with values, as in {{name: value}}, not {quoted}"
    message = error["msg"]
    text = str(cause) if cause else f"{message[0].lower()}{message[1:]}, not {quoted}"
    return f"`{name}`: {text}" if name else text
