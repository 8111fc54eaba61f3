"""Rays through a mesh, beside Embree: `python benchmarks/tracing.py`. Both run on one thread.

Embree is asked only for each ray's first hit, which is less than half the work of a path.
"""

import numpy as np
import trimesh
from embreex import mesh_construction, rtcore_scene

from peers import best_seconds
from tomoloom import Geometry
from tomoloom_plugins.simulate.parts.tracing import Surface, line_integrals

SIZE = 1024

if __name__ == "__main__":
    geometry = Geometry.circular("cone", [0.3], (SIZE, SIZE), (0.1, 0.1), None, 200, 400)
    rows, columns = np.indices((SIZE, SIZE)).reshape(2, -1, 1)
    rays = np.float32(geometry.corner + rows * geometry.v + columns * geometry.u - geometry.source)
    origins = np.float32(np.repeat(geometry.source, len(rays), axis=0))
    print("| Triangles | tomoloom | Embree | Times as fast |\n|--:|--:|--:|--:|")
    for sections in (32, 500):
        torus = trimesh.creation.torus(15, 8, sections, sections)
        torus.apply_transform(trimesh.transformations.rotation_matrix(1, (1, 0, 0)))
        surface = Surface(np.array(torus.vertices), np.array(torus.faces, np.int32), 1)
        scene = rtcore_scene.EmbreeScene()
        mesh_construction.TriangleMesh(scene, np.float32(surface.vertices), surface.faces)
        ours = best_seconds(lambda surface=surface: line_integrals(surface, geometry))
        theirs = best_seconds(lambda scene=scene: scene.run(origins, rays, query="DISTANCE"))
        print(f"| {len(torus.faces):,} | {ours:.3f} s | {theirs:.3f} s | {theirs / ours:.1f} |")
