"""CPU kernels for the gradient K of a float32 volume. Each takes some lines along x, and needs no temporary volume.

The loops over x use whole lines and no branches, so that the compiler vectorizes them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import float32, int32, uint64

from tomoloom.base.jit import kernel
from tomoloom.base.threads import in_parallel, shares
from tomoloom.base.types import Array

TABLE_STEPS = 2048  # a plain choice; a test holds the tabulated potentials to the general code
_NANOSECONDS_PER_VOXEL = 6  # roughly; it only decides whether threads are worth waking
_NO_LIMIT = 1e15


def by_lines(sweep: Callable[..., None], f: Array, *arguments: Any) -> None:
    """Run one of the kernels on all lines of `f`, in threads."""
    parts = shares(f.shape[0] * f.shape[1], nanoseconds=_NANOSECONDS_PER_VOXEL * f.size)
    in_parallel(lambda lines: sweep(lines.start, lines.stop, f, *arguments), parts)


def normal(f: Array, stiffness: Array | float, scales: tuple[float, ...]) -> Array:
    """K' S K f, where the stiffness S is a number or a volume."""
    if np.ndim(stiffness):
        lines = np.ascontiguousarray(stiffness, np.float32)
    else:
        lines = np.full((1, 1, f.shape[2]), stiffness, np.float32)
    out = np.empty(f.shape, np.float32)
    by_lines(_normal, np.ascontiguousarray(f), lines, np.square(scales, dtype=np.float32), out)
    return out


@kernel
def _normal(first: int, end: int, f: Array, stiffness: Array, squared_scales: Array, out: Array) -> None:
    """out = K' S K f. One line of `stiffness` may stand for all."""
    nz, ny, nx = f.shape
    scale_z = squared_scales[0]
    scale_y = squared_scales[1]
    scale_x = squared_scales[2]
    flux_in = np.zeros(nx + 1, np.float32)
    flux_out = flux_in[1:]
    for index in range(first, end):
        z = index // ny
        y = index % ny
        here = f[z, y]
        right = here[1:]
        above = f[min(z + 1, nz - 1), y]
        below = f[max(z - 1, 0), y]
        ahead = f[z, min(y + 1, ny - 1)]
        behind = f[z, max(y - 1, 0)]
        stiff_z = min(z, stiffness.shape[0] - 1)
        stiff_y = min(y, stiffness.shape[1] - 1)
        stiff_here = stiffness[stiff_z, stiff_y]
        stiff_below = stiffness[max(stiff_z - 1, 0), stiff_y]
        stiff_behind = stiffness[stiff_z, max(stiff_y - 1, 0)]
        result = out[z, y]
        for x in range(nx - 1):
            flux_out[x] = stiff_here[x] * (right[x] - here[x])
        for x in range(nx):
            along_z = stiff_below[x] * (here[x] - below[x]) - stiff_here[x] * (above[x] - here[x])
            along_y = stiff_behind[x] * (here[x] - behind[x]) - stiff_here[x] * (ahead[x] - here[x])
            result[x] = scale_z * along_z + scale_y * along_y + scale_x * (flux_in[x] - flux_out[x])


@kernel
def primal_descent(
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
    """out = clip(f - step (pull + K' dual)). The last time, f takes that value and out lies as far again beyond it."""
    _, ny, nx = f.shape
    tau = float32(step)
    least = float32(low)
    most = float32(high)
    scale_z = scales[0]
    scale_y = scales[1]
    scale_x = scales[2]
    slope = np.empty(nx, np.float32)
    slope_right = slope[1:]
    for index in range(first, end):
        z = index // ny
        y = index % ny
        dual_z = dual[0, z, y]
        dual_y = dual[1, z, y]
        dual_x = dual[2, z, y]
        below = dual[0, max(z - 1, 0), y]
        behind = dual[1, z, max(y - 1, 0)]
        scale_below = scale_z if z > 0 else float32(0)
        scale_behind = scale_y if y > 0 else float32(0)
        here = f[z, y]
        force = pull[z, y]
        result = out[z, y]
        for x in range(nx):
            inward = force[x] + scale_below * below[x] + scale_behind * behind[x]
            slope[x] = inward - scale_z * dual_z[x] - scale_y * dual_y[x] - scale_x * dual_x[x]
        for x in range(nx - 1):
            slope_right[x] += scale_x * dual_x[x]
        for x in range(nx):
            value = here[x] - tau * slope[x]
            value = least if value < least else value
            result[x] = most if value > most else value
        if is_last:
            for x in range(nx):
                value = result[x]
                result[x] = value + value - here[x]
                here[x] = value


@kernel
def dual_ascent(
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
    """dual = damping (dual + ascent K f), shrunk into the ball of radius `weight`, or else by a table's factors."""
    nz, ny, nx = f.shape
    step_z = float32(ascent * scales[0])
    step_y = float32(ascent * scales[1])
    step_x = float32(ascent * scales[2])
    most = float32(damping)
    radius = float32(_NO_LIMIT if len(table) else weight)
    along_x = np.zeros(nx, np.float32)
    factors = np.empty(nx, np.float32)
    for index in range(first, end):
        z = index // ny
        y = index % ny
        here = f[z, y]
        right = here[1:]
        above = f[min(z + 1, nz - 1), y]
        ahead = f[z, min(y + 1, ny - 1)]
        dual_z = dual[0, z, y]
        dual_y = dual[1, z, y]
        dual_x = dual[2, z, y]
        for x in range(nx - 1):
            along_x[x] = right[x] - here[x]
        for x in range(nx):
            new_z = dual_z[x] + step_z * (above[x] - here[x])
            new_y = dual_y[x] + step_y * (ahead[x] - here[x])
            new_x = dual_x[x] + step_x * along_x[x]
            factor = radius / np.sqrt(new_z * new_z + new_y * new_y + new_x * new_x + float32(1e-30))
            factor = factor if factor < most else most
            dual_z[x] = new_z * factor
            dual_y[x] = new_y * factor
            dual_x[x] = new_x * factor
        if not len(table):
            continue
        for x in range(nx):  # first `factors` holds each one's place in the table, where NaN too has to stay
            length = np.sqrt(dual_z[x] * dual_z[x] + dual_y[x] * dual_y[x] + dual_x[x] * dual_x[x])
            place = float32(TABLE_STEPS) * length / (length + float32(weight))
            factors[x] = place if place < TABLE_STEPS else float32(TABLE_STEPS)
        for x in range(nx):
            row = uint64(int32(factors[x]))
            fraction = factors[x] - float32(int32(factors[x]))
            factors[x] = table[row] + fraction * (table[row + uint64(1)] - table[row])
        for x in range(nx):
            dual_z[x] *= factors[x]
            dual_y[x] *= factors[x]
            dual_x[x] *= factors[x]
