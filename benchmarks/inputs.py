"""The files that benchmarks/features.py works on. Scans are exact line integrals with noise, and no constant was set
on any of them. A file that is already there is not written again."""

import json
from dataclasses import dataclass
from functools import cached_property
from math import ceil
from pathlib import Path

import numpy as np
import trimesh
from manifold3d import Manifold

import trials
from projectors import geometry
from tomoloom import GeometrySpec, Grid
from tomoloom.operators import smoothed
from tomoloom_plugins.simulate import shapes
from tomoloom_plugins.simulate.scanner import Scanner

VOXEL_MM = 0.5  # that of `geometry` for a cone beam
OFF_CENTER = 2.7  # columns
FAULTS = {"axis_tilt_deg": 0.8, "axis_lean_deg": 0.6, "jitter_pixels": 1.0, "part_drift_voxels": (2, 1, 2)}
_FACETS = 128
_TRIANGLES_PER_VOXEL_OF_A_SLICE = 2

# A hub with a boss and two bores. Each cylinder has its center, radius and half its height, as shares of the field's
# width, and 1 for material or -1 for air.
_HUB = [
    ((0, 0, -0.06), 0.36, 0.22, 1),
    ((0.17, 0.06, 0.24), 0.12, 0.08, 1),
    ((-0.2, 0.1, -0.06), 0.07, 0.22, -1),
    ((0.02, -0.24, 0.06), 0.045, 0.1, -1),
]
_PORES = 40
_PORES_BOX = ((-0.08, -0.15, -0.24), (0.26, 0.18, 0.12))  # clear of the bores
_PORE_RADII = (0.004, 0.016)


def hub(width_mm):
    random = np.random.default_rng(81)
    solids = [shapes.solid(at, (radius, radius, half), sign, form="cylinder") for at, radius, half, sign in _HUB]
    for at in random.uniform(*_PORES_BOX, (_PORES, 3)):
        solids.append(shapes.solid(at, [random.uniform(*_PORE_RADII)] * 3, -1))
    return shapes.scaled(solids, width_mm, 2.5 / width_mm)


def rod(width_mm, length_mm):
    """Oval, with pores along this much of its length."""
    random = np.random.default_rng(82)
    half = length_mm / width_mm / 2
    solids = [shapes.solid((0.02, -0.01, 0), (0.42, 0.36, half + 1), 1, form="cylinder")]
    for at in random.uniform(-1, 1, (2 * _PORES, 3)) * (0.24, 0.24, half):
        solids.append(shapes.solid(at, [random.uniform(0.01, 0.025)] * 3, -1))
    return shapes.scaled(solids, width_mm, 2 / width_mm)


@dataclass(frozen=True)
class Scan:
    path: Path
    geometry: dict
    """As the user would state it."""

    @property
    def read(self):
        return {"read": {"path": str(self.path), "geometry": self.geometry}}

    @property
    def arguments(self):
        file = self.path.with_suffix(".json")
        file.write_text(json.dumps(self.geometry))
        return self.path, "--geometry", file

    def __str__(self):
        views, rows, columns = GeometrySpec(**self.geometry).build().shape
        return f"{views:,} x {rows:,} x {columns:,}"


@dataclass(frozen=True)
class Inputs:
    folder: Path
    side: int
    """The width of the cone-beam scans and of the volumes. All other sizes are in proportion."""

    def scaled(self, share):
        return round(share * self.side)

    def file(self, name, write):
        path = self.folder / name
        if not path.exists():
            write(path)
        return path

    def scan(self, name, solids, stated, actual=None, **flaws):
        actual = actual or GeometrySpec(**stated).build()
        return Scan(self.file(f"{name}.h5", lambda path: trials.write_counts(path, solids, actual, **flaws)), stated)

    def of_hub(self, name, hardening=0.0, **faults):
        stated = geometry("cone", self.side, self.side, self.scaled(1.4))
        actual = Scanner(axis_offset_pixels=OFF_CENTER, **faults).actual(GeometrySpec(**stated).build(), 0)
        return self.scan(name, hub(self.side * VOXEL_MM), stated, actual, hardening=hardening)

    def of_rod(self, name, rows, columns, views, raised=0.0, pixel_mm=1.0):
        """By a parallel beam. The rod fills a detector of pixels of 1 mm."""
        stated = geometry("parallel", rows, columns, views)
        stated["detector"]["pixel_mm"] = pixel_mm
        actual = GeometrySpec(**stated, center=(columns - 1) / 2 + OFF_CENTER).build()
        return self.scan(name, rod(columns, 3 * rows), stated, actual.helical(np.full(views, raised)))

    @cached_property
    def hub_volume(self):
        def write(path):
            solids = hub(self.side * VOXEL_MM)
            image = shapes.rasterize(solids, Grid((self.side,) * 3, (VOXEL_MM,) * 3))
            np.save(path, _as_scanned(image / image.max()))

        return self.file("hub.npy", write)

    @cached_property
    def hub_mesh(self):
        """Turned away from the pose that the hub is scanned in."""

        def write(path):
            whole = Manifold()
            for at, radius, half, sign in _HUB:
                cylinder = Manifold.cylinder(2 * half, radius, radius, _FACETS, True).translate(at)
                whole = whole + cylinder if sign > 0 else whole - cylinder
            whole = whole.scale([self.side * VOXEL_MM] * 3).rotate((25, 40, 70))
            triangles = _TRIANGLES_PER_VOXEL_OF_A_SLICE * self.side**2
            mesh = whole.refine(ceil((triangles / whole.num_tri()) ** 0.5)).to_mesh64()
            trimesh.Trimesh(mesh.vert_properties, mesh.tri_verts, process=False).export(path)

        return self.file("hub.stl", write)

    def foam(self, side):
        """Of 16 bits without a header, with 40% of open pores."""

        def write(path):
            field = smoothed(np.random.default_rng(83).standard_normal((side,) * 3, np.float32), 4)
            is_solid = field > np.percentile(field[::4, ::4, ::4], 40)
            gray = 10_000 + 30_000 * _as_scanned(is_solid.astype(np.float32))
            gray.astype(np.uint16).tofile(path)

        return self.file("foam.raw", write)


def _as_scanned(image):
    """With blur and noise, for a material at 1."""
    image = smoothed(image, 0.7)
    random = np.random.default_rng(84)
    for plane in image:
        plane += np.float32(0.04) * random.standard_normal(plane.shape, np.float32)
    return image
