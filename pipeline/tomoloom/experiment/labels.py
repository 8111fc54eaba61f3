"""What tables, folders and datasets call the choices of a sweep."""

import json
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tomoloom.addresses.address import address_in, without_secrets
from tomoloom.base.digests import digest
from tomoloom.base.text import printable
from tomoloom.experiment.changes import Change
from tomoloom.experiment.drafts import stages_in
from tomoloom.experiment.recipe import Recipe
from tomoloom.plugin.aliases import alias_of
from tomoloom.plugin.findings import Label
from tomoloom.plugin.given_arrays import is_array_like, name_of

_PLAIN_SUFFIX = re.compile(r"\.(h5|hdf5?|nxs?|np[yz]|tiff?|mat|zarr|raw|vgi|txr?m|xtekct|pca)")
_ALIAS_DIGITS = 10  # as in the alias of a DICOM path


def value_label(value: Any) -> Label:
    if is_array_like(value):
        return _text_for(value)
    value = without_secrets(value)
    if isinstance(value, str | Path):
        return printable(str(value))
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    return json.dumps(value, default=_text_for, ensure_ascii=False).replace('"', "")


def _text_for(item: Any) -> str:
    return name_of(item) if is_array_like(item) and not is_short_array(item) else str(item)


def step_label(choice: Any) -> str:
    """The `id` that a choice gives itself, or else its stages with their parameters."""
    words = []
    for entry in stages_in(choice):
        if not isinstance(entry, Mapping):
            words.append(str(entry))
            continue
        for level in (entry, *entry.values()):  # beside the stage's name, or under it
            if isinstance(level, Mapping) and "id" in level:
                return str(level["id"])
        words += [_stage_label(name, params) for name, params in entry.items()]
    return " + ".join(words) or "none"


def _stage_label(name: str, params: Any) -> str:
    """Such as `cgls (iterations 8)`."""
    if not params:
        return name
    without_braces = str(value_label(params))[1:-1]
    return f"{name} ({without_braces.replace(': ', ' ')})"


def with_alias_labels(
    recipe: Recipe, choices: list[tuple[Label, Change]], label_of: Callable[[Any], Label]
) -> list[tuple[Label, Change]]:
    """Labels that show no path which may name a person. Folders are numbered, since a study tells patients by them."""
    numbers: dict[str, int] = {}
    labeled = []
    for label, change in choices:
        aliased = _aliased(recipe, change.value)
        if label_of(aliased) != label_of(change.value):
            folder = str(label).replace("\\", "/").rpartition("/")[0] if isinstance(aliased, str) else ""
            label = label_of(aliased)
            if folder:
                label = f"folder {numbers.setdefault(folder, len(numbers) + 1)}/{label}"
        labeled.append((label, change))
    return labeled


def _aliased(recipe: Recipe, value: Any) -> Any:
    """A choice, with an alias for each path in it that has one."""
    if is_array_like(value):
        return value
    if isinstance(value, Mapping):
        return {key: _aliased(recipe, item) for key, item in value.items()}
    if isinstance(value, list):
        return [_aliased(recipe, item) for item in value]
    if address := address_in(value):
        # Only the download shows whether it is DICOM, which may be any folder or any file with no plain suffix.
        is_plain_file = _PLAIN_SUFFIX.fullmatch(address.suffix.lower())
        return value if is_plain_file else f"address {digest(str(address))[:_ALIAS_DIGITS]}"
    if isinstance(value, str | Path) and str(value):
        folder = recipe.document.paths.start_of(value)
        return alias_of(folder / os.path.expanduser(os.path.expandvars(value))) or value  # noqa: PTH111
    return value


def is_short_array(item: Any) -> bool:
    """A number or a list of them, and not a scan or a volume."""
    return isinstance(item, np.generic | np.ndarray) and item.ndim < 2
