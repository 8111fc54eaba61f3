"""What a sample of the views says of the axis, the angles and truncation."""

import re
from dataclasses import replace

import numpy as np
import pytest

import beads
import lab
import tomoloom
from tomoloom.inversion import ScanSample
from tomoloom.inversion.faults import runs
from tomoloom.testing import scene_of

SETUP = lab.Setup(columns=48, rows=48, views=72)


def doubts(data, geometry):
    built = tomoloom.projector(geometry).geometry if isinstance(geometry, dict) else geometry
    return {name: doubt.text for name, doubt in ScanSample(scene_of(data=data, geometry=built)).doubts().items()}


def line_integrals(solids, setup=SETUP):
    passed = lab.transmission(np.array(solids), setup)
    return -np.log(np.random.default_rng(0).poisson(setup.photons * passed) / setup.photons).astype(np.float32)


def part(form=lab.bracket, material=lab.ALUMINUM, reach=0.7):
    return lab.random_part(np.random.default_rng(2), SETUP, reach, form, material, fixture=None)


def degrees_in(text):
    return float(re.search(r"([\d.]+) degrees", text)[1])


@pytest.mark.parametrize(("beam", "arc"), [("parallel", 180), ("fan", 360), ("cone", 360)])
def test_a_horizontal_axis(beam, arc):
    geometry = beads.scanner(beam, np.arange(0, arc, 3), rows=48, columns=48)
    upright = beads.project(geometry)
    assert not doubts(upright, geometry)
    assert list(doubts(upright.transpose(0, 2, 1), geometry)) == ["horizontal_axis"]


def rod(half_height):
    return lab.with_pores(lab.cylinder((0, 0, 0), (11, 11, half_height), lab.ALUMINUM), np.random.default_rng(0))


def test_a_long_rod_about_a_horizontal_axis():
    setup = replace(SETUP, beam="parallel")
    assert list(doubts(line_integrals(rod(50), setup).transpose(0, 2, 1), setup.geometry())) == ["horizontal_axis"]


def test_the_noise_of_a_long_rod_on_a_flat_detector_is_no_horizontal_axis():
    geometry = beads.scanner("parallel", np.arange(0, 180, 2), rows=24, columns=1600)
    across = np.linspace(-1, 1, 1600)
    widths = 0.7 + 0.0005 * np.cos(2 * np.radians(geometry["angles_deg"]))[:, None, None]
    shadows = np.sqrt(np.maximum(1 - (across / widths) ** 2, 0)) / widths
    data = shadows + np.random.default_rng(0).normal(0, 0.02, (90, 24, 1600))
    assert "horizontal_axis" not in doubts(data.astype(np.float32), geometry)


def test_a_round_part_that_slips_down_has_no_horizontal_axis():
    setup = replace(SETUP, beam="parallel", arc_deg=180)
    data = line_integrals(rod(6), setup)
    data[40:] = np.roll(data[40:], 3, axis=1)
    assert not doubts(data, setup.geometry())


@pytest.mark.parametrize(("beam", "arc"), [("parallel", 180), ("cone", 360)])
@pytest.mark.parametrize("lean", [-25, 8])
def test_a_lean_toward_the_source_is_measured(beam, arc, lean):
    setup = replace(SETUP, beam=beam, arc_deg=arc, lean_deg=lean)
    found = doubts(line_integrals(part(lab.tray, lab.PLASTIC), setup), setup.geometry())
    assert list(found) == ["leaning_axis"]
    assert degrees_in(found["leaning_axis"]) == pytest.approx(abs(lean), rel=0.25)


def test_a_lean_that_the_geometry_states_is_no_doubt():
    setup = replace(SETUP, lean_deg=20)
    assert not doubts(line_integrals(part(reach=0.5), setup), setup.true_geometry())


def test_a_sideways_lean_is_measured():
    setup = replace(SETUP, roll_deg=7)
    found = doubts(line_integrals(part(lab.shaft, reach=0.5), setup), setup.geometry())
    assert list(found) == ["rolled_axis"]
    assert degrees_in(found["rolled_axis"]) == pytest.approx(7, abs=0.5)


def test_a_large_scan_is_judged_from_runs_of_views(monkeypatch):
    monkeypatch.setattr(runs, "_SAMPLED_PIXELS", 0)
    setup = replace(SETUP, columns=32, rows=32, views=500, lean_deg=15)
    scene = scene_of(data=line_integrals(part(lab.tray), setup), geometry=setup.geometry())
    sampled = np.concatenate([run.views for run in ScanSample(scene).runs])
    assert len(sampled) < 160
    assert {0, 499} < set(sampled)
    assert list(ScanSample(scene).doubts()) == ["leaning_axis"]


@pytest.mark.parametrize(
    ("angles", "expected"),
    [
        (np.r_[0:150], ["limited_angle"]),
        (np.r_[0:60, 90:150, 180:240, 270:330], ["limited_angle"]),
        (np.r_[0:90, 270:360], []),
        (np.r_[0:180:45], ["few_views"]),
        (np.r_[0:180:20], ["few_views"]),
        (np.r_[0:180:10], []),
    ],
    ids=["short", "gaps", "two quarters", "4 views", "9 views", "18 views"],
)
def test_the_angles(angles, expected):
    geometry = beads.scanner(angles=angles, rows=2, pixel=0.6)
    assert list(doubts(beads.project(geometry, [((1, 0, 0), 15)]), geometry)) == expected


def block(material, radius=22, top=-4):
    return lab.cylinder((0, 0, top - 10), (radius, radius, 10), material)


def post(material, radius=7):
    return lab.cylinder((2, 0, 4), (radius, radius, 8), material)


PINS = [lab.cylinder((x, 0, 0), (1, 1, 8), lab.STEEL) for x in (-2, 4)]


@pytest.mark.parametrize(
    ("solids", "is_cut_off"),
    [
        ([block(lab.FOAM), post(lab.PLASTIC)], False),
        ([block(lab.FOAM, top=16), post(lab.STEEL)], False),
        ([block(lab.PLASTIC), post(lab.ALUMINUM)], False),
        ([block(lab.PLASTIC), post(lab.STEEL)], False),
        ([block(lab.PLASTIC), post(lab.PLASTIC)], True),
        ([block(lab.PLASTIC), post(lab.PLASTIC), *PINS], True),
        ([block(lab.ALUMINUM), post(lab.ALUMINUM), *PINS], True),
        ([block(lab.STEEL, 17), post(lab.STEEL, 4)], True),
        ([lab.cylinder((0, 0, 0), (18, 3, 5), lab.ALUMINUM, turn_deg=45)], True),
        ([lab.cylinder((0, 0, 0), (50, 50, 30), lab.PLASTIC)], True),
    ],
    ids=[
        "plastic on foam",
        "steel in foam",
        "aluminum on plastic",
        "steel on plastic",
        "plastic flange",
        "plastic flange and pins",
        "aluminum flange and pins",
        "steel flange",
        "ends of a bar",
        "interior",
    ],
)
def test_a_part_that_is_cut_off_is_a_doubt_and_a_fixture_is_none(solids, is_cut_off):
    assert ("truncated" in doubts(line_integrals(solids), SETUP.geometry())) == is_cut_off


def test_a_tube_about_the_whole_field_is_no_doubt():
    tube = [lab.cylinder((0, 0, 0), (radius, radius, 50), lab.PLASTIC, sign) for radius, sign in ((45, 1), (38, -1))]
    assert not doubts(line_integrals([*tube, post(lab.ALUMINUM)]), SETUP.geometry())


@pytest.mark.parametrize(("radius", "expected"), [(40, []), (70, ["truncated"])])
def test_an_offset_scan_may_cut_the_part_near_the_axis(radius, expected):
    geometry = beads.scanner(angles=np.r_[0:360:3], rows=2, center=10)
    assert list(doubts(beads.project(geometry, [((1, 0, 0), radius)]), geometry)) == expected
