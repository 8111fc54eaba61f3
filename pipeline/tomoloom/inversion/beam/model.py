"""What a tube's spectrum and scatter do to a line integral, and how that is undone.

Attenuation is the sum of Compton scattering, which hardly changes with the energy, and of the photoelectric effect
(Alvarez and Macovski 1976). So whatever the spectrum, what a line integral loses to hardening is one convex function of
how much photoelectric absorption lies along its ray. That follows from the line integral p itself, and from the ray's
path d through other materials than the part's:

    corrected = p + loss(own_share p + d) - mean_slope d + edge d'^2,    where p = -log(transmission - scatter).

The loss never falls, so a pore can only gain contrast. The term in d keeps the inserts at about the level that the data
give them, so that an error in their outline matters little. The last term is for their sharp edges: a detector blurs
the transmission and not its logarithm, which loses the square of the slope d' along the row.
"""

from dataclasses import dataclass

import numpy as np

from tomoloom.base.types import Array
from tomoloom.inversion.beam.outlines import Box
from tomoloom.inversion.beam.scatter import Nodes, without_scatter
from tomoloom.operators.geometry import Geometry
from tomoloom.operators.grid import Grid
from tomoloom.plugin.facts import Doubt, Facts

_MOST_SCATTER = 0.75  # of a reading. With more, a flaw shows at under a quarter of its contrast; a plain choice


@dataclass(frozen=True, eq=False)
class BeamModel:
    strengths: Array
    knees: Array
    """The loss is the sum of strength q^2 / (q + knee)."""
    own_share: float
    mean_slope: float
    edge_mm2: float
    others: Array
    """The volume whose projections are d. It is all zeros for a single material."""
    others_voxel_mm: Array
    others_center_mm: Array
    scatter: Array
    """At the nodes, as a share of the open beam."""
    scatter_in_flat: float
    air: float
    """What rays through the air alone would be left with."""
    node_angles: Array
    node_heights: Array
    node_offsets: Array
    highest: float
    """The line integral behind the thickest material, as it was measured."""
    highest_corrected: float
    scatter_share: float
    """Of what was measured there."""
    part_level: float
    """The part's attenuation in the image without correction."""

    @property
    def has_others(self) -> bool:
        return self.others.size > 1

    def corrected(self, views: Array, geometry: Geometry) -> Array:
        """Any rows of any views, at any binning, with the geometry of just those pixels."""
        p = self.unscattered(views, geometry)
        if not self.has_others:
            return p + loss(p, self.strengths, self.knees) - np.float32(self.air)
        grid = Grid(self.others.shape, tuple(self.others_voxel_mm.tolist()), tuple(self.others_center_mm.tolist()))
        d = Box(self.others, grid).projected(geometry)
        exposure = np.float32(self.own_share) * p + d
        lost = loss(exposure, self.strengths, self.knees) + np.float32(self.edge_mm2) * squared_slopes(d, geometry)
        return p + lost - np.float32(self.mean_slope) * d - np.float32(self.air)

    def unscattered(self, views: Array, geometry: Geometry) -> Array:
        if not self.scatter.any():
            return views
        nodes = Nodes(self.node_angles, self.node_heights, self.node_offsets)
        primary = without_scatter(np.exp(-views), nodes.spread(self.scatter, geometry))
        return np.float32(np.log(1 - self.scatter_in_flat)) - np.log(primary)

    def doubts(self) -> Facts:
        if self.scatter_share <= _MOST_SCATTER:
            return {}
        text = (
            f"Behind the thickest material, {self.scatter_share:.0%} of the signal is scatter, so defects there may"
            " not show. Scan with a higher voltage."
        )
        return {"mostly_scatter": Doubt(text, "scan")}

    def curve(self, measured: Array) -> Array:
        """What becomes of line integrals through the part alone, but for the scatter."""
        return measured + loss(self.own_share * measured, self.strengths, self.knees)


def loss(exposure: Array, strengths: Array, knees: Array) -> Array:
    q = np.maximum(exposure, 0)
    factor = np.zeros_like(q)
    for strength, knee in zip(strengths.astype(np.float32), knees.astype(np.float32), strict=True):
        if strength:
            factor += strength / (q + knee)
    return factor * q * q


def squared_slopes(paths: Array, geometry: Geometry) -> Array:
    """Along the rows, per mm at the axis."""
    return np.gradient(paths, np.float32(geometry.pixel_at_axis_mm[1]), axis=2) ** 2


def loss_slope(exposure: Array, strengths: Array, knees: Array) -> Array:
    q = np.maximum(exposure, 0)
    slope = np.zeros_like(q)
    for strength, knee in zip(strengths.astype(np.float32), knees.astype(np.float32), strict=True):
        if strength:
            slope += strength * (1 - (knee / (q + knee)) ** 2)
    return slope
