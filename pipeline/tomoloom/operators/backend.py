"""Chooses between ASTRA on a GPU and the CPU kernels."""

import os
from ctypes import CDLL
from functools import cache
from importlib.util import find_spec
from typing import Literal, NamedTuple

import numpy as np

from tomoloom.base.errors import InputError
from tomoloom.base.types import Array
from tomoloom.operators.geometry import Geometry
from tomoloom.operators.projector import Projector

Backend = Literal["cpu", "astra"]
Preference = Literal["auto", "cpu", "astra"]
_TOLERANCE = 0.05
_TRIAL_SIZE = 48


class Choice(NamedTuple):
    backend: Backend
    reason: str = ""
    """Why a GPU that is present goes unused."""


@cache
def gpu_present() -> bool:
    try:
        CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")  # far quicker than importing ASTRA
    except OSError:
        return False
    return find_spec("astra") is not None and __import__("astra").use_cuda()


def choose(geometry: Geometry, preference: Preference = "auto") -> Choice:
    """ASTRA, if there is a GPU and it agrees with the CPU on a small version of this geometry."""
    is_stack_of_fans = geometry.beam == "fan" and geometry.rows >= 8  # ASTRA takes them one by one, which is slower
    if preference == "cpu" or (preference == "auto" and (is_stack_of_fans or not gpu_present())):
        return Choice("cpu")
    fault = disagreement(miniature(geometry)) if gpu_present() else "it finds no CUDA device"
    if fault and preference == "astra":
        raise InputError(f"backend astra cannot be used: {fault}")
    return Choice("cpu", f"ASTRA is not used: {fault}.") if fault else Choice("astra")


def projector_for(geometry: Geometry, backend: Backend) -> Projector:
    if backend == "astra":
        from tomoloom.operators.gpu import AstraProjector

        return AstraProjector(geometry)
    from tomoloom.operators.cpu.projector import CpuProjector

    return CpuProjector(geometry)


def cone_back_projection(filtered: Array, geometry: Geometry, backend: Backend, onto: Array | None = None) -> Array:
    """The sum over views of each voxel's interpolated shadow, times its magnification squared; added `onto`."""
    if backend == "cpu":
        from tomoloom.operators.cpu.feldkamp import back_project

        return back_project(filtered, geometry, onto)
    pixel_area = np.linalg.norm(np.cross(geometry.u[0], geometry.v[0]))
    projector = projector_for(geometry, backend)
    projector.takes_device_arrays |= not isinstance(filtered, np.ndarray)  # FDK needs less room than a solver
    image = projector.adjoint(filtered)
    image *= float(pixel_area / np.prod(geometry.grid.voxel_mm))
    return image if onto is None else np.add(onto, image, out=onto)


def miniature(geometry: Geometry) -> Geometry:
    """The same scanner and field of view, with a few views and few, large pixels and voxels."""
    views, rows, columns = geometry.shape
    in_plane, along_z = max(1, columns // _TRIAL_SIZE), max(1, rows // _TRIAL_SIZE)
    return geometry.views(slice(None, None, max(1, views // 24))).binned(along_z, in_plane).coarsened(along_z, in_plane)


def disagreement(geometry: Geometry) -> str:
    """How ASTRA differs from the CPU on a smooth, lopsided object; empty if it does not."""
    z, y, x = np.ix_(*(np.linspace(-1, 1, count + 2)[1:-1] for count in geometry.grid.shape))
    image = np.exp(-6 * (z - 0.2) ** 2 - 12 * (y + 0.3) ** 2 - 20 * (x - 0.15) ** 2).astype(np.float32)
    data = projector_for(geometry, "cpu")(image)

    def on_device(backend: Backend) -> Array:
        H = projector_for(geometry, backend)
        return np.from_dlpack(H(H.to_device(image)), device="cpu")

    trials = {
        "projection": lambda backend: projector_for(geometry, backend)(image),
        "projection on the device": on_device,
        # Projecting again smooths away the ripple by which any two back-projectors differ.
        "back-projection": lambda backend: projector_for(geometry, "cpu")(
            projector_for(geometry, backend).adjoint(data)
        ),
    }
    if geometry.beam == "cone" and geometry.is_circular:
        trials["FDK"] = lambda backend: cone_back_projection(data, geometry, backend)
    for name, trial in trials.items():
        expected = trial("cpu")
        try:
            error = np.linalg.norm(trial("astra") - expected) / np.linalg.norm(expected)
        except Exception as failure:
            return f"its {name} failed ({failure})"
        if not error < _TOLERANCE:
            return f"its {name} differs from the CPU's by {error:.0%}"
    return ""
