"""Priors on the gradient, on the CPU: fused forms of `Proximal.descend` and `Gradient.normal`, with no temporaries."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import float32, int32, uint64

from tomoloom.base.jit import kernel
from tomoloom.base.threads import in_parallel, shares
from tomoloom.base.types import Array
from tomoloom.solvers.potentials import Huber, Power
from tomoloom.solvers.priors import Constraint, Penalty

_TABULATED = 2048


def descend(
    term: Penalty, constraint: Constraint, dual: Array, f: Array, pull: Array, step: float, repeats: int, ahead: Array
) -> tuple[Array, Array]:
    scales = np.array(term.transform.scales, np.float32)  # type: ignore[attr-defined]
    low = -np.inf if constraint.low is None else float(constraint.low)
    high = np.inf if constraint.high is None else float(constraint.high)
    ascent, weight = 1 / (step * term.transform.norm_squared), float(term.weight)
    is_exact = term.potential == Power(1) or type(term.potential) is Huber
    damping = 1 / (1 + ascent * getattr(term.potential, "corner", 0) / weight) if is_exact else 1.0
    table = np.empty(0, np.float32) if is_exact else _factors(term, ascent)
    for _ in range(repeats):
        _by_lines(_image, f, pull, dual, scales, step, low, high, ahead, False)
        _by_lines(_ascend, ahead, dual, scales, ascent, damping, weight, table)
    _by_lines(_image, f, pull, dual, scales, step, low, high, ahead, True)
    return f, ahead


def normal(f: Array, stiffness: Array | float, scales: tuple[float, ...]) -> Array:
    each = np.asarray(stiffness, np.float32) if np.ndim(stiffness) else np.full((1, 1, f.shape[2]), stiffness, f.dtype)
    out = np.empty(f.shape, np.float32)
    _by_lines(_diffuse, np.ascontiguousarray(f), np.ascontiguousarray(each), np.square(scales, dtype=np.float32), out)
    return out


def _factors(term: Penalty, ascent: float) -> Array:
    """By which a dual of length v shrinks, at even steps of v / (v + weight), for any potential.

    Each length t of the gradient gives one exact point, since the dual ends as the penalty's slope at t.
    """
    t = np.geomspace(1e-10, 1e5, _TABULATED)
    firmness = term.weight * term.potential.slope_over_t(t)
    v = np.maximum.accumulate((ascent + firmness) * t)
    steps = np.arange(_TABULATED + 2) / _TABULATED
    return np.interp(steps, v / (v + term.weight), firmness / (firmness + ascent)).astype(np.float32)


def _by_lines(sweep: Callable[..., None], f: Array, *arguments: Any) -> None:
    parts = shares(f.shape[0] * f.shape[1], nanoseconds=6 * f.size)
    in_parallel(lambda lines: sweep(lines.start, lines.stop, f, *arguments), parts)


@kernel
def _diffuse(first: int, end: int, f: Array, stiffness: Array, squares: Array, out: Array) -> None:
    """out = K' S K f. One line of `stiffness` may stand for all."""
    nz, ny, nx = f.shape
    (top, far, _), flux, sz, sy, sx = stiffness.shape, np.zeros(nx + 1, np.float32), squares[0], squares[1], squares[2]
    for index in range(first, end):
        z, y = index // ny, index % ny
        here, above, below = f[z, y], f[min(z + 1, nz - 1), y], f[max(z - 1, 0), y]
        beyond, behind, right, onward = f[z, min(y + 1, ny - 1)], f[z, max(y - 1, 0)], here[1:], flux[1:]
        a, b = min(z, top - 1), min(y, far - 1)
        own, lower, nearer, result = (
            stiffness[a, b],
            stiffness[max(a - 1, 0), b],
            stiffness[a, max(b - 1, 0)],
            out[z, y],
        )
        for x in range(nx - 1):
            onward[x] = own[x] * (right[x] - here[x])
        for x in range(nx):
            along_z = lower[x] * (here[x] - below[x]) - own[x] * (above[x] - here[x])
            along_y = nearer[x] * (here[x] - behind[x]) - own[x] * (beyond[x] - here[x])
            result[x] = sz * along_z + sy * along_y + sx * (flux[x] - onward[x])


@kernel
def _image(
    first: int,
    end: int,
    f: Array,
    pull: Array,
    dual: Array,
    scales: Array,
    step: float,
    low: float,
    high: float,
    out: Array,
    is_last: bool,
) -> None:
    """out = clip(f - step (pull + K' dual)); the last time, f takes that value and out is extrapolated."""
    _, ny, nx = f.shape
    line, tau, least, most = np.empty(nx, np.float32), float32(step), float32(low), float32(high)
    sz, sy, sx = scales[0], scales[1], scales[2]
    for index in range(first, end):
        z, y = index // ny, index % ny
        pz, py, px, below, behind = (
            dual[0, z, y],
            dual[1, z, y],
            dual[2, z, y],
            dual[0, max(z - 1, 0), y],
            dual[1, z, max(y - 1, 0)],
        )
        has_below, has_behind = sz * float32(z > 0), sy * float32(y > 0)
        now, force, result, rest = f[z, y], pull[z, y], out[z, y], line[1:]
        for x in range(nx):
            line[x] = force[x] + has_below * below[x] + has_behind * behind[x] - sz * pz[x] - sy * py[x] - sx * px[x]
        for x in range(nx - 1):
            rest[x] += sx * px[x]
        for x in range(nx):
            value = now[x] - tau * line[x]
            value = least if value < least else value
            result[x] = most if value > most else value
        for x in range(nx if is_last else 0):
            now[x], result[x] = result[x], result[x] + result[x] - now[x]


@kernel
def _ascend(
    first: int,
    end: int,
    f: Array,
    dual: Array,
    scales: Array,
    ascent: float,
    damping: float,
    weight: float,
    table: Array,
) -> None:
    """dual = damping (dual + ascent K f), drawn back into the ball of radius `weight`, or else by a table."""
    nz, ny, nx = f.shape
    sz, sy, sx = float32(ascent * scales[0]), float32(ascent * scales[1]), float32(ascent * scales[2])
    keep, limit, along = float32(damping), float32(1e15 if len(table) else weight), np.zeros(nx, np.float32)
    places = np.empty(nx, np.float32)
    for index in range(first, end):
        z, y = index // ny, index % ny
        here, above, beyond = f[z, y], f[min(z + 1, nz - 1), y], f[z, min(y + 1, ny - 1)]
        pz, py, px, right = dual[0, z, y], dual[1, z, y], dual[2, z, y], here[1:]
        for x in range(nx - 1):
            along[x] = right[x] - here[x]
        for x in range(nx):
            a, b, c = pz[x] + sz * (above[x] - here[x]), py[x] + sy * (beyond[x] - here[x]), px[x] + sx * along[x]
            factor = limit / np.sqrt(a * a + b * b + c * c + float32(1e-30))
            factor = factor if factor < keep else keep
            pz[x], py[x], px[x] = a * factor, b * factor, c * factor
        if len(table):
            for x in range(nx):
                length = np.sqrt(pz[x] * pz[x] + py[x] * py[x] + px[x] * px[x])
                place = float32(_TABULATED) * length / (length + float32(weight))
                places[x] = place if place < _TABULATED else float32(_TABULATED)  # NaN too must stay in the table
            for x in range(nx):
                at = uint64(int32(places[x]))
                places[x] = table[at] + (places[x] - float32(int32(places[x]))) * (table[at + uint64(1)] - table[at])
            for x in range(nx):
                pz[x], py[x], px[x] = pz[x] * places[x], py[x] * places[x], px[x] * places[x]
