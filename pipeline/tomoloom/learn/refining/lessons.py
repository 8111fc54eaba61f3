"""The loss on held-out views, in a form that patches of a volume can be trained on.

A correction d of a fold's image leaves the residual r - H d on its held-out views, with the error

    (r - H d)' M (r - H d) = r' M r - 2 d' (H' M r) + d' (H' M H) d.

H' M r is one volume, which is made once. H' M H d takes only the rays through the patch, in any geometry.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tomoloom.arrays.functions import Tensor, off_gpu
from tomoloom.base.types import Array
from tomoloom.learn.held_out import Fold, weighted
from tomoloom.learn.refining.evidence import Box, Evidence
from tomoloom.operators.backend import projector_for
from tomoloom.operators.geometry import Geometry
from tomoloom.operators.grid import Grid

_MOST_VIEWS = 64  # for H' M H; a plain choice, above the 38 that resolve a patch 24 voxels wide


@dataclass(frozen=True)
class Lesson:
    """What one fold teaches."""

    evidence: Evidence
    pull: Tensor
    """H' M r."""
    geometry: Geometry
    """That of some held-out views."""
    root: Tensor
    """The roots of their rays' weights."""
    response: Array
    low: float | None
    """The least value that the image may take."""

    @classmethod
    def of(cls, fold: Fold, spectrum: Array) -> Self:
        pull = fold.held.H.adjoint(fold.weighted(fold.residual()))
        views = fold.held.H.data_shape[0]
        some = fold.held.subset(np.linspace(0, views, min(views, _MOST_VIEWS), endpoint=False).astype(int))
        geometry = some.H.geometry  # type: ignore[attr-defined]
        evidence = Evidence.of(fold.kept, fold.f, spectrum)
        return cls(
            evidence, off_gpu(pull), geometry, off_gpu(some.data.w**0.5), fold.response, fold.kept.constraint.low
        )

    def gradient(self, correction: Array, box: Box) -> Array:
        """Half that of the error, for a correction that is zero outside a box."""
        whole = self.geometry.grid
        z, y, x = (float(axis[span].mean()) for axis, span in zip(whole.axes, box, strict=True))
        patch = Grid(correction.shape, whole.voxel_mm, (z, y, x))
        geometry, rows = replace(self.geometry, grid=patch).slab(slice(None))
        H = projector_for(geometry, "cpu")
        return H.adjoint(weighted(H(correction), self.root[:, rows], self.response)) - self.pull[box]
