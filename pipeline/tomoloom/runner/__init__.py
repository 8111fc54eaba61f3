"""Runs an experiment from its file to its report."""

import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import xarray as xr

from tomoloom.experiment.document import Document
from tomoloom.experiment.recipe import Recipe, Source
from tomoloom.operators.backend import Preference, choose, projector_for
from tomoloom.operators.base import Operator
from tomoloom.plugin.geometry_spec import GeometrySpec
from tomoloom.results.opening import open_result
from tomoloom.runner.repeating import recipe_of_result
from tomoloom.runner.single import Run
from tomoloom.runner.sweep import SweepRun
from tomoloom.store.folder import TABLE

__all__ = ["TABLE", "Run", "SweepRun", "prepare", "projector", "recipe_of", "run"]


def run(
    experiment: Source,
    out: str | Path | None = None,
    *,
    settings: Iterable[str] = (),
    memory: str | int | None = None,
    scheduler: str | None = None,
    preview: bool = False,
) -> xr.Dataset:
    """Run an experiment file, a mapping or a result folder's experiment, and return its variables, lazily.

    `out` defaults to results/NAME. The other options are as on the command line.
    """
    prepared = prepare(recipe_of(experiment, settings), out, memory, scheduler, preview)
    prepared.execute()
    return open_result(prepared.out)


def projector(geometry: Mapping[str, Any], backend: Preference = "auto") -> Operator:
    """The CT operator for the mapping that `read` takes under `geometry`."""
    built = Document(geometry).validated(GeometrySpec, dict(geometry)).build()
    choice = choose(built, backend)
    if choice.reason:
        warnings.warn(choice.reason, stacklevel=2)
    return projector_for(built, choice.backend)


def recipe_of(source: Source, settings: Iterable[str] = ()) -> Recipe:
    """A result folder stands for the experiment that made it."""
    if not isinstance(source, Mapping) and (folder := Path(source).expanduser()).is_dir():
        return recipe_of_result(folder, settings)
    return Recipe(source, settings)


def prepare(
    recipe: Recipe,
    out: str | Path | None = None,
    memory: str | int | None = None,
    scheduler: str | None = None,
    preview: bool = False,
) -> Run:
    if recipe.awaited:
        raise recipe.document.fault(("watch",), "it waits for scans: use `tomoloom serve`, or --set read.path=SCAN")
    kind = SweepRun if recipe.outline.sweep else Run
    return kind(recipe, out, memory, scheduler, preview)
