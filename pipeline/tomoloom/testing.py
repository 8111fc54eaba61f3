"""Checks that every operator and stage should pass, ours and a plugin's."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import lcm
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import numpy as np

from tomoloom.arrays.disk import Disk
from tomoloom.base.arithmetic import ceil_div
from tomoloom.base.memory import UNLIMITED
from tomoloom.base.types import Array
from tomoloom.cluster.workers import Task, Workers
from tomoloom.execution.budget import Division, chunk_thickness
from tomoloom.execution.in_memory import HeldEntry, InMemoryComputation
from tomoloom.execution.job import Job, Templates, ignore_progress
from tomoloom.operators.base import Operator
from tomoloom.operators.geometry import Grid
from tomoloom.plugin.facts import Doubt, Value
from tomoloom.plugin.scene import Scene
from tomoloom.plugin.spilling import Spilling
from tomoloom.plugin.stage import Stage
from tomoloom.plugin.templates import data_template, volume_template
from tomoloom.store.exports import Destination
from tomoloom.store.folder import STORE

__all__ = ["apply", "block_test", "dot_test", "scene_of"]


def dot_test(operator: Operator, tolerance: float = 1e-5, seed: int = 0) -> float:
    """Assert that <H f, g> = <f, H' g> for random signed f and g, and return the relative error.

    The error is relative to the size that such a product typically has, so that it neither vanishes for a
    large operator nor blows up when one product happens to be near zero.
    """
    random = np.random.default_rng(seed)

    def noise(shape: tuple[int, ...]) -> Array:
        values = random.standard_normal(shape) + 1j * random.standard_normal(shape)
        is_complex = issubclass(operator.dtype, np.complexfloating)
        return (values if is_complex else values.real).astype(operator.dtype)

    image = noise(operator.image_shape)
    data = noise(operator.data_shape)
    forward = operator(image).astype(complex)
    back = operator.adjoint(data).astype(complex)
    error = float(abs(np.vdot(data, forward) - np.vdot(back, image)) / (np.linalg.norm(forward) or 1))
    if not error <= tolerance:
        raise AssertionError(f"the adjoint is off by {error:.2g}, which is over {tolerance:g}")
    return error


def scene_of(**items: Any) -> Scene:
    """A scene in memory. Bare 3D arrays are volumes, except `data`, which is taken as line integrals."""
    geometry = items.get("geometry")
    for name, item in items.items():
        if name == "data" and isinstance(item, np.ndarray):
            items[name] = data_template(items["geometry"], "line_integrals").copy(data=item)
        elif isinstance(item, np.ndarray):
            grid = geometry.grid if geometry else Grid(item.shape, (1.0, 1.0, 1.0))
            items[name] = volume_template(grid).copy(data=item)
    return Scene().updated(items)


def apply(stage: Stage, scene: Scene, thickness: int | None = None, seed: int = 0) -> Scene:
    """The scene after a stage, in memory. It is computed as in a run, in blocks of this thickness or else in one."""
    return _applied(stage, scene, _Cutting(thickness), seed)


def block_test(stage: Stage, scene: Scene, thicknesses: tuple[int, ...] = (1, 3, 7), tolerance: float = 1e-5) -> int:
    """Assert that a stage's arrays, values, intervals and doubts do not depend on how its work is cut.

    A stage with blocks runs in each of the thicknesses. A `Spilling` one also runs on disk, in its `least_memory`,
    cut as for many workers. Returns the most pieces that some work was cut into, or 0 if there is none to cut.
    """
    uncut = _Cutting()
    expected = _numbers(_applied(stage, scene, uncut))
    cuttings: dict[str, _Cutting] = {}
    if uncut.most_pieces:
        cuttings |= {f"in blocks of {thickness}": _Cutting(thickness) for thickness in thicknesses}
    if uncut.can_spill:
        cuttings["on disk"] = _Cutting(on_disk=True)
    for how, cutting in cuttings.items():
        found = _numbers(_applied(stage, scene, cutting))
        if differing := found.keys() ^ expected.keys():
            raise AssertionError(f"`{min(differing)}` of `{stage.name}` comes or goes {how}")
        for name, values in expected.items():
            limit = tolerance * np.abs(values[np.isfinite(values)]).max(initial=0)
            message = f"`{name}` of `{stage.name}` changes {how}"
            np.testing.assert_allclose(found[name], values, rtol=0, atol=limit, err_msg=message)
    return max((cutting.most_pieces for cutting in cuttings.values()), default=0)


@dataclass
class _Cutting:
    """How to cut a stage's work, in place of the budget's choice. The last two fields say what came of it."""

    thickness: int | None = None
    on_disk: bool = False
    most_pieces: int = 0
    can_spill: bool = False

    def count(self, pieces: int) -> None:
        self.most_pieces = max(self.most_pieces, pieces)


@dataclass(frozen=True)
class _CutComputation(InMemoryComputation):
    cutting: _Cutting
    scratch: Path

    def division(self, job: Job, templates: Templates) -> Division:
        """A block that is written holds whole chunks, and is computed in pieces."""
        outputs = list(templates.values())
        length = job.length(outputs)
        piece = self.cutting.thickness or length
        self.cutting.count(ceil_div(length, piece))
        return Division(length, lcm(piece, chunk_thickness(job, outputs)), piece)

    def _whole(self, job: Job, number: int, templates: Templates) -> Any:
        stage = job.stage
        if isinstance(stage, Spilling) and not stage.fits(job.scene, 0):  # some hold everything in memory anyway
            self.cutting.can_spill = True
            if self.cutting.on_disk:
                folder = Path(mkdtemp(dir=self.scratch))
                job = replace(job, disk=Disk(folder, stage.least_memory(job.scene), self.workers.count, self.workers))
        return super()._whole(job, number, templates)


class _ManyWorkers(Workers):
    """Work is cut for them as for a cluster. They then take turns in this process."""

    is_remote = True
    count = 64  # enough that each gets the thinnest share of a test's arrays

    def __init__(self, cutting: _Cutting) -> None:
        self.cutting = cutting

    def __call__(self, tasks: list[Task], at_once: int = 1, after_each: Callable[[], None] = lambda: None) -> list[Any]:
        self.cutting.count(len(tasks))
        return [task() for task in tasks]


def _applied(stage: Stage, scene: Scene, cutting: _Cutting, seed: int = 0) -> Scene:
    workers = _ManyWorkers(cutting) if cutting.on_disk else Workers()
    with TemporaryDirectory() as folder:  # for a stage that exports, or works on disk
        Path(folder, STORE).mkdir()
        computation = _CutComputation(HeldEntry(), workers, UNLIMITED, ignore_progress, cutting, Path(folder))
        return computation.scene_after(Job(stage, scene, seed, destination=Destination(Path(folder))))


def _numbers(scene: Scene) -> dict[str, Array]:
    numbers = {name: np.asarray(array, np.result_type(array, float)) for name, array in scene.variables.items()}
    for name, fact in scene.facts.items():
        if isinstance(fact, Value):
            numbers[name] = np.array([fact.value, *fact.ends], float)
        elif isinstance(fact, Doubt):
            numbers[name] = np.ones(1)
    return numbers
