from dataclasses import replace

import numpy as np

import tube
from tomoloom_plugins.preprocess.correct.coarse import CoarseScan
from tomoloom_plugins.preprocess.correct.starved_rays import StarvedRays
from tomoloom_plugins.preprocess.projections import Projections

DIM = tube.Bench(rows=8, beam="parallel", kv=110, is_monochromatic=True, photons=2000)
SOLIDS = tube.pinned("plastic", radius=0.16)


def whole(data):
    return Projections(DIM.geometry, lambda views, rows: data[views, rows])


def pooled(data):
    return StarvedRays.fitted(CoarseScan.of(whole(data))).on_whole(whole(data))


def test_starved_rays_come_nearer_to_the_truth():
    data = DIM.line_integrals(SOLIDS)
    truth = replace(DIM, photons=None).line_integrals(SOLIDS)
    assert np.linalg.norm(pooled(data)[:, :] - truth) < 0.7 * np.linalg.norm(data - truth)


def test_other_rays_stay_as_they_are():
    data = DIM.line_integrals(SOLIDS)
    np.testing.assert_array_equal(pooled(data)[:, :][data < 3], data[data < 3])


def test_some_rows_are_as_in_the_whole():
    scan = pooled(DIM.line_integrals(SOLIDS))
    np.testing.assert_array_equal(scan[:, 3:5], scan[:, :][:, 3:5])


def test_a_bright_scan_needs_nothing():
    assert StarvedRays.fitted(CoarseScan.of(whole(replace(DIM, photons=1e6).line_integrals(SOLIDS)))) is None


def test_noise_that_is_not_of_photons_is_left():
    data = 2 * replace(DIM, photons=None).line_integrals(SOLIDS)
    data += np.random.default_rng(0).normal(0, 0.05, data.shape)
    assert StarvedRays.fitted(CoarseScan.of(whole(data))) is None
