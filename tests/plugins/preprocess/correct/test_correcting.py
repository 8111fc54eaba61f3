"""The frame of `correct`: a correction is fitted, kept only if it helps, stored, and applied block by block."""

from dataclasses import dataclass

import numpy as np
import pytest

from lab import cylinder
from tomoloom import Array, Geometry, Pictures, Value
from tomoloom.testing import apply, block_test, scene_of
from tomoloom_plugins.preprocess.correct.correction import Correction
from tomoloom_plugins.preprocess.correct.stage import Correcting
from tomoloom_plugins.simulate import shapes

GEOMETRY = Geometry.circular("cone", np.arange(48) * np.pi / 24, (20, 32), (1, 1), None, 100, 200)
CLEAN = shapes.line_integrals(np.array([cylinder((1, 0, 0), (5, 3, 3), 0, 0.1)]), GEOMETRY)
FLICKER = np.random.default_rng(0).uniform(0.7, 1.3, 48).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Flicker(Correction):
    name = "flicker"
    title = "Flicker"
    gains: Array
    level: float

    @classmethod
    def fitted(cls, scan):
        return cls(FLICKER, 1.0)

    def applied(self, views, geometry, numbers):
        return self.level * views / self.gains[numbers, None, None]

    def findings(self):
        return {"flicker_percent": Value(100 * self.gains.std())}


class Steady(Correcting):
    name = "steady"

    def corrections(self):
        return [Flicker]


@pytest.fixture(scope="module")
def flickering():
    return scene_of(data=CLEAN * FLICKER[:, None, None], geometry=GEOMETRY)


def test_a_correction_that_helps_is_applied_and_shown(flickering):
    scene = apply(Steady(), flickering)
    np.testing.assert_allclose(scene["data"], CLEAN, atol=1e-5)
    assert isinstance(scene["flicker_pictures"], Pictures)
    assert "flicker_percent" in scene


def test_one_that_does_not_help_is_dropped():
    scene = apply(Steady(), scene_of(data=CLEAN, geometry=GEOMETRY))
    np.testing.assert_array_equal(scene["data"], CLEAN)
    assert "flicker_percent" not in scene


def test_a_second_step_does_not_repeat_the_first(flickering):
    np.testing.assert_allclose(apply(Steady(), apply(Steady(), flickering))["data"], CLEAN, atol=1e-5)


def test_blocks_do_not_matter(flickering):
    assert block_test(Steady(), flickering, (7,)) > 1


def test_a_helix_is_left_alone():
    helix = GEOMETRY.helical(np.linspace(-5, 5, 48))
    scene = apply(Steady(), scene_of(data=CLEAN, geometry=helix))
    np.testing.assert_array_equal(scene["data"], CLEAN)
    assert "one circle" in scene["not_corrected"].text
