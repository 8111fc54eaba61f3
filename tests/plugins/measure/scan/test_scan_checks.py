"""The scan is judged before it is measured, whichever method reconstructed it."""

import re
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

import beads
import lab
import tomoloom
from tomoloom import Stage
from tomoloom.testing import scene_of
from tomoloom_plugins.measure.scan import scan_checks

SETUP = lab.Setup(columns=48, rows=40, views=72)
HALF_TURN = replace(SETUP, beam="parallel", arc_deg=180, views=60)
SHORT = replace(SETUP, arc_deg=210, views=56)
RULES = {"accept": {"rules": [{"quantity": "porosity_percent", "max": 5}]}}


class Blank(Stage):
    """Stands for any reconstruction. The checks do not look at the image."""

    name = "blank"

    def run(self, data):
        return {"image": scene_of(image=np.zeros((2, 2, 2)))["image"]}


def scan(setup, form=lab.bracket, material=lab.ALUMINUM):
    random = np.random.default_rng(3)
    return lab.scanned(lab.random_part(random, setup, 0.7, form, material, fixture=None), setup, random)


def doubts(scene, *steps):
    return lab.judged(scene, *steps, Blank())


def drifting(setup, by):
    return replace(setup, path=np.linspace(-0.5, 0.5, setup.views)[:, None] * by)


def voxels_in(text):
    return float(re.search(r"([\d.]+) voxels", text)[1])


@pytest.mark.slow
@settings(max_examples=8)
@given(seed=st.integers(0, 1000))
def test_ordinary_scans_are_not_doubted(seed):
    random = np.random.default_rng(seed)
    assert not doubts(lab.ordinary(random, lab.random_setup(random, 48)), "find_center")


@pytest.mark.parametrize("by", [(1.5, 0, 0), (0, 1.5, 0), (0, 0, 1.5), (-2, 2, 1)], ids=str)
@pytest.mark.parametrize("steps", [[], ["find_center"]], ids=["stated center", "found center"])
def test_a_drift_is_measured(by, steps):
    found = doubts(scan(drifting(SETUP, by)), *steps)
    assert list(found) == ["motion"]
    assert voxels_in(found["motion"]) == pytest.approx(np.linalg.norm(by), rel=0.25)


def test_half_a_voxel_of_drift_is_no_doubt():
    assert not doubts(scan(drifting(SETUP, (0.3, 0.3, 0.3))), "find_center")


@pytest.mark.parametrize("by", [(0, 0, 1.5), (0, 3, 0)], ids=str)
def test_a_drift_in_half_a_turn(by):
    assert list(doubts(scan(drifting(replace(HALF_TURN, scatter=0), by), material=lab.PLASTIC))) == ["motion"]


@pytest.mark.parametrize(("rise", "names"), [(0, []), (3, ["motion"])])
def test_a_rise_in_a_short_cone_beam_scan(rise, names):
    found = doubts(scan(drifting(SHORT, (0, 0, rise))), "find_center")
    assert list(found) == names
    assert all(voxels_in(text) == pytest.approx(rise, rel=0.25) for text in found.values())


@pytest.mark.parametrize("setup", [SETUP, HALF_TURN], ids=["cone", "parallel"])
@pytest.mark.parametrize("by", [(0, 0, 3), (3, 3, 0)], ids=str)
def test_a_slip_is_placed(setup, by):
    path = (np.arange(setup.views) >= 20)[:, None] * np.array(by)
    found = doubts(scan(replace(setup, path=path)))
    assert list(found) == ["motion"]
    assert "before view 20" in found["motion"]


def test_one_view_that_is_out_of_place_is_no_slip():
    path = np.zeros((SETUP.views, 3))
    path[20] = (0, 0, 2)
    assert not doubts(scan(replace(SETUP, path=path)))


def test_a_sway_that_opposite_views_share():
    path = np.sin(4 * SETUP.geometry().angles)[:, None] * (2, 1, 0)
    assert list(doubts(scan(replace(SETUP, path=path, scatter=0), material=lab.PLASTIC))) == ["motion"]


@pytest.mark.parametrize(("pores", "names"), [(0, []), (3, ["repeated_views"])])
def test_only_a_round_part_looks_the_same_from_all_sides(pores, names):
    random = np.random.default_rng(1)
    solids = lab.with_pores(lab.cylinder((0, 0, 0), (11, 11, 11), lab.ALUMINUM), random, pores)
    passed = lab.transmission(np.array(solids), SETUP)
    passed[:] = passed[0]
    assert list(doubts(lab.scene_of_counts(*lab.counts_of(passed, SETUP, random), SETUP.geometry()))) == names


def test_shaking_is_a_doubt_unless_the_geometry_states_it():
    setup = replace(SETUP, path=np.random.default_rng(0).normal(0, 1, (SETUP.views, 3)))
    scene = scan(setup)
    found = doubts(scene)
    assert list(found) == ["motion"]
    assert voxels_in(found["motion"]) == pytest.approx(1, rel=0.4)
    assert not doubts(scene.updated({"geometry": setup.true_geometry()}))


@pytest.mark.parametrize("setup", [SETUP, HALF_TURN], ids=["cone", "parallel"])
def test_a_wrong_center_is_a_doubt_until_it_is_found(setup):
    scene = scan(replace(setup, column_offset=2))
    found = doubts(scene)
    assert list(found) == ["wrong_center"]
    assert float(re.search(r"column ([\d.]+),", found["wrong_center"])[1]) == pytest.approx(25.5, abs=0.4)
    assert not doubts(scene, "find_center")


@pytest.mark.parametrize(("setup", "true_arc"), [(SETUP, 180), (SETUP, 270), (HALF_TURN, 130)])
def test_wrong_angles_are_inconsistent(setup, true_arc):
    assert list(doubts(scan(replace(setup, true_arc_deg=true_arc), lab.tray))) == ["inconsistent"]


@pytest.mark.parametrize(("setup", "stretch"), [(SETUP, 1.07), (SHORT, 0.93), (SHORT, 1.1), (HALF_TURN, 2)])
def test_the_true_half_turn_is_named(setup, stretch):
    found = doubts(scan(replace(setup, true_arc_deg=stretch * setup.arc_deg), lab.plate), "find_center")
    assert float(re.search(r"about (\d+) degrees", found["inconsistent"])[1]) == pytest.approx(180 / stretch, abs=5)


@pytest.mark.parametrize(("gap_deg", "names"), [(2, []), (10, ["limited_angle"])])
def test_a_gap_in_the_stated_angles(gap_deg, names):
    geometry = beads.scanner(angles=np.r_[0:90:2, 90 + gap_deg : 180 : 2], rows=32, columns=48)
    scene = scene_of(data=beads.project(geometry), geometry=tomoloom.projector(geometry).geometry)
    assert list(doubts(scene)) == names


@pytest.mark.parametrize(
    "angles",
    [np.r_[0:361:4], np.r_[90:-270:-4], np.r_[0:720:4], np.r_[0:90:1.5, 90:360:4], np.arange(90) * 137.5],
    ids=["both ends", "descending", "two turns", "uneven", "golden"],
)
def test_any_order_of_angles(angles):
    geometry = beads.scanner("cone", angles, rows=32, columns=48)
    still = beads.project(geometry)
    slipped = np.concatenate([still[:30], np.roll(still[30:], 3, axis=2)])
    built = tomoloom.projector(geometry).geometry
    assert not doubts(scene_of(data=still, geometry=built))
    assert doubts(scene_of(data=slipped, geometry=built))


def test_a_volume_that_was_read_has_no_scan_to_judge():
    assert not scan_checks(scene_of(image=np.zeros((2, 2, 2))))


def test_the_checks_stay_within_the_memory_that_they_state():
    random = np.random.default_rng(0)
    setup = replace(SETUP, columns=64, rows=64, views=96)
    solids = [lab.cylinder((0, 0, -14), (22, 22, 10), lab.PLASTIC), lab.cylinder((2, 0, 4), (7, 7, 8), lab.ALUMINUM)]
    scene = lab.after(lab.scanned(np.array(solids), setup, random), "normalize", Blank(), lab.Checks())
    (phase,) = scan_checks(scene)
    tracemalloc.start()
    phase.run(scene)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < phase.memory(scene, 0, 0)


def summary(folder, data, geometry, *steps):
    return beads.run(folder, data, geometry, *steps, "threshold", "measure", RULES).attrs["summary"]


def raised(summary):
    return [doubt["name"] for doubt in summary["doubts"] if doubt["about"] == "scan"]


def ball(geometry, radius=14):
    data = beads.project(geometry, [((2, 1, 0), radius)])
    return data + np.random.default_rng(0).normal(0, 0.003, data.shape).astype(np.float32)


@pytest.mark.parametrize(
    "method",
    [
        "fbp",
        *(
            pytest.param({name: {"iterations": 5, "weight": 0.1}}, marks=pytest.mark.slow, id=name)
            for name in ("tv", "bayes", "potts")
        ),
    ],
)
def test_each_cause_is_one_doubt_after_any_method(method, tmp_path):
    geometry = beads.scanner(angles=np.r_[0:360:4], rows=48, columns=32)
    data = ball(geometry, radius=17)
    data[50:] = np.roll(data[50:], 2, axis=1)
    found = summary(tmp_path, data, geometry, "normalize", "find_center", method)
    assert sorted(raised(found)) == ["motion", "truncated"]
    assert found["verdict"] == "review"


def test_a_sound_scan_passes(tmp_path):
    geometry = beads.scanner(angles=np.r_[0:360:4], columns=40)
    assert summary(tmp_path, ball(geometry), geometry, "fbp")["verdict"] == "pass"


def test_views_are_judged_without_normalize(tmp_path):
    geometry = beads.scanner(angles=np.r_[0:180:3], columns=40)
    data = ball(geometry)
    data[20:26] = 0
    assert raised(summary(tmp_path, data, geometry, "fbp")) == ["blank_views"]


@pytest.mark.slow
def test_a_second_measure_repeats_no_doubt(tmp_path):
    geometry = beads.scanner(angles=np.r_[0:180:3], columns=40)
    data = ball(geometry)
    data[20:26] = 0
    first = [{"threshold": {"id": "first_threshold"}}, {"measure": {"id": "first_measure"}}]
    assert raised(summary(tmp_path, data, geometry, "fbp", *first)) == ["blank_views"]


@pytest.mark.slow
@pytest.mark.parametrize("config", ["walnut", "savu", "neutron", "htc2022"])
def test_good_measured_scans_are_not_doubted(config, data, tmp_path):
    steps = YAML(typ="safe").load(Path(f"configs/{config}.yaml"))["steps"]
    steps = [*(step for step in steps if step != "threshold"), "threshold", "measure"]
    found = tomoloom.run({"steps": steps}, tmp_path).attrs["summary"]
    assert set(raised(found)) <= {"part_unclear"}  # that one comes from the materials in the image
