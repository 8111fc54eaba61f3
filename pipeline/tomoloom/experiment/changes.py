"""What `--set` and a sweep change in an experiment as it is written."""

from dataclasses import dataclass
from typing import Any

from tomoloom.base.errors import InputError
from tomoloom.experiment.document import Document
from tomoloom.plugin.params import Place, Typed

Key = tuple[str, ...]
"""A step's id and the way to a parameter, an id alone, or a key such as `seed`."""


@dataclass(frozen=True)
class Change:
    value: Any
    place: Place = ()
    """Where the file gives it, if it does."""


def key_of(text: str) -> Key:
    return tuple(text.strip().split("."))


def parse_setting(setting: str) -> tuple[Key, Change]:
    key, equals, text = setting.partition("=")
    if not equals:
        raise InputError(f"--set {setting}: expected STEP.PARAM=VALUE")
    # A plain value stays text, which validation converts; so a file may be called 007 or hold a # or a colon.
    is_yaml = text[:1] in ("[", "{", "'", '"') or text == "null"
    value = Document.parse(text.encode(errors="replace"), f"--set {key}").content if is_yaml else text
    return key_of(key), Change(_typed(value))


def assign(params: Any, keys: Key, value: Any) -> None:
    """Into nested mappings and lists. Mappings on the way are made."""
    key: Any = keys[0]
    if isinstance(params, list):
        if not key.isdigit() or int(key) >= len(params):
            raise InputError(f"`{key}` is not a position in a list of {len(params)}")
        key = int(key)
    if len(keys) == 1:
        params[key] = value
        return
    inner = params[key] if isinstance(params, list) else params.get(key)
    params[key] = inner if isinstance(inner, dict | list) else {}
    assign(params[key], keys[1:], value)


def _typed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_typed(item) for item in value]
    return Typed(value) if isinstance(value, str) else value
