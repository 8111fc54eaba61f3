"""Random parts on their fixtures, sound or scrap, and the limits that they are held to."""

from dataclasses import dataclass

import numpy as np

from lot import flaws, shapes
from lot.flaws import Body, NoRoom
from lot.solids import ALUMINUM, BOX, CYLINDER, FOAM, PLASTIC, STEEL, Solid, any_turn, solid, turn

SIZES = {96: 0.36, 112: 0.16, 128: 0.26, 160: 0.12, 200: 0.06, 256: 0.04}
"""Voxels across, and how often each is drawn."""
MATERIALS = {"plastic": (PLASTIC, 30, 70), "aluminum": (ALUMINUM, 25, 55), "steel": (STEEL, 12, 24)}
"""Each with the least and the greatest width of the field, in mm."""
LAYOUTS = {"free": 0.2, "on foam": 0.2, "on plastic": 0.15, "inserts": 0.15, "tray": 0.15, "long": 0.15}
SCRAP = ["large pore", "porosity", "crack", "surface crack", "sponge", "powder", "inclusion", "vented cavity"]
MOST_POROSITY_PERCENT = 1.0
_LIMIT_SHARE = 0.055  # of the field, for the largest defect
_SEEN_SHARE = 0.44  # of the field: above and below this, the cone does not hold a whole bar


@dataclass(frozen=True)
class Part:
    seed: int
    size: int
    voxel_mm: float
    material: str
    layout: str
    scrap: str | None
    bodies: list[Body]
    fixtures: list[Solid]
    volumes: list[float]
    """Of each body, with its flaws."""

    @property
    def limit_mm(self):
        return _LIMIT_SHARE * self.size * self.voxel_mm

    @property
    def flaws(self):
        return [flaw for body in self.bodies for flaw in body.flaws]

    @property
    def porosity_percent(self):
        """The closed share, in the worst body."""
        closed = [sum(flaw.missing for flaw in body.flaws if not flaw.is_open) for body in self.bodies]
        return 100 * max(np.divide(closed, self.volumes))

    @property
    def largest_mm(self):
        return self.voxel_mm * max((flaw.length for flaw in self.flaws if flaw.kind != "inclusion"), default=0)


def random_part(seed):
    """Odd seeds are scrap, by each kind of flaw in turn."""
    random = np.random.default_rng(seed)
    scrap = SCRAP[seed // 2 % len(SCRAP)] if seed % 2 else None
    size = int(random.choice(list(SIZES), p=list(SIZES.values())))
    while True:
        try:
            return _tried(random, seed, size, scrap)
        except NoRoom:
            continue


def _tried(random, seed, size, scrap):
    layout = str(random.choice(list(LAYOUTS), p=list(LAYOUTS.values())))
    choices = {"on plastic": ["aluminum", "steel"], "inserts": ["plastic", "aluminum", "aluminum"]}
    material = str(random.choice(choices.get(layout, list(MATERIALS))))
    fill, narrowest, widest = MATERIALS[material]
    groups = _groups(random, layout, material, size / 2)
    bodies = [Body(solids, fill, _SEEN_SHARE * size) for solids in groups]
    volumes = [body.volume(random, size / 2) for body in bodies]
    limit = _LIMIT_SHARE * size
    if scrap:
        worst = random.integers(len(bodies))
        _spoil(bodies[worst], random, scrap, limit, volumes[worst])
    for body, volume in zip(bodies, volumes, strict=True):
        _add_pores(body, random, limit, random.choice([0, 1, 1]) * random.uniform(0, 0.004) * volume, most=12)
    voxel_mm = random.uniform(narrowest, widest) / size
    fixtures = _fixtures(random, layout, bodies, size / 2)
    return Part(seed, size, voxel_mm, material, layout, scrap, bodies, fixtures, volumes)


def _groups(random, layout, material, radius):
    """The solids of each body, in its place."""
    fill = MATERIALS[material][0]
    spin = turn("z", random.uniform(0, 360))
    if layout == "tray":
        count = random.integers(2, 5)
        places = [turn("z", 360 * number / count) @ spin @ (0.5 * radius, 0, 0) for number in range(count)]
        slug = shapes.slug(random, 0.39 * radius, fill)
        return [[item.moved(spin, place) for item in slug] for place in places]
    if layout == "long":
        solids = shapes.bar(random, radius, fill)
        pose = spin @ turn("x", random.uniform(0, 4))
    elif layout == "inserts":
        solids = shapes.block(random, 0.8 * radius, fill)[:1]
        solids += shapes.pins(
            random, 0.8 * radius, STEEL if material == "aluminum" else random.choice([0.5, 1]) * STEEL
        )
        pose = any_turn(random) if random.random() < 0.5 else spin
    else:
        shape = random.choice([shapes.block, shapes.block, shapes.bush, shapes.bracket, shapes.knuckle])
        solids = shape(random, random.uniform(0.72, 0.84) * radius, fill)
        is_upright = layout == "on plastic" or random.random() < 0.3
        pose = spin if is_upright else any_turn(random)
    return [[item.moved(pose, random_shift) for item in solids] for random_shift in [random.uniform(-2, 2, 3)]]


def _fixtures(random, layout, bodies, radius):
    """A block that the bodies stand on. It may reach out of the volume below."""
    if layout in ("free", "long"):
        return []
    points = np.concatenate([item.sample(random, 40_000) for item in bodies[0].solids if item.fill.any()])
    top = points[:, 2].min()
    is_metal = bodies[0].fill @ PLASTIC == 0
    is_solid = layout == "on plastic" or (layout == "tray" and is_metal and random.random() < 0.4)
    half = random.choice([0.12, 0.6]) * radius
    form, width = (CYLINDER, 0.88 * radius) if layout == "tray" or random.random() < 0.6 else (BOX, 0.62 * radius)
    return [solid(form, (0, 0, top - half), (width, width, half), PLASTIC if is_solid else FOAM)]


def _spoil(body, random, scrap, limit, volume):
    length = random.uniform(1.4, 2.4) * limit
    if scrap == "porosity":
        _add_pores(body, random, limit, random.uniform(1.4, 2) * MOST_POROSITY_PERCENT / 100 * volume, smallest=0.65)
    elif scrap == "large pore":
        flaws.pore(body, random, length)
    elif scrap in ("sponge", "powder", "vented cavity"):
        getattr(flaws, scrap.replace(" ", "_"))(body, random, 1.3 * length)
    else:
        getattr(flaws, scrap.replace(" ", "_"))(body, random, length)


def _add_pores(body, random, limit, volume, smallest=0.25, most=np.inf):
    """Pores under the limit, until they have this volume or are so many."""
    added = []
    while sum(added) < volume and len(added) < most:
        flaws.pore(body, random, random.uniform(smallest, max(smallest + 0.2, 0.62)) * limit)
        added.append(body.flaws[-1].missing)
