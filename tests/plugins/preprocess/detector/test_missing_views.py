"""Dark and blank views are left out, and are a doubt only if the scan cannot do without them."""

import numpy as np
import pytest

import beads
import lab
import tomoloom
from tomoloom.testing import block_test, scene_of
from tomoloom_plugins.preprocess.normalize import Normalize

TURN = beads.scanner("cone", np.r_[0:360:3], rows=28, columns=48)
HALF_TURN = beads.scanner(angles=np.r_[0:180:2], rows=28, columns=48)


def counted(geometry, dark=(), blank=(), beam=1):
    passed = np.exp(-beads.project(geometry)) * np.reshape(beam, (-1, 1, 1))
    passed[list(dark)] = 0
    passed[list(blank)] = 1
    counts, flat = lab.counts_of(passed, lab.Setup(), np.random.default_rng(0))
    return lab.scene_of_counts(counts, flat, tomoloom.projector(geometry).geometry)


@pytest.mark.parametrize("geometry", [TURN, HALF_TURN], ids=["turn", "half a turn"])
def test_the_image_is_right_without_them(geometry):
    scene = lab.after(counted(geometry, dark=[7, 40, 41], blank=[60]), "normalize", "find_center", "fbp", lab.Checks())
    assert not lab.doubts_in(scene)
    assert scene["views_left_out"].value == 4
    assert "(7, 40 to 41)" in scene["dark_views_left_out"].text
    assert "(60)" in scene["blank_views_left_out"].text
    np.testing.assert_allclose(scene["data"].angle, np.delete(geometry["angles_deg"], [7, 40, 41, 60]), atol=1e-6)
    beads.check(scene["image"])


@pytest.mark.parametrize(
    ("geometry", "dark", "cause"),
    [(TURN, range(20, 25), "wedge of 15"), (HALF_TURN, range(20, 25), "wedge of 10"), (TURN, range(1, 120, 4), "25%")],
)
def test_too_many_are_a_doubt(geometry, dark, cause):
    assert cause in lab.doubts_in(lab.after(counted(geometry, dark), "normalize"))["dark_views"]


def test_flats_that_the_angles_count_are_a_doubt():
    true = beads.scanner("cone", np.r_[0, 0, 0, np.arange(117) * 360 / 117], rows=28, columns=48)
    scene = counted(true, blank=[0, 1, 2])
    assert not lab.doubts_in(lab.after(scene, "normalize"))
    spread_over_all = scene.updated({"geometry": tomoloom.projector(TURN).geometry})
    assert "the angles should not count them" in lab.doubts_in(lab.after(spread_over_all, "normalize"))["blank_views"]


def test_a_turn_that_began_without_the_part_is_sound():
    assert not lab.doubts_in(lab.after(counted(TURN, blank=[0, 1, 2]), "normalize"))


@pytest.mark.parametrize("stage", [Normalize(), Normalize(air_columns=(0, 2))], ids=["edges", "air columns"])
def test_a_dark_view_does_not_hide_the_beams_drift(stage):
    scene = lab.after(counted(TURN, dark=[30], beam=np.linspace(1.05, 0.95, 120)), stage)
    assert scene["views_left_out"].value == 1
    assert scene["beam_drift_percent"].value == pytest.approx(10, abs=0.5)


def test_line_integrals_lose_them_too():
    data = beads.project(HALF_TURN)
    data[[5, 50]] = 0
    scene = lab.after(scene_of(data=data, geometry=tomoloom.projector(HALF_TURN).geometry), "normalize")
    np.testing.assert_array_equal(scene["data"], np.delete(data, [5, 50], axis=0))


def test_it_does_not_depend_on_the_blocks():
    assert block_test(Normalize(), counted(HALF_TURN, dark=[7, 16, 40, 41]), (7,)) > 7


@pytest.mark.slow
def test_a_streamed_scan_opens_again_without_them(tmp_path, monkeypatch):
    monkeypatch.setattr("tomoloom.execution.streaming.LARGE_VALUES", 1000)
    scene = counted(HALF_TURN, dark=[7, 40, 41])
    scene["data"][20, 15:17, 2:4] += 20_000
    np.savez(tmp_path / "scan.npz", data=scene["data"], flat=scene["flat"], dark=scene["dark"])
    read = {"path": tmp_path / "scan.npz", "geometry": HALF_TURN}
    tomoloom.run({"steps": [{"read": read}, "normalize", "remove_rings", "fbp"]}, tmp_path / "out")
    result = tomoloom.open_result(tmp_path / "out")
    assert np.abs(result.data.values - np.delete(beads.project(HALF_TURN), [7, 40, 41], axis=0)).max() < 0.06
    beads.check(result.image)
