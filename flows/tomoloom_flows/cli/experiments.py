"""The commands that take an experiment file: `run`, `check` and `demo`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tomoloom_flows.cli.options import Memory, Out, Preview, Scheduler, Settings
from tomoloom_flows.startup import load_library

if TYPE_CHECKING:
    from tomoloom.experiment.recipe import Recipe

_DEMO = Path(__file__).parents[1] / "demo.yaml"

File = Annotated[Path, typer.Argument(metavar="FILE", help="An experiment file, or a result folder to run again.")]
Prefect = Annotated[bool, typer.Option("--prefect", help="Run as a Prefect flow, as when PREFECT_API_URL is set.")]


def demo(out: Out = None, prefect: Prefect = False) -> None:
    """Simulate a scan of a cast part, reconstruct it and judge it."""
    run(_DEMO, out, prefect=prefect)


def run(
    file: File,
    out: Out = None,
    settings: Settings = None,
    memory: Memory = None,
    scheduler: Scheduler = None,
    prefect: Prefect = False,
    preview: Preview = False,
) -> None:
    """Run an experiment. Steps that are already in the result folder are not computed again.

    --set reaches any value in the file, as in fbp.filter=hann or accept.rules.0.max=2. A key at the top of the file
    needs no step, as in seed=3 or about.serial=0417. STEP=STAGE replaces a step's stage, as in fbp=tv.

    --preview computes the 8 central slices, or the 8 in the middle of crop.rows. It writes exports into its own folder,
    not to their paths. Without a Prefect server, --prefect starts a temporary one, which takes 10 to 20 s.

    Given a result folder, it runs the experiment.yaml in that folder. The scans must still be at their paths, and a
    note tells you if one has changed. The folder of a sweep runs the same cases again, and the folder of one case runs
    only that case. The folder of a preview runs the whole scan if you add --set preview=false. The folder of a scan
    that `serve` judged runs only that scan. Results of version 0.1.0 have no experiment.yaml.
    """
    recipe = _recipe(file, settings)
    from tomoloom_flows.cli.running import execute

    execute(recipe, out, memory, scheduler, prefect, preview)


def check(file: File, settings: Settings = None, memory: Memory = None) -> None:
    """Validate an experiment and print its plan, sizes and memory. Nothing is computed."""
    recipe = _recipe(file, settings)
    from tomoloom.runner import prepare
    from tomoloom_flows.cli.display import show_plan
    from tomoloom_flows.unattended.options import check_schedule, sample_run

    check_schedule(recipe)
    planned = sample_run(recipe, memory) if recipe.awaited else prepare(recipe, memory=memory)
    if planned:
        show_plan(planned)
    else:
        print(f"{recipe.name} has valid steps. Its plan needs a scan in the watched folder, or --set read.path=SCAN.")


def _recipe(file: Path, settings: list[str] | None) -> "Recipe":
    load_library()
    from tomoloom.runner import recipe_of

    return recipe_of(file, settings or ())
