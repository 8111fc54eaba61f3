"""Scans of the three beads on usual and unusual paths, as scenes or as geometries with their exact projections."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

import beads
import tomoloom
from tomoloom.plugin.geometry_spec import GeometrySpec
from tomoloom.plugin.registry import components
from tomoloom.testing import scene_of

STAGES = components(tomoloom.Stage)


def posed(geometry, noise=0.0, data=None):
    data = beads.project(geometry) if data is None else data
    built = tomoloom.projector(geometry).geometry
    noisy = data + np.random.default_rng(0).normal(0, noise, data.shape).astype(np.float32)
    return scene_of(data=noisy, geometry=built, truth=beads.voxels(built.grid.axes))


def tumbling():
    """Views from all over the sphere, as ASTRA's vectors."""
    turns = Rotation.random(60, random_state=0)
    return np.hstack([turns.apply(vector) for vector in ([0, -150, 0], [0, 150, 0], [2, 0, 0], [0, 0, 2])]).tolist()


UNUSUAL = {
    "helix": beads.scanner("cone", np.arange(0, 1440, 13), rows=12, columns=48, helix_pitch_mm=9),
    "parallel helix": beads.scanner("parallel", np.arange(0, 1440, 13), rows=12, columns=48, helix_pitch_mm=9),
    "laminography": beads.scanner("parallel", np.arange(0, 360, 6), rows=44, columns=48, laminography_deg=20),
    "cone laminography": beads.scanner("cone", np.arange(0, 360, 6), rows=44, columns=48, laminography_deg=20),
    "vectors": {"beam": "cone", "vectors": tumbling(), "detector": {"rows": 44, "columns": 44}},
}


def built(*arguments, source_to_axis_mm=200.0, **more):
    """Of `beads.scanner`. A cone magnifies twice."""
    scan = beads.scanner(*arguments, **more)
    if scan["beam"] != "parallel":
        scan |= {"source_to_axis_mm": source_to_axis_mm, "source_to_detector_mm": 2 * source_to_axis_mm}
    return GeometrySpec(**scan).build()


def tilted(geometry, roll_deg=0.0, pitch_deg=0.0, yaw_deg=0.0):
    """The detector turned about its normal, its rows and its columns."""
    u, v = (step / np.linalg.norm(step, axis=1, keepdims=True) for step in (geometry.u, geometry.v))
    turn = Rotation.from_rotvec(roll_deg * np.cross(u, v) + pitch_deg * u + yaw_deg * v, degrees=True)
    return replace(geometry, u=turn.apply(geometry.u), v=turn.apply(geometry.v))


def as_vectors(geometry):
    """The mapping that a user would give."""
    return {
        "beam": geometry.beam,
        "vectors": np.hstack([geometry.source, geometry.detector, geometry.u, geometry.v]).tolist(),
        "detector": {"rows": geometry.rows, "columns": geometry.columns},
        "grid": {"shape": list(geometry.grid.shape), "voxel_mm": list(geometry.grid.voxel_mm)},
    }


def project(geometry, balls=beads.BEADS):
    """The chords through the balls, averaged over 2 x 2 rays a pixel."""
    fine = geometry.subdivided(2, 2)
    rows = np.arange(fine.rows, dtype=np.float32)[:, None]
    columns = np.arange(fine.columns, dtype=np.float32)
    data = np.zeros(fine.shape, np.float32)
    for view, source, corner, u, v in zip(data, fine.source, fine.corner, fine.u, fine.v, strict=True):
        steps = np.array([corner, u, v])
        if fine.beam == "cone":
            rays = steps - np.outer([1, 0, 0], source)
        else:
            rays = np.outer([1, 0, 0], source)

        def squared_length(vectors):
            return sum(
                (first + by_column * columns + by_row * rows) ** 2 for first, by_column, by_row in vectors.T.tolist()
            )

        for center, radius in balls:
            from_center = steps - np.outer([1, 0, 0], center)
            moments = np.cross(rays, source - center) if fine.beam == "cone" else np.cross(from_center, source)
            miss = squared_length(moments) / squared_length(rays)
            view += 2 * beads.MU * np.sqrt(np.maximum(radius**2 - miss, 0))
    return data.reshape(-1, geometry.rows, 2, geometry.columns, 2).mean(axis=(2, 4))


def attenuations(image, grid, balls=beads.BEADS):
    """The mean of each ball's core, over the true value."""
    z, y, x = np.ix_(*grid.axes)
    cores = [(x - at[0]) ** 2 + (y - at[1]) ** 2 + (z - at[2]) ** 2 < (radius - 2) ** 2 for at, radius in balls]
    return np.array([image[core].mean() for core in cores]) / beads.MU
