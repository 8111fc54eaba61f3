import numpy as np
import pytest

from tomoloom.arrays.functions import pointwise


@pytest.mark.parametrize("shape", [(1, 401, 403), (3, 37, 41, 43)])
def test_a_formula_in_pieces_is_the_whole_one(shape):
    a, b = np.random.default_rng(0).random((2, *shape), np.float32)
    assert np.array_equal(pointwise(lambda a, b, c: a * b.sum(axis=0) + c, a, b, 2), a * b.sum(axis=0) + 2)
