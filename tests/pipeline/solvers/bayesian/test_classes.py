import numpy as np
import pytest
from scipy import ndimage

from tomoloom.solvers.bayesian.classes import find_classes


@pytest.mark.parametrize(("specks", "rim", "means"), [(5, 0, [0, 1, 3]), (0, 0, [0, 1]), (0, 1, [0, 1])])
def test_specks_are_a_class_and_a_hardened_rim_is_not(specks, rim, means):
    random = np.random.default_rng(0)
    radius = np.linalg.norm(np.mgrid[-20:20, -20:20, -20:20], axis=0)
    image = (radius < 17) * (1 + rim * (radius / 17) ** 12)
    for z, y, x in random.integers(12, 26, (specks, 3)):
        image[z : z + 3, y : y + 3, x : x + 3] = 3.4
    image = np.float32(ndimage.gaussian_filter(image, 0.5) + random.normal(0, 0.02, image.shape))
    assert find_classes(image, None).means == pytest.approx(means, abs=0.2)
