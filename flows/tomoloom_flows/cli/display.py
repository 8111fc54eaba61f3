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
from tomoloom.report.sweeps.means import means_table, varied
from tomoloom.results.glossary import term_of
from tomoloom.results.table import case_rows, columns_of
from tomoloom.results.wording import interval
from tomoloom.runner import TABLE, Run, SweepRun
from tomoloom.store.folder import REPORT
from tomoloom.store.pruning import DiskUse
from tomoloom_flows.cli.terminal import console, plain_table

_MOST_LINES = 24  # a plain choice: one small terminal
_MOST_VALUE_COLUMNS = 4  # likewise
_NEVER_QUITE_DONE = 1e-6  # a full bar stops its clock, and a step may have another phase to come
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
        self.progress.update(self.tasks[step], completed=done, total=total + _NEVER_QUITE_DONE)

    @hookimpl
    def tomoloom_step_finished(self, step: str, seconds: float, cached: bool) -> None:
        if step in self.tasks:
            self.progress.remove_task(self.tasks[step])
        took = "cached" if cached else f"{seconds:.2f} s"
        console.print(f"{step:<16}{took:>9}")


@contextmanager
def progress_bars(quiet: bool = False) -> Iterator[Any]:
    """`quiet` leaves out the library's messages, which the cases of a sweep would interleave."""
    columns = TextColumn("{task.description:<15}", markup=False), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        bars = _Bars(progress)
        logger = logging.getLogger("tomoloom")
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
    names = [*summary["sweep"], "verdict", *varied(summary)[:_MOST_VALUE_COLUMNS]]
    columns = columns_of([{name: row.get(name) for name in names} for row in rows[:_MOST_LINES]])
    table = plain_table(*columns)
    for line in zip(*columns.values(), strict=True):
        table.add_row(*map(_cell_text, line))
    more = [f"and {len(rows) - _MOST_LINES} more"] if rows[_MOST_LINES:] else []
    console.print("", means.title if means else "Cases", table, *more, sep="\n")


def _cell_text(cell: Any) -> str:
    if isinstance(cell, Value):
        return number(cell.value)
    return "" if cell is None else text_of(cell)


def show_plan(run: Run) -> None:
    """In a sweep, a line stands for all the forms that a step takes, and shows the largest."""
    groups: dict[tuple[str, str], list[tuple[Forecast, int]]] = {}
    for item, copies in zip(run.forecasts, run.copies(), strict=True):
        id, _, _ = item.step.id.partition("@")
        groups.setdefault((id, item.step.stage.name), []).append((item, copies))
    lines = [_line_of_plan(id, stage, group) for (id, stage), group in groups.items()]
    columns = [name for name in lines[0] if name != "runs" or isinstance(run, SweepRun)]
    table = plain_table(*columns)
    for line in lines:
        table.add_row(*(line[name] for name in columns))
    console.print(table)
    show_geometry(run)

    sentences = [f"{run.experiment.name} is valid."]
    if isinstance(run, SweepRun):
        sentences.append(f"It has {len(run.sweep.cases):,} cases, run {run.at_once} at a time.")
    disk = size_text(disk_bytes(run.forecasts, run.copies()))
    for_whom = " for each worker" if run.cluster else ""
    sentences.append(f"It needs about {disk} of disk and {size_text(run.peak_bytes)} of memory{for_whom}.")
    console.print(" ".join(sentences), soft_wrap=True)


def _line_of_plan(id: str, stage: str, forms: list[tuple[Forecast, int]]) -> dict[str, str]:
    """`forms` has each forecast of the step, and how often it is computed."""
    largest = max((item for item, _ in forms), key=lambda item: item.memory_bytes)
    volumes = {name: array.shape for name, array in largest.arrays.items() if array.ndim == 3}
    gives = [f"{name} {' x '.join(map(str, shape))}" for name, shape in volumes.items()]
    if not gives:
        gives = [name for name in largest.outputs if name not in largest.arrays]
    disk = size_text(sum(copies * item.stored_bytes for item, copies in forms))
    if largest.scratch_bytes:
        disk += f" + {size_text(largest.scratch_bytes)} while it runs"
    return {
        "step": id if id.startswith(stage) else f"{id}: {stage}",
        "runs": str(sum(copies for _, copies in forms)),
        "gives": ", ".join(gives),
        "disk": disk,
        "memory": size_text(largest.memory_bytes),
    }


def show_geometry(run: Run) -> None:
    """How the scan was understood, since a wrong beam or unit need not give any error."""
    geometries = [item.outputs["geometry"] for item in run.forecasts if "geometry" in item.outputs]
    if not geometries or isinstance(run, SweepRun):
        return
    geometry: Geometry = geometries[-1]
    turn_deg = np.degrees(np.ptp(np.unwrap(geometry.angles)))
    beam = f"{geometry.beam.capitalize()} beam, {geometry.shape[0]} views that span {turn_deg:.0f} degrees"
    field = "No pixel size is known"
    if geometry.unit == "mm":
        voxel_mm = geometry.grid.voxel_mm[2]
        field = f"The field is {geometry.grid.shape[2] * voxel_mm:.4g} mm wide, in voxels of {voxel_mm:.4g} mm"
    console.print(f"{beam}. {field}.", soft_wrap=True)


def show_disk_use(found: list[DiskUse], root: Path, pruned: bool) -> None:
    if not found:
        console.print(f"{root} holds no results.")
        return
    table = plain_table("result", "kept", "removed" if pruned else "spare", "")
    for item in found:
        name = printable(str(item.folder.relative_to(root)))
        table.add_row(name, size_text(item.needed_bytes), size_text(item.spare_bytes), item.remark)
    console.print(table)
    needed = size_text(sum(item.needed_bytes for item in found))
    spare = size_text(sum(item.spare_bytes for item in found))
    if pruned:
        console.print(f"{needed} kept; {spare} removed.")
    else:
        console.print(f"{needed} kept; `tomoloom cache prune` would remove {spare}.")
