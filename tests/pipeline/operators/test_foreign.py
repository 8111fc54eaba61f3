"""Operators in a notebook: `@`, `.T`, single slices, SciPy's solvers and ASTRA's geometries."""

import numpy as np
import pytest
from scipy.sparse.linalg import lsqr

import beads
import tomoloom
from tomoloom.operators.foreign import MatrixOperator
from tomoloom.testing import dot_test

SLICE = beads.scanner(angles=np.arange(0, 180, 4), rows=1, columns=44)
IMAGE = np.random.default_rng(0).random((1, 44, 44), np.float32)


def test_the_matrix_notation_gives_what_the_calls_give():
    A = tomoloom.projector(SLICE)
    np.testing.assert_array_equal(A @ IMAGE, A(IMAGE))
    np.testing.assert_array_equal(A @ IMAGE.ravel(), A(IMAGE).ravel())
    np.testing.assert_array_equal((A.T @ A) @ IMAGE, A.adjoint(A(IMAGE)))
    dot_test(A @ A.T)


def test_a_single_slice_may_be_a_picture():
    A = tomoloom.projector(SLICE)
    sinogram = A @ IMAGE[0]
    np.testing.assert_array_equal(sinogram, A(IMAGE)[:, 0])
    np.testing.assert_array_equal(A.T @ sinogram, A.adjoint(A(IMAGE))[0])


def test_operators_that_do_not_fit_together_are_refused():
    A = tomoloom.projector(SLICE)
    with pytest.raises(tomoloom.InputError, match="the next takes"):
        A @ A


def test_scipy_solves_with_the_linear_operator():
    A = tomoloom.projector(SLICE)
    found = lsqr(A.linear_operator(), beads.project(SLICE).ravel().astype(float), iter_lim=12)[0]
    assert beads.error(found, beads.voxels(A.geometry.grid.axes).ravel()) < 0.12


def test_the_transpose_of_a_complex_operator_is_conjugate():
    matrix = np.random.default_rng(0).normal(size=(5, 6, 2)) @ [1, 1j]
    H = MatrixOperator(matrix, (2, 3), (5,))
    np.testing.assert_allclose(H.T.linear_operator() @ np.eye(5), matrix.conj().T, rtol=1e-5)


@pytest.mark.parametrize(("kind", "distances"), [("parallel", ()), ("fanflat", (150, 90))])
def test_a_2d_geometry_from_astra_projects_as_astra_does(kind, distances):
    astra = pytest.importorskip("astra")
    scan = astra.create_proj_geom(kind, 1.3, 70, np.linspace(0.1, 6, 25), *distances)
    volume = astra.create_vol_geom(40, 50, -22, 18, -13, 19)
    A = tomoloom.projector(tomoloom.from_astra(scan, volume))
    image = beads.voxels(A.geometry.grid.axes)[0]
    theirs = astra.OpTomo(astra.create_projector("line_fanflat" if distances else "line", scan, volume))
    assert beads.error(A @ image, theirs.FP(image[::-1].copy())) < 0.03


@pytest.mark.parametrize("beam", ["parallel", "cone"])
def test_a_3d_geometry_from_astra_is_the_documented_one(beam):
    astra = pytest.importorskip("astra")
    geometry = beads.scanner(beam, np.arange(0, 360, 30), rows=10, columns=20, pixel=[0.5, 0.75])
    height, width = geometry["detector"]["pixel_mm"]
    kind, *distances = ("cone", 200, 200) if beam == "cone" else ("parallel3d",)
    scan = astra.create_proj_geom(kind, width, height, 10, 20, np.radians(geometry["angles_deg"]), *distances)
    volume = astra.create_vol_geom(20, 20, 10, -7.5, 7.5, -7.5, 7.5, -2.5, 2.5)
    converted = tomoloom.projector(tomoloom.from_astra(scan, volume)).geometry
    ours = tomoloom.projector(geometry).geometry
    assert converted.grid == ours.grid
    np.testing.assert_allclose(converted.matrices(), ours.matrices(), atol=1e-9)


@pytest.mark.parametrize(("beam", "rows"), [("parallel", 1), ("parallel", 6), ("fan", 1), ("cone", 6)])
def test_a_geometry_comes_back_from_astra_as_it_was(beam, rows):
    pytest.importorskip("astra")
    geometry = beads.scanner(beam, [0, 20, 130], rows, center=29.2, grid={"center_mm": [0, 2, -3]})
    back = tomoloom.projector(tomoloom.from_astra(*tomoloom.to_astra(geometry))).geometry
    ours = tomoloom.projector(geometry).geometry
    np.testing.assert_allclose(back.matrices(), ours.matrices(), atol=1e-9)
    np.testing.assert_allclose(back.grid.corners, ours.grid.corners, atol=1e-9)
