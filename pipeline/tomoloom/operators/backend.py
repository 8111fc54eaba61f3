"""Chooses between ASTRA on a GPU and the CPU kernels."""

import os
from ctypes import CDLL
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Literal, NamedTuple

import numpy as np

from tomoloom.base.errors import InputError
from tomoloom.base.types import Array
from tomoloom.operators.geometry import Geometry
from tomoloom.operators.projector import Projector

Backend = Literal["cpu", "astra"]
Preference = Literal["auto", "cpu", "astra"]

# Plain choices for the trial that ASTRA must pass.
_TOLERANCE = 0.05  # the relative difference from the CPU's result
_TRIAL_PIXELS = 48  # along each side of the detector, at least
_TRIAL_VIEWS = 24

_FAN_ROWS_FOR_CPU = 8  # ASTRA takes a fan beam's rows one by one, so from about this many the CPU is faster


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
    return find_spec("astra") is not None and import_module("astra").use_cuda()


def choose(geometry: Geometry, preference: Preference = "auto") -> Choice:
    """ASTRA, if there is a GPU and it agrees with the CPU on a small version of this geometry."""
    if preference == "cpu":
        return Choice("cpu")
    is_faster_on_cpu = geometry.beam == "fan" and geometry.rows >= _FAN_ROWS_FOR_CPU
    if preference == "auto" and (is_faster_on_cpu or not gpu_present()):
        return Choice("cpu")
    fault = disagreement(miniature(geometry)) if gpu_present() else "it finds no CUDA device"
    if not fault:
        return Choice("astra")
    if preference == "astra":
        raise InputError(f"backend astra cannot be used: {fault}")
    return Choice("cpu", f"ASTRA is not used: {fault}.")


def projector_for(geometry: Geometry, backend: Backend) -> Projector:
    """The CT operator of a geometry, on this back end."""
    if backend == "astra":
        from tomoloom.operators.gpu import AstraProjector

        return AstraProjector(geometry)
    from tomoloom.operators.cpu.projector import CpuProjector

    return CpuProjector(geometry)


def cone_back_projection(filtered: Array, geometry: Geometry, backend: Backend, onto: Array | None = None) -> Array:
    """FDK's last step: for each voxel, the sum over views of its interpolated shadow times its magnification squared.

    If an image is given as `onto`, the sums are added to it.
    """
    if backend == "cpu":
        from tomoloom.operators.cpu.feldkamp import back_project

        return back_project(filtered, geometry, onto)
    pixel_area = np.linalg.norm(np.cross(geometry.u[0], geometry.v[0]))
    projector = projector_for(geometry, backend)
    if not isinstance(filtered, np.ndarray):
        projector.takes_device_arrays = True  # even where a solver would not fit on the GPU, since FDK needs less
    image = projector.adjoint(filtered)
    image *= float(pixel_area / np.prod(geometry.grid.voxel_mm))
    return image if onto is None else np.add(onto, image, out=onto)


def miniature(geometry: Geometry) -> Geometry:
    """The same scanner and field of view, with a few views and few, large pixels and voxels."""
    views, rows, columns = geometry.shape
    view_step = max(1, views // _TRIAL_VIEWS)
    along_z = max(1, rows // _TRIAL_PIXELS)
    in_plane = max(1, columns // _TRIAL_PIXELS)
    few_views = geometry.views(slice(None, None, view_step))
    return few_views.binned(along_z, in_plane).coarsened(along_z, in_plane)


def disagreement(geometry: Geometry) -> str:
    """How ASTRA's results differ from the CPU's; empty if they do not."""
    on_cpu = projector_for(geometry, "cpu")
    image = _lopsided_blob(geometry.grid.shape)
    data = on_cpu(image)

    def project(backend: Backend) -> Array:
        return projector_for(geometry, backend)(image)

    def project_on_device(backend: Backend) -> Array:
        projector = projector_for(geometry, backend)
        return np.from_dlpack(projector(projector.to_device(image)), device="cpu")

    def back_project(backend: Backend) -> Array:
        """Projecting again smooths away the ripple by which any two back-projectors differ."""
        return on_cpu(projector_for(geometry, backend).adjoint(data))

    def fdk(backend: Backend) -> Array:
        return cone_back_projection(data, geometry, backend)

    trials = {"projection": project, "projection on the device": project_on_device, "back-projection": back_project}
    if geometry.beam == "cone" and geometry.is_circular:
        trials["FDK"] = fdk
    for name, trial in trials.items():
        expected = trial("cpu")
        try:
            error = np.linalg.norm(trial("astra") - expected) / np.linalg.norm(expected)
        except Exception as failure:
            return f"its {name} failed ({failure})"
        if not error < _TOLERANCE:  # also if it is NaN
            return f"its {name} differs from the CPU's by {error:.0%}"
    return ""


def _lopsided_blob(shape: tuple[int, int, int]) -> Array:
    """A Gaussian with another center and width along each axis, so that any flip or swap of axes shows."""
    z, y, x = np.ix_(*(np.linspace(-1, 1, count + 2)[1:-1] for count in shape))
    return np.exp(-6 * (z - 0.2) ** 2 - 12 * (y + 0.3) ** 2 - 20 * (x - 0.15) ** 2).astype(np.float32)
