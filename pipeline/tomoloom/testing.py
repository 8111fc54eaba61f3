"""Checks that every operator and stage should pass, ours and a plugin's."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import xarray as xr

from tomoloom.base.memory import UNLIMITED
from tomoloom.base.types import Array
from tomoloom.cluster.workers import Workers
from tomoloom.execution.budget import Division, chunk_thickness
from tomoloom.execution.compute import Computation
from tomoloom.execution.job import Job
from tomoloom.operators.base import Operator
from tomoloom.operators.geometry import Grid
from tomoloom.plugin.facts import Doubt, Value
from tomoloom.plugin.scene import Scene, arrays_in
from tomoloom.plugin.stage import Stage
from tomoloom.plugin.templates import data_template, volume_template
from tomoloom.store.entry import Entry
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
    return _applied(stage, scene, thickness, seed, [])


def block_test(stage: Stage, scene: Scene, thicknesses: tuple[int, ...] = (1, 3, 7), tolerance: float = 1e-5) -> int:
    """Assert that a stage's arrays, values, intervals and doubts do not depend on the size of its blocks.

    Returns the most blocks that a phase was cut into, which is 0 for a stage that sees everything at once.
    """
    divisions: list[Division] = []
    expected = _numbers(_applied(stage, scene, None, 0, divisions))
    if not divisions:
        return 0
    for thickness in thicknesses:
        found = _numbers(_applied(stage, scene, thickness, 0, divisions))
        if differing := found.keys() ^ expected.keys():
            raise AssertionError(f"`{min(differing)}` of `{stage.name}` comes or goes in blocks of {thickness}")
        for name, values in expected.items():
            limit = tolerance * np.abs(values[np.isfinite(values)]).max(initial=0)
            message = f"`{name}` of `{stage.name}` changes in blocks of {thickness}"
            np.testing.assert_allclose(found[name], values, rtol=0, atol=limit, err_msg=message)
    return max(len(range(0, division.length, division.piece)) for division in divisions)


def _applied(stage: Stage, scene: Scene, thickness: int | None, seed: int, divisions: list[Division]) -> Scene:
    with TemporaryDirectory() as folder:
        store = Path(folder, STORE)
        store.mkdir()
        divide = partial(_divided_at, thickness, divisions)
        computation = Computation(Entry(store, stage.name), Workers(), UNLIMITED, lambda done, total: None, divide)
        product = computation.run(stage.name, Job(stage, scene, seed, destination=Destination(Path(folder))))
        loaded = {name: array.compute() for name, array in arrays_in(product.outputs).items()}
    return replace(product, outputs=product.outputs | loaded).scene_after(stage.name, stage, scene)


def _divided_at(
    thickness: int | None, divisions: list[Division], job: Job, outputs: list[xr.DataArray], *_: int
) -> Division:
    """In place of the budget's choice. A block that is written holds whole chunks, and is computed in pieces."""
    length = job.length(outputs)
    piece = thickness or length
    divisions.append(Division(length, int(np.lcm(piece, chunk_thickness(job, outputs))), piece))
    return divisions[-1]


def _numbers(scene: Scene) -> dict[str, Array]:
    numbers = {name: np.asarray(array, np.result_type(array, float)) for name, array in scene.variables.items()}
    for name, fact in scene.facts.items():
        if isinstance(fact, Value):
            numbers[name] = np.array([fact.value, *fact.ends], float)
        elif isinstance(fact, Doubt):
            numbers[name] = np.ones(1)
    return numbers
