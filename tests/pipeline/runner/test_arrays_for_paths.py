"""In a run, arrays and xarray objects go wherever a path does."""

import numpy as np
import xarray as xr

import beads
import tomoloom

GEOMETRY = beads.scanner(angles=np.arange(0, 180, 6), rows=2, columns=44, pixel=0.9)
DATA = beads.project(GEOMETRY)


def reading(data, **more):
    return {"read": {"path": data, "values": "line_integrals", "geometry": GEOMETRY, **more}}


def test_an_array_is_read_as_its_file_is_and_the_result_runs_again(tmp_path):
    from_file = beads.run(tmp_path / "file", DATA, GEOMETRY, "fbp")
    result = tomoloom.run({"steps": [reading(DATA), "fbp"]}, tmp_path / "out")
    xr.testing.assert_identical(result.image, from_file.image)
    again = tomoloom.run(tmp_path / "out", tmp_path / "again")
    xr.testing.assert_identical(again.image, from_file.image)


def test_an_array_that_was_changed_in_place_is_read_anew(tmp_path):
    data = DATA.copy()
    experiment = {"steps": [reading(data)]}
    tomoloom.run(experiment, tmp_path)
    assert tomoloom.run(experiment, tmp_path).attrs["summary"]["steps"][0]["cached"]
    data *= 2
    np.testing.assert_array_equal(tomoloom.run(experiment, tmp_path).data, 2 * DATA)


def test_a_volume_keeps_its_coordinates_whatever_the_order_of_its_axes(tmp_path):
    image = tomoloom.reconstruct(DATA, GEOMETRY).image.isel(x=slice(5, None))
    result = tomoloom.run({"steps": [{"read": {"path": image.transpose("x", "z", "y")}}]}, tmp_path)
    xr.testing.assert_allclose(result.image, image)


def test_a_slice_keeps_its_place(tmp_path):
    image = tomoloom.reconstruct(DATA, GEOMETRY).image
    result = tomoloom.run({"steps": [{"read": {"path": image[1]}}]}, tmp_path)
    xr.testing.assert_allclose(result.image, image[1:])


def test_a_scan_brings_its_angles_and_its_flat(tmp_path):
    counts = xr.DataArray(500 * np.exp(-DATA), {"angle": GEOMETRY["angles_deg"]}, ("angle", "row", "column"))
    scan = xr.Dataset({"data": counts, "flat": (("row", "column"), np.full((2, 44), 500.0))})
    result = tomoloom.run({"steps": [{"read": {"path": scan}}, "normalize"]}, tmp_path)
    np.testing.assert_allclose(result.data, DATA, atol=1e-3)
    np.testing.assert_allclose(result.angle, GEOMETRY["angles_deg"])


def test_the_data_and_the_matrix_of_a_model_may_be_arrays(tmp_path):
    matrix = np.random.default_rng(0).normal(size=(30, 5))
    read = {"path": matrix @ np.arange(5), "model": {"matrix": {"matrix": matrix}}}
    result = tomoloom.run({"steps": [{"read": read}, {"cgls": {"iterations": 10}}]}, tmp_path)
    np.testing.assert_allclose(result.image.values.ravel(), np.arange(5), atol=1e-4)


def test_a_sweep_takes_arrays_as_its_inputs(tmp_path):
    result = tomoloom.run({"steps": [reading(DATA), "fbp"], "sweep": {"read.path": [DATA, 2 * DATA]}}, tmp_path)
    np.testing.assert_allclose(result.image[1], 2 * result.image[0], atol=1e-6)
