import numpy as np
import pytest

import beads
from tomoloom.solvers.noise import noise_growth, noise_level


@pytest.mark.parametrize("growth", [0, 1])
def test_noise_is_estimated_from_the_data(growth):
    clean = beads.project(beads.scanner(columns=160, pixel=0.3), mu=0.15)
    noisy = clean + 0.03 * np.exp(growth * clean / 2) * np.random.default_rng(0).standard_normal(clean.shape)
    assert noise_growth(noisy) == pytest.approx(growth, abs=0.15)
    assert noise_level(noisy, np.exp(-growth * clean)) == pytest.approx(0.03, rel=0.1)
