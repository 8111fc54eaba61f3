"""Checks that every operator and stage should pass, ours and a plugin's."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tomoloom.base.threads import spans
from tomoloom.base.types import Array
from tomoloom.execution.blocks import Job
from tomoloom.operators.base import Operator
from tomoloom.operators.geometry import Grid
from tomoloom.plugin.facts import Value
from tomoloom.plugin.scene import Scene
from tomoloom.plugin.stage import Blocks, Reduce, Stage
from tomoloom.plugin.templates import data_template, volume_template


def dot_test(operator: Operator, tolerance: float = 1e-5, seed: int = 0) -> float:
    """Assert that <H f, g> = <f, H' g> for random signed f and g, and return the relative error.

    The error is relative to the size that such a product typically has, so that it neither vanishes for a
    large operator nor blows up when one product happens to be near zero.
    """
    random = np.random.default_rng(seed)

    def noise(shape: tuple[int, ...]) -> Array:
        values = random.standard_normal(shape) + 1j * random.standard_normal(shape)
        return (values if issubclass(operator.dtype, np.complexfloating) else values.real).astype(operator.dtype)

    image, data = noise(operator.image_shape), noise(operator.data_shape)
    forward, back = operator(image).astype(complex), operator.adjoint(data).astype(complex)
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
    """The scene after a stage, computed in memory, in blocks of this thickness or else in one."""
    for phase in stage.phases(scene):
        scene = scene.updated(_outputs(Job(phase, scene, seed), thickness))
    return scene


def block_test(stage: Stage, scene: Scene, thicknesses: tuple[int, ...] = (1, 3, 7), tolerance: float = 1e-5) -> None:
    """Assert that a stage's arrays and values do not depend on the size of its blocks."""
    expected = _numbers(apply(stage, scene))
    for thickness in thicknesses:
        found = _numbers(apply(stage, scene, thickness))
        for name, values in expected.items():
            limit = tolerance * np.abs(values[np.isfinite(values)]).max(initial=0)
            message = f"`{name}` of `{stage.name}` changes in blocks of {thickness}"
            np.testing.assert_allclose(found[name], values, rtol=0, atol=limit, err_msg=message)


def _outputs(job: Job, thickness: int | None) -> Mapping[str, Any]:
    access, templates = job.stage.access(), job.templates()
    if templates is None:
        return {}
    outputs: dict[str, Any]
    if isinstance(access, Blocks | Reduce):
        length = job.length(list(templates.values()))
        if isinstance(access, Reduce):
            outputs = job.combine([job.part(block, length) for block in spans(length, thickness or length)])
        else:
            outputs = job.in_pieces(slice(0, length), thickness or length, length, templates)
    else:
        outputs = job.whole()
    models = job.templates_for(outputs, templates)
    return outputs | {name: model.copy(data=np.array(outputs[name], model.dtype)) for name, model in models.items()}


def _numbers(scene: Scene) -> dict[str, Array]:
    values = {name: np.array(fact.value) for name, fact in scene.facts.items() if isinstance(fact, Value)}
    return values | {name: array.values.astype(float) for name, array in scene.variables.items()}
