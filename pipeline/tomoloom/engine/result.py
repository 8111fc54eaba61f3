"""A result folder: claiming it for a run, its summary, and opening it later."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from math import isfinite
from os.path import normpath
from pathlib import Path
from typing import Any

import xarray as xr
from filelock import FileLock, Timeout

from tomoloom.engine.chunks import chunks_for
from tomoloom.engine.experiment import Experiment, Step
from tomoloom.engine.facts import FACTS_JSON, Facts, Note, Value, joint_decision
from tomoloom.engine.keys import parameters
from tomoloom.engine.scene import Scene
from tomoloom.engine.store import FORMAT, Entry, write_atomically
from tomoloom.engine.table import sweep_dataset
from tomoloom.operators.base import InputError

STORE, SUMMARY, REPORT, CASES, TABLE = "store", "summary.json", "report.html", "cases", "table.csv"
_PREVIEW = "This is a preview of a few central slices. Its values and its verdict do not hold for the whole part."
MARK, _PREVIOUS = "tomoloom.json", "previous-"
_SIGNATURES = {".json": b'"generator": "tomoloom', ".html": b'name="generator" content="tomoloom'}


@dataclass(frozen=True)
class Outcome:
    step: Step
    entry: Entry
    seconds: float
    cached: bool
    facts: Facts
    """The step's own."""
    variables: list[str]
    """The step's own."""
    scene: Scene
    backend: str | None
    computed_seconds: float = float("nan")
    """What it took when it was computed, in this run or an earlier one."""


@contextmanager
def claim(out: Path) -> Iterator[Path]:
    """Lock a result folder and give its store. Nothing that is not ours is ever replaced."""
    store = out / STORE
    try:
        of_cases = [path for name in (SUMMARY, REPORT) for path in out.glob(f"{CASES}/*/{name}")]
        foreign = [out / name for name in (SUMMARY, REPORT) if (out / name).exists() and not is_ours(out / name)]
        if store.exists() and not (store / MARK).exists() and (store.is_file() or any(store.iterdir())):
            foreign.append(store)
        if foreign:
            raise InputError(f"{foreign[0]} was not written by tomoloom: move it, or choose another --out")
        store.mkdir(parents=True, exist_ok=True)
        (store / MARK).write_text(json.dumps({"format": FORMAT}))
        lock = FileLock(store / "lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"another run is using {out}: wait for it, or choose another --out") from None
    except OSError as failure:
        raise InputError(f"cannot write to {out}: {failure.strerror}") from None
    with lock:
        for name in (SUMMARY, REPORT):  # an old verdict must not pass for that of a run which did not finish
            if (out / name).exists():
                (out / name).replace(store / f"{_PREVIOUS}{name}")
        for path in filter(_is_of_a_case, of_cases):
            path.unlink()
            with suppress(OSError):  # it holds exports
                path.parent.rmdir()
        yield store


def publish(out: Path, summary: dict[str, Any], report: str | None) -> None:
    """The summary comes last: it is what says that a run has finished."""
    out.mkdir(parents=True, exist_ok=True)
    if report:
        write_atomically(out / REPORT, report)
    write_atomically(out / SUMMARY, json.dumps(summary, indent=1))


def _is_of_a_case(path: Path) -> bool:
    return is_ours(path) and not path.with_name(STORE).exists()


def is_ours(path: Path) -> bool:
    """Whether a summary or a page was written by tomoloom."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _SIGNATURES[path.suffix] in file.read(400)


@cache
def generator() -> str:
    return f"tomoloom {version('tomoloom')}"


def summarize(experiment: Experiment, out: Path, outcomes: list[Outcome], store: str = STORE) -> dict[str, Any]:
    """`store` is the way from `out` to the store."""
    facts = {name: fact for outcome in outcomes for name, fact in outcome.facts.items()}
    decision = joint_decision(fact for outcome in outcomes for fact in outcome.facts.values())
    notes = [fact.text for outcome in outcomes for fact in outcome.facts.values() if isinstance(fact, Note)]
    return {
        "format": FORMAT,
        "generator": generator(),
        "name": experiment.name,
        "seed": experiment.seed,
        "verdict": decision.verdict if decision else None,
        "reason": str(decision.rulings[0]) if decision else None,
        "rules": [
            {name: getattr(ruling, name) for name in ("quantity", "min", "max", "verdict", "probability")}
            for ruling in (decision.rulings if decision else ())
        ],
        "values": values_in(facts),
        "notes": [_PREVIEW] * experiment.is_preview + notes,
        "exports": [str(target) for outcome in outcomes for target in outcome.step.stage.targets(out)],
        "store": store,
        "variables": {
            name: f"{store}/{outcome.entry.group.name}" for outcome in outcomes for name in outcome.variables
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
                "values": values_in(outcome.facts),
            }
            for outcome in outcomes
        ],
    }


def values_in(facts: Mapping[str, Any]) -> dict[str, dict[str, float | None]]:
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


def read_summary(folder: Path, previous: bool = False) -> dict[str, Any]:
    earlier = folder / STORE / f"{_PREVIOUS}{SUMMARY}"
    if not (path := earlier if previous else folder / SUMMARY).exists():
        if previous or not (folder / STORE / MARK).exists():
            raise InputError(f"{folder} holds no {'earlier' if previous else 'tomoloom'} result")
        advice = "; `open_result(folder, previous=True)` opens the one before it" * earlier.exists()
        raise InputError(f"the run in {folder} has not finished{advice}")
    try:
        summary = json.loads(path.read_bytes())
        is_newer = summary["format"] > FORMAT
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged, or was not written by tomoloom") from None
    if is_newer:
        raise InputError(
            f"{folder} has format {summary['format']}, which needs a newer tomoloom: this one reads {FORMAT}"
        )
    return summary


def stored_scene(folder: Path, summary: dict[str, Any]) -> Scene:
    store = Path(normpath(folder / summary.get("store", STORE)))
    entries = [Entry(store, step["entry"]) for step in summary["steps"]]
    scene = Scene()
    for entry in entries:
        scene = scene.updated({**entry.variables(), **entry.facts()})
    if lost := summary["variables"].keys() - scene.variables.keys():
        raise InputError(f"`{lost.pop()}` is missing from {store}: run the experiment again to restore it")
    return scene


def open_result(folder: str | Path, *, previous: bool = False) -> xr.Dataset:
    """The latest value of each variable of a finished run, as a lazy dataset. A sweep's axes come first.

    With `previous`, of the run that finished before the latest one began.
    """
    folder = Path(folder).expanduser().absolute()
    summary = read_summary(folder, previous)
    if "sweep" in summary:
        return sweep_dataset(folder, summary)
    scene = stored_scene(folder, summary)
    result = xr.Dataset(attrs={"summary": summary})
    result.attrs |= FACTS_JSON.dump_python(
        {name: scene.facts[name] for name in ("geometry", "model") if name in scene.facts}, mode="json"
    )
    for name in sorted(scene.variables, key=lambda name: (name not in ("image", "data"), name)):
        array = scene[name]
        token = f"{folder}/{summary['variables'][name]}/{name}"
        array = array.chunk(dict(zip(array.dims, chunks_for(array), strict=True)), token=token)
        # A variable that an earlier step left on another grid gets axes of its own.
        clashes = [dim for dim in array.dims if dim in result.dims and not array[dim].equals(result[dim])]
        result[name] = array.rename({dim: f"{name}_{dim}" for dim in clashes})
    return result
