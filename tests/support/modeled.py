"""Helpers for the tests of models other than CT."""

import numpy as np

from tomoloom import Doubt, Scene, Stage
from tomoloom.plugin.registry import components
from tomoloom.testing import apply


def after(scene, name, **parameters):
    return apply(components(Stage)[name](**parameters), scene or Scene())


def doubts(scene):
    return {name for name, fact in scene.facts.items() if isinstance(fact, Doubt)}


def error(found, expected):
    return np.linalg.norm(np.asarray(found) - expected) / np.linalg.norm(expected)
