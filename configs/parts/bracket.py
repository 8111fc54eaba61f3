"""Makes the example part, a cast bracket with a boss, a rib and two bolt holes: `python bracket.py [FILE]`.

Lengths are in mm. It has no symmetry, so a scan of it has only one pose.
"""

import sys
from pathlib import Path

from manifold3d import CrossSection, Manifold
from trimesh import Trimesh

SEGMENTS = 64  # of a circle


def bracket() -> Trimesh:
    base = Manifold.cube((30, 20, 5))
    upright = Manifold.cube((5, 20, 18))
    boss = Manifold.cylinder(12, 7, 7, SEGMENTS).translate((22, 12, 0))
    rib = CrossSection([[(4, 4), (15, 4), (4, 16)]]).extrude(4).rotate((90, 0, 0)).translate((0, 4, 0))
    bore = Manifold.cylinder(14, 3, 3, SEGMENTS).translate((22, 12, -1))
    bolt_hole = Manifold.cylinder(7, 1.5, 1.5, SEGMENTS).rotate((0, 90, 0))
    holes = bolt_hole.translate((-1, 9, 12)) + bolt_hole.translate((-1, 15, 12))
    mesh = (base + upright + boss + rib - bore - holes).to_mesh()
    return Trimesh(mesh.vert_properties, mesh.tri_verts)


if __name__ == "__main__":
    bracket().export(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).with_suffix(".stl"))
