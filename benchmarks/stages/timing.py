"""Times one trial: the step through Python, the whole command, the peer, and the bare movement of the data."""

import inspect
import shutil
import time
from dataclasses import dataclass

import numpy as np

import trials
from stages import Peer
from tomoloom.base.memory import parse_memory
from tomoloom.cluster.connecting import connect
from tomoloom.execution.executor import Executor
from tomoloom.execution.phases import asked_by
from tomoloom.experiment.recipe import load
from tomoloom.plugin import registry
from tomoloom.plugin.scene import Scene
from tomoloom.store.folder import claim
from tomoloom.store.sources import Digests


@dataclass
class Timing:
    size: str
    seconds: float
    command: trials.Finished | None = None
    peer: str = ""
    peer_seconds: float | None = None
    moving_seconds: float | None = None


def measure(case, large, folder, quick):
    """`folder` keeps the earlier steps from one case to the next."""
    files, scratch, out = _emptied(folder / "files"), folder / "scratch", folder / "out"
    trial = case.trial(files, large)
    steps = [*trial.before, trial.step]
    outcomes = _execute(steps, out)
    ours, scene = outcomes[-1], outcomes[-2].scene if trial.before else Scene()

    def forget():
        ours.entry.discard()
        if ours.step.stage.files():
            shutil.rmtree(ours.entry.folder / "digests", ignore_errors=True)
            for file in _files_in([files]):  # so that no reader remembers it
                file.touch()
        for target in ours.step.stage.targets(out):
            shutil.rmtree(target) if target.is_dir() else target.unlink()

    def again():
        forget()
        return _execute(steps, out)[-1].seconds

    timing = Timing(trial.size, _best(again, least=1))
    if trial.peer:
        try:
            timing.peer, timing.peer_seconds = trial.peer.name, _peer_seconds(trial.peer, scene, scratch)
        except ImportError as missing:
            timing.peer = f"{trial.peer.name} (`{missing.name}` is not installed)"
    if case.simple or timing.peer_seconds is None:
        reads = {*asked_by(ours.step.stage, scene), *ours.variables} if trial.reads is None else set(trial.reads)
        moving = Peer("", _mover(ours, out))
        timing.moving_seconds = _peer_seconds(moving, scene, scratch, reads & scene.variables.keys())
    if not quick:
        forget()
        timing.command = trials.run(out, steps)
    forget()
    return timing


def _execute(steps, out):
    """As `tomoloom.run`, without the plan and the report."""
    with connect(None, None, out, set()) as workers, claim(out) as store:
        executor = Executor(store, Digests(store / "digests"), workers, parse_memory(None), registry.hooks([]))
        return executor.run(load({"steps": steps}), out)


def _best(seconds, least=2):
    """The shortest of up to five runs. A very long one is not repeated."""
    times = [seconds()]
    while len(times) < 5 and sum(times) < (8 if len(times) < least else 1.0):
        times.append(seconds())
    return min(times)


def _peer_seconds(peer, scene, scratch, loads=None):
    names = inspect.signature(peer.work).parameters
    sources = {name: scratch / f"{name}.npy" for name in (names if loads is None else loads) if name in scene.variables}
    _emptied(scratch)
    for name, path in sources.items():
        np.save(path, scene[name].values)
    provided = {**scene.facts, "folder": scratch / "peer", "prepared": peer.prepare and peer.prepare(scene)}
    provided = {name: item for name, item in provided.items() if name in names}

    def seconds():
        folder, start = _emptied(scratch / "peer"), time.perf_counter()
        result = peer.work(**provided, **{name: np.load(path) for name, path in sources.items()})
        for number, array in enumerate(result if isinstance(result, tuple) else [result]):
            if isinstance(array, np.ndarray):
                np.save(folder / f"{number}.npy", array)
        return time.perf_counter() - start

    best = _best(seconds)
    shutil.rmtree(scratch)
    return peer.times * best


def _mover(outcome, out):
    """Reads the step's files, and writes as much as the step does. Its variables are loaded for it."""
    stage = outcome.step.stage
    sources, arrays = _files_in(stage.files()), tuple(outcome.scene[name].values for name in outcome.variables)
    exported = np.ones(sum(file.stat().st_size for file in _files_in(stage.targets(out))), np.uint8)

    buffer = bytearray(2**24)

    def move(folder, **variables):
        for file in sources:
            with file.open("rb", buffering=0) as stream:
                while stream.readinto(buffer):
                    pass
        return (*arrays, exported) if exported.size else arrays

    return move


def _files_in(paths):
    return [file for path in paths for file in (path.rglob("*") if path.is_dir() else [path]) if file.is_file()]


def _emptied(folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder
