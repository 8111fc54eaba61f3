"""The loops over the neighbors of each probe, which a grid of cells makes quick to find."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tomoloom.base.jit import inlined, kernel
from tomoloom.base.threads import in_parallel, shares
from tomoloom.base.types import Array
from tomoloom.materials.masks import grown

# All are plain choices.
_CELL_SPACINGS = 2
_MOST_CELLS = 4_000_000
_RAYS_AT_ONCE = 20_000
_SAME_FACE = 0.7  # the least cosine between two normals of one face
_GAUSSIAN_ENDS = 2.6  # standard deviations


@dataclass(frozen=True)
class Neighbors:
    """The kernels see the probes sorted by cell, and measure in cells."""

    probes: Array
    """Rows of a point and its normal."""
    order: Array
    starts: Array
    """The first probe of each cell, on the axes z, y and x. One more along x ends each row."""
    origin: Array
    side: float

    @classmethod
    def of(cls, points: Array, normals: Array, spacing: float) -> Self:
        origin = points.min(axis=0)
        extent = points.max(axis=0) - origin
        side = max(_CELL_SPACINGS * spacing, float(np.cbrt(extent.prod() / _MOST_CELLS)))
        places = (points - origin) / side
        shape = (extent / side).astype(int)[::-1] + np.array([1, 1, 2])
        cells = np.ravel_multi_index(tuple(places.astype(int).T[::-1]), shape)
        order = np.argsort(cells)
        counts = np.bincount(cells, minlength=shape.prod())
        starts = (np.cumsum(counts) - counts).astype(np.int32).reshape(shape)
        return cls(np.c_[places, normals][order].astype(np.float32), order, starts, origin, side)

    def sums(self, values: Array, radius: float) -> Array:
        return self._for_each(_sum, values.shape[1], radius / self.side, values[self.order])

    def heights(self, width: float, reach: float, *sharp: float) -> Array:
        """Columns of the mean height, and the number of probes within `reach` whose cosines lie in `sharp`."""
        return self._for_each(_weigh_heights, 2, width / self.side, reach / self.side, *sharp) * (self.side, 1)

    def hits(self, starts: Array, directions: Array, sense: float, reach: float, disc: float) -> tuple[Array, Array]:
        rays = np.c_[(starts - self.origin) / self.side, directions].astype(np.float32)
        is_near = grown(np.pad(np.diff(self.starts) > 0, 1))
        found = np.empty((len(rays), 2))
        lengths = (reach / self.side, disc / self.side)
        in_parallel(
            lambda some: _trace(self.probes, self.starts, is_near, rays[some], sense, *lengths, found[some]),
            shares(len(rays), _RAYS_AT_ONCE),
        )
        distances, numbers = found.T
        return distances * self.side, np.where(numbers < 0, -1, self.order[numbers.astype(int)])

    def _for_each(self, loop: Any, columns: int, *arguments: Any) -> Array:
        found = np.zeros((len(self.probes), columns))
        in_parallel(
            lambda some: loop(self.probes, self.starts, self.probes[some], *arguments, found[some]), shares(len(found))
        )
        unsorted = np.empty_like(found)
        unsorted[self.order] = found
        return unsorted


@inlined
def _span(place: float, radius: float, count: int) -> tuple[int, int]:
    """The cells along one axis that come within the radius."""
    return min(max(int(place - radius), 0), count), min(max(int(place + radius + 1), 0), count)


@inlined
def _relation(probes: Array, other: int, own: Array, number: int) -> tuple[Any, Any, Any]:
    """The squared distance to another probe, its height along the own normal, and the cosine between the normals."""
    square = height = cosine = np.float32(0)
    for axis in range(3):
        step = probes[other, axis] - own[number, axis]
        square += step * step
        height += step * own[number, 3 + axis]
        cosine += probes[other, 3 + axis] * own[number, 3 + axis]
    return square, height, cosine


@kernel
def _sum(probes: Array, starts: Array, own: Array, radius: float, values: Array, sums: Array) -> None:
    for number in range(len(own)):
        left, right = _span(own[number, 0], radius, starts.shape[2] - 1)
        for z in range(*_span(own[number, 2], radius, starts.shape[0])):
            for y in range(*_span(own[number, 1], radius, starts.shape[1])):
                for other in range(starts[z, y, left], starts[z, y, right]):
                    square, _, cosine = _relation(probes, other, own, number)
                    if square < radius**2 and cosine > _SAME_FACE:
                        for column in range(values.shape[1]):
                            sums[number, column] += (1 - square / radius**2) * values[other, column]


@kernel
def _weigh_heights(
    probes: Array,
    starts: Array,
    own: Array,
    width: float,
    reach: float,
    sharp_from: float,
    sharp_to: float,
    found: Array,
) -> None:
    radius = _GAUSSIAN_ENDS * width
    for number in range(len(own)):
        left, right = _span(own[number, 0], radius, starts.shape[2] - 1)
        total = 0.0
        for z in range(*_span(own[number, 2], radius, starts.shape[0])):
            for y in range(*_span(own[number, 1], radius, starts.shape[1])):
                for other in range(starts[z, y, left], starts[z, y, right]):
                    square, height, cosine = _relation(probes, other, own, number)
                    if square < radius**2 and cosine >= sharp_to:
                        weight = np.exp(-square / (2 * width**2))
                        total += weight
                        found[number, 0] += weight * height
                    elif square < reach**2 and cosine > sharp_from:
                        found[number, 1] += 1
        found[number, 0] /= total


@kernel
def _trace(
    probes: Array, starts: Array, is_near: Array, rays: Array, sense: float, reach: float, disc: float, found: Array
) -> None:
    """Each probe is a disc. Of those that a ray meets first, the one that it hits nearest to the center counts."""
    depth, height, width = is_near.shape  # with a margin of one cell
    radius = np.sqrt(0.25 + disc**2)  # what steps of one cell must look around
    for ray in range(len(rays)):
        first = np.inf
        nearest = disc**2
        found[ray, 0] = np.inf
        found[ray, 1] = -1
        along = 0.0
        while along < min(first + disc, reach) + 0.5:
            at_x = rays[ray, 0] + along * rays[ray, 3]
            at_y = rays[ray, 1] + along * rays[ray, 4]
            at_z = rays[ray, 2] + along * rays[ray, 5]
            along += 1
            if not (-1 <= at_x < width - 1 and -1 <= at_y < height - 1 and -1 <= at_z < depth - 1):
                break
            if not is_near[int(at_z + 1), int(at_y + 1), int(at_x + 1)]:
                continue
            left, right = _span(at_x, radius, starts.shape[2] - 1)
            for z in range(*_span(at_z, radius, starts.shape[0])):
                for y in range(*_span(at_y, radius, starts.shape[1])):
                    for other in range(starts[z, y, left], starts[z, y, right]):
                        square, ahead, cosine = _relation(probes, other, rays, ray)
                        if sense * cosine <= 0:
                            continue
                        distance = -_relation(rays, ray, probes, other)[1] / cosine
                        aside = square - 2 * distance * ahead + distance**2
                        if 0 < distance < first + disc and aside < nearest:
                            first = min(first, distance)
                            nearest = aside
                            found[ray, 0] = distance
                            found[ray, 1] = other
