"""A small simulated scan, as line integrals."""

from tomoloom import Scene
from tomoloom.testing import apply
from tomoloom_plugins.preprocess.normalize import Normalize
from tomoloom_plugins.simulate.phantom import Phantom
from tomoloom_plugins.simulate.scanner import Scanner


def simulated(*stages, phantom=None, **scan):
    scene = apply(Phantom(**{"kind": "ellipsoids", "size": 96, "slices": 8, **(phantom or {})}), Scene())
    for stage in (Scanner(**{"photons": 1e6, **scan}), Normalize(), *stages):
        scene = apply(stage, scene)
    return scene
