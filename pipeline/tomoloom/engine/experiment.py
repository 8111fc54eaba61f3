"""An experiment file, validated and turned into steps."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field
from ruamel.yaml import YAML, YAMLError

from tomoloom.engine.document import Document
from tomoloom.engine.params import Params, Place, Typed, suggestion
from tomoloom.engine.registry import components
from tomoloom.engine.stage import Stage
from tomoloom.operators.backend import Preference
from tomoloom.operators.base import InputError

Source = str | Path | Mapping[str, Any]


class _Outline(Params):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: str | None = None
    seed: int = Field(0, ge=0)
    backend: Preference = "auto"
    steps: list[Any] = Field(min_length=1)


@dataclass(frozen=True)
class Step:
    id: str
    stage: Stage
    parent: str | None
    """The step whose scene this one continues."""
    place: Place


@dataclass(frozen=True)
class Experiment:
    name: str
    seed: int
    backend: Preference
    steps: list[Step]
    document: Document
    is_preview: bool = False

    def previewed(self) -> "Experiment":
        steps = [replace(step, stage=step.stage.previewed()) for step in self.steps]
        return replace(self, name=f"{self.name} (preview)", steps=steps, is_preview=True)

    def fault(self, step: Step, cause: Exception) -> InputError:
        return self.document.fault(step.place, f"step `{step.id}`: {cause}")


def load(source: Source, settings: Iterable[str] = ()) -> Experiment:
    """Read a file or a mapping. Each setting is `STEP.PARAM=VALUE`, or `seed=`, `name=` or `backend=`."""
    document = (
        Document(deepcopy(dict(source))) if isinstance(source, Mapping) else Document.read(Path(source).expanduser())
    )
    if not isinstance(document.content, dict):
        raise document.fault((), "an experiment is a mapping with a list of `steps:`")
    changes = dict(map(_parse_setting, settings))
    overall = {key[0]: changes.pop(key) for key in list(changes) if len(key) == 1}
    outline = document.validated(_Outline, {**document.content, **overall})

    stages = components(Stage)
    steps: dict[str, Step] = {}
    for index, entry in enumerate(outline.steps):
        name, params, labels = _parse_step(document, ("steps", index), entry, stages)
        place = ("steps", index, name)
        free = (
            id for count in range(1, len(steps) + 2) if (id := name if count == 1 else f"{name}_{count}") not in steps
        )
        id = str(labels.get("id") or next(free))
        parent = str(labels["from"]) if "from" in labels else next(reversed(steps), None)
        if id in steps:
            raise document.fault(place, f"two steps have the id `{id}`")
        if parent is not None and parent not in steps:
            raise document.fault(place, f"`from: {parent}` names no earlier step. {suggestion(parent, steps)}")
        for key in [key for key in changes if key[0] == id]:
            _assign(params, key[1:], changes.pop(key))
        steps[id] = Step(id, document.validated(stages[name], params, place, f"step `{id}`: "), parent, place)
    for key in changes:
        raise InputError(f"--set {'.'.join(key)}: there is no step `{key[0]}`. {suggestion(key[0], steps)}")
    name = outline.name or (document.path.stem if document.path else "experiment")
    return Experiment(name, outline.seed, outline.backend, list(steps.values()), document)


def _parse_step(
    document: Document, place: Place, entry: Any, stages: Mapping[str, Any]
) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """The stage's name, its parameters, and `id` and `from`, which may stand beside the name or under it."""
    entry = dict(entry) if isinstance(entry, Mapping) else {str(entry): None}
    labels = {key: entry.pop(key) for key in ("id", "from") if key in entry}
    if len(entry) != 1:
        found = ", ".join(map(str, entry)) or "none"
        raise document.fault(
            place, f"a step has one stage, but this has {found}: indent parameters under the stage's name"
        )
    ((name, params),) = entry.items()
    if name not in stages:
        advice = "Put a space after the colon." if ":" in str(name) else suggestion(name, sorted(stages))
        raise document.fault(place, f"there is no stage `{name}`. {advice}")
    if not isinstance(params, Mapping | None):
        example = next(iter(stages[name].model_fields), "name")
        raise document.fault(place, f"the parameters of `{name}` need names, as in {{{example}: {params}}}")
    params = dict(params or {})
    labels |= {key: params.pop(key) for key in ("id", "from") if key in params}
    return name, params, labels


def _parse_setting(setting: str) -> tuple[tuple[str, ...], Any]:
    key, equals, text = setting.partition("=")
    if not equals:
        raise InputError(f"--set {setting}: expected STEP.PARAM=VALUE")
    # A plain value stays text, which validation converts; so a file may be called 007 or hold a # or a colon.
    try:
        is_yaml = text[:1] in ("[", "{", "'", '"') or text == "null"
        value = YAML(typ="safe").load(text) if is_yaml else text
    except YAMLError as failure:
        raise InputError(f"--set {setting}: {getattr(failure, 'problem', failure)}") from None
    return tuple(key.strip().split(".")), _typed(value)


def _typed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _typed(item) for key, item in value.items()}
    return Typed(value) if isinstance(value, str) else value


def _assign(params: Any, keys: tuple[str, ...], value: Any) -> None:
    key: Any = keys[0]
    if isinstance(params, list):
        if not key.isdigit() or int(key) >= len(params):
            raise InputError(f"--set: `{key}` is not a position in a list of {len(params)}")
        key = int(key)
    if len(keys) == 1:
        params[key] = value
        return
    inner = params[key] if isinstance(params, list) else params.get(key)
    params[key] = inner if isinstance(inner, dict | list) else {}
    _assign(params[key], keys[1:], value)
