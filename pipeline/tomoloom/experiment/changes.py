"""What `--set` and a sweep change in an experiment as it is written."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tomoloom.base.errors import InputError
from tomoloom.experiment.document import Document, with_text_as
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
    # A plain value stays text, which validation converts. So a file may be called 007, or hold a # or a colon.
    is_yaml = text.startswith(("[", "{", "'", '"')) or text == "null"
    value = Document.parse(text.encode(errors="replace"), f"--set {key}").content if is_yaml else text
    return key_of(key), Change(with_text_as(Typed, value))


def changes_to(step: str, changes: Mapping[Key, Change]) -> dict[Key, Change]:
    """Those to the parameters of this step, each by the way to its parameter."""
    return {key[1:]: change for key, change in changes.items() if key[0] == step and len(key) > 1}


def changed(params: dict[str, Any], changes: Mapping[Key, Change]) -> dict[str, Any]:
    """A copy with the changes in place. One to a whole group comes before those to its members."""
    params = copied(params)
    for key in sorted(changes, key=len):
        assign(params, key, copied(changes[key].value))
    return params


def copied(content: Any) -> Any:
    """With new dicts and lists. Arrays may be large, and are shared."""
    if isinstance(content, dict):
        return {key: copied(item) for key, item in content.items()}
    if isinstance(content, list):
        return [copied(item) for item in content]
    return content


def assign(holder: Any, keys: Key, value: Any) -> None:
    """Into nested mappings and lists. Mappings on the way are made."""
    key: Any = keys[0]
    if isinstance(holder, list):
        if not key.isdigit() or int(key) >= len(holder):
            raise InputError(f"`{key}` is not a position in a list of {len(holder)}")
        key = int(key)
    if len(keys) == 1:
        holder[key] = value
        return
    inner = holder[key] if isinstance(holder, list) else holder.get(key)
    if not isinstance(inner, dict | list):
        holder[key] = {}
    assign(holder[key], keys[1:], value)
