"""Sound parts, with bores, ribs, pockets and slots. Each fits in a ball of the given radius about the origin."""

import numpy as np

from lot.solids import AIR, BALL, BOX, CYLINDER, solid, turn

NARROWEST = 4.5  # voxels across the narrowest designed gap


def block(random, radius, fill):
    half = random.uniform(0.6, 1, 3)
    half *= radius / np.linalg.norm(half)
    solids = [solid(BOX, 0 * half, half, fill)]
    for _ in range(random.integers(0, 3)):
        bore = max(random.uniform(0.08, 0.2) * half.min(), NARROWEST / 2)
        place = random.uniform(-0.55, 0.55, 2) * half[:2]
        depth = random.choice([0.8, 2.2]) * half[2]  # blind, or through
        if all(np.linalg.norm(place - other.center[:2]) > bore + other.half[0] + 4 for other in solids[1:]):
            solids.append(solid(CYLINDER, (*place, half[2]), (bore, bore, depth), AIR))
    if random.random() < 0.5:
        solids.append(solid(BOX, (half[0], 0, 0), half * (0.25, 0.4, 0.4), AIR))
    if random.random() < 0.4:
        width = max(NARROWEST, random.uniform(0.05, 0.1) * radius)
        solids.append(solid(BOX, (0, -half[1], -0.4 * half[2]), (1.1 * half[0], 0.3 * half[1], width / 2), AIR))
    return solids


def bush(random, radius, fill):
    outer = random.uniform(0.65, 0.78) * radius
    height = 0.6 * radius
    neck = random.uniform(0.6, 0.8) * outer
    bore = max(random.uniform(0.2, 0.4) * neck, NARROWEST / 2)
    flange = random.uniform(0.25, 0.5) * height
    return [
        solid(CYLINDER, (0, 0, 0), (neck, neck, height), fill),
        solid(CYLINDER, (0, 0, flange - height), (outer, outer, flange), fill),
        solid(CYLINDER, (0, 0, 0), (bore, bore, 1.1 * height), AIR),
    ]


def bracket(random, radius, fill):
    half = radius * np.array([0.66, 0.52, 0.52])
    plate = random.uniform(0.35, 0.55) * half[2]
    solids = [solid(BOX, (0, 0, plate - half[2]), (half[0], half[1], plate), fill)]
    rib = max(random.uniform(0.04, 0.07) * radius, 1.8)
    for x in np.linspace(rib - half[0], -0.15 * half[0], 3 if radius > 45 else 2):
        solids.append(solid(BOX, (x, 0, 0), (rib, half[1], half[2]), fill))
    boss = 0.33 * half[0]
    solids.append(solid(CYLINDER, (0.55 * half[0], 0, 0), (boss, boss, half[2]), fill))
    if boss > NARROWEST / 2 + 4:
        solids.append(solid(CYLINDER, (0.55 * half[0], 0, half[2]), (NARROWEST / 2, NARROWEST / 2, half[2]), AIR))
    return solids


def knuckle(random, radius, fill):
    ball = random.uniform(0.5, 0.62, 3) * radius
    arm = random.uniform(0.22, 0.3) * radius
    across = turn("y", 90)
    bore = max(0.4 * arm, NARROWEST / 2)
    return [
        solid(BALL, (0, 0, 0), ball, fill),
        solid(CYLINDER, (0, 0, 0), (arm, arm, 0.93 * radius), fill, across),
        solid(CYLINDER, (0, 0, 0), (bore, bore, radius), AIR, turn("x", 90)),
    ]


def bar(random, radius, fill):
    """It runs out of the volume at both ends."""
    outer = random.uniform(0.55, 0.72) * radius
    solids = [solid(random.choice([CYLINDER, BOX]), (0, 0, 0), (0.85 * outer, 0.85 * outer, 4 * radius), fill)]
    if random.random() < 0.5:
        bore = max(0.25 * outer, NARROWEST / 2)
        solids.append(solid(CYLINDER, (0, 0, 0), (bore, bore, 4.1 * radius), AIR))
    return solids


def slug(random, radius, fill):
    """A small, plain part for a tray."""
    if random.random() < 0.5:
        return [solid(CYLINDER, (0, 0, 0), (0.72 * radius, 0.72 * radius, 0.9 * radius), fill)]
    return [solid(BOX, (0, 0, 0), (0.6 * radius, 0.55 * radius, 0.9 * radius), fill)]


def pins(random, radius, fill):
    """Inserts that stand out of a block's top."""
    pin = random.uniform(0.06, 0.1) * radius
    places = [-0.27, 0.27][: random.integers(1, 3)]
    return [solid(CYLINDER, (x * radius, 0, 0.3 * radius), (pin, pin, 0.42 * radius), fill) for x in places]
