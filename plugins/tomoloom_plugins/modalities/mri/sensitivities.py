"""Estimates the coils' sensitivities from the middle of k-space."""

from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tomoloom import Array, Outputs, Scene, Stage, template
from tomoloom.solvers import solve_linear
from tomoloom_plugins.modalities.mri.encoding import fourier, radii, zero_filled

# Plain choices. `python benchmarks/modalities.py mri` scores the result on a measured brain.
_REACH_IN_2D = 12  # samples to either side of the middle
_REACH_IN_3D = 8
_WINDOW_SIGMAS = 1.5  # of the Gaussian window, within that reach
_PATCH_IN_2D = 5  # samples along each axis
_PATCH_IN_3D = 3
_FLOORS = np.geomspace(0.1, 1e-5, 10)  # on the patches' eigenvalues, as shares of the largest; one for each round
_CG_ITERATIONS = 8  # in each round
_TINY = 1e-30
_COPIES = 16


class Sensitivities(Stage):
    """Smooth coil images over their root sum of squares. They hold the image's slow phase too."""

    name = "read"

    def describe(self, scene: Scene) -> Outputs:
        nz, ny, nx = scene["sampled"].shape
        return {"sensitivities": template({"coil": len(scene["data"]), "z": nz, "y": ny, "x": nx}, np.complex64)}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return _COPIES * block_bytes

    def run(self, scene: Scene) -> Outputs:
        sampled = scene["sampled"].values
        kspace = zero_filled(scene)
        kspace /= np.abs(kspace).max()
        reach = _REACH_IN_3D if len(sampled) > 1 else _REACH_IN_2D
        middle = tuple(slice(max(size // 2 - reach, 0), size // 2 + reach) for size in sampled.shape)
        kspace[:, *middle] = _completed(kspace[:, *middle], sampled[middle])
        window = np.exp(-0.5 * (_WINDOW_SIGMAS * radii(sampled.shape, per_pixel=False) / reach) ** 2)
        maps = fourier(kspace * window.astype(np.float32), inverse=True)
        return {"sensitivities": maps / (np.linalg.norm(maps, axis=0) + _TINY)}


def _completed(kspace: Array, sampled: Array) -> Array:
    """With the gaps filled so that its small patches have a low rank, as those of smooth coils do.

    It is reweighted least squares: each round takes the patches to be Gaussian, with the covariance that they now have.
    """
    if sampled.all():
        return kspace
    side = _PATCH_IN_3D if len(sampled) > 1 else _PATCH_IN_2D
    patch_shape = (len(kspace), *(min(size, side) for size in sampled.shape))
    numbers = np.arange(kspace.size).reshape(kspace.shape)
    in_patches = sliding_window_view(numbers, patch_shape).reshape(-1, np.prod(patch_shape))
    is_gap = ~np.broadcast_to(sampled, kspace.shape).ravel()

    def gradient_in_gaps(precision: Array, values: Array) -> Array:
        by_patch = (values[in_patches] @ precision).ravel()
        summed = np.bincount(in_patches.ravel(), by_patch.real) + 1j * np.bincount(in_patches.ravel(), by_patch.imag)
        return np.where(is_gap, summed, 0)

    values = kspace.ravel().astype(complex)
    for floor in _FLOORS:
        patches = values[in_patches]
        powers, modes = np.linalg.eigh(patches.conj().T @ patches)
        precision = modes / (powers + floor * powers[-1]) @ modes.conj().T
        gradient = partial(gradient_in_gaps, precision)
        values -= solve_linear(gradient, gradient(values), _CG_ITERATIONS).f
    return values.reshape(kspace.shape)
