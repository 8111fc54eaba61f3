"""The fit of a beam, on scans whose spectrum and scatter have other forms than its model."""

from dataclasses import replace

import numpy as np
import pytest

import tube
from tomoloom.inversion import fit_beam
from tomoloom.operators import mean_of_groups
from tube import Bench, ball, rod

SLICE = Bench(rows=1, beam="fan", photons=1e6)
BAR = [rod("steel", 0.05, 0, 0.75, 1)]


def corrected(bench, solids):
    data = bench.line_integrals(solids)
    return data, fit_beam(data, bench.geometry).corrected(data, bench.geometry)


def shading_left(bench, solids):
    before, after = (tube.shading(bench, solids, data) for data in corrected(bench, solids))
    return after / before


@pytest.mark.parametrize("form", tube.SCATTER_FORMS)
def test_cupping_in_steel_goes_with_any_scatter(form):
    assert shading_left(replace(SLICE, kv=200, scatter=0.015, scatter_form=form), BAR) < 0.15


@pytest.mark.parametrize("host", ["plastic", "aluminum"])
def test_streaks_between_pins_go(host):
    assert shading_left(replace(SLICE, columns=160, scatter=0.005), tube.pinned(host)) < 0.15


def test_two_materials_side_by_side_both_become_even():
    solids = [rod("aluminum", -0.4, 0, 0.42, 1), rod("steel", 0.45, 0, 0.36, 1)]
    assert shading_left(SLICE, solids) < 0.33
    assert shading_left(SLICE, solids[::-1]) < 0.33


@pytest.mark.slow
def test_a_cone_beam_with_pins_that_end():
    assert shading_left(Bench(rows=48, scatter=0.01), tube.pinned("aluminum", half_height=0.25)) < 0.25


def test_a_pore_between_pins_has_its_full_contrast():
    sound = tube.pinned("aluminum")
    porous = [*sound, ball("aluminum", (0, 0, 0), 0.06, share=-1)]
    bench = replace(SLICE, columns=160, scatter=0.005)
    _, data = corrected(bench, porous)
    assert tube.contrast(bench, sound, porous, data) == pytest.approx(1, abs=0.05)


def test_a_porous_core_is_not_filled():
    porous = [*BAR, rod("steel", 0.05, 0, 0.25, 1, share=-0.1)]
    bench = replace(SLICE, kv=220, copper_mm=1, width_mm=25, scatter=0.01)
    _, data = corrected(bench, porous)
    assert tube.contrast(bench, BAR, porous, data) > 0.85


@pytest.mark.parametrize("name", tube.UNEVEN_PARTS)
def test_a_clean_scan_is_left_alone(name):
    assert fit_beam(SLICE.clean.line_integrals(tube.UNEVEN_PARTS[name]), SLICE.geometry) is None


def test_a_part_that_is_cut_off_is_left_alone():
    assert fit_beam(SLICE.line_integrals([rod("aluminum", 0, 0, 1.3, 1)]), SLICE.geometry) is None


def test_an_empty_scan_is_left_alone():
    assert fit_beam(np.zeros(SLICE.geometry.shape, np.float32), SLICE.geometry) is None


def test_a_model_from_a_coarse_scan_suits_the_full_one():
    bench = replace(SLICE, columns=288)
    solids = tube.pinned("aluminum")
    data = bench.line_integrals(solids)
    coarse = bench.geometry.views(slice(None, None, 3)).binned(1, 3).coarsened(1, 3)
    model = fit_beam(mean_of_groups(data[::3], 1, 3), coarse, (lambda views, rows: data[views, rows], bench.geometry))
    assert model.others_voxel_mm[2] == pytest.approx(bench.geometry.grid.voxel_mm[2])
    assert tube.shading(bench, solids, model.corrected(data, bench.geometry)) < 0.1 * tube.shading(bench, solids, data)


def test_a_shadow_of_mostly_scatter_is_doubted():
    bench = replace(SLICE, kv=140, scatter=0.015, scatter_form="from the room")
    assert "mostly_scatter" in fit_beam(bench.line_integrals(BAR), bench.geometry).doubts()
