import tracemalloc

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage, signal
from skimage import restoration

import beads
import tomoloom
from modeled import after, error
from tomoloom.execution.job import Job
from tomoloom.testing import dot_test
from tomoloom_plugins.modalities.blur.convolution import Convolution
from tomoloom_plugins.modalities.blur.pictures import read_picture
from tomoloom_plugins.modalities.blur.richardson_lucy import RichardsonLucy

PSF = np.array([[0, 0, 1, 4], [0, 2, 6, 1], [1, 3, 0, 0], [2, 0, 0, 0]]) / 20  # lopsided, and of even size
SHARP = after(None, "simulate_blur", size=64)["truth"].values[0] + np.linspace(0, 0.5, 64)


@given(st.tuples(*[st.integers(1, 5)] * 3), st.tuples(*[st.integers(1, 9)] * 3), st.integers(1, 3))
def test_convolution_is_scipys(psf_shape, shape, channels):
    random = np.random.default_rng(0)
    psf = random.random(psf_shape, np.float32)
    H = Convolution(psf / psf.sum(), (channels, *shape))
    image = random.random(H.image_shape)
    np.testing.assert_allclose(H(image), signal.convolve(image, psf[None] / psf.sum(), "valid"), atol=1e-5)
    dot_test(H, 1e-4)


def blurred(picture, folder, psf=PSF, noise=0.01):
    data = ndimage.convolve(picture, psf, mode="nearest") + np.random.default_rng(0).normal(0, noise, picture.shape)
    np.save(folder / "blurred.npy", data)
    np.save(folder / "psf.npy", 7 * psf.squeeze())
    return data, {"path": str(folder / "blurred.npy"), "blur": {"psf": str(folder / "psf.npy")}}


@pytest.mark.parametrize("method", ["inverse_filter", "wiener", "richardson_lucy", "mlem", "tikhonov", "tv"])
def test_each_method_sharpens_in_place_up_to_the_borders(method, tmp_path):
    data, read = blurred(SHARP, tmp_path, noise=0.002)
    assert error(after(after(None, "read", **read), method)["image"][0], SHARP) < 0.6 * error(data, SHARP)


def test_richardson_lucy_is_scikit_images_away_from_the_borders(tmp_path):
    psf = np.pad(PSF, (0, 1))
    data, read = blurred(SHARP, tmp_path, psf)
    ours = after(after(None, "read", **read), "richardson_lucy", iterations=5)["image"].values[0]
    theirs = restoration.richardson_lucy(data, psf, 5, clip=False)
    np.testing.assert_allclose(ours[20:-20, 20:-20], theirs[20:-20, 20:-20], rtol=1e-3)


def test_richardson_lucy_holds_no_more_than_it_forecasts():
    scene = after(None, "simulate_blur", size=256)
    stage = RichardsonLucy(iterations=3)
    Job(stage, scene).whole()  # to import
    tracemalloc.start()
    try:
        Job(stage, scene).whole()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < stage.memory(scene, 0, 0)


@pytest.mark.parametrize("method", ["wiener", "tv"])
def test_a_volume_is_sharpened_along_z_too(method, tmp_path):
    sharp = np.pad(np.ones((6, 10, 10)), 6) + 0.2
    data, read = blurred(sharp, tmp_path, np.pad(PSF[:, None], ((0, 0), (1, 1), (0, 0))), 0.002)
    assert error(after(after(None, "read", **read), method)["image"], sharp) < 0.5 * error(data, sharp)


def test_colors_do_not_mix(tmp_path):
    sharp = np.stack([SHARP, 0 * SHARP + 0.5, SHARP.T], -1)
    data, read = blurred(sharp, tmp_path, PSF[..., None])
    result = tomoloom.run({"steps": [{"read": read}, "tv", {"potts": {"classes": 2}}]}, tmp_path / "out")
    color = result.color.values[:, 0]
    assert error(color, np.moveaxis(sharp, -1, 0)) < 0.5 * error(data, sharp)
    assert color[1].std() < 0.01
    assert "The estimate in color" in (tmp_path / "out/report.html").read_text("utf-8")


def test_potts_restores_and_segments_and_the_pores_are_judged(tmp_path):
    scene = after(None, "simulate_blur", size=128, noise_percent=8)
    np.save(tmp_path / "plate.npy", scene["data"].values[0])
    read = {"path": str(tmp_path / "plate.npy"), "blur": {"sigma_pixels": 2, "pixel_mm": 0.1}}
    accept = {"accept": {"rules": [{"quantity": "largest_diameter_mm", "max": 1.2}]}}
    result = tomoloom.run({"steps": [{"read": read}, "potts", "measure", accept]}, tmp_path / "out")
    truth = scene["truth"].values
    assert np.mean(result.labels.values == np.digitize(truth, [0.4, 0.8])) > 0.99
    assert error(result.image, truth) < 0.3 * error(scene["data"], truth)
    assert beads.value(result, "defect_count") == 3
    assert beads.value(result, "largest_diameter_mm") == pytest.approx(0.14 * 128 * 0.1, rel=0.1)
    assert result.attrs["summary"]["verdict"] == "fail"


def test_files_give_their_own_values(tmp_path):
    color = np.random.default_rng(0).integers(0, 65536, (9, 12, 3), np.uint16)
    gray, volume = (color[..., 0] >> 8).astype(np.uint8), np.tile(color[..., 0], (5, 1, 1))
    (tmp_path / "deep.png").write_bytes(imagecodecs.png_encode(color))
    Image.fromarray(gray).convert("RGBA").save(tmp_path / "alpha.PNG")
    Image.fromarray(gray).convert("P").save(tmp_path / "palette.png")
    tifffile.imwrite(tmp_path / "color.tif", color)
    tifffile.imwrite(tmp_path / "stack.tif", volume)
    np.save(tmp_path / "color.npy", color)
    turned = Image.Exif()
    turned[0x0112] = 3
    Image.fromarray(gray).save(tmp_path / "turned.jpg", quality=100, exif=turned)
    channels = np.moveaxis(color, -1, 0)
    expected = {"alpha.PNG": gray, "palette.png": gray, "stack.tif": volume, "turned.jpg": gray[::-1, ::-1]}
    for name, values in (expected | dict.fromkeys(["deep.png", "color.tif", "color.npy"], channels)).items():
        tolerance = 2 if name.endswith("jpg") else 0
        np.testing.assert_allclose(read_picture(tmp_path / name).squeeze(), values, atol=tolerance, err_msg=name)
