"""The corrected data of a small scan, as a function of the beam's parameters, and their derivatives."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tomoloom.base.types import Array
from tomoloom.inversion.beam.model import loss, loss_slope
from tomoloom.inversion.beam.scatter import Nodes, without_scatter
from tomoloom.operators.geometry import Geometry

# The parameters' places.
STRENGTHS = slice(0, 3)
SCATTERS = slice(3, 8)
"""How much of each form of scatter there is, as a share of what is measured behind the thickest material."""
WIDTH = 8
"""The logarithm of the width of the object's scatter, as a share of the detector's."""
DENSE_SHARE = 9
"""How much of the hardening the inserts stand for, as against the line integral itself."""
LIGHT_RELIEF = 10
"""How much less a lighter material hardens the beam than as much attenuation of the part's does."""
BEYOND = 11
"""How much the object scatters above and below the detector, as against in its outer rows. A collimator makes it 0."""
EDGE = 12
"""What is lost at the inserts' edges, in square pixels. It is about half the variance of the detector's blur."""

# Plain choices, wide enough for any tube.
START = np.array([0, 0, 0, 0, 0, 0, 0, 0, np.log(0.12), 0, 0.5, 1, 0])
LOWEST = np.array([0, 0, 0, 0, 0, 0, 0, 0, np.log(0.04), 0, 0, 0, 0])
HIGHEST = np.array([30, 30, 30, 1, 1, 1, 1, 1, np.log(0.35), 0.99, 1, 1, 2])
_KNEES = np.array([0.1, 0.5, 4])  # of the highest line integral
_WIDE = 2.5  # times the width
_GLARE_WIDTH = 0.07  # of the detector
_IN_FLAT = np.array([0, 0, 0, 1, 1])  # the room's scatter and the glare are in the open beam's image too
_THICKEST = 0.9  # of the highest line integral
_GRAZING = 0.3  # of the longest path through the inserts
_MOST_IN_FLAT = 0.9
_HIGHEST_MEASURED = 15  # a transmission of 3e-7: larger line integrals are in some other unit, and tell of no scatter
_STEP = 0.05  # for the derivatives by the shape of the scatter


@dataclass(frozen=True, eq=False)
class Rays:
    """What does not change during a fit."""

    data: Array
    geometry: Geometry
    highest: float
    unscattered: Array
    """The best guess so far of the data without scatter."""
    dense: Array | None
    light: Array | None
    """The line integrals of those two materials alone."""
    is_open: Array
    """The rays that meet only air."""
    edges: Array | None
    """The squared slopes of `dense`, from pixel to pixel at the scan's full size."""

    @cached_property
    def transmission(self) -> Array:
        return np.exp(-np.clip(self.data, -_HIGHEST_MEASURED, _HIGHEST_MEASURED))

    @cached_property
    def is_thickest(self) -> Array:
        return self.data > _THICKEST * self.highest

    @cached_property
    def is_grazing(self) -> Array:
        """The rays that pass through a little of the inserts."""
        assert self.dense is not None
        return (self.dense > 0) & (self.dense <= _GRAZING * self.dense.max())

    @property
    def knees(self) -> Array:
        return _KNEES * self.highest

    @cached_property
    def nodes(self) -> Nodes:
        return Nodes.over(self.geometry)

    def spread(self, field: Array) -> Array:
        to_rows, to_columns = self._shares
        return to_rows @ field.astype(np.float32) @ to_columns.mT

    def forms(self, parameters: Array) -> tuple[Array, Array]:
        """The fields that scatter is taken to be a mix of, and their values in the open beam.

        A ray of line integral p sends out p exp(-p) photons that are scattered once. They spread a little, far, or
        evenly. The room adds the same everywhere, and the detector's glare is a blurred copy of the view.
        """
        sent, passed, thickest = self._at_nodes
        width = np.exp(parameters[WIDTH])
        near, far = (self.nodes.blurred(sent, factor * width, parameters[BEYOND]) for factor in (1, _WIDE))
        even = np.broadcast_to(sent.mean(axis=(1, 2), keepdims=True), sent.shape)
        fields = np.array([near, far, even, np.ones_like(sent), self.nodes.blurred(passed, _GLARE_WIDTH)])
        units = self._darkest / np.maximum(np.tensordot(fields, thickest, 3), 1e-30)
        return fields * units[:, None, None, None], units * _IN_FLAT

    @cached_property
    def _shares(self) -> list[Array]:
        return self.nodes.shares(self.geometry)

    @cached_property
    def _darkest(self) -> float:
        return float(self.transmission[self.is_thickest].mean())

    @cached_property
    def _at_nodes(self) -> list[Array]:
        p = np.clip(self.unscattered, 0, _HIGHEST_MEASURED)
        primary = np.exp(-p)
        sources = (p * primary, primary, self.is_thickest)
        sent, passed, thickest = (self.nodes.means(values, self.geometry) for values in sources)
        return [sent, passed, thickest / thickest.sum()]


class Trial:
    def __init__(self, rays: Rays, parameters: Array) -> None:
        self.rays = rays
        self.parameters = parameters
        self.forms, self.forms_in_flat = rays.forms(parameters)
        self.field = np.tensordot(parameters[SCATTERS], self.forms, 1).astype(np.float32)
        self.in_flat = min(float(parameters[SCATTERS] @ self.forms_in_flat), _MOST_IN_FLAT)
        self.scatter = rays.spread(self.field)
        self.primary = without_scatter(rays.transmission, self.scatter)
        self.p = np.float32(np.log(1 - self.in_flat)) - np.log(self.primary) if self.field.any() else rays.data

        self.dense_share = np.float32(0 if rays.dense is None else parameters[DENSE_SHARE])
        self.own_share = 1 - self.dense_share
        self.light_share = self.own_share * np.float32(parameters[LIGHT_RELIEF])
        self.d = self.others(rays.dense, rays.light)
        self.exposure = self.own_share * self.p + self.d
        self.mean_slope = self._mean_slope(parameters[STRENGTHS])
        self.data = self.p + loss(self.exposure, parameters[STRENGTHS], rays.knees) - self.mean_slope * self.d
        if rays.edges is not None:
            self.data += np.float32(parameters[EDGE]) * rays.edges

    def others(self, dense: Array | None, light: Array | None) -> Array:
        """The mix of the other materials, or of their projections."""
        harder = self.dense_share * (0 if dense is None else dense)
        softer = self.light_share * (0 if light is None else light)
        return np.asarray(harder - softer)

    def derivatives(self) -> Iterator[tuple[int, Array]]:
        """Of the corrected data, by each parameter that changes them."""
        rays = self.rays
        for number, strengths in enumerate(np.eye(len(rays.knees)), STRENGTHS.start):
            yield number, loss(self.exposure, strengths, rays.knees) - self._mean_slope(strengths) * self.d
        slope = loss_slope(self.exposure, self.parameters[STRENGTHS], rays.knees)
        if rays.highest < _HIGHEST_MEASURED:
            yield from self._by_scatter(1 + self.own_share * slope)
        if slope.any():
            yield from self._by_materials(slope)
        if rays.edges is not None:
            yield EDGE, rays.edges

    def _by_scatter(self, by_p: Array) -> Iterator[tuple[int, Array]]:
        rays = self.rays
        by_scatter = by_p / np.maximum(2 * self.primary - rays.transmission + self.scatter, 1e-9)
        for number, (form, in_flat) in enumerate(zip(self.forms, self.forms_in_flat, strict=True), SCATTERS.start):
            yield number, by_scatter * rays.spread(form) - by_p * np.float32(in_flat / (1 - self.in_flat))
        for number in (WIDTH, BEYOND) if self.field.any() else ():
            nearby = self.parameters.copy()
            nearby[number] += _STEP
            change = np.tensordot(self.parameters[SCATTERS], rays.forms(nearby)[0], 1) - self.field
            yield number, by_scatter * rays.spread(change / _STEP)

    def _by_materials(self, slope: Array) -> Iterator[tuple[int, Array]]:
        rays = self.rays
        by_d = slope - self.mean_slope
        if rays.dense is not None:
            relieved = 0 if rays.light is None else np.float32(self.parameters[LIGHT_RELIEF]) * rays.light
            yield DENSE_SHARE, by_d * (rays.dense + relieved) - slope * self.p
        if rays.light is not None:
            yield LIGHT_RELIEF, -by_d * self.own_share * rays.light

    def _mean_slope(self, strengths: Array) -> float:
        """Of the loss, on the rays that graze the inserts."""
        if self.rays.dense is None:
            return 0.0
        return float(loss_slope(self.exposure[self.rays.is_grazing], strengths, self.rays.knees).mean())
