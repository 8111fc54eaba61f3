"""Seeks the beam under which each material of a coarse image is even, by the method of Gauss and Newton.

Back-projection is linear, so the image's derivative by a parameter is the reconstruction of the data's derivative.
"""

from dataclasses import dataclass, replace
from math import ceil
from typing import Self

import numpy as np

from tomoloom.base.threads import spans
from tomoloom.base.types import Array
from tomoloom.inversion.beam.layout import AIR, HOLLOW, PART, UNKNOWN, Layout
from tomoloom.inversion.beam.model import BeamModel, squared_slopes
from tomoloom.inversion.beam.outlines import Box
from tomoloom.inversion.beam.samples import Samples
from tomoloom.inversion.beam.trial import DENSE_SHARE, HIGHEST, LOWEST, START, Rays, Trial
from tomoloom.materials.masks import grown
from tomoloom.operators.analytic.reconstruction import fbp
from tomoloom.operators.backend import projector_for
from tomoloom.operators.geometry import Geometry
from tomoloom.operators.grid import Grid
from tomoloom.operators.sampling import mean_of_groups

# These were set on the tests' scans, and on seeds under 3000 of benchmarks/lot.
_MOST_SLICES = 32  # are fitted to,
_MOST_SLICES_WITH_INSERTS = 64
_LEAST_KEPT = 0.3  # unless a smaller share of the part's inner voxels would be left
_VIEWS_PER_DERIVATIVE = 48  # at least. Their streaks slow the search a little, but do not move its end
_VIEWS_AT_ONCE = 32
_SHADOW_MARGIN = 3  # voxels
_HIGHEST_PERCENTILE = 99.5
_CLEAR_BELOW = 0.08  # of the highest line integral
_STEP_SHARES = (1, 0.5, 0.2)
_SETTLED = 0.98  # of the misfit before
_REWEIGHTINGS = 3
_PRIOR = 2e-4 * np.array(
    [1, 1, 0.3, 3, 3, 3, 3, 3, 3, 1, 1, 1, 1]
)  # the misfit that a unit of each parameter has to save
_TREND_PRIOR = 1e-6  # keeps the equations solvable where a class is empty


@dataclass(frozen=True, eq=False)
class Search:
    rays: Rays
    samples: Samples
    broad_samples: Samples
    """Fewer and larger ones, with less noise."""
    start: Array
    path_mm: float
    """A long path through the part."""

    @classmethod
    def of(
        cls,
        data: Array,
        geometry: Geometry,
        layout: Layout,
        so_far: BeamModel | None = None,
        pixel_mm: float | None = None,
    ) -> Self:
        """On a copy of the scan with thicker slices. With the width of the real pixels, it seeks the loss at edges."""
        factor, classes = _in_thick_slices(
            layout.classes, _MOST_SLICES if layout.materials.inserts is None else _MOST_SLICES_WITH_INSERTS
        )
        rows = min(factor, geometry.rows)
        kept = geometry.grid.slab(slice(len(classes) * factor))
        voxel_mm = (factor * kept.voxel_mm[0], *kept.voxel_mm[1:])
        thin = replace(geometry.binned(rows, 1), grid=Grid(classes.shape, voxel_mm, kept.center_mm))
        data = mean_of_groups(data, rows, 1)

        def projected(volume: Array) -> Array | None:
            return Box.around(volume, geometry).projected(thin) if volume.any() else None

        unscattered = so_far.unscattered(data, thin) if so_far else data
        highest = float(np.percentile(data[data > data.mean()], _HIGHEST_PERCENTILE))
        is_clear = data < _CLEAR_BELOW * highest
        is_open = is_clear & (projected(grown(layout.filled, _SHADOW_MARGIN)) == 0)
        dense = layout.fine_dense.projected(thin) if layout.fine_dense else projected(layout.dense)
        edges = None
        if pixel_mm and dense is not None and not layout.light.any():
            edges = _edges(layout.fine_dense or Box.around(layout.dense, geometry), thin, pixel_mm)
        rays = Rays(data, thin, highest, unscattered, dense, projected(layout.light), is_open, edges)
        # What no clear ray passes may be a light material, however dark it looks.
        is_passed = projector_for(thin, "cpu").adjoint(is_clear.astype(np.float32)) > 0
        classes[(classes == AIR) & ~is_passed] = HOLLOW

        materials = layout.materials
        among_inserts = layout.among_inserts[factor // 2 :: factor][: len(classes)]
        start = START.copy()
        if materials.inserts:  # what they absorb more than the part is mostly photoelectric
            start[DENSE_SHARE] = min(1 - materials.part / materials.inserts, HIGHEST[DENSE_SHARE])
        samples, broad = (
            Samples.of(classes, materials, among_inserts, is_open, is_broad) for is_broad in (False, True)
        )
        return cls(rays, samples, broad, start, rays.highest / materials.part)

    def sparing_flaws(self) -> Self:
        return replace(self, samples=replace(self.samples, spares_flaws=True))

    def taken(self, data: Array, view_step: int = 1) -> Array:
        """The samples of these data, and of their reconstruction."""
        views = slice(None, None, view_step)
        image = fbp(data[views], self.rays.geometry.views(views), "hann")
        return self.samples.taken(image, data, self.path_mm)

    def best(self, parameters: Array, iterations: int) -> Trial:
        samples = self.samples
        trends = samples.trends(1)
        trial = Trial(self.rays, parameters)
        values = self.taken(trial.data)
        for _ in range(iterations):
            residual, weights = samples.unexplained(samples.relative(values), trends)
            scale = samples.scale(residual)
            before = samples.misfit(residual, scale)
            step = self._step(trial, values, residual, weights, trends)
            for share in _STEP_SHARES:
                tried = Trial(self.rays, np.clip(trial.parameters + share * step, LOWEST, HIGHEST))
                tried_values = self.taken(tried.data)
                left, _ = samples.unexplained(samples.relative(tried_values), trends, scale)
                after = samples.misfit(left, scale)
                if after < before:
                    trial = tried
                    values = tried_values
                    break
            if not after < _SETTLED * before:
                break
        return trial

    def _step(self, trial: Trial, values: Array, residual: Array, weights: Array, trends: Array) -> Array:
        """The best within the bounds, if the samples were linear in the parameters."""
        from scipy.optimize import lsq_linear

        is_part = self.samples.is_part
        view_step = max(len(trial.data) // max(_VIEWS_PER_DERIVATIVE, trial.data.shape[2] // 2), 1)
        derivatives = {number: self.taken(derivative, view_step) for number, derivative in trial.derivatives()}
        free = list(derivatives)
        terms = np.r_[self.samples.derivatives(values, np.array(list(derivatives.values()))), trends]

        def with_trends(of_parameters: Array, of_trends: float) -> Array:
            return np.r_[of_parameters[free], np.full(len(trends), of_trends)]

        prior = with_trends(_PRIOR, _TREND_PRIOR) ** 2 * is_part.sum()
        pull = prior * with_trends(self.start - trial.parameters, 0)
        bounds = with_trends(LOWEST - trial.parameters, -np.inf), with_trends(HIGHEST - trial.parameters, np.inf)
        for _ in range(_REWEIGHTINGS):
            weighted = terms * weights**2
            root = np.linalg.cholesky(weighted @ terms.T + np.diag(prior))
            change = lsq_linear(root.T, np.linalg.solve(root, pull - weighted @ residual), bounds, "bvls").x
            weights = self.samples.robust_weights(residual + change @ terms)
        step = np.zeros_like(trial.parameters)
        step[free] = change[: len(free)]
        return step


def _edges(inserts: Box, geometry: Geometry, pixel_mm: float) -> Array:
    """The squared slopes of their shadow between columns of this width, merged to the geometry's."""
    columns = max(round(geometry.pixel_at_axis_mm[1] / pixel_mm), 1)
    batches = (geometry.views(views).subdivided(1, columns) for views in spans(geometry.shape[0], _VIEWS_AT_ONCE))
    slopes = [mean_of_groups(squared_slopes(inserts.projected(fine), fine), 1, columns) for fine in batches]
    return np.concatenate(slopes) * np.float32(pixel_mm**2)


def _in_thick_slices(classes: Array, most: int) -> tuple[int, Array]:
    """How many slices make one, and the classes on which all of those agree."""
    inner = np.count_nonzero(classes == PART)
    for factor in range(ceil(len(classes) / most), 0, -1):
        groups = classes[: len(classes) // factor * factor].reshape(-1, factor, *classes.shape[1:])
        thick = np.where((groups == groups[:, :1]).all(axis=1), groups[:, 0], UNKNOWN)
        if factor * np.count_nonzero(thick == PART) > _LEAST_KEPT * inner:
            break
    return factor, thick
