"""Finds places for flaws in a mesh's material, where they touch neither its surface nor each other."""

import numpy as np
from scipy.spatial import KDTree
from trimesh import Trimesh
from trimesh.sample import sample_surface
from trimesh.triangles import closest_point

from tomoloom import Array, InputError
from tomoloom.meshes import Mesh
from tomoloom_plugins.simulate.parts.flaws import Flaw, Flaws

# Plain choices.
_SKIN_VOXELS = 1  # of material around a flaw in a random place
_GAP_VOXELS = 3  # between two flaws, so that they are not found as one
_POINTS = 20_000  # that are drawn at a time, in the mesh's box and on its surface
_MOST_DRAWS = 10
_ROOMY_SHARE = 0.15
_PROBES = 100


def seeded(mesh: Mesh, groups: list[Flaws], voxel_mm: float, random: np.random.Generator) -> tuple[list[Flaw], Array]:
    """The flaws, and the center of each. Those with a place of their own are placed first, and then the largest."""
    room = _Room(mesh, random)
    room_mm = max(room.usual_thickness() - 2 * _SKIN_VOXELS * voxel_mm, voxel_mm / 2)
    flaws = [flaw for group in groups for flaw in group.drawn(voxel_mm, room_mm, random)]
    centers = np.zeros((len(flaws), 3))
    for number in sorted(range(len(flaws)), key=lambda number: (not flaws[number].at_mm, -flaws[number].reach)):
        flaw = flaws[number]
        centers[number] = room.given_place(flaw) if flaw.at_mm else room.random_place(flaw)
    return flaws, centers


class _Room:
    def __init__(self, mesh: Mesh, random: np.random.Generator) -> None:
        self.mesh = mesh
        self.random = random
        self.triangles = mesh.triangles
        self.lows = self.triangles.min(axis=1)
        self.highs = self.triangles.max(axis=1)
        on_surface, _ = sample_surface(Trimesh(mesh.vertices, mesh.faces, process=False), _POINTS, seed=0)
        self.surface = KDTree(on_surface)
        self.draws = 0
        self.points = np.zeros((0, 3))
        """Random ones in the material."""
        self.depths = np.zeros(0)
        """An upper bound for each."""
        self.taken = np.zeros((0, 4))
        """Rows of a center and a radius."""

    def usual_thickness(self) -> float:
        """That of a ball for which a good share of the part has room."""
        self._draw()
        depths = [self._depth(*probe) for probe in zip(self.points[:_PROBES], self.depths, strict=False)]
        return 2 * float(np.quantile(depths or [0], 1 - _ROOMY_SHARE))

    def given_place(self, flaw: Flaw) -> Array:
        center = np.array(flaw.at_mm, float)
        what = f"the {flaw.kind} of {2 * flaw.radius:.3g} mm at {flaw.at_mm}"
        if not (self.mesh.contains(center[None])[0] and self._is_deep(center, flaw.reach)):
            raise InputError(f"{what} does not lie wholly in the material")
        if not self._is_apart(center, flaw.reach):
            raise InputError(f"{what} overlaps another flaw")
        return self._take(center, flaw.reach)

    def random_place(self, flaw: Flaw) -> Array:
        depth = flaw.reach + _SKIN_VOXELS * flaw.voxel_mm
        distance = flaw.reach + _GAP_VOXELS * flaw.voxel_mm
        while True:
            for number in self.random.permutation(np.flatnonzero(self.depths >= depth)):
                if self._is_apart(self.points[number], distance) and self._is_deep(self.points[number], depth):
                    return self._take(self.points[number], flaw.reach)
            if self.draws == _MOST_DRAWS:
                raise InputError(
                    f"there is no room for a {flaw.kind} of {2 * flaw.radius:.3g} mm under a skin of one voxel:"
                    f" the voxels are {flaw.voxel_mm:.2g} mm, and the part has {len(self.taken)} flaws so far."
                    " Ask for fewer or smaller flaws, or for finer voxels with `size` or `voxel_mm`"
                )
            self._draw()

    def _draw(self) -> None:
        low, high = self.mesh.bounds
        points = self.random.uniform(low, high, (_POINTS, 3))
        points = points[self.mesh.contains(points)]
        self.points = np.r_[self.points, points]
        self.depths = np.r_[self.depths, self.surface.query(points)[0]]
        self.draws += 1

    def _depth(self, center: Array, most: float) -> float:
        """Its distance from the surface, or `most` if that is less."""
        near = self.triangles[((self.lows < center + most) & (self.highs > center - most)).all(axis=1)]
        if not len(near):
            return most
        nearest = closest_point(near, np.tile(center, (len(near), 1)))
        return float(np.fmin.reduce(np.linalg.norm(nearest - center, axis=1), initial=most))

    def _is_deep(self, center: Array, depth: float) -> bool:
        return self._depth(center, depth) >= depth

    def _is_apart(self, center: Array, distance: float) -> bool:
        return bool(np.all(np.linalg.norm(self.taken[:, :3] - center, axis=1) >= self.taken[:, 3] + distance))

    def _take(self, center: Array, radius: float) -> Array:
        self.taken = np.r_[self.taken, [[*center, radius]]]
        return center
