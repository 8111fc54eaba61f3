"""A result folder: claiming it for a run, its summary, and opening it later."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import isfinite
from pathlib import Path
from typing import Any

import xarray as xr
from filelock import FileLock, Timeout

from tomoloom.engine.chunks import chunks_for
from tomoloom.engine.experiment import Experiment, Step
from tomoloom.engine.facts import FACTS_JSON, Decision, Facts, Note, Value
from tomoloom.engine.keys import parameters
from tomoloom.engine.scene import Scene
from tomoloom.engine.store import FORMAT, Entry
from tomoloom.operators.base import InputError

STORE, SUMMARY, REPORT = "store", "summary.json", "report.html"
_PREVIEW = "This is a preview of a few central slices. Its values and its verdict do not hold for the whole part."
_MARK = "tomoloom.json"
_SIGNATURES = {SUMMARY: b'"generator": "tomoloom', REPORT: b'name="generator" content="tomoloom'}


@dataclass(frozen=True)
class Outcome:
    step: Step
    entry: Entry
    seconds: float
    cached: bool
    facts: Facts
    """The step's own."""
    scene: Scene
    backend: str | None


@contextmanager
def claim(out: Path) -> Iterator[Path]:
    """Lock a result folder and give its store. Nothing that is not ours is ever replaced."""
    store = out / STORE
    try:
        foreign = [
            out / name for name, mark in _SIGNATURES.items() if (out / name).exists() and not _signed(out / name, mark)
        ]
        if store.exists() and not (store / _MARK).exists() and (store.is_file() or any(store.iterdir())):
            foreign.append(store)
        if foreign:
            raise InputError(f"{foreign[0]} was not written by tomoloom: move it, or choose another --out")
        store.mkdir(parents=True, exist_ok=True)
        (store / _MARK).write_text(json.dumps({"format": FORMAT}))
        lock = FileLock(store / "lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"another run is using {out}: wait for it, or choose another --out") from None
    except OSError as failure:
        raise InputError(f"cannot write to {out}: {failure.strerror}") from None
    with lock:
        for name in _SIGNATURES:  # an old verdict must not pass for that of a run which did not finish
            if (out / name).exists():
                (out / name).replace(store / f"previous-{name}")
        yield store


def _signed(path: Path, signature: bytes) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return signature in file.read(400)


def summarize(experiment: Experiment, out: Path, outcomes: list[Outcome], version: str) -> dict[str, Any]:
    facts = {name: fact for outcome in outcomes for name, fact in outcome.facts.items()}
    decision = next((fact for fact in reversed(facts.values()) if isinstance(fact, Decision)), None)
    notes = [fact.text for outcome in outcomes for fact in outcome.facts.values() if isinstance(fact, Note)]
    return {
        "format": FORMAT,
        "generator": f"tomoloom {version}",
        "name": experiment.name,
        "seed": experiment.seed,
        "verdict": decision.verdict if decision else None,
        "reason": str(decision.rulings[0]) if decision else None,
        "values": _values(facts),
        "notes": [_PREVIEW] * experiment.is_preview + notes,
        "exports": [str(target) for outcome in outcomes for target in outcome.step.stage.targets(out)],
        "variables": {
            name: f"{STORE}/{outcome.entry.group.name}" for outcome in outcomes for name in outcome.entry.variables()
        },
        "steps": [
            {
                "id": outcome.step.id,
                "stage": outcome.step.stage.name,
                "from": outcome.step.parent,
                "seconds": round(outcome.seconds, 3),
                "cached": outcome.cached,
                "entry": outcome.entry.name,
                "backend": outcome.backend,
                "parameters": parameters(outcome.step.stage),
                "values": _values(outcome.facts),
            }
            for outcome in outcomes
        ],
    }


def _values(facts: Facts) -> dict[str, dict[str, float | None]]:
    """JSON has no infinity and no NaN, so those become null."""
    return {
        name: {
            key: float(number) if isfinite(number) else None
            for key in ("value", "low", "high")
            if (number := getattr(fact, key)) is not None
        }
        for name, fact in facts.items()
        if isinstance(fact, Value)
    }


def open_result(folder: str | Path) -> xr.Dataset:
    """The latest value of each variable of a finished run, as a lazy dataset."""
    folder = Path(folder).expanduser().absolute()
    if not (folder / SUMMARY).exists():
        unfinished = (folder / STORE / _MARK).exists()
        raise InputError(
            f"the run in {folder} has not finished" if unfinished else f"{folder} holds no tomoloom result"
        )
    summary = json.loads((folder / SUMMARY).read_bytes())
    if summary["format"] > FORMAT:
        raise InputError(f"{folder} has format {summary['format']}, which needs a newer tomoloom")
    entries = [Entry(folder / STORE, step["entry"]) for step in summary["steps"]]
    scene = Scene()
    for entry in entries:
        scene = scene.updated({**entry.variables(), **entry.facts()})
    if lost := summary["variables"].keys() - scene.variables.keys():
        raise InputError(f"`{lost.pop()}` is missing from {folder / STORE}: run the experiment again to restore it")

    result = xr.Dataset(attrs={"summary": summary})
    if "geometry" in scene:
        result.attrs["geometry"] = FACTS_JSON.dump_python({"": scene["geometry"]}, mode="json")[""]
    for name in sorted(scene.variables, key=lambda name: (name not in ("image", "data"), name)):
        array = scene[name]
        token = f"{folder}/{summary['variables'][name]}/{name}"
        array = array.chunk(dict(zip(array.dims, chunks_for(array), strict=True)), token=token)
        # A variable that an earlier step left on another grid gets axes of its own.
        clashes = [dim for dim in array.dims if dim in result.dims and not array[dim].equals(result[dim])]
        result[name] = array.rename({dim: f"{name}_{dim}" for dim in clashes})
    return result
