import numpy as np
import pytest

from tomoloom.arrays import device


@pytest.mark.gpu
def test_arrays_reach_the_gpu_and_return_unchanged():
    pytest.importorskip("cupy")
    values = np.random.default_rng(0).random((9, 700, 1001), np.float32)[:, ::-1]
    np.testing.assert_array_equal(device.to_host(2 * device.to_device(values)), 2 * values)
