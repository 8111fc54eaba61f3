"""Scatter, as a smooth field on a few nodes of the detector in each view."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tomoloom.base.types import Array
from tomoloom.operators.geometry import Geometry

# Plain choices.
_NODES = 24  # along the detector's longer side
_NODE_BLUR = 0.7  # of the nodes' spacing: wide enough for a field without ripples
_SOFTNESS = 0.05  # of the scatter: under this, what is left of a reading is no longer told from nothing

# Smaller weights would slow the processor down, as subnormal numbers.
_FARTHEST = 7  # widths
_DIGITS = 9


@dataclass(frozen=True)
class Nodes:
    """Heights and offsets are measured on the detector, from where the origin projects to."""

    angles: Array
    heights: Array
    offsets: Array

    @classmethod
    def over(cls, geometry: Geometry) -> Self:
        sides = [(places.min(), places.max()) for places in _pixel_places(geometry)]
        spacing = max(last - first for first, last in sides) / _NODES
        heights, offsets = (np.linspace(first, last, 1 + round((last - first) / spacing)) for first, last in sides)
        return cls(geometry.angles, heights, offsets)

    def spread(self, field: Array, geometry: Geometry) -> Array:
        """A field's values at any pixels of any views of the scan."""
        angles, first = np.unique(self.angles, return_index=True)
        around = np.r_[angles[-1] - 2 * np.pi, angles, angles[0] + 2 * np.pi]
        numbers = np.r_[first[-1], first, first[0]]
        before, share = np.divmod(np.interp(geometry.angles, around, np.arange(len(around))), 1)
        earlier = field[numbers[before.astype(int)]]
        later = field[numbers[np.minimum(before.astype(int) + 1, len(numbers) - 1)]]
        in_views = earlier + share[:, None, None].astype(np.float32) * (later - earlier)
        to_rows, to_columns = self.shares(geometry)
        return to_rows @ in_views @ to_columns.mT

    def shares(self, geometry: Geometry) -> list[Array]:
        """How much each row, and each column, takes from each node. Both are (view, pixel, node)."""
        pairs = zip(_pixel_places(geometry), (self.heights, self.offsets), strict=True)
        return [_means(places, nodes, _NODE_BLUR * _spacing(nodes)) for places, nodes in pairs]

    def means(self, values: Array, geometry: Geometry) -> Array:
        """Of each view's pixels about each node."""
        to_rows, to_columns = (shares / shares.sum(axis=1, keepdims=True) for shares in self.shares(geometry))
        return to_rows.mT @ values @ to_columns

    def blurred(self, field: Array, width: float, beyond: float = 1) -> Array:
        """By a Gaussian, whose `width` is a share of the detector's longer side.

        The field goes on past its sides, and above and below with the share `beyond`.
        """
        width *= max(np.ptp(self.heights), np.ptp(self.offsets))
        return _blur(self.heights, width, beyond) @ field @ _blur(self.offsets, width, 1).T


def without_scatter(transmission: Array, scatter: Array) -> Array:
    """The difference of the two, which bends away from zero so that it has a logarithm and still rises."""
    left = transmission - scatter
    bent = np.sqrt(left**2 + (np.float32(_SOFTNESS) * scatter) ** 2)
    return (left + bent) / 2


def _pixel_places(geometry: Geometry) -> list[Array]:
    """The height of each row and the offset of each column, both as (view, pixel)."""
    origin = geometry.project(np.zeros((1, 3)))
    pitches = np.linalg.norm([geometry.v[0], geometry.u[0]], axis=1)
    return [
        (np.arange(count) - at) * pitch for count, at, pitch in zip(geometry.shape[1:], origin, pitches, strict=True)
    ]


def _spacing(nodes: Array) -> float:
    return nodes[1] - nodes[0] if len(nodes) > 1 else np.inf


def _means(places: Array, nodes: Array, width: float) -> Array:
    """The weights of a Gaussian mean of the nodes about each place."""
    distances = ((places[..., None] - nodes) / width).astype(np.float32)
    weights = np.exp(-0.5 * np.minimum(distances**2, _FARTHEST**2))
    return weights / weights.sum(axis=-1, keepdims=True)


def _blur(nodes: Array, width: float, beyond: float) -> Array:
    """Each node stands for the stretch about it, and the outer ones for a share of all that lies beyond."""
    from scipy.special import ndtr

    borders = np.r_[-np.inf, nodes[0], (nodes[1:] + nodes[:-1]) / 2, nodes[-1], np.inf]
    stretches = np.diff(ndtr((borders - nodes[:, None]) / width))
    weights = stretches[:, 1:-1].copy()
    share = beyond if len(nodes) > 1 else 1
    weights[:, 0] += share * stretches[:, 0]
    weights[:, -1] += share * stretches[:, -1]
    return weights.round(_DIGITS).astype(np.float32)
