"""The first marks: what each voxel is by its own gray value and by the cell that it lies in."""

import numpy as np

from tomoloom import Array, kernel
from tomoloom_plugins.measure.prepare import maps
from tomoloom_plugins.measure.search.codes import AIR, BRIGHT, DIFFUSE, ENCLOSED, MATERIAL, SEED, UNSEEN, VOID, WIDE

_HALF = 0.47  # blur rounds off corners: at 0.5, the parts of benchmarks/lot come out 1% too small
_IN_SEED = maps.SEED
_IN_CAVITY = maps.ENCLOSED
_IN_PADDING = maps.UNSEEN


@kernel
def first_marks(
    gray: Array,
    smooth: Array,
    layers: Array,
    factors: Array,
    place: Array,
    ground: Array,
    gate: Array,
    ceiling: Array,
    floor: float,
    wide: float,
) -> Array:
    """A void is under half gray and, so that it is no speck of noise, under the map `gate` once smoothed. Any voxel
    that is under `floor` once smoothed is one too. The levels move up where the `ground` is over the air's."""
    nz, ny, nx = gray.shape
    marks = np.empty(gray.shape, np.uint8)
    places = np.empty(nx, np.uint8)
    grounds = np.empty(nx, np.float32)
    gates = np.empty(nx, np.float32)
    ceilings = np.empty(nx, np.float32)
    for z in range(nz):
        for y in range(ny):
            if y % factors[1] == 0:
                band = y // factors[1]
                for cell in range(place.shape[2]):
                    for x in range(cell * factors[2], min((cell + 1) * factors[2], nx)):
                        places[x] = place[layers[z], band, cell]
                        grounds[x] = ground[layers[z], band, cell]
                        gates[x] = gate[layers[z], band, cell]
                        ceilings[x] = ceiling[layers[z], band, cell]
            values = gray[z, y]
            means = smooth[z, y]
            out = marks[z, y]
            for x in range(nx):
                span = np.float32(1) - grounds[x]
                value = values[x] - grounds[x]
                mean = means[x] - grounds[x]
                is_under_half = (value < np.float32(_HALF) * span) & (means[x] < gates[x])
                is_void = is_under_half | (mean < np.float32(floor) * span)
                air = np.uint8(SEED) if places[x] == _IN_SEED else np.uint8(WIDE)
                void = air if mean < np.float32(wide) * span else np.uint8(VOID)
                void = np.uint8(ENCLOSED) if places[x] == _IN_CAVITY else void
                solid = np.uint8(BRIGHT) if means[x] > ceilings[x] else np.uint8(MATERIAL)
                mark = void if is_void else solid
                out[x] = np.uint8(UNSEEN) if places[x] == _IN_PADDING else mark
    return marks


@kernel
def with_air(marks: Array, is_air: Array, margin: int) -> Array:
    """The marks within one layer of `margin`, where each wide voxel has become air or a void."""
    nz, ny, nx = marks.shape
    padded = np.full((nz + 2, ny + 2, nx + 2), margin, np.uint8)
    for z in range(nz):
        for y in range(ny):
            row = marks[z, y]
            airs = is_air[z, y]
            out = padded[z + 1, y + 1, 1:]
            for x in range(nx):
                settled = np.uint8(AIR) if airs[x] else np.uint8(VOID)
                out[x] = settled if row[x] >= WIDE else row[x]
    return padded


def mark_zones(marks: Array, zones: Array) -> None:
    """`zones` is the map of sponge and powder, at the voxels."""
    marks[(zones > 1) & (marks == MATERIAL)] = DIFFUSE
