"""The stage `compare`."""

import numpy as np
import pytest
from scipy import ndimage
from skimage import metrics
from sklearn.metrics import matthews_corrcoef

import tomoloom
from tomoloom import InputError
from tomoloom.testing import apply, scene_of
from tomoloom_plugins.evaluate.compare import Compare


@pytest.mark.parametrize("depth", [1, 15])
def test_scores_match_independent_ones(depth):
    random = np.random.default_rng(0)
    truth = (ndimage.gaussian_filter(random.standard_normal((depth, 30, 30)), 2) > 0).astype(np.float32) * 3
    image = truth + random.normal(0, 1, truth.shape).astype(np.float32)
    scene = apply(Compare(), scene_of(image=image, truth=truth, labels=(image > 1.5).astype(np.uint8)), 4)
    true, found = truth.ravel() > 0, image.ravel() > 1.5
    assert scene["psnr_db"].value == pytest.approx(metrics.peak_signal_noise_ratio(truth, image, data_range=3))
    assert scene["ssim"].value == pytest.approx(
        metrics.structural_similarity(truth.squeeze(), image.squeeze(), data_range=3), rel=1e-4
    )
    assert scene["dice"].value == pytest.approx(2 * np.sum(true & found) / (true.sum() + found.sum()))
    assert scene["matthews"].value == pytest.approx(np.corrcoef(true, found)[0, 1])


def similarity_by_its_formula(image, truth, window):
    """Wang et al. 2004, window by window."""
    a, b = (np.lib.stride_tricks.sliding_window_view(np.float64(one), window) for one in (image, truth))
    a, b = (one.reshape(-1, np.prod(window)) for one in (a, b))
    mean_a = a.mean(axis=1)
    mean_b = b.mean(axis=1)
    freedom = max(a.shape[1] - 1, 1)
    a = a - mean_a[:, None]
    b = b - mean_b[:, None]
    c1, c2 = np.square(np.multiply([0.01, 0.03], np.ptp(truth)))
    luminance = (2 * mean_a * mean_b + c1) / (mean_a**2 + mean_b**2 + c1)
    structure = (2 * np.sum(a * b, axis=1) / freedom + c2) / (np.sum(a * a + b * b, axis=1) / freedom + c2)
    return np.mean(luminance * structure)


@pytest.mark.parametrize("thickness", [1, 5])
@pytest.mark.parametrize(
    ("shape", "window"),
    [
        ((9, 80, 8), (7, 7, 7)),
        ((3, 9, 9), (1, 7, 7)),
        ((9, 2, 9), (7, 1, 7)),
        ((1, 1, 30), (1, 1, 7)),
        ((2, 3, 4), (1, 1, 1)),
    ],
    ids=str,
)
def test_ssim_of_any_shape_far_from_zero(shape, window, thickness):
    random = np.random.default_rng(0)
    truth = np.float32(100 + random.random(shape))
    image = np.float32(truth + random.normal(0, 0.3, shape))
    found = apply(Compare(), scene_of(image=image, truth=truth), thickness)["ssim"].value
    assert found == pytest.approx(similarity_by_its_formula(image, truth, window), rel=1e-6)


@pytest.mark.parametrize("dtype", [np.uint8, np.int64])
def test_labels_that_do_not_state_their_classes_are_held_against_as_many(dtype):
    random = np.random.default_rng(0)
    true = random.integers(3, size=(6, 10, 10))
    found = np.where(random.random(true.shape) < 0.1, 1, true).astype(dtype)
    scene = apply(Compare(), scene_of(image=np.float32(true), truth=np.float32(true), labels=found), 2)
    both = np.count_nonzero((true > 0) & (found > 0))
    assert scene["dice"].value == pytest.approx(2 * both / (np.count_nonzero(true) + np.count_nonzero(found)))
    assert scene["matthews"].value == pytest.approx(matthews_corrcoef(true.ravel(), found.ravel()))


@pytest.mark.parametrize("label", [-1, 255])
def test_labels_that_are_no_classes_are_refused(label):
    truth = np.random.default_rng(0).random((2, 20, 20), np.float32)
    with pytest.raises(InputError, match="numbered 0, 1, 2"):
        apply(Compare(), scene_of(image=truth, truth=truth, labels=label * (truth > 0.5)))


@pytest.mark.parametrize("depth", [1, 12])
def test_a_reference_a_mask_and_a_range_give_the_scores_of_scikit_image(depth):
    random = np.random.default_rng(0)
    reference = random.random((depth, 20, 24), np.float32)
    image = np.float32(reference + random.normal(0, 0.2, reference.shape))
    mask = np.zeros(image.shape, bool)
    mask[depth // 3 : depth // 2 + 1, 5:12, 4:18] = True
    scene = apply(Compare(reference=reference, mask=mask, range=(-1, 1)), scene_of(image=image), 5)
    _, local = metrics.structural_similarity(image.squeeze(), reference.squeeze(), data_range=2, full=True)
    psnr = metrics.peak_signal_noise_ratio(reference[mask], image[mask], data_range=2)
    assert scene["psnr_db"].value == pytest.approx(psnr)
    assert scene["ssim"].value == pytest.approx(local[mask.squeeze()].mean(), rel=1e-4)


@pytest.mark.parametrize("shape", [(1, 300, 200), (48, 64, 56)], ids=str)
def test_the_resolution_is_the_period_at_which_the_image_stops_following(shape):
    """Under a period of 5 voxels, the image has other detail than the truth."""
    truth, other = np.random.default_rng(0).normal(size=(2, *shape))
    frequency = np.sqrt(sum(axis**2 for axis in np.ix_(*map(np.fft.fftfreq, shape))))
    image = np.fft.ifftn(np.where(frequency < 1 / 5, np.fft.fftn(truth), np.fft.fftn(other))).real
    scene = apply(Compare(), scene_of(image=np.float32(image), truth=np.float32(truth)))
    assert scene["fsc_resolution_mm"].value == pytest.approx(5, rel=0.04)


def few_against_all(**options):
    return [
        {"phantom": {"size": 32, "slices": 1}},
        "scan",
        "normalize",
        {"fbp": {"id": "full"}},
        "threshold",
        {"crop": {"every": 3}, "from": "normalize"},
        "fbp",
        {"compare": {"reference": "full", **options}},
    ]


def test_a_step_on_another_branch_is_the_reference_in_each_case_of_a_sweep(tmp_path):
    sweep = {"full.filter": ["ramp", "hann"]}
    result = tomoloom.run({"steps": few_against_all(mask="threshold", range=1), "sweep": sweep}, tmp_path)
    for case, psnr in zip(result.attrs["summary"]["cases"], result.psnr_db.values, strict=True):
        full = tomoloom.open_result(tmp_path / case["folder"], step="threshold")
        errors = (tomoloom.open_result(tmp_path / case["folder"]).image - full.image).values[full.labels.values > 0]
        assert psnr == pytest.approx(-10 * np.log10(np.mean(errors**2)), abs=1e-3)


def test_a_result_folder_is_a_reference(tmp_path):
    tomoloom.run({"steps": few_against_all()[:4]}, tmp_path / "full")
    by_step, by_folder = (
        tomoloom.run({"steps": few_against_all(reference=reference)}, tmp_path / "few").attrs["summary"]["values"]
        for reference in ("full", str(tmp_path / "full"))
    )
    assert by_folder == by_step


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference": "ful"}, "`ful` names no earlier step. Did you mean `full`"),
        ({"mask": "full"}, "no `labels` after step `full`"),
        ({"reference": np.ones((5, 5))}, "but the grid has"),
        ({"range": [1, 0]}, "the lower one first"),
    ],
)
def test_a_wrong_reference_is_refused_before_any_work(options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        tomoloom.run({"steps": few_against_all(**options)}, tmp_path)
    assert not (tmp_path / "store").exists()
