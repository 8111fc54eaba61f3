"""What the command prints about runs, plans and the cache."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

from tomoloom import Geometry, hookimpl
from tomoloom.base.memory import size_text
from tomoloom.base.text import number, printable, text_of
from tomoloom.execution.plan import Forecast, disk_bytes
from tomoloom.plugin.facts import Value
from tomoloom.report.means import means_table, varied
from tomoloom.results.glossary import term_of
from tomoloom.results.table import case_rows, columns_of
from tomoloom.results.wording import interval
from tomoloom.runner import TABLE, Run, SweepRun
from tomoloom.store.folder import REPORT
from tomoloom.store.pruning import DiskUse
from tomoloom_flows.terminal import console, plain_table

_MOST_LINES = 24
_COLORS = {"pass": "green", "fail": "red", "review": "yellow"}


class _Bars(logging.Handler):
    """A bar for the step that is running, a line for each that has finished, and the library's messages."""

    def __init__(self, progress: Progress) -> None:
        super().__init__()
        self.progress = progress
        self.tasks: dict[str, TaskID] = {}

    def emit(self, record: logging.LogRecord) -> None:
        console.print(record.getMessage(), style="dim")

    @hookimpl
    def tomoloom_progress(self, step: str, done: int, total: int) -> None:
        if step not in self.tasks:
            self.tasks[step] = self.progress.add_task(step)
        self.progress.update(self.tasks[step], completed=done, total=total + 1e-6)

    @hookimpl
    def tomoloom_step_finished(self, step: str, seconds: float, cached: bool) -> None:
        if step in self.tasks:
            self.progress.remove_task(self.tasks[step])
        console.print(f"{step:<16}{'cached' if cached else f'{seconds:.2f} s':>9}")


@contextmanager
def progress_bars(quiet: bool = False) -> Iterator[Any]:
    """`quiet` leaves out the library's messages, which the cases of a sweep would interleave."""
    columns = TextColumn("{task.description:<15}", markup=False), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        bars, logger = _Bars(progress), logging.getLogger("tomoloom")
        logger.setLevel(logging.WARNING if quiet else logging.INFO)
        logging.getLogger("tomoloom.base.jit").setLevel(logging.INFO)  # that it compiles is always said
        logger.addHandler(bars)
        try:
            yield bars
        finally:
            logger.removeHandler(bars)


def show_summary(summary: dict[str, Any], out: Path) -> None:
    for doubt in summary["doubts"]:
        console.print(f"Doubt ({doubt['name']}): {doubt['text']}", style="bold yellow", soft_wrap=True)
    values = plain_table()
    for name, item in summary["values"].items():
        ends = interval(name, item.get("low"), item.get("high"))
        values.add_row(name, term_of(name).text(item["value"]), f"({ends})" if ends else "")
    if values.rows:
        console.print("", values, sep="\n")
    if "sweep" in summary:
        _show_cases(summary)
    elif len(summary["parts"]) > 1:
        _show_parts(summary["parts"])
    for note in summary["notes"][len(summary["doubts"]) :]:
        console.print(f"Note: {note}", soft_wrap=True)
    if verdict := summary["verdict"]:
        console.print(f"\nVerdict: {verdict}. {summary['reason']}.", style=f"bold {_COLORS[verdict]}", soft_wrap=True)
    console.print(f"Report: {out / REPORT}", soft_wrap=True)
    if "sweep" in summary:
        console.print(f"Table: {out / TABLE}", soft_wrap=True)
    for path in summary["exports"][:_MOST_LINES]:
        console.print(f"Export: {path}", soft_wrap=True)
    if "image" in summary["variables"]:
        console.print(f"Volume: {out / summary['variables']['image']}", soft_wrap=True)


def _show_parts(parts: list[dict[str, Any]]) -> None:
    table = plain_table("part", *parts[0]["position"], "verdict")
    for index, part in enumerate(parts[:_MOST_LINES], 1):
        table.add_row(str(index), *map(number, part["position"].values()), part["verdict"] or "")
    console.print("", table, sep="\n")
    if parts[_MOST_LINES:]:
        console.print(f"and {len(parts) - _MOST_LINES} more")


def _show_cases(summary: dict[str, Any]) -> None:
    """The means if there are any, or else the cases, with the values of the last steps."""
    means = means_table(summary)
    rows = means.rows if means else case_rows(summary)
    names = [*summary["sweep"], "verdict", *varied(summary)[:4]]
    columns = columns_of([{name: row.get(name) for name in names} for row in rows[:_MOST_LINES]])
    table = plain_table(*columns)
    for line in zip(*columns.values(), strict=True):
        table.add_row(
            *(number(cell.value) if isinstance(cell, Value) else text_of("" if cell is None else cell) for cell in line)
        )
    more = [f"and {len(rows) - _MOST_LINES} more"] if rows[_MOST_LINES:] else []
    console.print("", means.title if means else "Cases", table, *more, sep="\n")


def show_plan(run: Run) -> None:
    """In a sweep, a line stands for all the forms that a step takes, and shows the largest."""
    groups: dict[tuple[str, str], list[tuple[Forecast, int]]] = {}
    for item, copies in zip(run.forecasts, run.copies(), strict=True):
        groups.setdefault((item.step.id.partition("@")[0], item.step.stage.name), []).append((item, copies))
    is_sweep = isinstance(run, SweepRun)
    table = plain_table("step", *["runs"] * is_sweep, "gives", "disk", "memory")
    for (id, stage), group in groups.items():
        size = sum(copies * item.stored_bytes for item, copies in group)
        item = max((item for item, _ in group), key=lambda item: item.memory_bytes)
        gives = [
            f"{name} {' x '.join(map(str, array.shape))}" for name, array in item.arrays.items() if array.ndim == 3
        ]
        gives = gives or [name for name in item.outputs if name not in item.arrays]
        runs = [str(sum(copies for _, copies in group))] * is_sweep
        name = id if id.startswith(stage) else f"{id}: {stage}"
        scratch = f" + {size_text(item.scratch_bytes)} while it runs" * bool(item.scratch_bytes)
        table.add_row(name, *runs, ", ".join(gives), size_text(size) + scratch, size_text(item.memory_bytes))
    cases = f" It has {len(run.sweep.cases):,} cases, run {run.at_once} at a time." if isinstance(run, SweepRun) else ""
    disk, each = disk_bytes(run.forecasts, run.copies()), " for each worker" * bool(run.cluster)
    needs = f"It needs about {size_text(disk)} of disk and {size_text(run.peak_bytes)} of memory{each}."
    console.print(table)
    show_geometry(run)
    console.print(f"{run.experiment.name} is valid.{cases} {needs}", soft_wrap=True)


def show_geometry(run: Run) -> None:
    """How the scan was understood, since a wrong beam or unit need not give any error."""
    geometries = [item.outputs["geometry"] for item in run.forecasts if "geometry" in item.outputs]
    if geometries and not isinstance(run, SweepRun):
        geometry: Geometry = geometries[-1]
        turn, grid = np.degrees(np.ptp(np.unwrap(geometry.angles))), geometry.grid
        size = f"{grid.shape[2] * grid.voxel_mm[2]:.4g} mm wide, in voxels of {grid.voxel_mm[2]:.4g} mm"
        field = f"The field is {size}" if geometry.unit == "mm" else "No pixel size is known"
        beam = f"{geometry.beam.capitalize()} beam, {geometry.shape[0]} views that span {turn:.0f} degrees"
        console.print(f"{beam}. {field}.", soft_wrap=True)


def show_disk_use(found: list[DiskUse], root: Path, pruned: bool) -> None:
    table = plain_table("result", "kept", "removed" if pruned else "spare", "")
    for item in found:
        name = printable(str(item.folder.relative_to(root)))
        table.add_row(name, size_text(item.needed_bytes), size_text(item.spare_bytes), item.remark)
    needed, spare = (size_text(sum(getattr(item, part) for item in found)) for part in ("needed_bytes", "spare_bytes"))
    total = (
        f"{needed} kept; {spare} removed." if pruned else f"{needed} kept; `tomoloom cache prune` would remove {spare}."
    )
    console.print(*[table, total] if found else [f"{root} holds no results."], sep="\n")
