"""The CPU projectors, against analytic spheres, ASTRA, the textbook method and their own adjoints."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation

import beads
import tomoloom
from tomoloom.operators.backend import projector_for
from tomoloom.operators.cpu.oblique import Oblique
from tomoloom.testing import dot_test

BEAMS = ["parallel", "fan", "cone"]
SHAPES = {
    "plain": {},
    "off-center": {"center": 27.3, "columns": 61},
    "oblong pixels": {"pixel": (0.6, 1.0), "rows": 60},
    "fine voxels": {"grid": {"voxel_mm": 0.5}},
    "uneven voxels": {"grid": {"voxel_mm": [0.8, 1.0, 0.7], "shape": [33, 50, 71]}},
    "fine pixels": {"pixel": 0.28, "rows": 90, "columns": 160, "grid": {"voxel_mm": 0.7}},
}


@pytest.mark.parametrize("beam", BEAMS)
@pytest.mark.parametrize(
    "shape",
    [pytest.param(SHAPES[name], id=name, marks=[pytest.mark.slow] if "pixels" in name else []) for name in SHAPES],
)
def test_projections_match_analytic_spheres(beam, shape):
    geometry = beads.scanner(beam, [0, 17, 45, 90, 133, 180, 225.5, 301], **shape)
    operator = tomoloom.projector(geometry, "cpu")
    found = operator(beads.voxels(operator.geometry.grid.axes))
    expected = beads.project(geometry)
    assert found.dtype == np.float32
    assert beads.error(found, expected) < 0.05
    np.testing.assert_allclose(found.sum(axis=(1, 2)), expected.sum(axis=(1, 2)), rtol=0.02)
    assert dot_test(operator) < 1e-5


@st.composite
def geometries(draw):
    sizes = st.sampled_from([0.3, 0.7, 1.0, 1.3, 2.5])
    columns = draw(st.integers(1, 70))
    geometry = beads.scanner(
        draw(st.sampled_from(BEAMS)),
        draw(st.lists(st.integers(-48, 48).map(lambda step: 7.5 * step), min_size=3, max_size=7, unique=True)),
        rows=draw(st.sampled_from([1, 2, 7, 16, 37])),
        columns=columns,
        pixel=(draw(sizes), draw(sizes)),
        center=draw(st.floats(0, 1)) * (columns - 1),
        grid={
            "shape": draw(st.lists(st.integers(1, 40), min_size=3, max_size=3)),
            "voxel_mm": [draw(sizes) for _ in "zyx"],
        },
    )
    if geometry["beam"] != "parallel":
        geometry["source_to_axis_mm"] = draw(st.sampled_from([85.0, 200.0, 390.0]))
    return geometry


@pytest.mark.slow
@settings(max_examples=150)
@given(geometries())
def test_the_adjoint_is_exact_for_any_geometry(geometry):
    operator = tomoloom.projector(geometry, "cpu")
    random = np.random.default_rng(0)
    image = random.standard_normal(operator.image_shape)
    data = random.standard_normal(operator.data_shape)
    forward = operator(image)
    back = operator.adjoint(data)
    # A grid that grazes a ray gives it almost no weight, so errors are measured against a whole voxel's too.
    scale = np.linalg.norm(forward) + 0.3
    assert abs(np.vdot(forward, data) - np.vdot(image, back)) < 1e-5 * scale


@pytest.mark.slow
@pytest.mark.parametrize("beam", BEAMS)
def test_signed_data_on_a_narrow_or_a_very_wide_detector(beam):
    narrow = beads.scanner(beam, rows=9, columns=11, grid={"shape": [30, 64, 64]})
    assert dot_test(tomoloom.projector(narrow, "cpu")) < 1e-5
    wide = beads.scanner(beam, [3, 50, 97], rows=2, columns=1500, pixel=0.05)
    assert dot_test(tomoloom.projector(wide, "cpu")) < 1e-5


@pytest.mark.slow
@pytest.mark.parametrize("depth", [1, 4, 5, 23, 90])
def test_every_batch_width_matches_astras_joseph_projector(depth):
    astra = pytest.importorskip("astra")
    angles = np.arange(0.5, 360, 7)
    operator = tomoloom.projector(beads.scanner(angles=angles, rows=depth, columns=45), "cpu")
    image = np.random.default_rng(0).random(operator.image_shape, np.float32)
    scan = astra.create_proj_geom("parallel", 1, 45, np.radians(angles))
    projector = astra.create_projector("linear", scan, astra.create_vol_geom(45, 45))
    found = operator(image)
    for z in {0, depth // 2, depth - 1}:
        assert beads.error(found[:, z], astra.create_sino(image[z, ::-1].copy(), projector)[1]) < 1e-4


def plain_joseph(geometry, image):
    """The textbook method, ray by ray, with SciPy's interpolation."""
    data = np.zeros(geometry.shape)
    voxel = np.array(geometry.grid.voxel_mm[::-1])
    for view, row, column in np.ndindex(data.shape):
        pixel = geometry.corner[view] + row * geometry.v[view] + column * geometry.u[view]
        toward_source = geometry.source[view] - pixel if geometry.beam == "cone" else geometry.source[view]
        ray = toward_source / voxel
        point = (pixel - geometry.grid.corners[0]) / voxel
        main = np.abs(ray).argmax()
        ray /= ray[main]
        points = point + np.outer(np.arange(image.shape[2 - main]) - point[main], ray)
        values = map_coordinates(image, points.T[::-1], order=1, mode="grid-constant")
        data[view, row, column] = values.sum() * np.linalg.norm(ray * voxel)
    return data


@pytest.mark.slow
@settings(max_examples=12)
@given(st.sampled_from(["parallel", "cone"]), st.integers(0, 10**6), st.sampled_from([(7, 9, 11), (1, 110, 5)]))
def test_tumbling_wide_beams_match_the_textbook_method(beam, seed, shape):
    turns = Rotation.random(8, random_state=seed)
    vectors = np.hstack([turns.apply(vector) for vector in ([3, -75, 1], [0, 20, 0], [7, 0, 0], [0, 1, 9])])
    grid = {"shape": list(shape), "voxel_mm": (np.array([9, 50, 30]) / shape).tolist()}
    operator = tomoloom.projector(
        {"beam": beam, "vectors": vectors.tolist(), "detector": {"rows": 7, "columns": 9}, "grid": grid}, "cpu"
    )
    image = np.random.default_rng(seed).random(shape)
    found = Oblique(operator.geometry).forward(image.astype(np.float32))
    assert beads.error(found, plain_joseph(operator.geometry, image)) < 1e-5
    assert dot_test(operator) < 1e-5


def test_a_wide_cone_stays_accurate_far_from_its_plane():
    geometry = beads.scanner("cone", [10, 45, 200], rows=128) | {
        "source_to_axis_mm": 90.0,
        "source_to_detector_mm": 180.0,
    }
    spheres = [((8.0, -5.0, 38.0), 8.0)]
    operator = tomoloom.projector(geometry, "cpu")
    found = operator(beads.voxels(operator.geometry.grid.axes, spheres))
    assert beads.error(found, beads.project(geometry, spheres)) < 0.035


def test_uneven_cone_slabs_add_up_to_the_whole():
    whole = tomoloom.projector(beads.scanner("cone", np.arange(0, 360, 24)), "cpu")
    image = np.random.default_rng(1).standard_normal(whole.image_shape)
    data = np.zeros(whole.data_shape, np.float32)
    for slices in (slice(0, 3), slice(3, 28), slice(28, 40)):
        geometry, rows = whole.geometry.slab(slices)
        data[:, rows] += projector_for(geometry, "cpu")(image[slices])
    assert beads.error(data, whole(image)) < 1e-5


def test_a_flat_cone_gives_the_same_bits_on_any_number_of_threads(monkeypatch):
    """Its strips are as long as its blocks are wide, so they write far into the next."""
    geometry = beads.scanner("cone", [44, 46, 133], rows=300) | {"source_to_axis_mm": 2e4, "source_to_detector_mm": 4e4}
    operator = tomoloom.projector(geometry, "cpu")
    data = np.random.default_rng(0).random(operator.data_shape, np.float32)
    expected = operator.adjoint(data)
    assert dot_test(operator) < 1e-5
    assert operator._kernels.layout.strip == operator._kernels.layout.block
    with ThreadPoolExecutor(16) as pool:
        monkeypatch.setattr("tomoloom.base.threads.thread_count", lambda: 16)
        monkeypatch.setattr("tomoloom.base.threads._pool", lambda: pool)
        assert all(np.array_equal(operator.adjoint(data), expected) for _ in range(5))


def test_threads_may_share_an_operator():
    operator = tomoloom.projector(beads.scanner("cone"), "cpu")
    data = np.random.default_rng(0).random(operator.data_shape)
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(operator.adjoint, [data] * 4)
    assert all(np.array_equal(first, other) for other in others)


def test_a_wrong_shape_is_refused():
    with pytest.raises(tomoloom.InputError, match=r"shape \(3, 3\).*takes \(40, 64, 64\)"):
        tomoloom.projector(beads.scanner())(np.zeros((3, 3)))


def test_the_dot_test_catches_a_wrong_adjoint():
    class Shifted(tomoloom.Operator):
        image_shape = data_shape = (1000,)

        def _forward(self, image):
            return image

        def _adjoint(self, data):
            return data * np.float32(1.001)

    with pytest.raises(AssertionError, match="adjoint is off"):
        dot_test(Shifted())


@pytest.mark.slow
@pytest.mark.parametrize("lanes", [8, 16])
def test_kernels_are_right_on_a_generic_processor(lanes, tmp_path):
    """Sixteen lanes are what AVX-512 gets; LLVM splits them up for a processor without it."""
    script = f"""
import tomoloom.operators.cpu.simd as simd
simd.LANES, simd.REGISTER = {lanes}, simd.width({lanes})
import beads, trajectories, tomoloom, tomoloom.testing
from tomoloom.operators.analytic.reconstruction import fbp
for beam, rows in (("cone", 40), ("parallel", 16), ("parallel", 1)):
    geometry = beads.scanner(beam, rows=rows)
    operator = tomoloom.projector(geometry, "cpu")
    image, data = beads.voxels(operator.geometry.grid.axes), beads.project(geometry)
    tomoloom.testing.dot_test(operator)
    assert beads.error(operator(image), data) < 0.05
    assert beads.error(fbp(data, operator.geometry, method="direct"), image) < 0.15
    if beam == "cone":
        far = trajectories.tilted(trajectories.built(beam, source_to_axis_mm=300.0), 2, 1)
        data = trajectories.project(far)
        assert beads.error(fbp(data, far, method="hierarchical"), image) < 0.15
        assert beads.error(tomoloom.operators.projector_for(far, "cpu")(image), data) < 0.05
"""
    environment = {**os.environ, "NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", script], env=environment, cwd=Path(beads.__file__).parent, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
