"""The `tomoloom` command. Each command imports what it needs, so that --help answers at once."""

import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tomoloom_flows.startup import importing, load_library, write_any_text

if TYPE_CHECKING:
    from tomoloom.experiment.recipe import Recipe
    from tomoloom.runner import Run

app = typer.Typer(
    help="From a CT scan to a decision: acquire, reconstruct, segment, decide.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
cache = typer.Typer(help="Show and prune the stored steps.", no_args_is_help=True, rich_markup_mode=None)
app.add_typer(cache, name="cache")

Results = Annotated[Path, typer.Argument(metavar="[DIR]", help="A result folder, or a folder of them.")]
File = Annotated[Path, typer.Argument(metavar="FILE", help="An experiment file, or a result folder to run again.")]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="The result folder. Default: results/NAME.")]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="STEP.PARAM=VALUE", help="Change a parameter. Repeatable.")
]
Memory = Annotated[
    str | None,
    typer.Option(metavar="SIZE", help="Peak memory, such as 2GB. Default: 70% of the machine's or the job's."),
]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")]
Method = Annotated[str, typer.Option(metavar="NAME", help="The reconstruction stage.")]
GeometryFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A YAML file that gives or overrides the geometry.")
]
Prefect = Annotated[bool, typer.Option("--prefect", help="Run as a Prefect flow, as when PREFECT_API_URL is set.")]
Preview = Annotated[bool, typer.Option("--preview", help="Run on a few central slices, into DIR/preview.")]


def _print_version(wanted: bool) -> None:
    if wanted:
        from tomoloom import __version__

        print(f"tomoloom {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version and exit.")] = False,
) -> None:
    pass


@app.command()
def demo(out: Out = None, prefect: Prefect = False) -> None:
    """Simulate a cast part, reconstruct it and judge it."""
    run(Path(__file__).with_name("demo.yaml"), out, prefect=prefect)


def _limit(value: float | None) -> float | None:
    if value is not None and not 0 <= value < float("inf"):
        raise typer.BadParameter("give a number of 0 or more")
    return value


@app.command()
def inspect(
    scan: Annotated[Path, typer.Argument(metavar="SCAN", help="A scan or a volume: a file or a folder.")],
    max_porosity: Annotated[
        float | None, typer.Option(metavar="PERCENT", callback=_limit, help="The most porosity that passes.")
    ] = None,
    max_defect_mm: Annotated[
        float | None,
        typer.Option(metavar="MM", callback=_limit, help="The longest pore, crack or inclusion that passes."),
    ] = None,
    nominal: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="An STL, OBJ or PLY file, or a good part's result. Missing or extra material then fails.",
        ),
    ] = None,
    max_deviation_mm: Annotated[
        float | None,
        typer.Option(metavar="MM", callback=_limit, help="The largest deviation from the nominal that passes."),
    ] = None,
    min_wall_mm: Annotated[
        float | None, typer.Option(metavar="MM", callback=_limit, help="The thinnest wall that passes.")
    ] = None,
    out: Out = None,
    method: Method = "fbp",
    geometry: GeometryFile = None,
    settings: Settings = None,
    memory: Memory = None,
) -> None:
    """Find a part's defects and judge it, with no experiment file.

    The result folder gets the experiment that ran. Without a limit, there are values and no verdict.
    """
    load_library()
    from tomoloom_flows.shortcuts import inspection

    against = (nominal, max_deviation_mm, min_wall_mm)
    recipe = inspection(scan, method, geometry, settings or [], max_porosity, max_defect_mm, *against)
    _execute(recipe, out, memory)


@app.command()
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

    --set takes a path into the file, as in accept.rules.0.max=2. What stands beside `steps:` needs no step, as in
    seed=3, and STEP=STAGE swaps a stage. --preview takes the 8 central slices, or those in the middle of crop.rows, and
    ignores an export's path. --prefect without a server starts a temporary one, which takes 10 to 20 s.

    Given a result folder, it runs that folder's experiment.yaml. The scans must still be at their paths, and a note
    says if one has been replaced. A sweep runs the same cases, and a case's folder that case alone. A preview runs
    whole with --set preview=false. A served scan runs without its watch or schedule. Results of 0.1.0 hold no
    experiment.
    """
    _execute(_recipe(file, settings), out, memory, scheduler, prefect, preview)


@app.command()
def reconstruct(
    scan: Annotated[Path, typer.Argument(metavar="SCAN", help="What the scanner wrote: a file or a folder.")],
    out: Out = None,
    method: Method = "fbp",
    geometry: GeometryFile = None,
    settings: Settings = None,
    memory: Memory = None,
    preview: Preview = False,
) -> None:
    """Reconstruct a scan, with no experiment file.

    It is read and normalized, and its center is found unless that is given.
    """
    load_library()
    from tomoloom_flows.shortcuts import reconstruction

    recipe = reconstruction(scan, method, geometry, settings or [])
    _execute(recipe, out, memory, preview=preview)


@app.command()
def try_center(
    scan: Annotated[Path, typer.Argument(metavar="SCAN", help="What the scanner wrote: a file or a folder.")],
    center: Annotated[float | None, typer.Option(metavar="COLUMN", help="The middle of the centers to try.")] = None,
    step: Annotated[float | None, typer.Option(metavar="COLUMNS", help="From one center to the next.")] = None,
    count: Annotated[int | None, typer.Option(metavar="N", help="How many to try. Default: 21.")] = None,
    row: Annotated[int | None, typer.Option(metavar="N", help="The detector's row. Default: the middle one.")] = None,
    out: Out = None,
    geometry: GeometryFile = None,
    settings: Settings = None,
    memory: Memory = None,
) -> None:
    """Reconstruct one slice at many centers, to choose one by eye."""
    load_library()
    from tomoloom_flows.shortcuts import center_trial

    given = {"center": center, "step": step, "count": count, "row": row}
    _execute(center_trial(scan, geometry, settings or [], given), out, memory)


@app.command()
def check(file: File, settings: Settings = None, memory: Memory = None) -> None:
    """Validate an experiment and print its plan, sizes and memory. Nothing is computed."""
    recipe = _recipe(file, settings)
    from tomoloom.runner import prepare
    from tomoloom_flows.display import show_plan
    from tomoloom_flows.unattended.options import check_schedule, sample_run

    check_schedule(recipe)
    planned = sample_run(recipe, memory) if recipe.awaited else prepare(recipe, memory=memory)
    if planned:
        show_plan(planned)
    else:
        print(f"{recipe.name} has valid steps. Its plan needs a scan in the watched folder, or --set read.path=SCAN.")


@app.command()
def serve(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Experiments with `schedule:` or `watch:`.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="For all results, and index.html.")] = Path("results"),
    memory: Memory = None,
    scheduler: Scheduler = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Of the Prefect server. Default: 4200, or else a free one.")
    ] = None,
    timeout: Annotated[
        float, typer.Option(min=0.01, max=1e6, metavar="MINUTES", help="Give up a scan that makes no progress so long.")
    ] = 60,
    notify: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Apprise addresses, one a line, to tell of fail, review and error."),
    ] = None,
    min_free_percent: Annotated[
        float, typer.Option(min=0, max=100, metavar="PERCENT", help="Warn when less of the disk is free.")
    ] = 10,
    keep_days: Annotated[
        float | None,
        typer.Option(metavar="DAYS", callback=_limit, help="Remove older results' volumes. Default: keep them."),
    ] = None,
    keep_passed_days: Annotated[
        float | None,
        typer.Option(metavar="DAYS", callback=_limit, help="The same for scans that passed; 0 removes them at once."),
    ] = None,
) -> None:
    """Run experiments on arriving scans or on a schedule, one at a time, until it is stopped.

    The files are read at the start, so restart it after editing one. A scan's result goes to DIR/NAME/SCAN. A folder
    that holds nothing that `read` takes is listed as `unknown files`, since its name may be a patient's.

    A passing fault, such as a full disk, a lost share or a crash, is tried again after 5, 60 and 600 s while other
    scans go on. The scan is then an `error` until the next start. So is one that finishes no block, iteration or case
    for --timeout minutes; DIR/.tomoloom/last-hang.log shows where it stood. A deployment or a waiting run that is
    deleted in Prefect is made again. The log and the index say when the folder, the server or a recipient cannot be
    reached, or the schedule is paused.

    DIR/index.html has the latest 100 to 200 scans and the last day's that did not pass, and links to older pages. It
    reloads after 30 idle seconds. DIR/index.csv has all scans, in the columns day, arrived, experiment, scan, folder,
    status, verdict, reason, doubts, notes, signed_verdict, signed_by, signed_date and signed_reason, and NAME, NAME_low
    and NAME_high for each value. A value that is not finite is empty. Scripts must read `status`, since `verdict` stays
    when a later attempt is an `error`.

    A notification has the scan's name, the doubts, the reason and the report's path. One that cannot be sent is tried
    again each minute for a day, also after a restart. A low disk, and any other trouble that lasts five minutes, is
    told at most once a day.

    The Prefect server and the supervising process take 350 to 400 MB beside --memory. The first start takes some 10 s
    to make Prefect's database. Stopping the service, even with kill -9, leaves no process behind. On Windows, a locked
    file is a passing fault, and index.csv stays as it is while Excel has it open.
    """
    load_library()
    from tomoloom_flows.records.retention import Retention
    from tomoloom_flows.unattended import supervisor
    from tomoloom_flows.unattended.options import ServeOptions

    options = ServeOptions(
        files=[_full(file) for file in files],
        out=_full(out),
        memory=memory,
        scheduler=scheduler,
        timeout=timeout,
        notify=_full(notify) if notify else None,
        least_free_percent=min_free_percent,
        retention=Retention(keep_days, keep_passed_days),
    )
    raise typer.Exit(supervisor.serve(options, port))


class Settlement(StrEnum):
    PASS = "pass"
    FAIL = "fail"


@app.command()
def sign(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A result whose verdict is `review`.")],
    verdict: Annotated[Settlement, typer.Argument(metavar="pass|fail", help="What you have decided.")],
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why.")],
    by: Annotated[str | None, typer.Option(metavar="NAME", help="Who decided. Default: your account's name.")] = None,
) -> None:
    """Settle a `review`. Who, when and why are kept, and shown in the report and the index.

    The verdict stays `review`, and the signature stands beside it. To correct one, sign again: all are kept in the
    folder's signatures.jsonl, and the last one counts. They outlast retention and a repeated run, but do not carry over
    to a different result. They are a record and no proof, since anyone who can write to the folder can sign under any
    name.
    """
    load_library()
    from tomoloom_flows.records.signing import settle

    signature = settle(_full(folder), verdict.value, by, reason)
    print(f"Signed as {signature.verdict} by {signature.by}, {signature.date}.")


@app.command()
def schema() -> None:
    """Print the JSON schema of experiment files, for an editor."""
    load_library()
    import json

    from tomoloom.experiment.schema import experiment_schema

    print(json.dumps(experiment_schema(), indent=1))


@cache.command()
def show(folder: Results = Path("results")) -> None:
    """List the result folders, with the disk that their results need and that earlier runs left."""
    from tomoloom.store.pruning import survey
    from tomoloom_flows.display import show_disk_use

    show_disk_use(list(survey(folder)), folder, pruned=False)


@cache.command()
def prune(
    folder: Results = Path("results"),
    unfinished: Annotated[
        bool, typer.Option("--unfinished", help="Also the work of runs that did not finish.")
    ] = False,
) -> None:
    """Remove the stored steps that no result needs.

    It leaves exports alone, and folders that a run is using or whose summary it cannot read. The work of a run that did
    not finish stays, so that it can resume.
    """
    from tomoloom.store.pruning import survey
    from tomoloom_flows.display import show_disk_use

    show_disk_use(list(survey(folder, prune=True, unfinished=unfinished)), folder, pruned=True)


@app.command()
def stages(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]")] = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print the whole reference as a page.")] = False,
) -> None:
    """List the stages, or one stage's parameters."""
    load_library()
    from tomoloom.experiment import reference
    from tomoloom_flows import catalog

    if markdown:
        print(reference.markdown())
    elif name:
        catalog.show_one(name)
    else:
        catalog.show_all()


def _recipe(file: Path, settings: list[str] | None) -> "Recipe":
    load_library()
    from tomoloom.runner import recipe_of

    return recipe_of(file, settings or ())


def _full(path: Path) -> Path:
    return path.expanduser().absolute()


def _execute(
    recipe: "Recipe",
    out: Path | None,
    memory: str | None,
    scheduler: str | None = None,
    prefect: bool = False,
    preview: bool = False,
) -> None:
    from tomoloom.runner import prepare
    from tomoloom_flows.display import progress_bars, show_geometry, show_summary
    from tomoloom_flows.orchestration.settings import memory_beside_prefect

    as_flow = prefect or bool(os.environ.get("PREFECT_API_URL"))
    budget = memory_beside_prefect(memory) if as_flow else memory
    prepared = prepare(recipe, out, budget, scheduler, preview)
    show_geometry(prepared)
    with progress_bars(quiet=bool(recipe.outline.sweep)) as bars:
        summary = _run_as_flow(prepared, [bars]) if as_flow else prepared.execute([bars])
    show_summary(summary, prepared.out)


def _run_as_flow(prepared: "Run", observers: list[Any]) -> dict[str, Any]:
    from tomoloom_flows.orchestration.settings import configure

    configure()
    with importing():
        from tomoloom_flows.one_off import run_as_flow

    return run_as_flow(prepared, observers)


def main() -> None:
    write_any_text()
    try:
        app(prog_name="tomoloom")
    except (ValueError, OSError) as failure:
        from tomoloom import InputError

        if not isinstance(failure, InputError | OSError):
            raise
        print(f"error: {failure}", file=sys.stderr)
        sys.exit(2 if isinstance(failure, InputError) else 1)
