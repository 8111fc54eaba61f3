"""The commands `cache show` and `cache prune`."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(help="Show or free the disk space of stored steps.", no_args_is_help=True, rich_markup_mode=None)

Results = Annotated[Path, typer.Argument(metavar="[DIR]", help="A result folder, or a folder of them.")]
Unfinished = Annotated[bool, typer.Option("--unfinished", help="Also remove the work of runs that did not finish.")]


@app.command()
def show(folder: Results = Path("results")) -> None:
    """List the result folders, with the space that each needs and the space that pruning would free."""
    from tomoloom.store.pruning import survey
    from tomoloom_flows.cli.display import show_disk_use

    show_disk_use(list(survey(folder)), folder, pruned=False)


@app.command()
def prune(folder: Results = Path("results"), unfinished: Unfinished = False) -> None:
    """Remove the stored steps that no result needs.

    It never removes exports, or any other file that is not a stored step. It skips a folder that a run is using, and
    one whose summary it cannot read. The work of a run that did not finish stays, so that the run can resume.
    --unfinished removes that work, but not the result that came before it.
    """
    from tomoloom.store.pruning import survey
    from tomoloom_flows.cli.display import show_disk_use

    show_disk_use(list(survey(folder, prune=True, unfinished=unfinished)), folder, pruned=True)
