"""An experiment as it ran: with its settings in place and its paths in full, so that it runs from any folder."""

from collections.abc import Iterable, Mapping
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel
from ruamel.yaml import YAML

from tomoloom.addresses.address import address_in
from tomoloom.experiment.axes import Axis
from tomoloom.experiment.changes import Change, Key, changed, changes_to, key_of
from tomoloom.experiment.recipe import Recipe
from tomoloom.plugin.aliases import with_aliases
from tomoloom.plugin.params import Paths

_LINE_WIDTH = 120


def as_yaml(recipe: Recipe, is_preview: bool, axes: Mapping[str, Axis] | None = None) -> str:
    """To be called after its steps have been validated, which is when its paths are found.

    `axes` are those of its sweep. Their choices are listed, so that a pattern stands for the same files next time.
    """
    content = {"name": recipe.name, "seed": recipe.outline.seed}
    for key, item in recipe.document.content.items():
        if key not in ("schedule", "watch"):
            content.setdefault(key, item)
    if is_preview:
        content["preview"] = True

    settings = recipe.step_settings
    if axes:
        sweep = {name: [change.value for change in axis.values()] for name, axis in axes.items()}
        for key in list(settings):
            name = ".".join(key)
            if name in axes:
                del settings[key]
            elif any(name.startswith(f"{axis}.") for axis in axes):  # it changes a part of each of that axis' choices
                sweep[name] = [settings.pop(key).value]
        content["sweep"] = sweep
    content["steps"] = _steps(recipe, settings)

    yaml = YAML(typ="safe", pure=True)
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = _LINE_WIDTH
    text = StringIO()
    yaml.dump(with_aliases(_plain(content, "", recipe.document.paths)), text)
    return text.getvalue()


def one_case(recipe: Recipe, choices: Mapping[str, Any]) -> dict[str, Any]:
    """The content of an experiment that has no sweep, and these choices for its axes."""
    content = {key: item for key, item in recipe.document.content.items() if key not in ("sweep", "parallel_cases")}
    content |= {name: choices[name] for name in ("seed", "backend") if name in choices}
    content["steps"] = _steps(recipe, {key_of(name): Change(choice) for name, choice in choices.items()})
    return content


def _steps(recipe: Recipe, changes: Mapping[Key, Change]) -> list[Any]:
    steps = []
    previous = None
    for draft, parent in recipe.chain(changes):
        params = changed(draft.params, changes_to(draft.id, changes))
        if draft.id != draft.stage.name:
            params["id"] = draft.id
        if parent not in (previous, None):
            params["from"] = parent
        steps.append({draft.stage.name: params} if params else draft.stage.name)
        previous = draft.id
    return steps


def _plain(item: Any, parameter: str, paths: Paths) -> Any:
    """In the types that YAML can hold. `parameter` is the name of the one that it was given for."""
    if file := paths.file_of(item):
        return str(file)
    if isinstance(item, BaseModel):
        item = _as_written(item, parameter)
    if isinstance(item, Mapping):
        return {str(key): _plain(value, _parameter_of(str(key)), paths) for key, value in item.items()}
    if address := address_in(item):
        return str(address)
    if isinstance(item, Path):
        return str(paths.recalled(parameter, item) or item.absolute())
    if isinstance(item, str):
        return f"{paths.recalled(parameter, item) or item}"
    if hasattr(item, "__array__"):
        return np.asarray(item).tolist()
    if isinstance(item, Iterable):
        return [_plain(member, parameter, paths) for member in item]
    return item


def _as_written(model: BaseModel, parameter: str) -> dict[str, Any]:
    """Parameters that were given as an object. Those of a component stand under its name."""
    given = {name: value for name, value in model if name in model.model_fields_set}
    component = getattr(type(model), "name", None)
    if isinstance(component, str) and component != parameter:
        return {component: given}
    return given


def _parameter_of(key: str) -> str:
    """The key itself, or for an axis such as `read.flats.0` its last part that is no position."""
    names = [part for part in key_of(key) if not part.isdigit()]
    return names[-1] if names else key
