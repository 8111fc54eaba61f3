"""Hierarchical back-projection, against analytic balls and the direct method."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

import beads
import tomoloom
from tomoloom.operators import fbp
from tomoloom.operators.analytic.plan import Plan
from trajectories import attenuations, built, project, tilted

TURN = np.arange(0, 360, 1.0)
BALLS = [((0.0, 0.0, 6.0), 7.0), ((-30.0, 21.0, -5.0), 6.0), ((17.0, -33.0, 4.0), 6.0)]


def lab_scan(angles=None, **more):
    angles = np.arange(0, 360, 0.3) if angles is None else angles
    return built("cone", angles, **{"rows": 400, "columns": 1000, "source_to_axis_mm": 2000.0} | more)


def small_scan(angles=TURN, **more):
    return built("cone", angles, **{"rows": 32, "columns": 100, "source_to_axis_mm": 280.0} | more)


def test_a_lab_scan_is_back_projected_hierarchically_in_every_slab():
    plan = Plan.of(lab_scan())
    assert plan.hierarchy
    assert plan.slab(slice(0, 1)).hierarchy is plan.hierarchy


def wobbling():
    scan = lab_scan()
    return replace(scan, source=scan.source * (1 + 0.01 * np.cos(3 * scan.angles))[:, None])


@pytest.mark.parametrize(
    "scan",
    [
        small_scan,
        wobbling,
        lambda: lab_scan(np.arange(0, 360, 2)),
        lambda: lab_scan(np.random.default_rng(0).permutation(np.arange(0, 360, 0.3))),
        lambda: lab_scan(grid={"voxel_mm": 2.0}),
        lambda: lab_scan(source_to_axis_mm=800.0),
    ],
    ids=["small", "wobbling", "few views", "shuffled", "coarse voxels", "near the source"],
)
def test_other_scans_are_back_projected_directly(scan):
    assert not Plan.of(scan()).hierarchy


def test_a_gpu_or_the_user_keeps_the_direct_method():
    assert not Plan.of(lab_scan(), backend="astra").hierarchy
    assert not Plan.of(lab_scan(), "direct").hierarchy


def test_asking_for_it_where_it_does_not_suit_is_refused():
    with pytest.raises(tomoloom.InputError, match="method hierarchical needs a cone beam"):
        Plan.of(built("parallel"), "hierarchical")


def jittered():
    """Some scanners shift the detector between views, against rings."""
    scan = small_scan(rows=36, columns=108)
    across, up = np.random.default_rng(0).uniform(-2, 2, (2, len(TURN), 1))
    return replace(scan, detector=scan.detector + across * scan.u + up * scan.v)


SCANS = {
    "plain": small_scan,
    "short, backward": lambda: small_scan(np.arange(30, -190, -1.0), columns=101),
    "offset": lambda: small_scan(columns=64, center=13.3),
    "uneven angles": lambda: small_scan(np.r_[0:90:0.5, 90:400:1.3]),
    "raised source": lambda: small_scan(center_row=27.0),
    "oblong voxels": lambda: small_scan(source_to_axis_mm=330.0, grid={"voxel_mm": [0.7, 1.2, 0.8]}),
    "jittered": jittered,
    "tilted": lambda: tilted(small_scan(rows=36), 2, -1, 3),
    "helix": lambda: small_scan(np.arange(0, 900, 1.5), rows=20, helix_pitch_mm=-20.0),
}


@pytest.mark.slow
@pytest.mark.parametrize("scan", SCANS.values(), ids=SCANS)
def test_it_gives_the_balls_as_the_direct_method_does(scan):
    geometry = scan()
    data = project(geometry, BALLS)
    image = fbp(data, geometry, method="hierarchical")
    direct = fbp(data, geometry, method="direct")
    truth = beads.voxels(geometry.grid.axes, BALLS)
    np.testing.assert_allclose(attenuations(image, geometry.grid, BALLS), 1, atol=0.02)
    assert (image - direct).std() < 0.005 * beads.MU
    assert beads.error(image, truth) < 1.05 * beads.error(direct, truth)


@pytest.mark.slow
@pytest.mark.parametrize("filter", ["ramp", "shepp-logan"])
def test_it_passes_no_more_noise(filter):
    geometry = small_scan(rows=100, grid={"shape": [16, 100, 100], "center_mm": [30, 0, 0]})
    noise = np.random.default_rng(0).standard_normal(geometry.shape, np.float32)
    assert (
        fbp(noise, geometry, filter, method="hierarchical").std() <= fbp(noise, geometry, filter, method="direct").std()
    )


@pytest.mark.slow
@settings(max_examples=12, phases=[Phase.generate])
@given(
    st.tuples(st.integers(1, 50), st.integers(1, 90), st.integers(1, 90)),
    st.tuples(st.floats(-80, 80), st.floats(-9, 9), st.floats(-9, 9)),
    st.sampled_from([0.5, 1.0, 1.25]),
    st.integers(5, 20),
)
def test_any_grid_gives_the_direct_image_in_slabs_of_any_thickness(shape, center, voxel, thickness):
    grid = {"shape": shape, "center_mm": center, "voxel_mm": voxel}
    geometry = small_scan(np.arange(0, 360, 9.0), rows=200, columns=70, source_to_axis_mm=330.0, grid=grid)
    rough = np.random.default_rng(0).standard_normal(geometry.shape, np.float32)
    whole = fbp(rough, geometry, method="hierarchical")
    starts = range(0, shape[0], thickness)
    slabs = [fbp(rough, geometry, method="hierarchical", slices=slice(start, start + thickness)) for start in starts]
    np.testing.assert_allclose(np.concatenate(slabs), whole, atol=1e-5 * np.abs(whole).max())

    smooth = gaussian_filter(rough[:1], (0, 4, 3)).repeat(len(rough), axis=0) * np.hanning(geometry.columns)
    direct = fbp(smooth, geometry, method="direct")
    np.testing.assert_allclose(fbp(smooth, geometry, method="hierarchical"), direct, atol=0.01 * np.abs(smooth).max())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["plain", "tilted", "helix"])
def test_slabs_and_threads_do_not_change_the_image(name, monkeypatch):
    geometry = SCANS[name]()
    data = np.random.default_rng(0).standard_normal(geometry.shape, np.float32)
    whole = fbp(data, geometry, method="hierarchical")
    slabs = [fbp(data, geometry, method="hierarchical", slices=slice(*ends)) for ends in ((0, 7), (7, 20), (20, None))]
    np.testing.assert_allclose(np.concatenate(slabs), whole, atol=1e-4 * np.abs(whole).max())
    monkeypatch.setattr("tomoloom.base.threads.thread_count", lambda: 1)
    np.testing.assert_array_equal(fbp(data, geometry, method="hierarchical"), whole)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["direct", "hierarchical"])
@pytest.mark.parametrize("name", ["plain", "tilted", "helix"])
def test_the_memory_stays_within_the_forecast(name, method):
    geometry = {
        "plain": small_scan(rows=96, columns=256, source_to_axis_mm=500.0),
        "tilted": tilted(small_scan(rows=96, columns=256, source_to_axis_mm=500.0), 5, 1),
        "helix": small_scan(np.arange(0, 720, 2.0), rows=96, columns=256, source_to_axis_mm=500.0, helix_pitch_mm=90.0),
    }[name]
    slices = slice(32, 96)

    def read(views, rows):
        return np.ones((views.stop - views.start, rows.stop - rows.start, geometry.columns), np.float32)

    fbp(read, geometry, method=method, slices=slice(64, 65))  # loads the kernels
    tracemalloc.start()
    fbp(read, geometry, method=method, slices=slices)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.1 * Plan.of(geometry, method).slab(slices).peak_bytes()
