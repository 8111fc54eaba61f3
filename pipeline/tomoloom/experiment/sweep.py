"""Expands `sweep:` into cases."""

import glob
import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import islice, product
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from tomoloom.addresses.address import address_in, without_secrets
from tomoloom.base.digests import digest
from tomoloom.base.text import folder_name, natural, printable, text_of
from tomoloom.experiment.changes import Change, key_of
from tomoloom.experiment.drafts import stages_in
from tomoloom.experiment.recipe import MOST_CASES, Experiment, Recipe, Step
from tomoloom.plugin.aliases import alias_of
from tomoloom.plugin.findings import Coordinates, Label, caption
from tomoloom.plugin.given_arrays import is_array_like, name_of
from tomoloom.plugin.params import Found, Params, Place, Typed, resolve
from tomoloom.plugin.stage import identity

_PLAIN_SUFFIX = re.compile(r"\.(h5|hdf5?|nxs?|np[yz]|tiff?|mat|zarr|raw|vgi|txr?m|xtekct|pca)")
_ALIAS_DIGITS = 10
_NAME_CHARACTERS = 60  # of the choices in the name of a case's folder; a plain choice
_RANGE_DECIMALS = 12  # so that 0.1 + 0.2 is 0.3

Axis = dict[Label, Change]
"""The choices of one axis, by their labels."""


class Range(Params):
    """Evenly spaced numbers."""

    count: int = Field(ge=1)
    start: int | float = 0
    step: int | float = 1


@dataclass(frozen=True)
class Variant:
    """A case before it runs."""

    name: str
    coordinates: Coordinates
    experiment: Experiment
    nodes: list[str]
    """For each step, the id of its equal in the sweep's `tree`."""


@dataclass(frozen=True)
class Sweep:
    axes: dict[str, Axis]
    cases: list[Variant]
    tree: Experiment
    """All cases as the branches of one experiment, with each shared step once. Seeds do not make branches."""


def expand(recipe: Recipe, adapt: Callable[[Experiment], Experiment] | None = None) -> Sweep:
    """`adapt` changes each case, as a preview does."""
    axes = _axes(recipe)
    tree: dict[str, Step] = {}
    cases = []
    for number, labels in enumerate(product(*axes.values()), 1):
        coordinates = dict(zip(axes, labels, strict=True))
        experiment = recipe.experiment({key_of(axis): axes[axis][label] for axis, label in coordinates.items()})
        if adapt:
            experiment = adapt(experiment)
        cases.append(_added_to(tree, experiment, coordinates, number))
    return Sweep(axes, cases, replace(cases[-1].experiment, steps=list(tree.values())))


def _added_to(tree: dict[str, Step], experiment: Experiment, coordinates: Coordinates, number: int) -> Variant:
    """Adds a case's steps to the tree. Those that the tree has already share its stage, which opens its files once."""
    node_ids: dict[str | None, str] = {}
    steps = []
    for step in experiment.steps:
        parent = node_ids.get(step.parent)
        uses = {name: node_ids[used] for name, used in step.uses.items()}
        id = f"{step.id}@{digest([parent, identity(step.stage), uses])}"
        title = f"step `{step.id}` in the case ({caption(coordinates)})"
        node = tree.setdefault(id, Step(id, step.stage, parent, step.place, title, uses))
        node_ids[step.id] = id
        steps.append(replace(step, stage=node.stage, title=title))
    name = _case_name(number, coordinates)
    return Variant(name, coordinates, replace(experiment, steps=steps), list(node_ids.values()))


def _case_name(number: int, coordinates: Coordinates) -> str:
    """Such as 003-hann-1000. Of a path, only the file's name counts."""
    words = [text_of(label).rpartition("/")[2] for label in coordinates.values()]
    choices = folder_name("-".join(words)).replace("_-", "-")
    return f"{number:03}-{choices[:_NAME_CHARACTERS].strip('_')}"


def _axes(recipe: Recipe) -> dict[str, Axis]:
    axes = {}
    for name, given in (recipe.outline.sweep or {}).items():
        axes[name] = _axis(recipe, name, given)
        recipe.require_few(prod(map(len, axes.values())))
    return axes


def _axis(recipe: Recipe, name: str, given: Any) -> Axis:
    place = ("sweep", name)
    setting = recipe.settings.get(key_of(name))  # it narrows the axis to one choice
    values = [setting.value] if setting else _listed(recipe, given, place)
    label_of = _step_label if name in recipe.drafts else _label
    choices = []
    for position, value in enumerate(values):
        own_place = (*place, position)
        choices += _matches(recipe, value, own_place) or [(label_of(value), Change(value, own_place))]

    choices = _with_aliases(recipe, choices, label_of)
    has_text = any(isinstance(label, str) for label, _ in choices)
    axis: Axis = {}
    for label, change in choices:
        if has_text:  # an axis of a dataset has one type
            label = text_of(label)
        if label in axis:
            raise recipe.document.fault(place, f"`{name}` has the choice {label} twice")
        axis[label] = change
    return axis


def _listed(recipe: Recipe, given: Any, place: Place) -> list[Any]:
    """The values of a list, a range or a single choice."""
    name = place[1]
    if isinstance(given, Mapping):
        if "count" not in given:
            example = "`fbp.filter: [ramp, hann]` or `seed: {count: 10}`"
            raise recipe.document.fault(place, f"`{name}` needs a list of choices, as in {example}")
        span = recipe.document.validated(Range, dict(given), place)
        recipe.require_few(span.count)
        return [round(span.start + number * span.step, _RANGE_DECIMALS) for number in range(span.count)]
    if isinstance(given, str) and "," in given and not (_is_pattern(given) or address_in(given)):
        raise recipe.document.fault(place, f"put the choices for `{name}` in brackets: [{given}]")

    if given is None:
        listed = []
    elif isinstance(given, Iterable) and not isinstance(given, str):
        listed = list(islice(given, MOST_CASES + 1))
    else:
        listed = [given]
    if not listed:
        raise recipe.document.fault(place, f"`{name}` has no choices")
    return [item.tolist() if _is_short_array(item) else item for item in listed]


def _is_short_array(item: Any) -> bool:
    """A number or a list of them, and not a scan or a volume."""
    return isinstance(item, np.generic | np.ndarray) and item.ndim < 2


def _is_pattern(value: Any) -> bool:
    if address_in(value):
        return False
    return isinstance(value, str | Path) and re.search(r"[*?]|\[.+\]", str(value)) is not None


def _matches(recipe: Recipe, value: Any, place: Place) -> list[tuple[Label, Change]]:
    """The files that a pattern stands for, in the order of the numbers in their names. Empty if it is no pattern."""
    if isinstance(value, Found) or not _is_pattern(value):
        return []
    folder = Path.cwd() if isinstance(value, Typed) else recipe.document.paths.folder
    pattern = Path(os.path.expandvars(value)).expanduser()
    if (folder / pattern).exists():  # the brackets are part of a file's own name
        return []
    matches = glob.iglob(str(pattern), root_dir=folder, recursive=True)  # noqa: PTH207
    names = sorted(islice(matches, MOST_CASES + 1), key=natural)
    if not names:
        raise recipe.document.fault(place, _why_no_match(Path(value), folder))
    recipe.require_few(len(names))

    shared_folder = os.path.commonpath([Path(name).parent for name in names]) if pattern.is_absolute() else ""
    choices: list[tuple[Label, Change]] = []
    for name in names:
        label = printable(Path(name).relative_to(shared_folder).as_posix())
        choices.append((label, Change(Found(folder / name), place)))
    return choices


def _with_aliases(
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
        folder = Path.cwd() if isinstance(value, Typed) else recipe.document.paths.folder
        return alias_of(folder / os.path.expanduser(os.path.expandvars(value))) or value  # noqa: PTH111
    return value


def _why_no_match(pattern: Path, folder: Path) -> str:
    try:
        return f"no file matches {resolve(pattern, folder)}"
    except ValueError as unset_variable:
        return str(unset_variable)


def _label(value: Any) -> Label:
    if is_array_like(value):
        return _text_for(value)
    value = without_secrets(value)
    if isinstance(value, str | Path):
        return printable(str(value))
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    return json.dumps(value, default=_text_for, ensure_ascii=False).replace('"', "")


def _text_for(item: Any) -> str:
    return name_of(item) if is_array_like(item) and not _is_short_array(item) else str(item)


def _step_label(choice: Any) -> str:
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
    without_braces = str(_label(params))[1:-1]
    return f"{name} ({without_braces.replace(': ', ' ')})"
