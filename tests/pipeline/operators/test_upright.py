"""Tilted detectors on the kernels for upright ones, against analytic balls."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import beads
import tomoloom
from tomoloom.operators import fbp, projector_for
from tomoloom.operators.cpu.oblique import Oblique
from tomoloom.operators.cpu.warp import Tilted
from tomoloom.testing import dot_test
from trajectories import as_vectors, built, project, tilted

FEW_ANGLES = [0, 17, 45, 90, 133, 225.5, 301]
TILTS = {
    "slight": lambda scan: tilted(scan, 0.3, 0.2),
    "all three": lambda scan: tilted(scan, -4, 3, 6),
    "far": lambda scan: tilted(scan, 30, 10),
    "upside down": lambda scan: tilted(scan, 181),
    "laminography": lambda scan: scan.inclined(0.4),
}


@pytest.mark.parametrize("beam", ["parallel", "cone"])
@pytest.mark.parametrize("tilt", TILTS.values(), ids=TILTS)
def test_projections_match_analytic_spheres(beam, tilt):
    geometry = tilt(built(beam, FEW_ANGLES, center=30.3))
    operator = projector_for(geometry, "cpu")
    found = operator(beads.voxels(geometry.grid.axes))
    expected = project(geometry)
    assert isinstance(operator._kernels, Tilted)
    assert beads.error(found, expected) < 0.05
    np.testing.assert_allclose(found.sum(axis=(1, 2)), expected.sum(axis=(1, 2)), rtol=0.02)
    assert dot_test(operator) < 1e-5


@settings(max_examples=25)
@given(
    st.sampled_from(["parallel", "cone"]),
    st.tuples(st.floats(1, 30), st.floats(-20, 20), st.floats(-20, 20)),
    st.tuples(st.integers(1, 40), st.integers(1, 50)),
    st.lists(st.integers(1, 30), min_size=3, max_size=3),
    st.sampled_from([0.4, 1.0, 2.5]),
)
def test_the_adjoint_is_exact_for_any_tilt(beam, degrees, detector, shape, voxel):
    geometry = tilted(built(beam, FEW_ANGLES[:3], *detector, grid={"shape": shape, "voxel_mm": voxel}), *degrees)
    operator = projector_for(geometry, "cpu")
    random = np.random.default_rng(0)
    image = random.standard_normal(operator.image_shape)
    data = random.standard_normal(operator.data_shape)
    forward = operator(image)
    assert abs(np.vdot(forward, data) - np.vdot(image, operator.adjoint(data))) < 1e-5 * (np.linalg.norm(forward) + 0.3)


def test_steep_rays_are_taken_one_by_one():
    assert isinstance(projector_for(built("cone", FEW_ANGLES).inclined(1.0), "cpu")._kernels, Oblique)


def test_it_has_a_form_without_negative_weights():
    operator = projector_for(tilted(built("cone", FEW_ANGLES), 3, 2), "cpu").without_negative_weights()
    point = np.zeros(operator.image_shape)
    point[9, 20, 40] = 1
    assert operator(point).min() >= 0
    assert operator.subset(np.arange(2))(point).min() >= 0
    assert dot_test(operator) < 1e-5


@pytest.mark.slow
@pytest.mark.parametrize("stage", [{"sirt": {"iterations": 100}}, {"mlem": {"iterations": 40}}], ids=["sirt", "mlem"])
def test_methods_that_divide_by_the_weights_converge(stage, tmp_path):
    """The grid's shadow ends on the detector, where cubic weights would sum to about zero."""
    upright = built("cone", np.arange(0, 360, 6), grid={"shape": [26, 40, 40]})
    noise = np.random.default_rng(0).normal(0, 1e-3, upright.shape).astype(np.float32)

    def error(name, geometry):
        image = beads.run(tmp_path / name, project(geometry) + noise, as_vectors(geometry), stage).image
        return beads.error(image, beads.voxels(geometry.grid.axes))

    assert error("tilted", tilted(upright, 3, 2)) < 1.2 * error("upright", upright)


@pytest.mark.parametrize(("beam", "degrees"), [("cone", (3, -2, 4)), ("parallel", (-3, 0, 0))])
def test_fbp_gives_the_beads(beam, degrees, tmp_path):
    geometry = tilted(built(beam, np.arange(0, 360, 4), rows=26, columns=48, center=22.8), *degrees)
    beads.check(beads.run(tmp_path, project(geometry), as_vectors(geometry), "fbp").image, voxels_off=0.05)


@pytest.mark.slow
@pytest.mark.parametrize(
    "scan",
    [
        lambda: tilted(built("cone", np.arange(0, 205, 1.5)), 2, 1),
        lambda: tilted(built("cone", np.arange(0, 360, 1.5), columns=36, center=6.3), 2, 1),
        lambda: tilted(built("cone"), 182),
        lambda: built("cone").inclined(np.radians(2)),
    ],
    ids=["short scan", "offset", "upside down", "leaning axis"],
)
def test_fdk_gives_the_beads_of_other_scans(scan, tmp_path):
    geometry = scan()
    beads.check(beads.run(tmp_path, project(geometry), as_vectors(geometry), "fbp").image)


@pytest.mark.parametrize("beam", [pytest.param("parallel", marks=pytest.mark.slow), "cone"])
def test_slabs_of_fbp_add_up_to_the_whole(beam):
    geometry = tilted(built(beam, np.arange(0, 360, 20)), 5, 3)
    data = np.random.default_rng(0).standard_normal(geometry.shape, np.float32)
    whole = fbp(data, geometry)
    slabs = [fbp(data, geometry, slices=slice(*ends)) for ends in ((0, 3), (3, 20), (20, None))]
    np.testing.assert_allclose(np.concatenate(slabs), whole, atol=1e-4 * np.abs(whole).max())


def test_fbp_refuses_a_large_tilt():
    geometry = tilted(built("cone"), 15)
    with pytest.raises(tomoloom.InputError, match="within 10 degrees of upright"):
        fbp(np.zeros(geometry.shape), geometry)
