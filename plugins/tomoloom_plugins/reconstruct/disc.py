"""A disc of one material with holes, from an arc too short for any general method.

The outline is fitted to the shadow's edges, which leaves only the holes unknown. Their share u of each voxel lies
between 0 and 1, and minimizes the misfit plus the two-class Potts energy, TV(u) + beta u (1 - u). It is convex at
beta = 0; beta then rises slowly, so that what the data leave gray becomes hole or material.
"""

import numpy as np
from pydantic import Field, PositiveFloat

from tomoloom import Array, Geometry, Grid, InputError, Outputs, Scene, Stage, Value, volume_template
from tomoloom.arrays import dot
from tomoloom.operators import mean_of_groups, projector_for, smoothed
from tomoloom.prior import Constraint, Gradient, Penalty, Power
from tomoloom.solvers import LeastSquares, Problem, Progress, State, pdhg, solve
from tomoloom_plugins.reconstruct.outline import Outline, fit_outline

# Set by trial on the discs of the Helsinki challenge, which benchmarks/helsinki.py scores at other start angles.
_COARSE_SIZE = 128  # voxels across the grid that is solved on
_RIM = 0.04  # the share of the radius that has no holes
_ITERATIONS = 10  # in each round
_CONVEX_SHARE = 0.2  # of the rounds, in which beta is 0
_LAST_BETA = 2.5  # times the weight
_TANGENT_SMOOTHING = 1  # coarse voxels
_HOLE_SMOOTHING = 0.4  # coarse voxels

# Plain choices.
_AIR_COLUMNS = 8  # at each edge of the detector
_RIM_PULL = 1e3  # far more than the data's
_MOST_EXCESS = 0.3  # of the radius, by which a ray may read thicker than its chord
_LONG_CHORD = 0.5  # of the radius
_LEAST_THICKNESS = 0.02  # of the radius, along a long chord
_MOST_WRONG_RAYS = 0.01
_COPIES = 30


class Disc(Stage):
    """Reconstruct and segment one slice of a round disc with holes, from as little as 30 degrees.

    It is for the Helsinki Tomography Challenge 2022, as in `configs/helsinki.yaml`. It fits a circle to the shadow's
    edges, and then finds the holes inside it by a two-class Potts energy, on a grid of about 128². The outer 4% of the
    radius is taken to be solid.
    """

    name = "disc"
    attenuation_per_mm: PositiveFloat
    """The material's attenuation, after `beam_hardening`."""
    weight: PositiveFloat = 0.015
    """How much the holes' perimeter counts against the data."""
    rounds: int = Field(30, ge=2)
    """The number of steps in which gray voxels are driven to be hole or material."""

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
        return _COPIES * block_bytes

    def run(self, data: Array, geometry: Geometry, progress: Progress) -> Outputs:
        air = np.median([data[..., :_AIR_COLUMNS], data[..., -_AIR_COLUMNS:]])
        thickness = (data[:, 0] - air) / self.attenuation_per_mm
        outline = fit_outline(thickness, geometry)
        _require_disc(thickness, outline)
        holes = self._holes(data, thickness, outline, geometry, progress)
        depth = outline.radius - _distances(geometry.grid, outline.center)
        material = (1 - holes) * np.clip(depth / geometry.grid.voxel_mm[2] + 0.5, 0, 1)
        return {
            "image": (self.attenuation_per_mm * material).astype(np.float32),
            "labels": (material > 0.5).astype(np.uint8),
            "disc_diameter_mm": Value(2 * outline.radius),
        }

    def _holes(self, data: Array, thickness: Array, outline: Outline, geometry: Geometry, progress: Progress) -> Array:
        """Their share of each voxel. It is solved for on a coarse grid."""
        binning = max(1, round(geometry.grid.shape[2] / _COARSE_SIZE))
        coarse = geometry.binned(1, binning).coarsened(1, binning)

        def binned(values: Array) -> Array:
            return mean_of_groups(values.astype(np.float32).reshape(data.shape), 1, binning)

        H = projector_for(coarse, "cpu")
        hollow = binned(outline.chords - thickness)
        counts = binned(np.exp(-data))
        misfit = LeastSquares(hollow, counts / Problem(H, LeastSquares(hollow, counts)).curvatures.weighted)
        perimeter = Penalty(Power(1), Gradient.on(H.image_shape), self.weight, isotropic=True)
        problem = Problem(H, misfit, (perimeter,), Constraint(0.0, 1.0))
        is_solid = _distances(coarse.grid, outline.center) > (1 - _RIM) * outline.radius
        holes = self._annealed(problem, is_solid, binned(thickness**2 / outline.radius), progress)
        return _resampled(smoothed(holes, _HOLE_SMOOTHING), coarse.grid, geometry.grid)

    def _annealed(self, problem: Problem, is_solid: Array, scatter: Array, progress: Progress) -> Array:
        """The concave term enters by its tangent, and the solid rim by a steep slope. Both add to the solver's pull.

        Scatter differs between scans, so long chords may read too thick by a multiple of `scatter`, which is fitted
        too. Chords that read too thin cannot be told from holes, so the multiple is never negative.
        """
        data = problem.data
        pull = np.where(is_solid, np.float32(_RIM_PULL), np.float32(0))
        solver = pdhg(problem, State(problem.zeros(), carried={"y": 0 * data.g, "pull": pull}))
        tangent = problem.zeros()
        multiple = 0.0
        for round in range(self.rounds):
            holes = solve(solver, _ITERATIONS, 0).f
            annealed = max(0, (round / self.rounds - _CONVEX_SHARE) / (1 - _CONVEX_SHARE))
            beta = _LAST_BETA * self.weight * annealed
            before = tangent
            tangent = beta * (1 - 2 * smoothed(holes, _TANGENT_SMOOTHING))
            pull += tangent - before

            best_step = dot(data.w * scatter, problem.H(holes) - data.g) / dot(data.w * scatter, scatter)
            step = max(best_step, -multiple)
            data.g[:] += step * scatter
            multiple += step
            progress(round + 1, self.rounds)
        return holes


def _require_disc(thickness: Array, outline: Outline) -> None:
    """A disc casts a shadow wherever it has a chord, and none thicker than that."""
    _, radius, chords = outline
    too_thick = thickness > chords + _MOST_EXCESS * radius
    too_thin = (chords > _LONG_CHORD * radius) & (thickness < _LEAST_THICKNESS * radius)
    is_cut_off = chords[:, [0, -1]].any()
    if np.mean(too_thick | too_thin) > _MOST_WRONG_RAYS or is_cut_off or not chords.any():
        raise InputError("the shadow is not that of a round disc of this attenuation, with air on both sides")


def _distances(grid: Grid, center: Array) -> Array:
    _, y, x = grid.axes
    return np.hypot(y[None, :, None] - center[1], x - center[0])


def _resampled(values: Array, coarse: Grid, fine: Grid) -> Array:
    """One slice, interpolated linearly."""
    from scipy.ndimage import map_coordinates

    places = [(fine.axes[axis] - coarse.axes[axis][0]) / coarse.voxel_mm[axis] for axis in (1, 2)]
    return map_coordinates(values[0], np.meshgrid(*places, indexing="ij"), order=1)
