"""Work on arrays in memory, with no experiment and no files."""

import warnings
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, get_args

import numpy as np
import xarray as xr

from tomoloom.base.errors import InputError
from tomoloom.base.memory import UNLIMITED
from tomoloom.base.text import suggestion
from tomoloom.base.types import Array
from tomoloom.cluster.workers import Workers
from tomoloom.execution.in_memory import HeldEntry, InMemoryComputation
from tomoloom.execution.job import Job, ignore_progress
from tomoloom.execution.phases import asked_by
from tomoloom.experiment.document import Document
from tomoloom.inversion.own_operator import OwnOperator
from tomoloom.operators.backend import Backend, Preference, choose, projector_for
from tomoloom.operators.base import Operator
from tomoloom.operators.foreign import MatrixOperator, astra_geometries
from tomoloom.operators.geometry import Geometry
from tomoloom.operators.projector import Projector
from tomoloom.plugin.facts import FACTS_JSON, Doubt, Note
from tomoloom.plugin.geometry_spec import GeometrySpec
from tomoloom.plugin.given_arrays import angles_of, in_order
from tomoloom.plugin.registry import components
from tomoloom.plugin.scene import Scene
from tomoloom.plugin.stage import Stage
from tomoloom.plugin.templates import data_template
from tomoloom.results.datasets import held_dataset
from tomoloom.results.summary import values_in
from tomoloom.results.verdict import RaisedDoubt
from tomoloom.solvers.driver import Callback

_REMEMBERED_GEOMETRIES = 4  # so that a loop over slices builds its geometry once; a plain choice

Described = Mapping[str, Any] | GeometrySpec | Geometry | Projector
"""A CT geometry, in any of the forms that users have it in."""


def projector(geometry: Described, backend: Preference = "auto") -> Projector:
    """The CT operator for the mapping that `read` takes under `geometry`.

    On the CPU this is Joseph's method with its exact adjoint. Where voxels are much finer than pixels, a pixel averages
    several rays. In a cone beam, up to six steps along a ray share one height. So the ray is a staircase, which is
    exact in the cone's middle and within about a third of a voxel at its edge. A very flat cone takes up to twelve
    steps, within an eighth of a voxel.

    For helices, tilted detectors and laminography, the rays go to an upright detector, and each real pixel interpolates
    cubically between them. A few weights are then slightly negative. `sirt`, `sart` and `mlem` cannot have those, so
    they project one ray at a time, which is some 10 times slower. So do all stages where the rays are steeper than 45°,
    or the detector is tilted by more.
    """
    built = _built(geometry)
    return projector_for(built, _backend_for(built, backend))


def to_astra(geometry: Described) -> tuple[dict[str, Any], dict[str, Any]]:
    """ASTRA's projection geometry and volume geometry. They are 2D for a fan beam, and for one parallel slice."""
    return astra_geometries(_built(geometry))


def reconstruct(
    data: Any,
    geometry: Any,
    method: str | Stage = "fbp",
    *,
    callback: Callback | None = None,
    image_shape: tuple[int, ...] | None = None,
    seed: int = 0,
    backend: Preference = "auto",
    **parameters: Any,
) -> xr.Dataset:
    """Reconstruct line integrals in memory, with the stage `method` and its `parameters`. No file is written.

    `data` are (angle, row, column), or one sinogram (angle, column). `geometry` is the mapping that `read` takes, or
    a `projector`. It may also be an `Operator` of your own, or a matrix or a SciPy `LinearOperator` with the
    `image_shape` of its unknowns. `callback(iteration, image)` is called after each iteration.

    The result has the stage's arrays, and its values, doubts and notes in `attrs["summary"]`. Each doubt also warns.

    Every method that has them takes arrays as `start` and `mask`.
    """
    stage = _stage_of(method, parameters)
    scene = _scene_of(data, geometry, image_shape)
    try:
        asked = asked_by(stage, scene)
        if callback and "callback" not in asked:
            raise InputError("it has no iterations to show, and so takes no `callback`")
        uses_projector = "backend" in asked and "geometry" in scene
        chosen = _backend_for(scene["geometry"], backend) if uses_projector else "cpu"
        computation = InMemoryComputation(HeldEntry(), Workers(), UNLIMITED, ignore_progress)
        after = computation.scene_after(Job(stage, scene, seed, chosen, callback=callback))
    except InputError as cause:
        raise InputError(f"`{stage.name}`: {cause}") from None

    doubts = [RaisedDoubt(name, stage.name, fact) for name, fact in after.facts.items() if isinstance(fact, Doubt)]
    for item in doubts:
        warnings.warn(item.doubt.text, stacklevel=2)
    summary = {
        "values": values_in(after.facts),
        "doubts": [item.as_json() for item in doubts],
        "notes": [fact.text for fact in after.facts.values() if isinstance(fact, Doubt | Note)],
    }
    return held_dataset({name: after[name] for name in computation.entry.arrays}, summary)


def _stage_of(method: str | Stage, parameters: dict[str, Any]) -> Stage:
    if isinstance(method, Stage):
        if parameters:
            raise InputError(f"`method` is a stage already, so give `{min(parameters)}` to it")
        return method
    stages = components(Stage)
    if method not in stages:
        raise InputError(f"there is no method `{method}`. {suggestion(str(method), sorted(stages))}")
    return Document(parameters).validated(stages[method], parameters, subject=f"`{method}`: ")


def _scene_of(data: Any, geometry: Any, image_shape: tuple[int, ...] | None) -> Scene:
    if isinstance(data, xr.Dataset):
        if "data" not in data:
            raise InputError("the dataset has no variable `data`")
        data = data["data"]
    if isinstance(data, str | Path):
        raise InputError("it takes the data as an array: for a file, use `tomoloom.run` or `tomoloom reconstruct`")
    values = in_order(data)
    if not np.isfinite(values).all():
        raise InputError("the data hold NaN or infinity: replace them, or run `normalize`, which repairs them")
    is_matrix = len(getattr(geometry, "shape", ())) == 2
    if image_shape and not is_matrix:
        raise InputError("`image_shape` is for a matrix. In CT, give `grid: {shape: ...}` in the geometry")
    if is_matrix:
        geometry = MatrixOperator(geometry, tuple(image_shape or geometry.shape[1:]), values.shape)
    if isinstance(geometry, Operator) and not _is_built_in(geometry):
        return OwnOperator(given=geometry).scene(values)
    return _scan_of(data, values, geometry)


def _is_built_in(operator: Operator) -> bool:
    """A subclass of a user's may project in its own way."""
    return isinstance(operator, Projector) and type(operator).__module__.startswith("tomoloom.")


def _scan_of(data: Any, values: Array, geometry: Described) -> Scene:
    """`values` are those of `data`, which may also have angles and say what it holds."""
    if values.ndim not in (2, 3) or not values.size:
        raise InputError(f"the data have the shape {values.shape}, not (angle, row, column) or (angle, column)")
    quantity = data.attrs.get("quantity", "line_integrals") if isinstance(data, xr.DataArray) else "line_integrals"
    if quantity != "line_integrals" or values.dtype.kind != "f":
        held = f"of type {values.dtype}" if quantity == "line_integrals" else quantity
        raise InputError(f"the data are {held}, but it takes line integrals, which are -log(counts / flat)")
    if values.ndim == 2:
        values = values[:, None]
    built = _built(geometry, values.shape, angles_of(data) if isinstance(data, xr.DataArray) else None)
    scan = _template_for(built).copy(deep=False, data=np.asarray(values, np.float32))
    return Scene().updated({"data": scan, "geometry": built})


@lru_cache(maxsize=_REMEMBERED_GEOMETRIES)
def _template_for(geometry: Geometry) -> xr.DataArray:
    return data_template(geometry, "line_integrals")


@lru_cache(maxsize=_REMEMBERED_GEOMETRIES)
def _built_once(spec_json: str, shape: tuple[int, ...] | None) -> Geometry:
    return GeometrySpec.model_validate_json(spec_json).build(shape)


def _built(geometry: Any, shape: tuple[int, ...] | None = None, angles: dict[str, Any] | None = None) -> Geometry:
    """For data of this `shape`. Their `angles` serve if the geometry has none."""
    if isinstance(geometry, Mapping):
        if "type" in geometry:
            raise InputError("the geometry looks like ASTRA's: convert it with `tomoloom.from_astra`")
        if geometry.get("kind") == "geometry":  # as a result has it in its attributes
            geometry = FACTS_JSON.validate_python({"geometry": geometry})["geometry"]
        else:
            geometry = Document(geometry).validated(GeometrySpec, dict(geometry))
    if isinstance(geometry, GeometrySpec):
        spec = geometry.over(GeometrySpec(**angles)) if angles else geometry
        is_remembered = shape and not spec.files()  # a file may have changed
        return _built_once(spec.model_dump_json(), shape) if is_remembered else spec.build(shape)
    if isinstance(geometry, Projector):
        geometry = geometry.geometry
    if not isinstance(geometry, Geometry):
        raise InputError(f"a geometry is a mapping such as {{'angles_deg': {{'stop': 180}}}}, not {geometry!r:.60}")
    if shape and shape != geometry.shape:
        raise InputError(f"the data have the shape {shape}, but the geometry has {geometry.shape}")
    return geometry


def _backend_for(geometry: Geometry, preference: Preference) -> Backend:
    if preference not in get_args(Preference):
        raise InputError(f"`backend` cannot be {preference!r}. {suggestion(preference, get_args(Preference))}")
    choice = choose(geometry, preference)
    if choice.reason:
        warnings.warn(choice.reason, stacklevel=3)
    return choice.backend
