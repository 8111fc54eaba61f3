"""Expands `sweep:` into cases."""

import glob
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import islice, product
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from tomoloom.base.digests import digest
from tomoloom.base.text import folder_name, natural, printable, text_of
from tomoloom.experiment.changes import Change, key_of
from tomoloom.experiment.drafts import stages_in
from tomoloom.experiment.recipe import MOST_CASES, Experiment, Recipe, Step
from tomoloom.plugin.findings import Coordinates, Label, caption
from tomoloom.plugin.params import Found, Params, Place, Typed, resolve
from tomoloom.plugin.stage import parameters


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
    axes: dict[str, list[Label]]
    cases: list[Variant]
    tree: Experiment
    """All cases as the branches of one experiment, with each shared step once. Seeds do not make branches."""


def expand(recipe: Recipe, adapt: Callable[[Experiment], Experiment] | None = None) -> Sweep:
    """`adapt` changes each case, as a preview does."""
    axes = _axes(recipe)
    nodes: dict[str, Step] = {}
    cases = []
    for number, choices in enumerate(product(*(axis.items() for axis in axes.values())), 1):
        coordinates = {name: label for name, (label, _) in zip(axes, choices, strict=True)}
        experiment = recipe.experiment({key_of(name): change for name, (_, change) in zip(axes, choices, strict=True)})
        experiment = adapt(experiment) if adapt else experiment
        steps, ids = [], dict[str | None, str]()
        for step in experiment.steps:
            parent, title = ids.get(step.parent), f"step `{step.id}` in the case ({caption(coordinates)})"
            id = ids[step.id] = f"{step.id}@{digest([parent, step.stage.name, parameters(step.stage)])}"
            node = nodes.setdefault(id, Step(id, step.stage, parent, step.place, title))
            steps.append(replace(step, stage=node.stage, title=title))  # one stage opens its files once
        words = "-".join(text_of(label).rpartition("/")[2] for label in coordinates.values())
        name = f"{number:03}-{folder_name(words).replace('_-', '-')[:60].strip('_')}"
        cases.append(Variant(name, coordinates, replace(experiment, steps=steps), list(ids.values())))
    tree = replace(experiment, steps=list(nodes.values()))
    return Sweep({name: list(axis) for name, axis in axes.items()}, cases, tree)


def _axes(recipe: Recipe) -> dict[str, dict[Label, Change]]:
    axes: dict[str, dict[Label, Change]] = {}
    for name, given in (recipe.outline.sweep or {}).items():
        place, is_step = ("sweep", name), name in recipe.drafts
        setting = recipe.settings.get(key_of(name))  # it narrows the axis to one choice
        choices = [
            found
            for number, value in enumerate([setting.value] if setting else _listed(recipe, given, place))
            for found in _matches(recipe, value, (*place, number))
            or [(_step_label(value) if is_step else _label(value), Change(value, (*place, number)))]
        ]
        labels = [label for label, _ in choices]
        if any(isinstance(label, str) for label in labels):
            labels = [text_of(label) for label in labels]
        if twice := [label for label, times in Counter(labels).items() if times > 1]:
            raise recipe.document.fault(place, f"`{name}` has the choice {twice[0]} twice")
        axes[name] = {label: change for label, (_, change) in zip(labels, choices, strict=True)}
        recipe.require_few(prod(map(len, axes.values())))
    return axes


def _listed(recipe: Recipe, given: Any, place: Place) -> list[Any]:
    if isinstance(given, Mapping):
        if "count" not in given:
            example = "`fbp.filter: [ramp, hann]` or `seed: {count: 10}`"
            raise recipe.document.fault(place, f"`{place[1]}` needs a list of choices, as in {example}")
        span = recipe.document.validated(Range, dict(given), place)
        recipe.require_few(span.count)
        return [round(span.start + number * span.step, 12) for number in range(span.count)]
    if isinstance(given, str) and "," in given and not _is_pattern(given):
        raise recipe.document.fault(place, f"put the choices for `{place[1]}` in brackets: [{given}]")
    many = isinstance(given, Iterable) and not isinstance(given, str)
    listed = list(islice(given, MOST_CASES + 1)) if many else [] if given is None else [given]
    if not listed:
        raise recipe.document.fault(place, f"`{place[1]}` has no choices")
    return [item.tolist() if isinstance(item, np.generic | np.ndarray) else item for item in listed]


def _is_pattern(value: Any) -> bool:
    return isinstance(value, str | Path) and re.search(r"[*?]|\[.+\]", str(value)) is not None


def _matches(recipe: Recipe, value: Any, place: Place) -> list[tuple[Label, Change]]:
    """The files that a pattern stands for, in the order of the numbers in their names."""
    if isinstance(value, Found) or not _is_pattern(value):
        return []
    folder = Path.cwd() if isinstance(value, Typed) else recipe.document.folder
    pattern = str(Path(os.path.expandvars(value)).expanduser())
    if (folder / pattern).exists():  # brackets in a file's own name
        return []
    found = list(islice(glob.iglob(pattern, root_dir=folder, recursive=True), MOST_CASES + 1))  # noqa: PTH207
    if not found:
        try:
            cause = f"no file matches {resolve(Path(value), folder)}"
        except ValueError as unset:
            cause = str(unset)
        raise recipe.document.fault(place, cause)
    recipe.require_few(len(found))
    recipe.document.paths[key_of(str(place[1]))[-1], str(Path(value))] = Path(glob.escape(str(folder)), pattern)
    shared = os.path.commonpath([Path(name).parent for name in found]) if Path(pattern).is_absolute() else ""
    return [
        (printable(Path(name).relative_to(shared).as_posix()), Change(Found(folder / name), place))
        for name in sorted(found, key=natural)
    ]


def _label(value: Any) -> Label:
    if isinstance(value, str | Path):
        return printable(str(value))
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    return json.dumps(value, default=str, ensure_ascii=False).replace('"', "")


def _step_label(choice: Any) -> str:
    """The `id` that a choice gives itself, or else its stages with their parameters."""
    words = []
    for entry in stages_in(choice):
        if not isinstance(entry, Mapping):
            words.append(str(entry))
            continue
        for level in (entry, *entry.values()):
            if isinstance(level, Mapping) and "id" in level:
                return str(level["id"])
        words += [
            f"{name} ({str(_label(params))[1:-1].replace(': ', ' ')})" if params else name
            for name, params in entry.items()
        ]
    return " + ".join(words) or "none"
