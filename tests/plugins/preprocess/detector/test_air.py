"""The air's level settles a difference of exposure or scale, and an overhanging object does not pass for air."""

import numpy as np
import pytest

import beads
from scan_files import doubts, read
from tomoloom.testing import apply
from tomoloom_plugins.preprocess.normalize import Normalize

GEOMETRY = beads.scanner(rows=16, angles=np.arange(0, 180, 3))
FLAT = 15_000


def normalized(folder, integrals, exposure, values="counts", **parameters):
    random = np.random.default_rng(0)
    flats = random.poisson(FLAT, (8, *integrals.shape[1:]))
    counts = random.poisson(exposure * FLAT * np.exp(-integrals))
    arrays = {"data": counts, "flats": flats} if values == "counts" else {"data": 100 / FLAT * counts}
    np.savez(folder / "scan.npz", **arrays)
    return apply(Normalize(**parameters), read(folder / "scan.npz", values=values, geometry=GEOMETRY))


def rod(radius, mu, center=31.5):
    chords = 2 * np.sqrt(np.maximum(radius**2 - (np.arange(64) - center) ** 2, 0))
    return np.broadcast_to(mu * chords, (60, 16, 64))


OBJECTS = {"beads": beads.project(GEOMETRY), "rod": rod(27, 0.02), "offset": rod(40, 0.02, center=12)}


@pytest.mark.parametrize("exposure", [0.5, 0.95, 1, 3])
@pytest.mark.parametrize("name", OBJECTS)
def test_views_of_another_exposure_give_the_same_line_integrals(tmp_path, name, exposure):
    scene = normalized(tmp_path, OBJECTS[name], exposure)
    assert float((scene["data"] - OBJECTS[name]).mean()) == pytest.approx(0, abs=0.002)
    assert ("air_rescaled" in scene) == (exposure in (0.5, 3))
    assert doubts(scene) == []


def test_transmission_in_percent(tmp_path):
    scene = normalized(tmp_path, OBJECTS["beads"], 1, "transmission")
    assert scene["air_level"].value == pytest.approx(100, rel=0.002)
    assert float((scene["data"] - OBJECTS["beads"]).mean()) == pytest.approx(0, abs=0.002)


@pytest.mark.parametrize("inside", [0, 1, -1], ids=["plain", "inclusions", "pores"])
@pytest.mark.parametrize("radius", [33, 48, 80])
def test_an_overhanging_object_is_not_taken_for_air(tmp_path, radius, inside):
    integrals = rod(radius, 0.5 / radius) + inside * 0.3 * OBJECTS["beads"]
    assert "air_level" not in normalized(tmp_path, integrals, 1)


def test_views_brighter_than_the_flat_with_no_air_are_a_doubt(tmp_path):
    assert "exposure" in doubts(normalized(tmp_path, rod(48, 0.005), 3))


def test_it_can_be_turned_off(tmp_path):
    assert "air_level" not in normalized(tmp_path, OBJECTS["rod"], 0.5, air_level=False)
