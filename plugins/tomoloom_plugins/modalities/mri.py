"""Cartesian MRI with several coils: each records some of the Fourier transform of the image times its sensitivity."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field, NonNegativeFloat, PositiveFloat

from tomoloom import (
    Array,
    ForwardModel,
    Grid,
    InputError,
    Operator,
    Outputs,
    Scene,
    Stage,
    Unknowns,
    in_parallel,
    like,
    random_folds,
    shares,
    template,
)
from tomoloom.solvers import solve_linear
from tomoloom_plugins.modalities.files import read_array
from tomoloom_plugins.modalities.stages import Method, Simulation, discs, noisy

_AXES = (-3, -2, -1)
_HEAD = [(0, 0, 0.9, 1), (0, 0, 0.82, -0.5), (-0.25, 0.1, 0.22, -0.3), (0.3, 0.2, 0.16, 0.3), (0.1, -0.45, 0.07, 0.5)]


def fourier(values: Array, inverse: bool = False) -> Array:
    """Of each coil: unitary, with the origins at half the sizes, rounded down."""
    from scipy import fft

    transform, out = fft.ifftn if inverse else fft.fftn, np.empty(values.shape, np.result_type(values, np.complex64))
    axes = [axis for axis in _AXES if values.shape[axis] > 1]

    def one(coil: int) -> None:
        out[coil] = fft.fftshift(transform(fft.ifftshift(values[coil]), axes=axes, norm="ortho", overwrite_x=True))

    in_parallel(one, range(len(values)))
    return out


class Encoding(Operator):
    dtype = np.complex64

    def __init__(self, maps: Array, sampled: Array) -> None:
        """The shifts of the origins are done on the image and the samples' numbers, not on each coil."""
        self.image_shape, self.data_shape = sampled.shape, (len(maps), int(sampled.sum()))
        self._maps = np.fft.ifftshift(maps, _AXES)
        self._conjugates = self._maps.conj()
        self._samples = np.fft.fftshift(np.arange(sampled.size).reshape(sampled.shape))[sampled]
        self._axes = [axis for axis in _AXES if sampled.shape[axis] > 1]

    def _forward(self, image: Array) -> Array:
        from scipy import fft

        def record(coils: slice) -> Array:
            waves = fft.fftn(self._maps[coils] * shifted, axes=self._axes, norm="ortho", overwrite_x=True)
            return waves.reshape(len(waves), -1).take(self._samples, axis=1)

        shifted = np.fft.ifftshift(image)
        return np.concatenate(in_parallel(record, shares(len(self._maps))))

    def _adjoint(self, data: Array) -> Array:
        from scipy import fft

        def combine(coils: slice) -> Array:
            waves = np.zeros_like(self._maps[coils])
            waves.reshape(len(waves), -1)[:, self._samples] = data[coils]
            images = fft.ifftn(waves, axes=self._axes, norm="ortho", overwrite_x=True)
            return np.multiply(images, self._conjugates[coils], out=images).sum(axis=0)

        return np.fft.fftshift(sum(in_parallel(combine, shares(len(self._maps)))))


class Mri(ForwardModel):
    """K-space as a complex .npy file, (coil, y, x) or (coil, z, y, x), centered and zero where it was not sampled."""

    name = "mri"
    sensitivities: Path | None = None
    """The coils', in the same form. By default they are estimated together with a first image."""
    pixel_mm: PositiveFloat | tuple[PositiveFloat, PositiveFloat, PositiveFloat] | None = None
    """One size, or those along z, y and x."""

    def read(self, path: Path) -> Outputs:
        kspace = read_array(path, complex_too=True)
        if kspace.dtype.kind != "c" or kspace.ndim not in (2, 3, 4) or not kspace.any():
            raise InputError(
                f"expected complex k-space (coil, y, x) that is not all zero, not {kspace.dtype} {kspace.shape}"
            )
        if kspace.ndim > 2 and kspace.shape[-1] < min(len(kspace), 33):
            raise InputError(f"its shape is {kspace.shape}: the coils have to come first")
        shape = (
            len(kspace) if kspace.ndim > 2 else 1,
            *(kspace.shape[1:] if kspace.ndim == 4 else (1, *kspace.shape[-2:])),
        )
        coils = kspace.reshape(shape)
        power = np.sum(np.abs(coils) ** 2, axis=0)
        if power[tuple(slice(size // 4, size - size // 4) for size in power.shape)].sum() < power.sum() / 2:
            raise InputError("most of its energy is far from the middle: center it, as numpy.fft.fftshift does")
        outputs = self.holding(coils[:, sampled := np.asarray(coils.any(axis=0))], sampled)
        if self.sensitivities:
            if (maps := read_array(self.sensitivities, complex_too=True)).shape != kspace.shape:
                raise InputError(f"the sensitivities have the shape {maps.shape}, but the k-space has {kspace.shape}")
            outputs["sensitivities"] = _by_coil(maps.reshape(shape))
        return outputs

    def holding(self, samples: Array, sampled: Array) -> dict[str, Any]:
        grid = Grid(sampled.shape, tuple(np.broadcast_to(self.pixel_mm or 1.0, 3).tolist()))
        caption = f"{len(samples)} coils; {sampled.mean():.1%} of k-space is sampled."
        return {
            "data": xr.DataArray(samples.astype(np.complex64), dims=("coil", "sample")),
            "model": self.on(grid, "mm" if self.pixel_mm else "pixel", caption),
            "sampled": xr.DataArray(sampled, dims=("kz", "ky", "kx")),
        }

    def preparation(self) -> list[Stage]:
        return [] if self.sensitivities else [_Sensitivities()]

    def operator(self, scene: Scene) -> Operator:
        return Encoding(scene["sensitivities"].values, scene["sampled"].values)

    def unknowns(self, scene: Scene) -> Unknowns:
        return Unknowns(scene["model"].grid.shape, is_complex=True)

    def results(self, f: Array, scene: Scene) -> Outputs:
        arrays = self.image(f, scene), f[0], fourier(scene["sensitivities"].values * f)
        templates = self.describe(scene).items()
        return {name: each.copy(deep=False, data=array) for (name, each), array in zip(templates, arrays, strict=True)}

    def describe(self, scene: Scene) -> dict[str, Any]:
        image, sizes = self.volume(scene), {"coil": len(scene["data"]), **scene["sampled"].sizes}
        whole = like(image, np.complex64, **image.attrs)
        return {"image": image, "complex_image": whole, "kspace": template(sizes, np.complex64)}

    def folds(self, scene: Scene) -> Array:
        """The middle is always sampled, so predicting it tells nothing; and its errors would drown the rest."""
        sampled = scene["sampled"].values
        return np.where(_radii(sampled.shape)[sampled] < 0.06, -1, random_folds(scene["data"].shape[1:]))


def _radii(shape: tuple[int, ...]) -> Array:
    """Of k-space, in cycles per pixel."""
    return np.sqrt(sum(axis**2 for axis in np.ix_(*((np.arange(size) - size // 2) / size for size in shape))))


def _by_coil(maps: Array) -> xr.DataArray:
    return xr.DataArray(maps.astype(np.complex64), dims=("coil", "z", "y", "x"))


def _zero_filled(scene: Scene) -> Array:
    kspace = np.zeros((len(scene["data"]), *scene["sampled"].shape), np.complex64)
    kspace[:, scene["sampled"].values] = scene["data"].values
    return kspace


class _Sensitivities(Stage):
    """Smooth coil images over their root sum of squares. They hold the image's slow phase too."""

    name = "read"

    def describe(self, scene: Scene) -> Outputs:
        sizes = {"coil": len(scene["data"]), **dict(zip("zyx", scene["sampled"].shape, strict=True))}
        return {"sensitivities": template(sizes, np.complex64)}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return 16 * block_bytes

    def run(self, scene: Scene) -> Outputs:
        kspace, sampled = _zero_filled(scene), scene["sampled"].values
        kspace /= np.abs(kspace).max()
        half = 8 if len(sampled) > 1 else 12
        middle = tuple(slice(max(size // 2 - half, 0), size // 2 + half) for size in sampled.shape)
        kspace[:, *middle] = _completed(kspace[:, *middle], sampled[middle])
        cycles = np.sqrt(sum(axis**2 for axis in np.ix_(*(np.arange(size) - size // 2 for size in sampled.shape))))
        maps = fourier(kspace * np.exp(-0.5 * (1.5 * cycles / half) ** 2).astype(np.float32), inverse=True)
        return {"sensitivities": maps / (np.linalg.norm(maps, axis=0) + 1e-30)}


def _completed(kspace: Array, sampled: Array) -> Array:
    """With the gaps filled so that its small patches have a low rank, as those of smooth coils do."""
    if sampled.all():
        return kspace
    patch = (len(kspace), *(min(size, 3 if len(sampled) > 1 else 5) for size in sampled.shape))
    places = sliding_window_view(np.arange(kspace.size).reshape(kspace.shape), patch).reshape(-1, np.prod(patch))
    values, gaps = kspace.ravel().astype(complex), ~np.broadcast_to(sampled, kspace.shape).ravel()

    def pull(precision: Array, values: Array) -> Array:
        forces = (values[places] @ precision).ravel()
        return gaps * (np.bincount(places.ravel(), forces.real) + 1j * np.bincount(places.ravel(), forces.imag))

    for floor in np.geomspace(0.1, 1e-5, 10):
        powers, modes = np.linalg.eigh(values[places].conj().T @ values[places])
        pulled = partial(pull, modes / (powers + floor * powers[-1]) @ modes.conj().T)
        values -= solve_linear(pulled, pulled(values), 8).f
    return values.reshape(kspace.shape)


class ZeroFilling(Method):
    """The inverse Fourier transform of each coil, with zeros for what is missing, combined by the sensitivities."""

    name = "zero_filling"
    suits = Mri

    def estimate(self, model: Mri, scene: Scene) -> Array:
        maps, images = scene["sensitivities"].values, fourier(_zero_filled(scene), inverse=True)
        conjugates = maps.conj()
        power, back = (np.einsum("c...,c...", conjugates, values) for values in (maps, images))
        return (back / (power.real + 1e-6 * power.real.max()))[None]


class SimulateMri(Simulation):
    """A head in a ring of coils, drawn on a grid twice as fine, and sampled at random but densely in the middle."""

    name = "simulate_mri"
    size: int = Field(96, ge=32, le=512, multiple_of=2)
    """The image's side."""
    coils: int = Field(4, ge=1, le=32)
    """In the ring."""
    acceleration: float = Field(4, ge=1, le=20)
    """One sample in so many is taken."""
    noise_percent: NonNegativeFloat = 2
    """Of the samples' root mean square."""

    def phases(self, scene: Scene) -> list[Stage]:
        return [self, _Sensitivities()]

    def describe(self, scene: Scene) -> dict[str, Any]:
        radii, model = _radii((1, self.size, self.size)), Mri(pixel_mm=240 / self.size)
        order = np.random.default_rng(0).random(radii.shape) * np.maximum(radii - 8 / self.size, 0)
        sampled = order <= np.quantile(order, 1 / self.acceleration)
        outputs = model.holding(np.zeros((self.coils, sampled.sum())), sampled)
        axis = np.linspace(-1, 1, self.size, endpoint=False)
        truth = discs([axis, axis], _HEAD)[None].astype(np.float32)
        return {**outputs, "truth": model.volume(scene.updated(outputs)).copy(data=truth)}

    def measure(self, scene: Scene, random: np.random.Generator) -> dict[str, Array]:
        axis, kept = np.linspace(-1, 1, 2 * self.size, endpoint=False), slice(self.size // 2, 3 * self.size // 2)
        loops = 1.7 * np.exp(2j * np.pi * np.arange(self.coils) / self.coils)
        maps = 1 / (axis + 1j * axis[:, None] - loops[:, None, None, None])  # the field of a long wire
        kspace = fourier(maps / np.linalg.norm(maps, axis=0) * discs([axis, axis], _HEAD))[..., kept, kept] / 2
        return {"data": noisy(kspace[:, scene["sampled"].values], self.noise_percent, random)}
