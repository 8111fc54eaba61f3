"""Puts flaws of each kind into a body, and keeps their true sizes."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.distance import pdist

from lot.solids import AIR, BALL, BOX, CYLINDER, STEEL, Solid, any_turn, fill_at, solid

_TRIES = 300
_WALL = 2  # voxels of material around an inner flaw
_HAIRLINE = 0.4  # voxels
PLACES_AT_INSERT = ("in line", "against", "level")


class NoRoom(Exception):
    pass


@dataclass(frozen=True)
class Flaw:
    kind: str
    center: np.ndarray
    length: float
    """Its greatest extent."""
    missing: float
    """The volume of the material that it lacks."""
    width: float = 0
    """Of a crack."""
    is_open: bool = False


@dataclass
class Body:
    solids: list[Solid]
    """Each replaces the earlier ones where they overlap."""
    fill: np.ndarray
    field_radius: float
    """How far from the middle the scan sees a flaw whole, along z."""
    additions: list[Solid] = field(default_factory=list)
    """Inside the material, and apart from each other. Each adds its fill to what is there."""
    flaws: list[Flaw] = field(default_factory=list)
    taken: list[Solid] = field(default_factory=list)

    def is_material(self, points):
        return (fill_at(self.solids, points) == self.fill).all(axis=1)

    def scattered(self, random, count, height=None):
        """Points in the box about the part of it that lies within `height` of the middle, and that box's volume."""
        corners = np.concatenate([item.corners for item in self.solids if item.fill.any()])
        low, high = corners.min(axis=0), corners.max(axis=0)
        height = height or self.field_radius
        low[2] = max(low[2], -height)
        high[2] = min(high[2], height)
        return random.uniform(low, high, (count, 3)), np.prod(high - low)

    def volume(self, random, height):
        points, box = self.scattered(random, 400_000, height)
        return box * fill_at(self.solids, points).any(axis=1).mean()

    def placed(self, random, form, half, wall=_WALL):
        """A solid of this shape, at some place where material surrounds it."""
        points, _ = self.scattered(random, _TRIES)
        for center in points[self.is_material(points)]:
            trial = solid(form, center, half, -self.fill, any_turn(random))
            if self.has_room(random, trial, wall):
                self.taken.append(trial)
                return trial
        raise NoRoom

    def has_room(self, random, trial, wall):
        around = trial.grown(wall).sample(random, 1500)
        is_free = not any(other.grown(1).holds(around).any() for other in self.taken)
        return is_free and np.abs(around[:, 2]).max() < self.field_radius and self.is_material(around).all()


def pore(body, random, length):
    ball = body.placed(random, BALL, length / 2 * np.r_[1, random.uniform(0.65, 1, 2)])
    body.additions.append(ball)
    body.flaws.append(Flaw("pore", ball.center, length, ball.volume))


def crack(body, random, length, width=None):
    width = width or random.choice([0.34, 0.4, 0.4, 0.6, 1.0, 1.5])
    across = length / 2 * random.uniform(0.6, 1)
    disc = body.placed(random, CYLINDER, (length / 2, across, width / 2))
    body.additions.append(disc)
    body.flaws.append(Flaw("crack", disc.center, length, disc.volume, width))


def sponge(body, random, length):
    zone = body.placed(random, BALL, length / 2 * np.r_[1, random.uniform(0.75, 1, 2)], wall=1)
    radius = random.uniform(0.45, 0.9)
    spacing = radius * (4 / 3 * np.pi / random.uniform(0.15, 0.3)) ** (1 / 3)
    steps = np.arange(-length / 2, length / 2, spacing)
    lattice = np.stack(np.meshgrid(steps, steps, steps), axis=-1).reshape(-1, 3)
    lattice += random.uniform(-1, 1, lattice.shape) * (spacing / 2 - radius)
    centers = zone.center + lattice @ any_turn(random)
    cells = [solid(BALL, center, radius, -body.fill) for center in centers[zone.holds(centers)]]
    body.additions += cells
    body.flaws.append(Flaw("sponge", zone.center, length, sum(cell.volume for cell in cells)))


def powder(body, random, length):
    lacking = random.uniform(0.3, 0.55)
    cavity = body.placed(random, BALL, length / 2 * np.r_[1, random.uniform(0.7, 1, 2)])
    body.additions.append(replace(cavity, fill=-lacking * body.fill))
    body.flaws.append(Flaw("powder", cavity.center, length, lacking * cavity.volume))


def inclusion(body, random, length):
    grain = body.placed(random, BALL, length / 2 * np.r_[1, random.uniform(0.65, 1, 2)])
    denser = 2.5 * STEEL if body.fill @ STEEL else random.choice([0.6, 1]) * STEEL
    body.additions.append(replace(grain, fill=denser - body.fill))
    body.flaws.append(Flaw("inclusion", grain.center, length, 0))


def _way_out(body, start, direction):
    """The distance from a point in the material to the air."""
    steps = np.arange(0, 4 * body.field_radius, 0.25)
    return steps[np.argmin(body.is_material(start + steps[:, None] * direction))]


def surface_crack(body, random, length):
    width = random.choice([0.4, 0.4, 0.6, 1.0, 1.5])
    for _ in range(_TRIES):
        points, _ = body.scattered(random, 50)
        axes = any_turn(random)
        for start in points[body.is_material(points)][:1]:
            mouth = start + _way_out(body, start, axes[:, 0]) * axes[:, 0]
            cut = solid(BOX, mouth, (0.8 * length, 0.4 * length, width / 2), AIR, axes)
            points = cut.sample(random, 4000)
            inside = points[body.is_material(points)]
            is_free = not any(other.grown(2).holds(points).any() for other in body.taken)
            is_deep = body.is_material(mouth - axes[:, 0] * np.linspace(0.1, 0.85, 9)[:, None] * length).all()
            if is_free and is_deep and 1500 < len(inside) < 2400 and np.abs(points[:, 2]).max() < body.field_radius:
                extent = pdist(inside[ConvexHull(inside).vertices]).max()
                missing = cut.volume * len(inside) / len(points)
                body.solids.append(cut)
                body.taken.append(cut)
                body.flaws.append(Flaw("surface crack", inside.mean(axis=0), extent, missing, width, is_open=True))
                return
    raise NoRoom


def vented_cavity(body, random, length):
    cavity = body.placed(random, BALL, length / 2, wall=2.5)
    directions = any_turn(random).T
    directions = np.r_[directions, -directions]
    depths = [_way_out(body, cavity.center, direction) for direction in directions]
    depth, direction = min(depths), directions[np.argmin(depths)]
    mouth = cavity.center + depth * direction
    if abs(mouth[2]) > body.field_radius or not np.all(fill_at(body.solids, mouth[None] + direction) == 0):
        raise NoRoom
    neck = random.uniform(0.08, 0.19) * length
    sideways = np.cross(direction, random.normal(size=3))
    sideways /= np.linalg.norm(sideways)
    axes = np.c_[sideways, np.cross(direction, sideways), direction]
    vent = solid(CYLINDER, cavity.center + (depth + neck) / 2 * direction, (neck, neck, (depth + neck) / 2), AIR, axes)
    body.solids += [replace(cavity, fill=AIR), vent]
    body.taken.append(vent)
    missing = cavity.volume + np.pi * neck**2 * (depth - length / 2)
    body.flaws.append(Flaw("vented cavity", cavity.center, length / 2 + depth, missing, is_open=True))


def crack_under_face(body, random, length):
    """A hairline crack that runs along a face, 1.2 to 2.7 voxels under it."""
    for _ in range(_TRIES):
        points, _ = body.scattered(random, 50)
        direction = any_turn(random)[:, 0]
        for start in points[body.is_material(points)][:1]:
            on_face = start + _way_out(body, start, direction) * direction
            around = solid(BALL, on_face, 3, AIR).sample(random, 2000)
            inward = around[body.is_material(around)].mean(axis=0) - on_face
            inward /= np.linalg.norm(inward)
            along = np.cross(inward, random.normal(size=3))
            along /= np.linalg.norm(along)
            half = length / 2, length / 2 * random.uniform(0.6, 1), _HAIRLINE / 2
            center = on_face + random.uniform(1.2, 2.7) * inward
            disc = solid(CYLINDER, center, half, -body.fill, np.c_[along, np.cross(inward, along), inward])
            if body.has_room(random, disc, wall=0.5):
                body.taken.append(disc)
                body.additions.append(disc)
                body.flaws.append(Flaw("crack", center, length, disc.volume, _HAIRLINE))
                return
    raise NoRoom


def crack_at_insert(body, random, length, place):
    """A hairline crack among the streaks: `in line` with the pins, flat `against` one, or `level` with its end."""
    pins = body.solids[1:]
    radius, _, half_height = pins[0].half
    half = length / 2, length / 2 * random.uniform(0.6, 1), _HAIRLINE / 2
    for _ in range(_TRIES):
        angle = 0 if place == "in line" else random.uniform(0, 2 * np.pi)
        outward = np.array([np.cos(angle), np.sin(angle), 0])
        around = np.array([-np.sin(angle), np.cos(angle), 0])
        up = np.array([0, 0, 1])
        height = random.uniform(-half_height, 0)
        beside = radius + length / 2 + random.uniform(0.6, 4)
        center, axes = {
            "in line": (beside * random.choice([-1, 1]) * outward + height * up, np.c_[outward, up, around]),
            "against": ((radius + random.uniform(0.8, 2)) * outward + height * up, np.c_[up, around, outward]),
            "level": (beside * outward - half_height * up, np.c_[outward, around, up]),
        }[place]
        disc = solid(CYLINDER, center, half, -body.fill, axes).moved(pins[0].axes, pins[0].center)
        if body.has_room(random, disc, wall=0.5):
            body.taken.append(disc)
            body.additions.append(disc)
            body.flaws.append(Flaw("crack", disc.center, length, disc.volume, _HAIRLINE))
            return
    raise NoRoom
