"""Places the nominal on each body, and says what is wrong where it does not fit."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tomoloom import Array, Doubt, Outputs
from tomoloom.meshes import Gray, Mesh, Probes, Walls, best_motion, mapped
from tomoloom_plugins.align.bodies import Body, Moments
from tomoloom_plugins.align.search import Search

_UNITS = {"in": 25.4, "cm": 10.0, "m": 1000.0, "um": 0.001}
# These were set on seeds under 1000 of benchmarks/nominal.py. Lengths are in cells of the gray copy.
_SAME_SIZE = 1.25  # the ratio within which a size suits a unit
_OTHER_PART_FROM = 3  # the ratio of sizes
_SEARCHED_PROBES = 100_000
_FEWEST_USABLE = 0.2  # of the probes. With fewer, all are used
_BLUR = 0.6
_THINNEST = 1.8  # a thinner wall or gap may show no edge
_REFINED_PROBES = 50_000
_REFINING_WIDTHS = (0.8, 0.4, 0.2)  # of the robust fit
_SAME_DIRECTION = 0.7  # the least cosine between the nominal's normal and the image's
_POOR_FIT = 0.8  # of the surface is found
_WRONG_PART = 0.5
_FITS_WHEN_SCALED = 0.95
_MOST_UNSEEN = 0.002  # of the surface
_LOOSE_PIECE = 0.5  # of the nominal's volume
_MIRROR_GAIN = (6, 2)  # of the cost: so many probes, and so many times its square root


@dataclass(frozen=True)
class Placement:
    pose: Array
    center: Array
    fit: float
    """The share of the nominal's surface in view that the image shows within the tolerance."""
    unseen: float
    """The share of it that lies outside the volume."""
    is_mirrored: bool = False
    scale: float | None = None
    """At which the nominal would fit, if it does not."""

    def doubts(self, subject: str) -> Outputs:
        """A misplaced nominal makes defects that are not there, so all but the last are doubts about the scan."""
        lacking = f"{1 - self.fit:.0%} of the nominal's surface is not found on it"
        if self.is_mirrored:
            text = f"{subject} is the nominal's mirror image, or else the volume's slices are in reverse order."
            return {"mirrored": Doubt(text, "scan")}
        if self.scale:
            text = f"{subject} is {self.scale:.3g} times as large as the nominal. Check the voxel size and the nominal."
            return {"wrong_unit": Doubt(text, "scan")}
        if self.fit < _WRONG_PART:
            return {"wrong_part": Doubt(f"{subject} does not look like the nominal: {lacking}.", "scan")}
        doubts: Outputs = {}
        if self.fit < _POOR_FIT:
            text = f"{subject} fits the nominal poorly: {lacking}. It may be another part, badly formed, or misplaced."
            doubts["poor_fit"] = Doubt(text, "scan")
        if self.unseen > _MOST_UNSEEN:
            text = f"{subject} leaves the volume, so {self.unseen:.1%} of the nominal's surface was not compared."
            doubts["partly_seen"] = Doubt(text)
        return doubts


def at_scale(mesh: Mesh, body: Body) -> tuple[Mesh, Outputs]:
    """The nominal itself, or else one of the body's size and a doubt. The run then still shows something of use."""
    ratio = body.moments.radius / Moments.of_mesh(mesh).radius
    if 1 / _OTHER_PART_FROM < ratio < _OTHER_PART_FROM:
        return mesh, {}
    text = f"The part is {ratio:.3g} times as large as the nominal."
    advice = "Check the voxel size, the nominal and its `unit`."
    for unit, size in _UNITS.items():
        if 1 / _SAME_SIZE < ratio / size < _SAME_SIZE:
            advice = f"If the nominal's unit is {unit}, give `align: {{unit: {unit}}}`."
            ratio = size
    return mesh.moved(np.diag([ratio, ratio, ratio, 1])), {"wrong_unit": Doubt(f"{text} {advice}", "scan")}


@dataclass(frozen=True, eq=False)
class Placer:
    mesh: Mesh
    probes: Probes
    walls: Walls
    gray: Gray
    tolerance_mm: float
    handedness: float
    """-1 if the volume's coordinates are a mirror image of the world's."""

    def place(self, bodies: list[Body]) -> list[Placement]:
        """In the order of z, y and x. A small body within a part's hull, such as a loose core, belongs to that part."""
        placements: list[Placement] = []
        for body in bodies:
            is_small = body.moments.volume < _LOOSE_PIECE * self._search.moments.volume
            if not (is_small and any(self._holds(placement.pose, body) for placement in placements)):
                placements.append(self._placement(body))
        size = 2 * self._search.moments.radius
        return sorted(placements, key=lambda placement: tuple(np.rint(placement.center[::-1] / size)))

    def _holds(self, pose: Array, body: Body) -> bool:
        return bool(self._hull.contains(mapped(np.linalg.inv(pose), body.moments.center[None]))[0])

    @cached_property
    def _hull(self) -> Mesh:
        return self.probes.hull()

    def _placement(self, body: Body) -> Placement:
        pose, cost = self._search.pose_of(body, self.handedness)
        placement = self._judged(self._search, self._refined(pose), body)
        least_gain, gain_per_root = _MIRROR_GAIN
        if cost > least_gain:
            mirrored, mirrored_cost = self._search.pose_of(body, -self.handedness)
            gains = cost - mirrored_cost > least_gain + gain_per_root * np.sqrt(cost + mirrored_cost)
            if gains and self._judged(self._search, mirrored, body).fit >= _POOR_FIT:
                return replace(placement, is_mirrored=True)
        if placement.fit < _POOR_FIT and placement.unseen <= _MOST_UNSEEN:
            return replace(placement, scale=self._fitting_scale(body))
        return placement

    def _fitting_scale(self, body: Body) -> float | None:
        search = self._search
        scale = body.moments.radius / search.moments.radius
        moments = replace(search.moments, center=scale * search.moments.center)
        moments = replace(moments, variances=scale**2 * moments.variances)
        scaled = replace(search, probes=replace(search.probes, points=scale * search.probes.points), moments=moments)
        pose, _ = scaled.pose_of(body, self.handedness)
        return scale if self._judged(scaled, pose, body).fit > _FITS_WHEN_SCALED else None

    def _judged(self, search: Search, pose: Array, body: Body) -> Placement:
        placed = search.probes.moved(pose)
        corners = self.gray.grid.corners
        is_seen = ((placed.points >= corners[0]) & (placed.points <= corners[-1])).all(axis=1)
        is_found = np.isfinite(self.gray.crossings(placed.points, placed.normals, self.tolerance_mm))
        fit = search.weights @ (is_found & is_seen) / max(search.weights @ is_seen, 1)
        return Placement(pose, body.moments.center, float(fit), float(np.mean(~is_seen)))

    def _refined(self, pose: Array) -> Array:
        """Against the local levels, and without what the blur does to a curved face."""
        some = self._chosen[:_REFINED_PROBES]
        for width in _REFINING_WIDTHS:
            placed = self.probes[some].moved(pose)
            edges = self.gray.edges(placed.points, placed.normals, self.tolerance_mm, _BLUR)
            offsets = edges.offsets - self._bends[0][some]
            found = np.isfinite(offsets) & (edges.cosines > _SAME_DIRECTION)
            if found.sum() > 1:
                motion = best_motion(
                    placed.points[found], placed.normals[found], offsets[found], width * self.gray.voxel
                )
                pose = motion @ pose
        return pose

    @cached_property
    def _bends(self) -> tuple[Array, Array]:
        return self.probes.bends(_BLUR * self.gray.voxel)

    @cached_property
    def _chosen(self) -> Array:
        """Some probes that are not on thin walls or in slits, in a random order."""
        chosen = np.random.default_rng(0).permutation(len(self.probes))[:_SEARCHED_PROBES]
        shows_edge = np.minimum(self.walls.thicknesses, self.walls.gaps)[chosen] > _THINNEST * self.gray.voxel
        return chosen[shows_edge] if shows_edge.mean() > _FEWEST_USABLE else chosen

    @cached_property
    def _search(self) -> Search:
        probes = self.probes[self._chosen]
        weights = probes.areas / probes.areas.mean()
        if (is_plain := self._bends[1][self._chosen]).mean() > _FEWEST_USABLE:
            weights[~is_plain] = 0
        return Search(probes, weights, Moments.of_mesh(self.mesh), self.gray)
