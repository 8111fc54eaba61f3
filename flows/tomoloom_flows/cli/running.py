"""Runs an experiment at the terminal, directly or as a Prefect flow."""

import os
from pathlib import Path
from typing import Any

from tomoloom.experiment.recipe import Recipe
from tomoloom.runner import Run, prepare
from tomoloom_flows.cli.display import progress_bars, show_geometry, show_summary
from tomoloom_flows.orchestration.settings import configure, memory_beside_prefect
from tomoloom_flows.startup import importing


def execute(
    recipe: Recipe,
    out: Path | None,
    memory: str | None,
    scheduler: str | None = None,
    prefect: bool = False,
    preview: bool = False,
) -> None:
    as_flow = prefect or bool(os.environ.get("PREFECT_API_URL"))
    budget = memory_beside_prefect(memory) if as_flow else memory
    prepared = prepare(recipe, out, budget, scheduler, preview)
    show_geometry(prepared)
    with progress_bars(quiet=bool(recipe.outline.sweep)) as bars:
        summary = _run_as_flow(prepared, [bars]) if as_flow else prepared.execute([bars])
    show_summary(summary, prepared.out)


def _run_as_flow(prepared: Run, observers: list[Any]) -> dict[str, Any]:
    configure()
    with importing():
        from tomoloom_flows.one_off import run_as_flow
    return run_as_flow(prepared, observers)
