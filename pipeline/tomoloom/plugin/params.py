"""The base of everything that users configure, and the paths among its parameters."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationInfo, field_validator, model_validator
from pydantic.fields import FieldInfo

from tomoloom.base.errors import InputError
from tomoloom.base.text import suggestion
from tomoloom.plugin.given_arrays import InMemory, is_array_like, saved

Place = tuple[str | int, ...]
"""The keys and positions that lead to a value in a file."""

_OTHER_LENGTH_UNIT = re.compile(r"_(nm|[uµ]m|microns?|cm|m|in|inch)$")
_URL = re.compile(r"([a-z][a-z\d+]+):[/\\]", re.IGNORECASE)  # a path keeps one of its slashes; C:/ is none


class Typed(str):
    """Text from the command line. As a path, it starts at the working directory."""


class Found(str):
    """The full path of a file that was found on disk. Nothing in it is expanded."""


@dataclass
class Paths:
    """Resolves the paths of one file, and remembers what each came to. It is the context of a validation."""

    folder: Path
    for_arrays: Path | None = None
    """The folder in which to save an array that is given for a path. Without one, it stays in memory."""
    _resolved: dict[tuple[str, Path, bool], Path] = field(default_factory=dict)
    _saved: dict[int, tuple[Any, Path]] = field(default_factory=dict)
    """By the id of each array, which is held so that no other gets that id."""

    def of_array(self, array: Any) -> Path:
        if self.for_arrays is None:
            return InMemory.of(array)
        if id(array) not in self._saved:
            self._saved[id(array)] = array, saved(array, self.for_arrays)
        return self._saved[id(array)][1]

    def file_of(self, item: Any) -> Path | None:
        """Where it has been saved, if it is an array that was given for a path."""
        return self._saved[id(item)][1] if id(item) in self._saved else None

    def start_of(self, given: str | Path) -> Path:
        """The folder from which a relative path starts."""
        return Path.cwd() if isinstance(given, Typed) else self.folder

    def resolved(self, parameter: str, path: Path, is_typed: bool) -> Path:
        found = resolve(path, Path() if is_typed else self.folder)
        self._resolved[parameter, path, is_typed] = found
        return found

    def recalled(self, parameter: str, given: str | Path) -> Path | None:
        """What was given for a parameter of this name as a full path, if it was taken as a path."""
        return self._resolved.get((parameter, Path(given), isinstance(given, Typed)))


class UnknownKey(ValueError):
    def __init__(self, key: Any, message: str) -> None:
        super().__init__(message)
        self.key = key


class Params(BaseModel):
    """A group of parameters: a frozen pydantic model that refuses unknown names.

    Paths expand `~` and `$VARIABLES`, and start at the experiment's folder. An array is accepted wherever a path is.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_names(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        kept = {}
        for key, item in given.items():
            if key not in cls.model_fields:
                raise UnknownKey(key, f"`{key}` is not a parameter here. {_advice(cls, str(key))}")
            is_empty_heading = item is None and _fields_under(cls.model_fields[key])  # such as a bare `geometry:`
            if not is_empty_heading:
                kept[key] = item
        return kept

    @field_validator("*", mode="wrap")
    @classmethod
    def _as_meant(cls, given: Any, validate: Any, info: ValidationInfo) -> Any:
        if is_array_like(given) or isinstance(given, list):
            given = _with_arrays_as_paths(given, cls.model_fields[str(info.field_name)].annotation, info.context)
        if isinstance(given, InMemory):
            return given
        value = validate(given)
        if isinstance(given, bool) and not isinstance(value, bool):
            raise ValueError(f"expected a number, not {str(given).lower()}")
        if isinstance(info.context, Paths):
            return _with_paths_resolved(value, given, str(info.field_name), info.context)
        return value

    def files(self) -> list[Path]:
        """The files whose content decides the result. By default, all paths among the parameters."""
        return [path for _, value in self for path in _files_in(value)]

    def steps_used(self) -> list[str]:
        """The ids of earlier steps, on any branch, whose scenes a stage needs in `scene.after_step`."""
        return []

    def code_used(self) -> list[type]:
        """The classes whose code decides the result. Add any that is no parameter, such as the network of a weights
        file."""
        return [type(self)]


def _with_arrays_as_paths(given: Any, annotation: Any, paths: Any) -> Any:
    """Alone, or in a list of paths. A parameter that also takes a list of numbers, as angles do, gets them as that."""
    forms = list(_forms_of(annotation))
    in_lists = [form for listed in forms if get_origin(listed) is list for form in _forms_of(get_args(listed)[0])]
    if isinstance(given, list) and Path in in_lists:
        return [_with_arrays_as_paths(item, Path, paths) for item in given]
    if is_array_like(given) and Path in forms and (not in_lists or Path in in_lists):
        path = paths.of_array(given) if isinstance(paths, Paths) else InMemory.of(given)
        return path if isinstance(path, InMemory) else Found(path)
    return given


def _forms_of(annotation: Any) -> Iterator[Any]:
    origin = get_origin(annotation)
    if origin not in (Annotated, Union, UnionType):
        yield annotation
        return
    arguments = get_args(annotation)
    for argument in arguments[:1] if origin is Annotated else arguments:
        yield from _forms_of(argument)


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
    if isinstance(value, BaseModel):
        return [item for _, item in value]
    if isinstance(value, dict):
        return value.values()
    if isinstance(value, list | tuple | set | frozenset):
        return value
    return ()


def _with_paths_resolved(value: Any, given: Any, parameter: str, paths: Paths) -> Any:
    """`value` is what validation made of `given`."""
    if isinstance(value, Path) and not isinstance(given, Found):
        return paths.resolved(parameter, value, isinstance(given, Typed))
    if isinstance(value, list | tuple) and isinstance(given, list | tuple) and len(value) == len(given):
        pairs = zip(value, given, strict=True)
        return type(value)(_with_paths_resolved(item, given_item, parameter, paths) for item, given_item in pairs)
    if isinstance(value, dict) and isinstance(given, dict):
        return {key: _with_paths_resolved(item, given.get(key), str(key), paths) for key, item in value.items()}
    return value


def resolve(path: Path, folder: Path) -> Path:
    """In full, with `~` and variables expanded. A relative path starts at `folder`."""
    text = os.path.expandvars(path)
    require_local(text)
    found = (folder / Path(text).expanduser()).absolute()
    if found.exists():
        return found
    if unset := re.search(r"\$\{?(\w+)", text):
        fault = f"the path uses ${unset[1]}, which is not set"
        if unset[1] == "TOMOLOOM_DATA":
            fault += ". It names a folder of public scans: configs/README.md says where each is from"
        if unset[1].startswith("DICOM_"):
            fault += ". It stands for a path that may name a patient: set it, or give the path with --set"
        raise ValueError(fault)
    if "\\" in text and os.name != "nt":  # it was written on Windows
        return resolve(Path(text.replace("\\", "/")), folder)
    return found


def require_local(path: str | Path) -> None:
    """A URL would otherwise become a local folder named `http:`."""
    if scheme := _URL.match(str(path)):
        raise InputError(f"{scheme[1]}:// is a URL, which only `read` and `export` take: give a file or folder here")


def _fields_under(field: FieldInfo) -> dict[str, FieldInfo]:
    """The parameters under this one, if it is always a mapping."""
    return getattr(field.annotation, "model_fields", {}) if field.default_factory else {}


def _advice(model: type[BaseModel], key: str) -> str:
    for name, heading in model.model_fields.items():
        if key in _fields_under(heading):
            return f"It belongs under `{name}`."
    in_mm = _OTHER_LENGTH_UNIT.sub("_mm", key)
    if in_mm in model.model_fields:
        return f"Convert it to millimeters, and give it as `{in_mm}`."
    return suggestion(key, model.model_fields)
