"""`Proximal.descend` for total variation on the CPU, fused into two sweeps that make no temporaries."""

import numpy as np
from numba import float32

from tomoloom.operators.base import Array
from tomoloom.operators.jit import kernel
from tomoloom.operators.threads import in_parallel, shares
from tomoloom.solvers.priors import Constraint, Penalty


def descend(
    term: Penalty, constraint: Constraint, dual: Array, f: Array, pull: Array, step: float, repeats: int, ahead: Array
) -> tuple[Array, Array]:
    scales = np.array(term.transform.scales, np.float32)  # type: ignore[attr-defined]
    low, high = (
        -np.inf if constraint.low is None else constraint.low,
        np.inf if constraint.high is None else constraint.high,
    )
    ascent = 1 / (step * term.transform.norm_squared)
    damping = 1 / (1 + ascent * getattr(term.potential, "corner", 0) / term.weight)
    lines = shares(f.shape[0] * f.shape[1]) if f.size > 2**16 else [slice(0, f.shape[0] * f.shape[1])]

    def image(is_last: bool) -> None:
        in_parallel(
            lambda part: _image(
                part.start, part.stop, f, pull, dual, scales, step, float(low), float(high), ahead, is_last
            ),
            lines,
        )

    for _ in range(repeats):
        image(is_last=False)
        in_parallel(
            lambda part: _ascend(part.start, part.stop, ahead, dual, scales, ascent, damping, term.weight), lines
        )
    image(is_last=True)
    return f, ahead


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
    first: int, end: int, f: Array, dual: Array, scales: Array, ascent: float, damping: float, radius: float
) -> None:
    """dual = damping (dual + ascent K f), drawn back into the ball of this radius."""
    nz, ny, nx = f.shape
    sz, sy, sx = float32(ascent * scales[0]), float32(ascent * scales[1]), float32(ascent * scales[2])
    keep, limit, along = float32(damping), float32(radius), np.zeros(nx, np.float32)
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
