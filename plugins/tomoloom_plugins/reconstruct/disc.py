"""A disc of one material with holes, from an arc too short for any general method.

The outline is fitted to the shadow's edges, which leaves only the holes unknown. Their share u of each voxel lies
between 0 and 1, and minimizes the misfit plus the two-class Potts energy, TV(u) + beta u (1 - u). It is convex at
beta = 0; beta then rises slowly, so that what the data leave gray becomes hole or material.
"""

import numpy as np
from pydantic import Field, PositiveFloat

from tomoloom import Array, Geometry, InputError, Outputs, Scene, Stage, Value, volume_template
from tomoloom.arrays import dot
from tomoloom.operators import mean_of_groups, projector_for, smoothed
from tomoloom.prior import Constraint, Penalty, Power
from tomoloom.solvers import Gradient, LeastSquares, Problem, Progress, State, pdhg, solve

_COARSE_SIZE = 128  # voxels across the grid that is solved on
_RIM = 0.04  # the share of the radius that has no holes
_SWEEPS, _LAST_BETA, _CONVEX_SHARE = 10, 2.5, 0.2


class Disc(Stage):
    """Reconstruct and segment one slice of a round disc with holes, from as little as 30 degrees."""

    name = "disc"
    attenuation_per_mm: PositiveFloat
    """The material's, after `beam_hardening`."""
    weight: PositiveFloat = 0.015
    """Of the holes' perimeter against the data."""
    rounds: int = Field(30, ge=2)
    """The steps in which beta rises."""

    def describe(self, scene: Scene) -> Outputs:
        geometry: Geometry = scene["geometry"]
        if scene.line_integrals().shape[1] > 1 or geometry.grid.shape[0] > 1 or geometry.beam == "cone":
            raise InputError("it takes one slice of a fan or parallel beam")
        return {
            "image": volume_template(geometry.grid, geometry.unit),
            "labels": volume_template(geometry.grid, geometry.unit, np.uint8, classes=2, units=""),
            "disc_diameter_mm": Value(),
        }

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return 30 * block_bytes

    def run(self, data: Array, geometry: Geometry, progress: Progress) -> Outputs:
        from scipy.ndimage import map_coordinates

        air = np.median(data[..., [*range(8), *range(-8, 0)]])
        thickness = (data[:, 0] - air) / self.attenuation_per_mm
        center, radius, chords = outline(thickness, geometry)
        # A disc casts a shadow wherever it has a chord, and none thicker than that.
        wrong = (thickness > chords + 0.3 * radius) | ((chords > 0.5 * radius) & (thickness < 0.02 * radius))
        if wrong.mean() > 0.01 or chords[:, [0, -1]].any() or not chords.any():
            raise InputError("the shadow is not that of a round disc of this attenuation, with air on both sides")
        binning = max(1, round(geometry.grid.shape[2] / _COARSE_SIZE))
        coarse = geometry.binned(1, binning).coarsened(1, binning)
        hollow, drift, counts = (
            mean_of_groups(part.astype(np.float32).reshape(data.shape), 1, binning)
            for part in (chords - thickness, thickness**2 / radius, np.exp(-data))
        )
        H = projector_for(coarse, "cpu")
        misfit = LeastSquares(hollow, counts / Problem(H, LeastSquares(hollow, counts)).curvatures[0])
        perimeter = Penalty(Power(1), Gradient.on(H.image_shape), self.weight, isotropic=True)
        beyond = _distances(coarse, center) > (1 - _RIM) * radius
        holes = self._annealed(Problem(H, misfit, (perimeter,), Constraint(0.0, 1.0)), beyond, drift, progress)

        at = [
            (fine - rough[0]) / (rough[1] - rough[0])
            for fine, rough in zip(geometry.grid.axes[1:], coarse.grid.axes[1:], strict=True)
        ]
        holes = map_coordinates(smoothed(holes, 0.4)[0], np.meshgrid(*at, indexing="ij"), order=1)
        share = (1 - holes) * np.clip((radius - _distances(geometry, center)) / geometry.grid.voxel_mm[2] + 0.5, 0, 1)
        return {
            "image": (self.attenuation_per_mm * share).astype(np.float32),
            "labels": (share > 0.5).astype(np.uint8),
            "disc_diameter_mm": Value(2 * radius),
        }

    def _annealed(self, problem: Problem, beyond: Array, drift: Array, progress: Progress) -> Array:
        """The concave term enters by its tangent, and the rim by a steep one: both add to the solver's pull.

        Scatter differs between scans, so long chords may read too thick by a multiple of `drift`, which is fitted
        too. Chords that read too thin cannot be told from holes.
        """
        data, excess = problem.data, 0.0
        pull, tangent = np.float32(1e3) * beyond, problem.zeros()
        solver = pdhg(problem, State(problem.zeros(), carried={"y": 0 * problem.data.g, "pull": pull}))
        for round in range(self.rounds):
            holes = solve(solver, _SWEEPS, 0).state.f
            beta = _LAST_BETA * self.weight * max(0, (round / self.rounds - _CONVEX_SHARE) / (1 - _CONVEX_SHARE))
            before, tangent = tangent, beta * (1 - 2 * smoothed(holes, 1))
            pull += tangent - before
            step = max(dot(data.w * drift, problem.H(holes) - data.g) / dot(data.w * drift, drift), -excess)
            data.g[:], excess = data.g + step * drift, excess + step
            progress(round + 1, self.rounds)
        return holes


def _distances(geometry: Geometry, center: Array) -> Array:
    _, y, x = geometry.grid.axes
    return np.hypot(y[None, :, None] - center[1], x - center[0])


def outline(thickness: Array, geometry: Geometry) -> tuple[Array, float, Array]:
    """The center, the radius and each ray's chord, of the circle that best explains the rays which graze the disc."""
    from scipy.optimize import least_squares

    pixels = geometry.corner[:, None, :2] + np.arange(geometry.columns)[:, None] * geometry.u[:, None, :2]
    along = (
        pixels - geometry.source[:, None, :2] if geometry.beam == "fan" else geometry.source[:, None, :2] + 0 * pixels
    )
    normal = along[..., ::-1] * [1, -1] / np.linalg.norm(along, axis=-1, keepdims=True)
    offset = np.vecdot(normal, pixels)
    diameter = np.median(np.sum(thickness > 0.1 * thickness.max(), axis=1)) * geometry.pixel_at_axis_mm[1]
    deepest = np.minimum(np.maximum.accumulate(thickness, 1), np.maximum.accumulate(thickness[:, ::-1], 1)[:, ::-1])
    grazing = (thickness > 0.04 * diameter) & (deepest < 0.2 * diameter)

    def gap(circle: Array) -> Array:
        return np.hypot(offset[grazing] - normal[grazing] @ circle[:2], thickness[grazing] / 2) - circle[2]

    pixel = geometry.pixel_at_axis_mm[1]
    x, y, radius = least_squares(gap, [0, 0, diameter / 2], loss="soft_l1", f_scale=pixel / 3).x
    chords = 2 * np.sqrt(np.maximum(radius**2 - (offset - normal @ [x, y]) ** 2, 0))
    return np.array([x, y]), float(radius), chords
