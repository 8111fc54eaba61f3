"""The prior `learned_denoiser`."""

import pytest

from learning import ellipse_scan, psnr
from tomoloom.testing import apply
from tomoloom_plugins.reconstruct.regularized import Regularized

pytest.importorskip("torch")


def test_the_denoiser_is_a_prior():
    scene = ellipse_scan()
    learned, plain = (
        psnr(apply(Regularized(priors=[prior], weight=weight, iterations=25), scene)["image"], scene["truth"].values)
        for prior, weight in (("learned_denoiser", 3), ({"l2": {"on": "gradient"}}, 1))
    )
    assert learned > plain + 3


def test_the_denoiser_is_in_the_forecast():
    scene = ellipse_scan()
    plain, learned = (Regularized(priors=[prior]) for prior in ("huber", "learned_denoiser"))
    assert learned.memory(scene, 0, 0) > plain.memory(scene, 0, 0) + 200e6
    assert learned.least_memory(scene) > plain.least_memory(scene) + 200e6
