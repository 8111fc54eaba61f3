"""Five parts as they are drawn, and as they come out, for benchmarks/nominal.py.

They are made of the solids of benchmarks/lot, and lengths are in the voxels of a scan that is 96 wide. None is its own
mirror image, and the flange and the shaft differ from theirs only by a small hole.
"""

from dataclasses import dataclass, replace
from math import ceil

import numpy as np
import trimesh
from manifold3d import Manifold

from lot.solids import AIR, BALL, BOX, CYLINDER, Solid, solid, turn

FULL = np.ones(3)  # stands for the part's material
ALONG_X = turn("y", 90)
ALONG_Y = turn("x", 90)
_FACETS = 96


@dataclass(frozen=True)
class Design:
    solids: list[Solid]
    bore: int
    """The solid that is the named bore."""
    on_bore: tuple
    faces: tuple
    """A point on each of the named faces, which lie across one axis."""
    channel: int
    """The solid that is a narrow channel."""
    cavity: int
    """The solid that a core may fill."""
    wall: float
    """The thinnest."""
    on_wall: tuple
    """A point on one face of that wall, and the axis across it, outward."""
    on_flat: tuple
    """The same on a thick place."""
    tip: tuple
    """Where the metal comes last."""

    def mesh(self, scale, least_triangles=1):
        whole = Manifold()
        for item in self.solids:
            unit = {
                BALL: Manifold.sphere(1, _FACETS),
                BOX: Manifold.cube((2, 2, 2), True),
                CYLINDER: Manifold.cylinder(2, 1, 1, 2 * _FACETS, True),
            }[item.form]
            placed = unit.transform(scale * np.c_[item.axes * item.half, item.center])
            whole = whole + placed if item.fill.any() else whole - placed
        mesh = whole.refine(ceil((least_triangles / whole.num_tri()) ** 0.5)).to_mesh64()
        return trimesh.Trimesh(mesh.vert_properties, mesh.tri_verts, process=False)


def manifold():
    """A block with a closed cavity, a channel, a bore, and a slit that would pass for a crack."""
    solids = [
        solid(BOX, (0, 0, 0), (27, 20, 16), FULL),
        solid(CYLINDER, (14, -6, 0), (7, 7, 20), AIR),
        solid(CYLINDER, (0, 11, 6), (2.2, 2.2, 30), AIR, ALONG_X),
        solid(BOX, (-12, -7, 5.5), (8, 7, 6.5), AIR),
        solid(BOX, (-14, 14, -7), (16, 8, 0.7), AIR),
    ]
    faces = ((2, -20, -8), (20, 20, -3))
    return Design(solids, 1, (14, -6, 0), faces, 2, 3, 4, ((-12, -7, 16), 2), ((-10, -9, -16), -3), (27, 20, -16))


def flange():
    """Round, with four bolt holes. Only two small holes tell how it is turned."""
    solids = [
        solid(CYLINDER, (0, 0, -9), (32, 32, 7), FULL),
        solid(CYLINDER, (0, 0, 3), (14, 14, 17), FULL),
        solid(CYLINDER, (0, 0, 0), (9.5, 9.5, 30), AIR),
        *(solid(CYLINDER, turn("z", 90 * at) @ (23, 0, -9), (3.5, 3.5, 9), AIR) for at in range(4)),
        solid(CYLINDER, turn("z", 32) @ (23, 0, -9), (2, 2, 9), AIR),
    ]
    faces = ((-16, -16, -16), (-16, -16, -2))
    return Design(solids, 2, (0, 0, 0), faces, 7, 2, 4.5, None, ((-16, 16, -16), -3), (-22, -22, -2))


def bracket():
    """A plate with a thin rib, a thick one and a boss."""
    solids = [
        solid(BOX, (0, 0, -13), (27, 20, 5), FULL),
        solid(BOX, (-23, 0, 2), (1.6, 20, 14), FULL),
        solid(BOX, (-8, -8, 0), (5, 12, 10), FULL),
        solid(CYLINDER, (13, 6, 0), (11, 11, 16), FULL),
        solid(CYLINDER, (13, 6, 0), (5, 5, 20), AIR),
        solid(CYLINDER, (-8, -10, 1), (2, 2, 7), AIR, ALONG_X),
    ]
    faces = ((-8, 12, -18), (-8, 12, -8))
    return Design(solids, 4, (13, 6, 0), faces, 5, 4, 3.2, ((-24.6, 3, 4), -1), ((10, -11, -18), -3), (-23, 20, 16))


def housing():
    """A hollow box with a window, a thick end and a slit."""
    solids = [
        solid(BOX, (0, 0, 0), (26, 21, 17), FULL),
        solid(BOX, (-7, 0, -0.75), (14, 16, 11.25), AIR),
        solid(CYLINDER, (-8, 0, -14), (7, 7, 6), AIR),
        solid(CYLINDER, (16, -8, 0), (2.2, 2.2, 20), AIR),
        solid(BOX, (22, 9, 0), (8, 1, 20), AIR),
        solid(BOX, (-7, 8, 0), (14, 9.5, 10), AIR),
    ]
    faces = ((0, 8, 17), (12, 0, -17))
    return Design(solids, 2, (-8, 0, -14.5), faces, 3, 1, 3.5, ((-7, 21, 0), 1), ((-8, 0, 17), 2), (-26, -21, 17))


def shaft():
    """Stepped and hollow, with a flat and a cross hole."""
    solids = [
        solid(CYLINDER, (0, 0, 0), (12, 12, 34), FULL),
        solid(CYLINDER, (0, 0, -20), (18, 18, 10), FULL),
        solid(CYLINDER, (0, 0, 22), (6, 6, 16), AIR),
        solid(BOX, (19, 0, -20), (5, 14, 12), AIR),
        solid(CYLINDER, (0, 0, -3), (2.2, 2.2, 14), AIR, turn("z", 35) @ ALONG_X),
    ]
    return Design(solids, 2, (0, 0, 22), ((0, 9, 34), (0, 0, -34)), 4, 2, 6, None, ((14, 0, -20), 0), (0, 12, 34))


DESIGNS = {design.__name__: design() for design in (manifold, flange, bracket, housing, shaft)}


def pad(place, height, half=5.5):
    """A raised or, with a negative height, a sunken square. The axis is 0, 1 or 2, or else -1, -2 or -3."""
    point, axis = place
    outward = np.eye(3)[axis] if axis >= 0 else -np.eye(3)[-axis - 1]
    halves = np.where(outward, abs(height) / 2 + 0.05, half)
    center = point + outward * (height / 2 - 0.05 * np.sign(height))
    return solid(BOX, center, halves, FULL if height > 0 else AIR)


def scaled(item, scale, fill):
    return replace(item, center=scale * item.center, half=scale * item.half, fill=fill * item.fill)
