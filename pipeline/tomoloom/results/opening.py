"""Opens a finished run. Nothing here writes to it."""

from os.path import normpath
from pathlib import Path
from typing import Any

import xarray as xr

from tomoloom.base.digests import digest
from tomoloom.base.errors import InputError
from tomoloom.base.text import suggestion
from tomoloom.plugin.facts import FACTS_JSON
from tomoloom.plugin.scene import Scene
from tomoloom.results.table import sweep_dataset
from tomoloom.store.chunks import chunks_for
from tomoloom.store.entry import Entry
from tomoloom.store.folder import STORE, read_summary

_FORWARD_MODELS = ("geometry", "model")


def open_result(folder: str | Path, *, previous: bool = False, step: str | None = None) -> xr.Dataset:
    """The variables of a finished run, as a lazy dataset. A sweep's axes come first.

    With `step`, they are those that held after the step of this id, on whichever branch it is.
    With `previous`, they are of the run that finished before the latest one began.
    """
    folder = Path(folder).expanduser().absolute()
    summary = read_summary(folder, previous)
    if "sweep" in summary:
        if step:
            raise InputError(f"{folder} holds a sweep: open the folder of one case to choose a step")
        return sweep_dataset(folder, summary)
    scene = stored_scene(folder, summary, step)
    result = xr.Dataset(attrs={"summary": summary, **FACTS_JSON.dump_python(scene.facts, mode="json")})
    origin = digest([str(folder), step, [item["entry"] for item in summary["steps"]]])  # Dask tells arrays apart by it
    for name in sorted(scene.variables, key=lambda name: (name not in ("image", "data"), name)):
        array = scene[name]
        chunks = dict(zip(array.dims, chunks_for(array), strict=True))
        array = array.chunk(chunks, token=f"{origin}/{name}")
        # A variable that an earlier step left on another grid gets axes of its own.
        clashes = [dim for dim in array.dims if dim in result.dims and not array[dim].equals(result[dim])]
        result[name] = array.rename({dim: f"{name}_{dim}" for dim in clashes})
    return result


def stored_scene(folder: Path, summary: dict[str, Any], last: str | None = None) -> Scene:
    """The variables and the forward model that held after a step; by default, those of the result."""
    store = Path(normpath(folder / summary.get("store", STORE)))
    held: dict[str, Any] = {}
    for step in _steps_to(summary, last):
        for name in step.get("retires", ()):
            held.pop(name, None)
        held |= Entry(store, step["entry"]).opened(_FORWARD_MODELS)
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
