"""The connected clusters of the pores, and the ends of the sample that each is open to."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tomoloom import Array
from tomoloom.materials import grown
from tomoloom_plugins.measure.samples.envelope import Envelope
from tomoloom_plugins.measure.search.runs import Runs, Shape, fill, wholes

_END_SHARE = 0.1  # of a sample's length, which may be round or tilted; a plain choice

Opening = tuple[tuple[slice, ...], Array]
"""A box in a slab, and the voxels of it that lie open to one end."""


@dataclass(frozen=True)
class Clusters:
    """Those of one slab."""

    faces: Runs
    voxels: Array
    is_open: Array
    """For each, to the low and the high end of z, y and x."""
    through_edges: bool

    @classmethod
    def of(cls, is_pore: Array, slab: slice, shape: Shape, ends: list[Opening], through_edges: bool) -> Self:
        runs = Runs.of(is_pore.view(np.uint8), 1, 1, slab.start, shape, through_edges)
        numbers = np.zeros(is_pore.shape, np.int32)
        fill(numbers, runs.places, slab.start, runs.pieces + np.int32(1))
        is_open = np.zeros((runs.count + 1, len(ends)), bool)
        for end, (box, voxels) in enumerate(ends):
            is_open[numbers[box][voxels], end] = True
        sizes = np.bincount(runs.pieces, runs.places[:, 3] - runs.places[:, 2], runs.count)
        return cls(runs.on_faces_of(slab), sizes, is_open[1:], through_edges)

    def joined(self, following: Self, both: slice, shape: Shape) -> Self:
        """With those of the next slab. Only the faces of the two together are kept."""
        whole = wholes([self.faces, following.faces], shape, self.through_edges).astype(np.int32)
        voxels = np.bincount(whole, np.r_[self.voxels, following.voxels])
        is_open = np.zeros((len(voxels), 6), bool)
        pieces, ends = np.nonzero(np.r_[self.is_open, following.is_open])
        is_open[whole[pieces], ends] = True
        of_runs = whole[np.r_[self.faces.pieces, following.faces.pieces + self.faces.count]]
        faces = Runs(np.r_[self.faces.places, following.faces.places], of_runs, len(voxels))
        return replace(self, faces=faces.on_faces_of(both), voxels=voxels, is_open=is_open)

    @property
    def percolates(self) -> Array:
        """Whether each runs from end to end along z, y and x."""
        return self.is_open[:, ::2] & self.is_open[:, 1::2]


def openings(is_void: Array, slab: slice, envelope: Envelope, solid_ends: Array) -> list[Opening]:
    """For each of the six ends, the voxels near it that no solid hides from it. So a closed skin has none.

    `solid_ends` are the first and the last solid slice of each column along z.
    """
    found = []
    for axis, length in enumerate(envelope.labels.shape):
        extent = envelope.extent(axis)
        depth = max(round(_END_SHARE * len(extent)), 1)
        first, last = solid_ends if axis == 0 else _solid_ends(is_void, axis)
        places = np.arange(length)[slab] if axis == 0 else np.arange(length)
        for near, is_hidden, solid in ((extent[:depth], np.greater, first), (extent[-depth:], np.less, last)):
            part = slice(*np.searchsorted(places, (near.start, near.stop)))
            along = np.expand_dims(places[part], tuple({0, 1, 2} - {axis}))
            found.append(((*[slice(None)] * axis, part), ~is_hidden(along, np.expand_dims(solid, axis))))
    return found


def possible_openings(ends: list[Opening], slab: slice, envelope: Envelope) -> list[Opening]:
    """With all voxels near each end that lie at the layer which is left out. A crooked way may lead through that."""
    if envelope.is_inside.all():
        return ends
    around = slice(max(slab.start - 1, 0), min(slab.stop + 1, len(envelope.labels)))
    is_outside = ~envelope.within(np.ones((around.stop - around.start, *envelope.labels.shape[1:]), bool), around.start)
    is_at_layer = grown(is_outside)[slab.start - around.start : slab.stop - around.start]
    return [(box, voxels | is_at_layer[box]) for box, voxels in ends]


def _solid_ends(is_void: Array, axis: int) -> tuple[Array, Array]:
    length = is_void.shape[axis]
    is_clear = is_void.all(axis=axis)
    first = is_void.argmin(axis=axis)
    last = length - 1 - np.flip(is_void, axis).argmin(axis=axis)
    return np.where(is_clear, length, first), np.where(is_clear, -1, last)
