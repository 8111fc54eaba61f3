"""The choices on each axis of a sweep, from a list, a range or a pattern of files."""

import glob
import os
import re
from collections.abc import Iterable, Mapping
from itertools import islice
from math import prod
from pathlib import Path
from typing import Any

from pydantic import Field

from tomoloom.addresses.address import address_in
from tomoloom.base.text import natural, printable, text_of
from tomoloom.experiment.changes import Change, key_of
from tomoloom.experiment.labels import is_short_array, step_label, value_label, with_alias_labels
from tomoloom.experiment.recipe import MOST_CASES, Recipe
from tomoloom.plugin.findings import Label
from tomoloom.plugin.params import Found, Params, Place, resolve

_RANGE_DECIMALS = 12  # so that 0.1 + 0.2 is 0.3

Axis = dict[Label, Change]
"""The choices of one axis, by their labels."""


class Range(Params):
    """Evenly spaced numbers."""

    count: int = Field(ge=1)
    start: int | float = 0
    step: int | float = 1


def axes_of(recipe: Recipe) -> dict[str, Axis]:
    axes = {}
    for name, given in (recipe.outline.sweep or {}).items():
        axes[name] = _axis(recipe, name, given)
        recipe.require_few(prod(map(len, axes.values())))
    return axes


def _axis(recipe: Recipe, name: str, given: Any) -> Axis:
    place = ("sweep", name)
    setting = recipe.settings.get(key_of(name))  # it narrows the axis to one choice
    values = [setting.value] if setting else _listed(recipe, given, place)
    label_of = step_label if name in recipe.drafts else value_label
    choices = []
    for position, value in enumerate(values):
        own_place = (*place, position)
        choices += _matches(recipe, value, own_place) or [(label_of(value), Change(value, own_place))]

    choices = with_alias_labels(recipe, choices, label_of)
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
    return [item.tolist() if is_short_array(item) else item for item in listed]


def _is_pattern(value: Any) -> bool:
    if address_in(value):
        return False
    return isinstance(value, str | Path) and re.search(r"[*?]|\[.+\]", str(value)) is not None


def _matches(recipe: Recipe, value: Any, place: Place) -> list[tuple[Label, Change]]:
    """The files that a pattern stands for, in the order of the numbers in their names. Empty if it is no pattern."""
    if isinstance(value, Found) or not _is_pattern(value):
        return []
    folder = recipe.document.paths.start_of(value)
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


def _why_no_match(pattern: Path, folder: Path) -> str:
    try:
        return f"no file matches {resolve(pattern, folder)}"
    except ValueError as unset_variable:
        return str(unset_variable)
