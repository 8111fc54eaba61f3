"""Runs an experiment from its file to its report."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import xarray as xr

from tomoloom.experiment.recipe import Recipe, Source
from tomoloom.results.opening import open_result
from tomoloom.runner.repeating import recipe_of_result
from tomoloom.runner.single import Run
from tomoloom.runner.sweep import SweepRun
from tomoloom.store.folder import TABLE

__all__ = ["TABLE", "Run", "SweepRun", "prepare", "recipe_of", "run"]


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

    It is a lazy `xarray.Dataset`, with the summary in `attrs["summary"]`. A sweep's has a dimension for each axis, and
    holds the table's columns, and each volume or scan that has the same grid in all cases.
    """
    prepared = prepare(recipe_of(experiment, settings), out, memory, scheduler, preview)
    prepared.execute()
    return open_result(prepared.out)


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
