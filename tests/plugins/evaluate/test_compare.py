"""The stage `compare`."""

import numpy as np
import pytest
from scipy import ndimage
from skimage import metrics
from sklearn.metrics import matthews_corrcoef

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
