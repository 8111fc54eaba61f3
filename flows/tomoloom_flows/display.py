"""What the command line prints. Markup is off, so users' text stays text."""

import inspect
import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn
from rich.table import Table

from tomoloom import hookimpl
from tomoloom.engine.budget import size_text
from tomoloom.engine.result import REPORT
from tomoloom.report.page import number
from tomoloom.runner import Run

console = Console(markup=False, highlight=False, emoji=False)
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
def progress_bars() -> Iterator[Any]:
    columns = TextColumn("{task.description:<15}", markup=False), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        bars, logger = _Bars(progress), logging.getLogger("tomoloom")
        logger.setLevel(logging.INFO)
        logger.addHandler(bars)
        try:
            yield bars
        finally:
            logger.removeHandler(bars)


def show_summary(summary: dict[str, Any], out: Path) -> None:
    values = _table()
    for name, item in summary["values"].items():
        interval = f"({number(item['low'])} to {number(item['high'])})" if "low" in item else ""
        values.add_row(name, number(item["value"]), interval)
    if values.rows:
        console.print("", values, sep="\n")
    for note in summary["notes"]:
        console.print(f"Note: {note}", style="yellow", soft_wrap=True)
    if verdict := summary["verdict"]:
        console.print(f"\nVerdict: {verdict}. {summary['reason']}.", style=f"bold {_COLORS[verdict]}", soft_wrap=True)
    console.print(f"Report: {out / REPORT}", soft_wrap=True)
    for path in summary["exports"]:
        console.print(f"Export: {path}", soft_wrap=True)
    if "image" in summary["variables"]:
        console.print(f"Volume: {out / summary['variables']['image']}", soft_wrap=True)


def show_plan(run: Run) -> None:
    table, disk = _table("step", "gives", "disk", "memory"), 0
    for item in run.forecasts:
        size = sum(array.nbytes for array in item.arrays.values())
        gives = [
            f"{name} {' x '.join(map(str, array.shape))}" for name, array in item.arrays.items() if array.ndim == 3
        ]
        gives = gives or [name for name in item.outputs if name not in item.arrays]
        table.add_row(item.step.id, ", ".join(gives), size_text(size), size_text(item.memory_bytes))
        disk += size
    peak = size_text(max(item.memory_bytes for item in run.forecasts))
    console.print(
        table,
        f"{run.experiment.name} is valid. It needs about {size_text(disk)} of disk and {peak} of memory.",
        sep="\n",
    )


def show_stages(title: str, stages: Mapping[str, type[BaseModel]]) -> None:
    table = _table()
    for name, stage in sorted(stages.items()):
        table.add_row(name, (stage.__doc__ or "").strip().partition("\n")[0])
    console.print(title, table, sep="\n")


def show_stage(stage: type[BaseModel]) -> None:
    table = _table("parameter", "default", "meaning")
    for row in parameter_rows(stage):
        table.add_row(*row)
    console.print(inspect.cleandoc(stage.__doc__ or ""), "", table if table.rows else "It has no parameters.", sep="\n")


def parameter_rows(model: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, str, str]]:
    for name, field in model.model_fields.items():
        default = field.get_default(call_default_factory=True)
        choices = [
            choice
            for form in (field.annotation, *get_args(field.annotation))
            if get_origin(form) is Literal
            for choice in get_args(form)
        ]
        meaning = " ".join(
            (field.description or "").split()
            + ([f"One of {', '.join(map(str, choices))}."] if len(choices) > 1 else [])
        )
        if isinstance(default, BaseModel):
            yield prefix + name, "", meaning
            yield from parameter_rows(type(default), f"{prefix}{name}.")
        else:
            shown = (
                "required"
                if field.is_required()
                else ""
                if default is None
                else json.dumps(default, default=lambda prior: prior.name).strip('"')
            )
            yield prefix + name, shown, meaning


def _table(*headers: str) -> Table:
    return Table(*headers, box=None, show_header=bool(headers), pad_edge=False)
