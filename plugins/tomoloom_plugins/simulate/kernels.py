"""The loops that trace rays through solids, and that draw solids into voxels."""

import numpy as np
from numba import uint64

from tomoloom import Array, inlined, kernel
from tomoloom_plugins.simulate.fields import CENTER, IS_CYLINDER, RADII, TILT, TURN, VALUE, Triple

SAMPLES = 4  # along each edge of a voxel that a surface cuts; a plain choice
_HALF_DIAGONAL = 0.87  # of a unit cube: sqrt(3) / 2, rounded up
_LEVEL_RAY = 1e-12  # a ray that rises less than this never meets a cylinder's caps

_Frame = tuple[tuple[float, float], tuple[float, float], Triple]


@inlined
def _frame(solid: Array, tilt_rad: float) -> _Frame:
    """The cosine and sine of its turn, those of its tilt, and one over each radius."""
    turn = np.cos(solid[TURN]), np.sin(solid[TURN])
    tilt = np.cos(tilt_rad), np.sin(tilt_rad)
    per_radius = 1 / solid[RADII], 1 / solid[RADII + 1], 1 / solid[RADII + 2]
    return turn, tilt, per_radius


@inlined
def _within(frame: _Frame, x: float, y: float, z: float) -> Triple:
    """A vector in the frame where the solid stands upright and has radius 1."""
    (cos, sin), (cos_tilt, sin_tilt), (per_x, per_y, per_z) = frame
    x, y = cos * x + sin * y, cos * y - sin * x
    if sin_tilt:
        y, z = cos_tilt * y + sin_tilt * z, cos_tilt * z - sin_tilt * y
    return x * per_x, y * per_y, z * per_z


@inlined
def _chord(point: Triple, direction: Triple, is_cylinder: bool) -> float:
    """For how long point + t direction is inside the unit sphere or cylinder."""
    x, y, z = point
    dx, dy, dz = direction
    z_weight = 0.0 if is_cylinder else 1.0  # a cylinder's side is a sphere's surface with z left out
    slowness = 1 / (dx * dx + dy * dy + z_weight * dz * dz)
    nearest = -(x * dx + y * dy + z_weight * z * dz) * slowness
    depth = 1 - (x + nearest * dx) ** 2 - (y + nearest * dy) ** 2 - z_weight * (z + nearest * dz) ** 2
    half = np.sqrt(max(depth, 0.0) * slowness)
    if not is_cylinder:
        return 2 * half
    at_bottom = (-1 - z) / dz
    at_top = (1 - z) / dz
    enters = max(nearest - half, min(at_bottom, at_top))
    leaves = min(nearest + half, max(at_bottom, at_top))
    if abs(dz) >= _LEVEL_RAY:
        return max(leaves - enters, 0.0)
    return 2 * half if abs(z) <= 1 else 0.0


@kernel
def project(solids: Array, windows: Array, vectors: Array, spreads: float, climbs: float, data: Array) -> None:
    """`spreads` is 0 for a parallel beam, `climbs` is 0 for a fan, and otherwise they are 1."""
    for view in range(len(data)):
        for index, solid in enumerate(solids):
            window = windows[view, index]
            if solid[TILT]:
                _add_shadow(solid, solid[TILT], window, vectors[view], spreads, climbs, data[view])
            else:  # compiled apart without the tilt's arithmetic, which would take a quarter longer
                _add_shadow(solid, 0.0, window, vectors[view], spreads, climbs, data[view])


@inlined
def _add_shadow(
    solid: Array, tilt_rad: float, window: Array, vectors: Array, spreads: float, climbs: float, image: Array
) -> None:
    source_x, source_y, source_z = _triple(vectors[0])
    corner_x, corner_y, corner_z = _triple(vectors[1])
    ux, uy, uz = _triple(vectors[2])
    vx, vy, vz = _triple(vectors[3])
    x0, y0, z0 = _triple(solid[CENTER:])
    frame = _frame(solid, tilt_rad)
    value = solid[VALUE]
    is_cylinder = solid[IS_CYLINDER] > 0
    first_column = window[1, 0]
    for row in range(window[0, 0], window[0, 1]):
        line = image[row, first_column : window[1, 1]]
        for i in range(len(line)):
            column = float(np.int32(first_column + i))  # from 64 bits, the conversion does not vectorize
            x = corner_x + column * ux + row * vx
            y = corner_y + column * uy + row * vy
            z = corner_z + column * uz + row * vz
            dx = source_x - spreads * x
            dy = source_y - spreads * y
            dz = climbs * (source_z - spreads * z)
            pixel = _within(frame, x - x0, y - y0, z - z0)
            chord = _chord(pixel, _within(frame, dx, dy, dz), is_cylinder)
            line[i] += value * chord * np.sqrt(dx * dx + dy * dy + dz * dz)


@inlined
def _triple(values: Array) -> Triple:
    return values[0], values[1], values[2]


@inlined
def _squared_radius(frame: _Frame, is_cylinder: bool, x: float, y: float, z: float) -> float:
    """Under 1 inside the solid."""
    x, y, z = _within(frame, x, y, z)
    return max(x * x + y * y, z * z) if is_cylinder else x * x + y * y + z * z


@kernel
def add_solid(solid: Array, box: Array, origin: Array, voxel: Array, samples: Array, image: Array) -> None:
    """`box` holds the start and stop of the voxels along x, y and z. Only those near the surface are sampled."""
    if solid[TILT]:
        _add_voxels(solid, solid[TILT], box, origin, voxel, samples, image)
    else:
        _add_voxels(solid, 0.0, box, origin, voxel, samples, image)


@inlined
def _add_voxels(
    solid: Array, tilt_rad: float, box: Array, origin: Array, voxel: Array, samples: Array, image: Array
) -> None:
    frame = _frame(solid, tilt_rad)
    value = solid[VALUE]
    is_cylinder = solid[IS_CYLINDER] > 0
    spread = _HALF_DIAGONAL * max(_triple(voxel)) / min(_triple(solid[RADII:]))  # of the radius, within a voxel
    wholly_inside = max(1 - spread, 0) ** 2
    wholly_outside = (1 + spread) ** 2
    x0 = origin[0] - solid[CENTER]
    y0 = origin[1] - solid[CENTER + 1]
    z0 = origin[2] - solid[CENTER + 2]
    width = voxel[0]
    for k in range(box[2, 0], box[2, 1]):
        z = z0 + k * voxel[2]
        for j in range(box[1, 0], box[1, 1]):
            y = y0 + j * voxel[1]
            line = image[k, j]
            for i in range(uint64(box[0, 0]), uint64(box[0, 1])):
                x = x0 + i * width
                squared = _squared_radius(frame, is_cylinder, x, y, z)
                if squared < wholly_inside:
                    line[i] += value
                elif squared <= wholly_outside:
                    inside = 0
                    for n in range(SAMPLES**3):
                        sample = x + samples[0, n], y + samples[1, n], z + samples[2, n]
                        if _squared_radius(frame, is_cylinder, *sample) < 1:
                            inside += 1
                    line[i] += value * inside / SAMPLES**3
