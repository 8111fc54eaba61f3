"""An experiment as it ran: with its settings in place and its paths in full, so that it runs from any folder."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel
from ruamel.yaml import YAML

from tomoloom.experiment.changes import Change, Key, assign, key_of
from tomoloom.experiment.recipe import Outline, Recipe

_ONLY_FOR_SERVE = ("schedule", "watch")


def as_yaml(recipe: Recipe) -> str:
    """To be called after its steps have been validated, which is when its paths are found."""
    given = recipe.document.content
    content = {"name": recipe.name, "seed": recipe.outline.seed}
    content |= {key: item for key, item in given.items() if key not in (*content, *_ONLY_FOR_SERVE)}
    settings = {key: change for key, change in recipe.settings.items() if key[0] not in Outline.model_fields}
    sweep = dict(given.get("sweep") or {})
    if sweep:  # a setting is the same as an axis with one choice
        axes = {key_of(axis): axis for axis in sweep}
        for key in [key for key in recipe.settings if key in axes or (key in settings and _is_swapped(key, axes))]:
            sweep[axes.get(key, ".".join(key))] = [recipe.settings[key].value]
            settings.pop(key, None)
        content["sweep"] = sweep
    content["steps"] = _steps(recipe, settings)

    yaml = YAML(typ="safe", pure=True)
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = 120
    text = StringIO()
    yaml.dump(_plain(content, "", recipe.document.paths), text)
    return text.getvalue()


def _is_swapped(key: Key, axes: Iterable[Key]) -> bool:
    """Whether the sweep chooses the stage of the step that a setting is for."""
    return key[:1] in axes


def _steps(recipe: Recipe, settings: dict[Key, Change]) -> list[Any]:
    steps = []
    before = None
    for draft, parent in recipe.chain(settings):
        params = deepcopy(draft.params)
        for key in sorted((key for key in settings if key[0] == draft.id and key[1:]), key=len):
            assign(params, key[1:], settings[key].value)
        if draft.id != draft.stage.name:
            params["id"] = draft.id
        if parent != before:
            params["from"] = parent
        steps.append({draft.stage.name: params} if params else draft.stage.name)
        before = draft.id
    return steps


def _plain(item: Any, name: str, paths: Mapping[tuple[str, str], Path]) -> Any:
    """As YAML can hold it. `name` is that of the parameter that it was given for."""
    if isinstance(item, BaseModel):
        fields = {key: getattr(item, key) for key in type(item).model_fields if key in item.model_fields_set}
        component = getattr(type(item), "name", None)
        item = {component: fields} if isinstance(component, str) and component != name else fields
    if isinstance(item, Mapping):
        return {str(key): _plain(value, str(key).rpartition(".")[2], paths) for key, value in item.items()}
    if isinstance(item, str | Path):
        return f"{paths.get((name, str(Path(item))), item)}"
    if isinstance(item, np.ndarray | np.generic):
        return item.tolist()
    if isinstance(item, Iterable):
        return [_plain(each, name, paths) for each in item]
    return item
