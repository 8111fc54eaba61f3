"""Scans of the three beads on usual and unusual paths, as scenes."""

import numpy as np
from scipy.spatial.transform import Rotation

import beads
import tomoloom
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
