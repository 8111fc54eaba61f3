"""The options that several commands share."""

from math import inf
from pathlib import Path
from typing import Annotated, Any

import typer

Out = Annotated[Path | None, typer.Option(metavar="DIR", help="The result folder. Default: results/NAME.")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="STEP.PARAM=VALUE", help="Change a parameter. You can give this several times."),
]
Memory = Annotated[
    str | None,
    typer.Option(metavar="SIZE", help="The most memory to use, such as 2GB. Default: 70% of the machine's or job's."),
]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")]
Preview = Annotated[
    bool, typer.Option("--preview", help="Compute only a few central slices, and write them to DIR/preview.")
]


def nonnegative(metavar: str, help: str) -> Any:
    """An option that takes a finite number of 0 or more."""
    return typer.Option(metavar=metavar, callback=_require_nonnegative, help=help)


def _require_nonnegative(value: float | None) -> float | None:
    if value is not None and not 0 <= value < inf:
        raise typer.BadParameter("give a number of 0 or more")
    return value
