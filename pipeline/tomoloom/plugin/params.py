"""The base of everything that users configure, and their mistakes put into words."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator, model_validator
from pydantic.fields import FieldInfo

from tomoloom.base.text import suggestion

Place = tuple[str | int, ...]


class Typed(str):
    """Text from the command line. As a path, it starts at the working directory."""


class Found(str):
    """The full path of a file that was found on disk. Nothing in it is expanded."""


class KeyFault(ValueError):
    def __init__(self, key: Any, message: str) -> None:
        super().__init__(message)
        self.key = key


class Params(BaseModel):
    """Frozen and strict about names. Paths expand `~` and `$VARIABLES`, and start at the experiment's folder."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_names(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for key in given:
            if key not in cls.model_fields:
                raise KeyFault(key, f"`{key}` is not a parameter here. {_advice(cls, str(key))}")
        # A heading with nothing under it, such as `geometry:`, gives nothing.
        return {key: item for key, item in given.items() if item is not None or not _group(cls.model_fields[key])}

    @field_validator("*", mode="wrap")
    @classmethod
    def _as_meant(cls, given: Any, validate: Any, info: ValidationInfo) -> Any:
        value = validate(given)
        if isinstance(given, bool) and not isinstance(value, bool):
            raise ValueError(f"expected a number, not {str(given).lower()}")
        return _with_paths_resolved(value, given, str(info.field_name), info.context) if info.context else value

    def files(self) -> list[Path]:
        """The files whose content decides the result. By default, all paths among the parameters."""
        return [path for _, value in self for path in _files_in(value)]


def _files_in(value: Any) -> list[Path]:
    if isinstance(value, Path):
        return [value]
    if isinstance(value, Params):
        return value.files()
    return [path for item in _members(value) for path in _files_in(item)]


def nested_in(value: Any) -> Iterator[Any]:
    """A value, and all that it holds in parameters, lists and mappings, to any depth."""
    yield value
    for item in _members(value):
        yield from nested_in(item)


def _members(value: Any) -> Iterable[Any]:
    if isinstance(value, Params):
        return [item for _, item in value]
    if isinstance(value, dict):
        return value.values()
    return value if isinstance(value, list | tuple) else ()


def _with_paths_resolved(value: Any, given: Any, name: str, context: dict[str, Any]) -> Any:
    """`context["paths"]` notes what each path came to, under its parameter's name and its text."""
    if isinstance(value, Path) and not isinstance(given, Found):
        found = resolve(value, Path() if isinstance(given, Typed) else context["folder"])
        context["paths"][name, str(value)] = found
        return found
    if isinstance(value, list | tuple) and isinstance(given, list | tuple) and len(value) == len(given):
        return type(value)(_with_paths_resolved(*pair, name, context) for pair in zip(value, given, strict=True))
    if isinstance(value, dict) and isinstance(given, dict):
        return {key: _with_paths_resolved(item, given.get(key), str(key), context) for key, item in value.items()}
    return value


def _group(field: FieldInfo) -> dict[str, FieldInfo]:
    """The parameters under this one, if it is always a mapping."""
    return getattr(field.annotation, "model_fields", {}) if field.default_factory else {}


def _advice(model: type[BaseModel], key: str) -> str:
    for name, field in model.model_fields.items():
        if key in _group(field):
            return f"It belongs under `{name}`."
    if (in_mm := re.sub(r"_(nm|[uµ]m|microns?|cm|m|in|inch)$", "_mm", key)) in model.model_fields:
        return f"Convert it to millimeters, and give it as `{in_mm}`."
    return suggestion(key, model.model_fields)


def resolve(path: Path, folder: Path) -> Path:
    text = os.path.expandvars(path)
    found = (folder / Path(text).expanduser()).absolute()
    if not found.exists():
        if unset := re.search(r"\$\{?(\w+)", text):
            advice = ". It names a folder of public scans: configs/README.md says where each is from"
            raise ValueError(f"the path uses ${unset[1]}, which is not set" + advice * (unset[1] == "TOMOLOOM_DATA"))
        if "\\" in text and os.name != "nt":  # written on Windows
            return resolve(Path(text.replace("\\", "/")), folder)
    return found


def explain(failure: ValidationError) -> tuple[Place, str]:
    """Where the likeliest fault is, and what it is."""
    # A union reports one fault for each of its forms; the form that got furthest is the one that was meant.
    error = max(failure.errors(), key=lambda error: (not error["type"].endswith("_type"), len(error["loc"])))
    place = tuple(
        part for part in error["loc"] if not re.search(r"[\[A-Z]|^(constrained-)?(int|float|str|bool)$", str(part))
    )
    given, cause = error["input"], error.get("ctx", {}).get("error")
    name = ".".join(part for part in place if isinstance(part, str))
    if isinstance(cause, KeyFault):
        return (*place, cause.key), str(cause)
    if error["type"] == "missing":
        return place, f"`{name}` is required"
    if error["type"] == "literal_error":
        choices = re.findall(r"'([^']*)'", error["ctx"]["expected"])
        return place, f"`{name}` cannot be {given!r}. {suggestion(given, choices)}"
    if isinstance(given, str) and re.fullmatch(r"-?\d+,\d+(e-?\d+)?", given):
        return place, f"`{name}` is {given!r}: write numbers with a decimal point and no thousands separator"
    if error["type"].endswith("_parsing") and re.fullmatch(r"[-<>=≤≥ ]*[\d.]+ ?[^\W\d]*[%°]?", str(given)):
        return place, f"`{name}` is {given!r}: write the bare number, in the unit that the name gives"
    if error["type"] == "model_type":
        return place, f"`{name}` takes names with values, as in {{name: value}}, not {str(given)[:60]!r}"
    text = str(cause) if cause else f"{error['msg'][0].lower()}{error['msg'][1:]}, not {str(given)[:60]!r}"
    return place, f"`{name}`: {text}" if name else text
