"""Opens a finished run. Nothing here writes to it."""

from os.path import normpath
from pathlib import Path
from typing import Any

import xarray as xr

from tomoloom.base.digests import digest
from tomoloom.base.errors import InputError
from tomoloom.base.text import suggestion
from tomoloom.plugin.scene import Scene
from tomoloom.results.datasets import run_dataset, sweep_dataset
from tomoloom.results.remaking import remade
from tomoloom.store.entry import Entry
from tomoloom.store.folder import EMPTIED, STORE, entries_in, read_summary

_FORWARD_MODELS = ("geometry", "model")


def open_result(folder: str | Path, *, previous: bool = False, step: str | None = None) -> xr.Dataset:
    """The variables of a finished run, as a lazy dataset. A sweep's axes come first.

    `step` opens the variables as they were after the step with this id, on any branch. `previous` opens the run that
    finished before the latest one began. Its report is `store/previous-report.html`, and a sweep's tables and cases are
    in `store/previous`.

    A large scan that was not kept is computed again from the scan's files when you read it. That raises an error if
    those files have gone or changed, or if another version of a stage is installed. `tomoloom run FOLDER` then brings
    the result up to date. In a sweep, open the folder of one case to get such a scan, or to use `step`.
    """
    folder = Path(folder).expanduser().absolute()
    summary = read_summary(folder, previous)
    if Path(normpath(folder / summary.get("store", STORE) / EMPTIED)).exists():
        raise InputError(f"a retention rule has removed the volumes of {folder}: `tomoloom run` makes them again")
    if "sweep" in summary:
        if step:
            raise InputError(f"{folder} holds a sweep: open the folder of one case to choose a step")
        return sweep_dataset(folder, summary)
    token = digest([str(folder), step, sorted(entries_in(summary))])
    return run_dataset(stored_scene(folder, summary, step), summary, token)


def stored_scene(folder: Path, summary: dict[str, Any], last: str | None = None) -> Scene:
    """The variables and the forward model that held after a step; by default, those of the result."""
    store = Path(normpath(folder / summary.get("store", STORE)))
    held: dict[str, Any] = {}
    steps = _steps_to(summary, last)
    for count, step in enumerate(steps, 1):
        for name in (*step.get("retires", ()), *step.get("gives", ())):
            held.pop(name, None)
        # An export's entry is not needed, and is unfinished while a later run writes its file again.
        gives_only_values = "gives" in step and set(step["gives"]) <= step["values"].keys()
        if not gives_only_values:
            held |= Entry(store, step["entry"]).opened(_FORWARD_MODELS)
            held |= remade(store, summary, steps[:count])
    if last is None and (lost := summary["variables"].keys() - held.keys()):
        raise InputError(f"`{lost.pop()}` is missing from {store}: run the experiment again to restore it")
    return Scene().updated(held)


def _steps_to(summary: dict[str, Any], last: str | None) -> list[dict[str, Any]]:
    steps = {step["id"]: step for step in summary["steps"]}
    id = last or summary.get("branch")
    if id is None:  # a result of the first release holds the latest of each name, from all its branches
        return summary["steps"]
    if id not in steps:
        raise InputError(f"the run has no step `{id}`. {suggestion(id, steps)}")
    branch = []
    while id:
        branch.append(steps[id])
        id = steps[id]["from"]
    return branch[::-1]
