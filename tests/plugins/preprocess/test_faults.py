"""The faults that `normalize` doubts, and the sound scans that resemble them."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import beads
import lab
import tomoloom
from tomoloom import InputError, Tally, data_template
from tomoloom.testing import block_test, scene_of
from tomoloom_plugins.preprocess.normalize import Normalize

SETUP = lab.Setup(columns=48, rows=32, views=72)


@cache
def transmission(density=1, scatter=0.02):
    part = lab.random_part(np.random.default_rng(0), SETUP, form=lab.bracket, material=lab.ALUMINUM, fixture=None)
    return lab.transmission(part, replace(SETUP, scatter=scatter), density)


def counts_and_flat(passed=None, photons=SETUP.photons, full_scale=65535):
    passed = transmission() if passed is None else passed
    return lab.counts_of(passed, replace(SETUP, photons=photons), np.random.default_rng(1), full_scale)


def doubts_of_counts(counts, flat):
    return lab.doubts_in(lab.after(lab.scene_of_counts(counts, flat, SETUP.geometry()), "normalize"))


def line_integrals(counts, flat):
    return -np.log(np.maximum(counts - float(lab.DARK), 0.5) / (flat - lab.DARK)).astype(np.float32)


def doubts_of_line_integrals(data, geometry=None, **more):
    return lab.doubts_in(lab.after(scene_of(data=data, geometry=geometry or SETUP.geometry(), **more), "normalize"))


@pytest.fixture(params=["counts", "line_integrals"])
def doubts(request):
    if request.param == "counts":
        return doubts_of_counts
    return lambda counts, flat: doubts_of_line_integrals(line_integrals(counts, flat))


@pytest.mark.parametrize("photons", [300, 30_000])
def test_a_sound_scan_is_not_doubted(doubts, photons):
    assert not doubts(*counts_and_flat(photons=photons))


@given(start=st.integers(0, 40), count=st.integers(1, 30), beam=st.floats(0, 0.6))
def test_dark_views_are_named(start, count, beam):
    passed = transmission().copy()
    passed[start : start + count] *= beam
    scene = lab.scene_of_counts(*counts_and_flat(passed), SETUP.geometry())
    found = lab.doubts_in(lab.after(scene, Normalize(leave_out=False)))
    assert list(found) == ["dark_views"]
    assert f"{count} of the 72 views ({start}" in found["dark_views"]


def test_dark_line_integrals_are_named():
    data = line_integrals(*counts_and_flat())
    data[[3, 40, 41, 42]] = 9
    assert "4 of the 72 views (3, 40 to 42)" in doubts_of_line_integrals(data)["dark_views"]


def test_flats_among_the_views_are_blank(doubts):
    passed = transmission().copy()
    passed[:12] = 1
    found = doubts(*counts_and_flat(passed))
    assert list(found) == ["blank_views"]
    assert "(0 to 11)" in found["blank_views"]


def test_a_stage_that_stands_still_repeats_a_view(doubts):
    passed = transmission().copy()
    passed[30:] = passed[29]
    found = doubts(*counts_and_flat(passed))
    assert list(found) == ["repeated_views"]
    assert "(30 to 71)" in found["repeated_views"]


def test_a_round_part_that_stands_still_is_told_by_its_pores():
    geometry = beads.scanner(angles=np.r_[0:180:2], rows=16)
    data = beads.project(geometry, [((0, 0, 0), 20)]) - beads.project(geometry, [((8, 3, 0), 3), ((-4, 9, 1), 2)])
    data[55:] = data[55]
    data += np.random.default_rng(0).normal(0, 0.004, data.shape)
    assert list(doubts_of_line_integrals(data, tomoloom.projector(geometry).geometry)) == ["repeated_views"]


@pytest.mark.parametrize("noise", [0, 0.002])
@pytest.mark.parametrize(("center", "radius", "pore_x"), [(20, 40, 35), (31.5, 60, 50)], ids=["offset", "interior"])
def test_a_round_part_whose_pore_leaves_the_detector_has_turned(center, radius, pore_x, noise):
    geometry = beads.scanner(angles=np.r_[0:360:2], rows=8, center=center)
    data = beads.project(geometry, [((0, 0, 0), radius)]) - beads.project(geometry, [((pore_x, 0, 0), 3)])
    data += np.random.default_rng(0).normal(0, noise, data.shape)
    assert not doubts_of_line_integrals(data, tomoloom.projector(geometry).geometry)


def test_a_round_part_that_shakes_repeats_no_view():
    geometry = beads.scanner(angles=np.r_[0:180:2], rows=2, columns=48)
    built = tomoloom.projector(geometry).geometry
    for seed in range(20):
        shifts = np.random.default_rng(seed).normal(0, 1, (90, 1, 1))
        chords = 2 * np.sqrt(np.maximum(15**2 - (np.arange(48) - 23.5 - shifts) ** 2, 0))
        assert not doubts_of_line_integrals(np.float32(0.05 * chords).repeat(2, axis=1), built)


def test_one_frame_for_the_whole_scan_is_repeated(doubts):
    counts, flat = counts_and_flat()
    counts[:] = counts[0]
    assert list(doubts(counts, flat)) == ["repeated_views"]


@pytest.mark.parametrize(("passing", "name"), [(0, "dark_views"), (1, "blank_views")])
def test_a_fault_in_nearly_all_views(passing, name, doubts):
    passed = transmission().copy()
    passed[4:] = passing
    found = doubts(*counts_and_flat(passed))
    assert list(found) == [name]
    assert "(4 to 71)" in found[name]


def test_a_scan_of_nothing_is_blank(doubts):
    assert list(doubts(*counts_and_flat(np.ones_like(transmission())))) == ["blank_views"]


@pytest.mark.parametrize(("attenuation", "names"), [(0.09, []), (0.8, ["starved"])])
def test_scatter_does_not_hide_a_starved_beam(attenuation, names):
    chords = 2 * np.sqrt(np.maximum(20**2 - (np.arange(SETUP.columns) - 23.5) ** 2, 0))
    passed = 0.01 + 0.99 * np.exp(-attenuation * chords)
    assert list(doubts_of_counts(*counts_and_flat(np.broadcast_to(passed, transmission().shape)))) == names


def test_frames_that_are_saved_twice_are_repeated(doubts):
    counts, flat = counts_and_flat()
    counts[1::4] = counts[0::4]
    assert list(doubts(counts, flat)) == ["repeated_views"]


def test_views_that_the_geometry_repeats_are_sound():
    geometry = beads.scanner(angles=np.repeat(np.arange(0, 180, 3), 2))
    assert not doubts_of_line_integrals(beads.project(geometry), tomoloom.projector(geometry).geometry)


def test_a_bead_that_leaves_an_offset_detector_is_not_blank():
    geometry = beads.scanner(angles=np.arange(0, 360, 2), center=5)
    data = beads.project(geometry, [((25, 0, 0), 8)])
    assert not data[90].any()
    assert not doubts_of_line_integrals(data, tomoloom.projector(geometry).geometry)


@pytest.mark.parametrize("full_scale", [1023, 4095, 65535, 50_000])
@pytest.mark.parametrize("overexposure", [1.1, 2])
def test_a_saturated_detector(full_scale, overexposure):
    counts, flat = counts_and_flat(photons=overexposure * full_scale, full_scale=full_scale)
    assert list(doubts_of_counts(counts, flat)) == ["saturated"]


@pytest.mark.parametrize("overexposure", [1.1, 2])
def test_saturation_shows_in_line_integrals(overexposure):
    counts, flat = counts_and_flat(photons=overexposure * 16383, full_scale=16383)
    assert list(doubts_of_line_integrals(line_integrals(counts, flat))) == ["saturated"]


def test_line_integrals_without_negative_values_are_not_saturated():
    assert not doubts_of_line_integrals(np.maximum(line_integrals(*counts_and_flat()), 0))


@pytest.mark.parametrize("beam", ["parallel", "cone"])
def test_a_simulated_texture_in_perfect_air_is_not_saturation(beam):
    projector = tomoloom.projector(beads.scanner(beam, np.r_[0:360:6], rows=24, columns=48))
    image = np.zeros(projector.image_shape, np.float32)
    image[4:20, 12:36, 12:36] = 0.05 * np.random.default_rng(0).integers(2, size=(16, 24, 24))
    assert not doubts_of_line_integrals(projector(image), projector.geometry)


def test_air_that_only_touches_the_full_scale_is_not_saturated():
    assert not doubts_of_counts(*counts_and_flat(photons=65_000))


@pytest.mark.parametrize("unit", [1, 1000])
def test_a_simulation_without_noise_is_not_doubted_in_any_unit(unit):
    geometry = beads.scanner()
    assert not doubts_of_line_integrals(unit * beads.project(geometry), tomoloom.projector(geometry).geometry)


@pytest.mark.parametrize("spheres", [beads.BEADS, [((0, 0, 0), 13), ((4, 2, 0), 2)]], ids=["beads", "round"])
def test_counts_without_noise_are_not_saturated(spheres):
    geometry = beads.scanner()
    counts = np.uint16(lab.DARK + 50_000 * np.exp(-beads.project(geometry, spheres)))
    flat = np.full(counts.shape[1:], lab.DARK + 50_000, np.float32)
    scene = lab.scene_of_counts(counts, flat, tomoloom.projector(geometry).geometry)
    assert not lab.doubts_in(lab.after(scene, "normalize"))


def test_a_starved_beam(doubts):
    passed = transmission(density=20, scatter=0)
    assert np.mean(SETUP.photons * passed < 3) > 0.02
    assert list(doubts(*counts_and_flat(passed))) == ["starved"]


def test_a_thick_part_that_some_photons_cross_is_not_starved(doubts):
    passed = transmission(density=6, scatter=0)
    assert passed.min() < 0.02
    assert not doubts(*counts_and_flat(passed))


def test_line_integrals_that_end_at_a_ceiling_are_starved():
    data = -np.log(transmission(density=20, scatter=0))
    assert list(doubts_of_line_integrals(np.minimum(data, 6))) == ["starved"]


@pytest.mark.parametrize(
    ("lost", "expected"),
    [
        (np.s_[::9, 7, 20], []),
        (np.s_[11], ["not_finite"]),
        (np.s_[:, 9], ["not_finite"]),
        (np.s_[:, ::3, ::5], ["not_finite"]),
    ],
    ids=["a few pixels", "a view", "a row", "many pixels"],
)
@pytest.mark.parametrize("quantity", ["counts", "line_integrals"])
def test_values_that_are_not_finite(lost, expected, quantity):
    counts, flat = counts_and_flat()
    data = counts.astype(np.float32) if quantity == "counts" else line_integrals(counts, flat)
    data[lost] = np.nan
    if quantity == "counts":
        assert list(doubts_of_counts(data, flat)) == expected
    else:
        assert list(doubts_of_line_integrals(data, values_not_finite=Tally(1))) == expected


def test_the_doubts_do_not_depend_on_the_blocks():
    passed = transmission(density=20, scatter=0).copy()
    passed[20:23] = 0
    scene = lab.scene_of_counts(*counts_and_flat(passed), SETUP.geometry())
    assert lab.doubts_in(lab.after(scene, "normalize")).keys() == {"dark_views", "starved"}
    assert block_test(Normalize(), scene) > 7


def test_find_center_names_the_fault_that_stops_it():
    passed = transmission().copy()
    passed[10:55] = 0
    scene = lab.scene_of_counts(*counts_and_flat(passed), SETUP.geometry())
    with pytest.raises(InputError, match=r"cannot tell where the axis is.*45 of the 72 views \(10 to 54\)"):
        lab.after(scene, "normalize", "find_center")


def test_transmission_is_judged_too():
    counts, flat = counts_and_flat(photons=90_000)
    data = data_template(SETUP.geometry(), "transmission").copy(data=counts / flat)
    assert list(lab.doubts_in(lab.after(scene_of(data=data, geometry=SETUP.geometry()), "normalize"))) == ["saturated"]
