"""Expands `sweep:` into cases."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product

from tomoloom.base.digests import digest
from tomoloom.base.text import folder_name, text_of
from tomoloom.experiment.axes import Axis, axes_of
from tomoloom.experiment.changes import key_of
from tomoloom.experiment.recipe import Experiment, Recipe, Step
from tomoloom.plugin.findings import Coordinates, caption
from tomoloom.plugin.stage import identity

_NAME_CHARACTERS = 60  # of the choices in the name of a case's folder; a plain choice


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
    axes = axes_of(recipe)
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
