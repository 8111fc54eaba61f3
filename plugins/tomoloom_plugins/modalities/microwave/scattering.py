"""The field along z, E = E_incident + G (contrast E), by Richmond's method: each cell is a disc of the same area."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy import fft, special

from tomoloom import Array, Grid, InputError, Operator, in_parallel, shares

_LIGHT_MM_GHZ = 299.792458
_TOLERANCE, _MOST_ITERATIONS = 1e-3, 1000
_WEAKEST_MODE = 1e-3


def wavenumber(ghz: float, medium: complex) -> complex:
    """Per mm."""
    return 2 * np.pi * ghz / _LIGHT_MM_GHZ * medium**0.5


def line_source(k: complex, distance: Array) -> Array:
    if k.imag:
        return 0.25j * special.hankel1(0, k * distance)
    return 0.25j * special.j0(k.real * distance) - 0.25 * special.y0(k.real * distance)


@dataclass(frozen=True)
class Waves:
    """At one frequency. Places are x + i y, in mm."""

    k: complex
    grid: Grid

    @cached_property
    def _ka(self) -> complex:
        return self.k * self.grid.voxel_mm[2] / np.sqrt(np.pi)

    @cached_property
    def _cell(self) -> complex:
        """A cell of unit contrast in a unit field radiates as a line source of this strength."""
        return 2 * np.pi * self._ka * special.jv(1, self._ka)

    @cached_property
    def _coupling(self) -> Array:
        y, x = (fft.fftfreq(n, 1 / n) for n in (fft.next_fast_len(2 * size - 1) for size in self.grid.shape[1:]))
        distance = np.hypot(y[:, None], x) * self.grid.voxel_mm[2]
        distance[0, 0] = 1
        kernel = self._cell * line_source(self.k, distance)
        kernel[0, 0] = 0.5j * np.pi * self._ka * special.hankel1(1, self._ka) - 1
        return fft.fft2(kernel).astype(np.complex64)

    def incident(self, places: Array) -> Array:
        _, y, x = self.grid.axes
        return line_source(self.k, np.abs(x + 1j * y[:, None] - places[:, None, None])).astype(np.complex64)

    def receiving(self, places: Array) -> tuple[Array, Array]:
        """What the receivers get from each cell, as `mix @ modes`. Few modes serve however many receivers."""
        gains = (np.complex64(self._cell) * self.incident(places)).reshape(len(places), -1)
        powers, mix = np.linalg.eigh(gains @ gains.conj().T)
        mix = mix[:, powers > _WEAKEST_MODE**2 * powers[-1]]
        return mix, (mix.conj().T @ gains).reshape(-1, *self.grid.shape[1:])

    def total(self, incident: Array, contrast: Array) -> Array:
        """For a stack of incident fields."""
        if not contrast.any():
            return incident
        coupling, (ny, nx), contrast = self._coupling, contrast.shape, contrast.astype(np.complex64)

        def system(field: Array) -> Array:
            waves = fft.fft(fft.fft(contrast * field, coupling.shape[0], axis=1), coupling.shape[1], overwrite_x=True)
            waves *= coupling
            return field - fft.ifft(fft.ifft(waves, overwrite_x=True)[..., :nx], axis=1)[:, :ny]

        def solved(part: slice) -> Array:
            """BiCGSTAB, for each field by itself."""
            size = np.linalg.norm(incident[part], axis=(1, 2), keepdims=True)
            residual = shadow = direction = incident[part] / size
            field, rho = np.zeros_like(residual), _inner(shadow, residual)
            for _ in range(_MOST_ITERATIONS):
                alpha = rho / _inner(shadow, mapped := system(direction))
                bent = system(rest := residual - alpha * mapped)
                omega = _inner(bent, rest) / _inner(bent, bent)
                field, residual = field + alpha * direction + omega * rest, rest - omega * bent
                if np.abs(_inner(residual, residual)).max() < _TOLERANCE**2:
                    return field * size
                before, rho = rho, _inner(shadow, residual)
                direction = residual + rho / before * alpha / omega * (direction - omega * mapped)
            raise InputError("the fields did not converge: use lower frequencies, or a medium nearer to the object's")

        return np.concatenate(in_parallel(solved, shares(len(incident), 8)))


def _inner(a: Array, b: Array) -> Array:
    return np.vecdot(a.reshape(len(a), -1), b.reshape(len(b), -1))[:, None, None] + np.float32(1e-25)


class Scattering(Operator):
    """The derivative of the scattered fields by the contrast. At no contrast, it is Born's approximation."""

    dtype = np.complex64

    def __init__(self, waves: list[Waves], sources: Array, receivers: Array, contrast: Array) -> None:
        """`receivers` is (source, receiver), and `contrast` is (y, x)."""
        places, index = np.unique(receivers, return_inverse=True)
        self.image_shape, self.data_shape = contrast.shape, (len(waves), *receivers.shape)
        self._parts, fields = [], []
        for wave in waves:
            mix, modes = _receiving(wave, places.tobytes())
            total = wave.total(np.concatenate([wave.incident(sources), modes]), contrast).reshape(-1, contrast.size)
            mix, sent = mix[index.reshape(receivers.shape)], total[: len(sources)]
            fields.append(np.matvec(mix, (sent * contrast.ravel()) @ modes.reshape(len(modes), -1).T))
            self._parts.append((sent, np.ascontiguousarray(total[len(sources) :].T), mix))  # by reciprocity
        self.scattered = np.array(fields, self.dtype)
        """The fields that this contrast gives, in full."""

    def _forward(self, image: Array) -> Array:
        return np.array([np.matvec(mix, (sent * image.ravel()) @ received) for sent, received, mix in self._parts])

    def _adjoint(self, data: Array) -> Array:
        parts = zip(data, self._parts, strict=True)
        back = sum((sent * (np.vecmat(g, mix) @ received.T)).sum(axis=0) for g, (sent, received, mix) in parts)
        return np.conj(back).reshape(self.image_shape)


@lru_cache(maxsize=32)
def _receiving(waves: Waves, places: bytes) -> tuple[Array, Array]:
    return waves.receiving(np.frombuffer(places, complex))
