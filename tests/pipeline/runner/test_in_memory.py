"""`tomoloom.reconstruct`."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from scipy import sparse

import beads
import tomoloom
from marks import slow
from tomoloom import InputError, reconstruct

GEOMETRY = beads.scanner(angles=np.arange(0, 180, 6), rows=1, columns=44)
DATA = beads.project(GEOMETRY)
TRUTH = beads.voxels(tomoloom.projector(GEOMETRY).geometry.grid.axes)


@pytest.mark.parametrize("method", ["fbp", "tv", *slow("sirt"), *slow("bayes"), *slow("potts")])
def test_it_gives_what_a_run_gives(method, tmp_path):
    ran = beads.run(tmp_path, DATA, GEOMETRY, method)
    result = reconstruct(ran, ran.attrs["geometry"], method)
    for name in result:
        xr.testing.assert_identical(result[name], ran[name].compute())
    assert result.attrs["summary"]["values"] == ran.attrs["summary"]["values"]


def test_it_writes_no_file_and_leaves_the_data_as_they_are(monkeypatch):
    monkeypatch.setenv("TOMOLOOM_CHECKPOINT_S", "0")
    data = DATA.copy()
    reconstruct(data, GEOMETRY, "tv")  # compiles the kernels, which are cached in files
    written = []
    is_watching = [True]

    def note(event, arguments):
        if is_watching and (event == "os.mkdir" or (event == "open" and "w" in str(arguments[1]))):
            written.append(arguments[0])

    sys.addaudithook(note)
    reconstruct(data, GEOMETRY, "tv", mask=TRUTH > 0, start=TRUTH)
    is_watching.clear()
    assert written == []
    np.testing.assert_array_equal(data, DATA)


def test_a_sinogram_with_named_axes_brings_its_angles():
    sinogram = xr.DataArray(DATA[:, 0].T, {"angle": GEOMETRY["angles_deg"]}, ("column", "angle"))
    found = reconstruct(sinogram, {"detector": {"pixel_mm": 1}})
    xr.testing.assert_identical(found.image, reconstruct(DATA, tomoloom.projector(GEOMETRY)).image)


def test_a_doubt_warns_and_is_in_the_summary():
    with pytest.warns(UserWarning, match="had not converged"):
        result = reconstruct(DATA, GEOMETRY, "tv", weight=0.1, iterations=2)
    assert [doubt["name"] for doubt in result.attrs["summary"]["doubts"]] == ["unconverged"]


@pytest.mark.parametrize("method", ["tikhonov", "cgls"])
def test_the_callback_sees_each_image(method):
    seen = {}
    result = reconstruct(DATA, GEOMETRY, method, callback=seen.__setitem__)
    assert list(seen) == list(range(1, int(beads.value(result, "iterations")) + 1))
    np.testing.assert_array_equal(seen[len(seen)], result.image)
    assert beads.error(seen[1], result.image) > 0.01


@pytest.mark.filterwarnings("ignore:The solve had not converged")
@pytest.mark.parametrize("method", ["sirt", "mlem", "tv"])
def test_the_first_iteration_stays_near_a_given_start(method):
    start = TRUTH[0, ::-1]
    from_start = reconstruct(DATA, GEOMETRY, method, start=start, iterations=1).image
    from_nothing = reconstruct(DATA, GEOMETRY, method, iterations=1).image
    assert beads.error(from_start, start) < 0.9 * beads.error(from_nothing, start)


@pytest.mark.parametrize("method", ["sirt", "cgls", "mlem", "tikhonov", "tv"])
def test_the_image_is_zero_outside_the_mask(method):
    mask = xr.DataArray(TRUTH[0].T > 0, dims=("x", "y"))
    image = reconstruct(DATA, GEOMETRY, method, mask=mask).image.values
    assert not image[TRUTH == 0].any()
    assert beads.error(image, TRUTH) < 0.1


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array, sparse.linalg.aslinearoperator])
def test_a_matrix_gives_the_least_squares_solution(kind):
    random = np.random.default_rng(0)
    matrix = random.normal(size=(60, 12))
    data = random.normal(size=60)
    image = reconstruct(data, kind(matrix), "cgls", image_shape=(3, 4), iterations=20).image
    np.testing.assert_allclose(image[0], np.linalg.lstsq(matrix, data)[0].reshape(3, 4), atol=1e-5)


class Sums(tomoloom.Operator):
    image_shape = data_shape = (20, 30)

    def _forward(self, image):
        return np.cumsum(image, axis=1)

    def _adjoint(self, data):
        return np.cumsum(data[:, ::-1], axis=1)[:, ::-1]


def test_an_operator_of_ones_own_works_with_a_prior_and_its_automatic_weight():
    truth = np.zeros((20, 30))
    truth[5:15, 8:20] = 1
    data = np.cumsum(truth, axis=1) + np.random.default_rng(0).normal(0, 0.3, truth.shape)
    assert beads.error(reconstruct(data, Sums(), "tv").image[0], truth) < 0.15


@pytest.mark.parametrize(
    ("data", "geometry", "options", "message"),
    [
        (DATA, GEOMETRY, {"method": "tvv"}, "Did you mean `tv`"),
        (DATA, GEOMETRY, {"filtre": "hann"}, "`fbp`: `filtre` is not a parameter"),
        (DATA, GEOMETRY, {"callback": print}, "takes no `callback`"),
        (DATA, GEOMETRY, {"method": "tv", "mask": np.ones((3, 3))}, "the array has the shape"),
        (DATA[:-1], GEOMETRY, {}, "30 angles"),
        (DATA.astype(int), GEOMETRY, {}, "takes line integrals"),
        (DATA * np.nan, GEOMETRY, {"method": "tv"}, "NaN"),
        (DATA, {"type": "parallel"}, {}, "from_astra"),
        (np.ones((20, 30)), Sums(), {}, "it is for CT scans"),
        (np.ones((30, 20)), Sums(), {"method": "tv"}, "the operator gives"),
    ],
)
def test_a_mistake_is_named(data, geometry, options, message):
    with pytest.raises(InputError, match=message):
        reconstruct(data, geometry, **options)


def test_the_example_of_the_manual_runs():
    page = (Path(__file__).parents[3] / "docs/research.md").read_text("utf-8")
    (code,) = (code for code in re.findall("```python\n(.*?)```", page, re.S) if "tomoloom.reconstruct" in code)
    names = {}
    exec(code, names)
    assert beads.error(names["result"].image[0], names["truth"]) < 0.1
