"""The field along z, E = E_incident + G (contrast E), by Richmond's method: each cell is a disc of the same area."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft, special

from tomoloom import Array, Grid, InputError, in_parallel, shares

_LIGHT_MM_GHZ = 299.792458

# Plain choices. A test holds the fields of cylinders to their analytic series.
_TOLERANCE = 1e-3
_MOST_ITERATIONS = 1000
_WEAKEST_MODE = 1e-3
_FIELDS_AT_ONCE = 8
_TINY = np.float32(1e-25)  # keeps a solved field from dividing by zero while the others go on


def wavenumber(ghz: float, medium: complex) -> complex:
    """Per mm, in a medium of this relative permittivity."""
    return 2 * np.pi * ghz / _LIGHT_MM_GHZ * medium**0.5


def line_source(k: complex, distance: Array) -> Array:
    """Green's function, i H_0(k r) / 4. Without losses, the real Bessel functions are quicker."""
    if k.imag:
        return 0.25j * special.hankel1(0, k * distance)
    return 0.25j * special.j0(k.real * distance) - 0.25 * special.y0(k.real * distance)


@dataclass(frozen=True)
class Fields:
    """On a grid, at one wavenumber. Places are x + i y, in mm."""

    k: complex
    grid: Grid

    def incident(self, places: Array) -> Array:
        """The field of a line source at each place."""
        _, y, x = self.grid.axes
        return line_source(self.k, np.abs(x + 1j * y[:, None] - places[:, None, None])).astype(np.complex64)

    def receiving(self, places: Array) -> tuple[Array, Array]:
        """What receivers at these places get from each cell, as `mix @ modes`. Few modes serve for any number."""
        gains = (np.complex64(self._cell_strength) * self.incident(places)).reshape(len(places), -1)
        powers, mix = np.linalg.eigh(gains @ gains.conj().T)
        mix = mix[:, powers > _WEAKEST_MODE**2 * powers[-1]]
        return mix, (mix.conj().T @ gains).reshape(-1, *self.grid.shape[1:])

    def total(self, incident: Array, contrast: Array) -> Array:
        """For a stack of incident fields."""
        if not contrast.any():
            return incident
        contrast = contrast.astype(np.complex64)
        coupling = self._coupling
        ny, nx = contrast.shape

        def system(field: Array) -> Array:
            """E - G (contrast E). The axes are transformed in turn, so that no line of padding is."""
            spectrum = fft.fft(contrast * field, coupling.shape[0], axis=1)
            spectrum = fft.fft(spectrum, coupling.shape[1], overwrite_x=True)
            spectrum *= coupling
            spectrum = fft.ifft(spectrum, overwrite_x=True)[..., :nx]
            return field - fft.ifft(spectrum, axis=1)[:, :ny]

        parts = shares(len(incident), _FIELDS_AT_ONCE)
        return np.concatenate(in_parallel(lambda part: _bicgstab(system, incident[part]), parts))

    @cached_property
    def _ka(self) -> complex:
        """The wavenumber times the radius of a cell's disc."""
        return self.k * self.grid.voxel_mm[2] / np.sqrt(np.pi)

    @cached_property
    def _cell_strength(self) -> complex:
        """A cell of unit contrast in a unit field radiates as a line source of this strength."""
        return 2 * np.pi * self._ka * special.jv(1, self._ka)

    @cached_property
    def _coupling(self) -> Array:
        """The Fourier transform of G's kernel, padded so that it does not wrap around."""
        lengths = [fft.next_fast_len(2 * size - 1) for size in self.grid.shape[1:]]
        y, x = (fft.fftfreq(length, 1 / length) for length in lengths)
        distance = np.hypot(y[:, None], x) * self.grid.voxel_mm[2]
        distance[0, 0] = 1  # any will do: a cell's effect on itself has its own formula
        kernel = self._cell_strength * line_source(self.k, distance)
        kernel[0, 0] = 0.5j * np.pi * self._ka * special.hankel1(1, self._ka) - 1
        return fft.fft2(kernel).astype(np.complex64)


def _bicgstab(system: Callable[[Array], Array], right_sides: Array) -> Array:
    """For each of a stack by itself. SciPy's solver takes one at a time, and these share their transforms' calls."""
    size = np.linalg.norm(right_sides, axis=(1, 2), keepdims=True)
    residual = right_sides / size
    shadow = residual
    direction = residual
    solution = np.zeros_like(residual)
    rho = _inner(shadow, residual)
    for _ in range(_MOST_ITERATIONS):
        mapped_direction = system(direction)
        alpha = rho / _inner(shadow, mapped_direction)
        rest = residual - alpha * mapped_direction
        mapped_rest = system(rest)
        omega = _inner(mapped_rest, rest) / _inner(mapped_rest, mapped_rest)
        solution = solution + alpha * direction + omega * rest
        residual = rest - omega * mapped_rest
        if np.abs(_inner(residual, residual)).max() < _TOLERANCE**2:
            return solution * size
        rho_before = rho
        rho = _inner(shadow, residual)
        direction = residual + rho / rho_before * alpha / omega * (direction - omega * mapped_direction)
    raise InputError("the fields did not converge: use lower frequencies, or a medium nearer to the object's")


def _inner(a: Array, b: Array) -> Array:
    return np.vecdot(a.reshape(len(a), -1), b.reshape(len(b), -1))[:, None, None] + _TINY
