"""Finds a body's pose with no hint.

Hundreds of orientations are drawn onto the body at once, by iterative closest points (Chen and Medioni 1992). Those of
a nearly symmetric part fit about equally well. So the probes that the best one leaves unexplained choose among them.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from tomoloom import Array
from tomoloom.meshes import Gray, Probes, best_motion
from tomoloom_plugins.align.bodies import Body, Moments

# These were set on seeds under 1000 of benchmarks/nominal.py. Lengths are in cells of the gray copy.
_EVEN_STARTS = 400
_SPIN_STARTS = 120  # around an axis whose two others the moments cannot tell apart
_SAME_MOMENTS = 0.8
_DRAWING = ((0.3, 4, 2000), (0.15, 4, 400), (0.07, 4, 300))  # the reach over the part's radius, steps, poses kept
_DRAWN_PROBES = 160
_SETTLED_PROBES = 400
_SETTLING_REACHES = (4, 2, 1.5)
_POLISHED_PROBES = 30_000
_RIVAL_COST = 0.04  # of the probes, over the best pose's cost
_SHORTLIST = 24
_SPUN_SHORTLIST = 4
_TELLING_PROBES = 300
_SAME_POSE = 1.5
_HARMLESS_OFFSET = 0.4
_UNEXPLAINED_OFFSET = 1.2
_TELLING_COST = 0.5
_DAMPING = 1e-4  # holds still what the probes do not fix
_SLIDING_WIDTHS = (0.1, 0.05, 0.03, 0.02)  # of a robust fit: how far a turn moves a probe off the surface, over its way
_LEAST_TURN = 0.1  # the share of a sliding motion that is no shift
_EVEN_COST = 3  # probes: a smaller difference in cost is chance


@dataclass(frozen=True, eq=False)
class Search:
    probes: Probes
    """Those that the image can show, in a random order."""
    weights: Array
    """Their areas, over the mean. Those at a sharp edge, which the blur rounds off, help to fit but have no weight."""
    moments: Moments
    gray: Gray

    def pose_of(self, body: Body, handedness: float) -> tuple[Array, float]:
        """The best pose, and its cost. A `handedness` of -1 mirrors the nominal."""
        poses = self._starts(body.moments, handedness)
        for reach, steps, kept in _DRAWING:
            poses = self._drawn(poses, body, reach * self.moments.radius, steps)[:kept]
        some = self.probes[:_SETTLED_PROBES]
        poses = self._settled(self._distinct(poses), some)
        costs = self._costs(poses, some) @ self.weights[:_SETTLED_PROBES] / len(some)
        order = np.argsort(costs)
        rivals = self._distinct(poses[order[costs[order] <= costs.min() + _RIVAL_COST]])
        best = self._polished(rivals[0])
        each = self._costs(best[None], self.probes)[0] * self.weights
        challengers = [rivals[np.argsort(-np.trace(rivals, axis1=1, axis2=2))[:1]]]
        if each.sum() > _EVEN_COST:
            telling = self.probes[np.flatnonzero(each >= min(each.max(), _TELLING_COST))[:_TELLING_PROBES]]
            challengers += [self._likeliest(rivals, telling)[:_SHORTLIST], self._spun(rivals, telling)]
        contenders = np.concatenate([best[None], *challengers])
        totals = np.array([self._costs(pose[None], self.probes)[0] @ self.weights for pose in contenders])
        # Of poses that a symmetry makes equal, the least turned one gives like coordinates to parts that lie alike.
        equals = contenders[totals <= totals.min() + _EVEN_COST]
        winner = self._polished(equals[np.trace(equals, axis1=1, axis2=2).argmax()])
        return winner, float(self._costs(winner[None], self.probes)[0] @ self.weights)

    def _starts(self, target: Moments, handedness: float) -> Array:
        """The principal axes laid on each other in every way, then turns about them, and then any orientation."""
        turns = [Rotation.create_group("O"), Rotation.random(_EVEN_STARTS, np.random.default_rng(0))]
        angles = np.linspace(0, 2 * np.pi, _SPIN_STARTS, endpoint=False)
        for axis in (0, 2):
            least, most = np.delete(self.moments.variances, axis)
            if least > _SAME_MOMENTS * most:
                spins = Rotation.from_rotvec(np.outer(angles, np.eye(3)[axis]))
                turns += [spins, spins * Rotation.from_rotvec([0, np.pi, 0])]
        mirror = np.diag([1, 1, handedness])
        rotations = np.r_[
            [mirror], target.axes @ Rotation.concatenate(turns).as_matrix() @ mirror @ self.moments.axes.T
        ]
        return _poses(rotations, target.center - rotations @ self.moments.center)

    def _drawn(self, poses: Array, body: Body, reach: float, steps: int) -> Array:
        """Toward the body's nearest points. The best fit comes first."""
        some = self.probes[:_DRAWN_PROBES]
        reach = max(reach, 2 * self.gray.voxel)
        for _ in range(steps):
            points, normals = _placed(poses, some)
            apart = body.nearest(points) - points
            weights = 1 / (1 + np.einsum("kij,kij->ki", apart, apart) / reach**2)
            poses = self._stepped(poses, some, np.einsum("kij,kij->ki", apart, normals), weights**2)
        return poses[np.argsort(-weights.sum(axis=1))]

    def _settled(self, poses: Array, some: Probes) -> Array:
        """Onto the image's edges."""
        for reach in self.gray.voxel * np.array(_SETTLING_REACHES):
            offsets = self._offsets(poses, some, reach)
            weights = np.nan_to_num(1 / (1 + (2 * offsets / reach) ** 2))
            poses = self._stepped(poses, some, np.nan_to_num(offsets), weights)
        return poses

    def _polished(self, pose: Array) -> Array:
        some = self.probes[:_POLISHED_PROBES]
        for reach in self.gray.voxel * np.array(_SETTLING_REACHES):
            placed = some.moved(pose)
            offsets = self.gray.crossings(placed.points, placed.normals, reach)
            found = np.isfinite(offsets)
            if found.sum() > 1:
                pose = best_motion(placed.points[found], placed.normals[found], offsets[found], reach) @ pose
        return pose

    def _stepped(self, poses: Array, some: Probes, offsets: Array, weights: Array) -> Array:
        """One step of weighted least squares for each pose, as a small motion in the part's coordinates."""
        effects = self._effects(some)
        matrices = (weights @ np.einsum("ij,ik->ijk", effects, effects).reshape(-1, 36)).reshape(-1, 6, 6)
        damping = _DAMPING * (weights.sum(axis=1) + 1)[:, None, None] * np.eye(6)
        amounts = np.linalg.solve(matrices + damping, ((weights * offsets) @ effects)[..., None])[..., 0]
        return poses @ self._motions(amounts[:, :3] / self.moments.radius, self.moments.center, amounts[:, 3:])

    def _effects(self, some: Probes) -> Array:
        """How far three turns and three shifts move each probe along its normal."""
        return np.c_[np.cross((some.points - self.moments.center) / self.moments.radius, some.normals), some.normals]

    @staticmethod
    def _motions(turns: Array, pivot: Array, shifts: Array | float = 0) -> Array:
        rotations = Rotation.from_rotvec(turns).as_matrix()
        return _poses(rotations, pivot + shifts - rotations @ pivot)

    def _offsets(self, poses: Array, some: Probes, reach: float) -> Array:
        points, normals = _placed(poses, some)
        return self.gray.crossings(points.reshape(-1, 3), normals.reshape(-1, 3), reach).reshape(len(poses), -1)

    def _costs(self, poses: Array, some: Probes) -> Array:
        """For each pose and probe, from 0 where the image has an edge there to 1 where it has none near."""
        offsets = np.abs(self._offsets(poses, some, _SETTLING_REACHES[-1] * self.gray.voxel)) / self.gray.voxel
        return np.interp(np.nan_to_num(offsets, nan=np.inf), (_HARMLESS_OFFSET, _UNEXPLAINED_OFFSET), (0, 1))

    def _distinct(self, poses: Array) -> Array:
        """Without those that repeat an earlier one."""
        from scipy.spatial.distance import cdist

        landmarks = self.moments.center + self.moments.radius * np.eye(3)
        places = (landmarks @ poses[:, :3, :3].swapaxes(1, 2) + poses[:, None, :3, 3]).reshape(len(poses), -1)
        return poses[~np.tril(cdist(places, places) < _SAME_POSE * np.sqrt(3) * self.gray.voxel, -1).any(axis=1)]

    def _likeliest(self, poses: Array, telling: Probes) -> Array:
        """Sorted by how much the image falls across the telling probes."""
        points, normals = _placed(poses, telling)
        inner, outer = self.gray.profiles(points.reshape(-1, 3), normals.reshape(-1, 3), self._across).T
        return poses[np.argsort((outer - inner).reshape(len(poses), -1).sum(axis=1))]

    @property
    def _across(self) -> Array:
        return self.gray.voxel * np.array([-1, 1])

    def _spun(self, rivals: Array, telling: Probes) -> Array:
        """The likeliest turns of a round part about its axis, lying either way up."""
        if self._axis is None:
            return rivals[:0]
        direction, pivot = self._axis
        furthest = np.linalg.norm(np.cross(telling.points - pivot, direction), axis=1).max()
        angles = np.arange(0, 2 * np.pi, self.gray.voxel / max(furthest, self.gray.voxel))
        spins = self._motions(np.outer(angles, direction), pivot)
        ways_up = np.sign(rivals[:, :3, :3] @ direction @ (rivals[0, :3, :3] @ direction))
        spun = []
        for rival in rivals[np.unique(ways_up, return_index=True)[1]]:
            likeliest = self._likeliest(rival @ spins, telling)[: 4 * _SPUN_SHORTLIST]
            spun.append(self._distinct(likeliest)[:_SPUN_SHORTLIST])
        some = self.probes[:_SETTLED_PROBES]
        both = Probes(np.r_[some.points, telling.points], np.r_[some.normals, telling.normals], some.spacing)
        return self._settled(np.concatenate(spun), both)

    @cached_property
    def _axis(self) -> tuple[Array, Array] | None:
        """The direction and a point of the axis about which most of the surface slides in itself, if there is one."""
        effects = self._effects(self.probes[:_POLISHED_PROBES])
        weights = np.ones(len(effects))
        for width in _SLIDING_WIDTHS:
            screw = np.linalg.eigh((effects.T * weights) @ effects)[1][:, 0]
            weights = 1 / (1 + (effects @ screw / width) ** 2) ** 2
        turn, shift = np.split(screw, 2)
        if np.median(np.abs(effects @ screw)) > _SLIDING_WIDTHS[0] or turn @ turn < _LEAST_TURN:
            return None
        pivot = self.moments.center + self.moments.radius * np.cross(turn, shift) / (turn @ turn)
        return turn / np.linalg.norm(turn), pivot


def _poses(rotations: Array, shifts: Array) -> Array:
    poses = np.tile(np.eye(4), (len(rotations), 1, 1))
    poses[:, :3, :3] = rotations
    poses[:, :3, 3] = shifts
    return poses


def _placed(poses: Array, some: Probes) -> tuple[Array, Array]:
    """Points and normals, with the axes pose, probe and coordinate."""
    turned = poses[:, :3, :3].swapaxes(1, 2)
    return some.points @ turned + poses[:, None, :3, 3], some.normals @ turned
