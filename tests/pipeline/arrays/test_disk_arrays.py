"""Arrays on disk, against the same in memory."""

import gc
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import tomoloom
from tomoloom.arrays.disk import Disk, DiskArray, slabwise
from tomoloom.arrays.functions import dot, library, noise_like, total
from tomoloom.solvers.transforms import Gradient, Transform, Wavelet

SHAPE = (21, 7, 5)
A, B = np.random.default_rng(0).normal(size=(2, *SHAPE)).astype(np.float32)


def stored(disk, values, band=None):
    array = DiskArray(disk, values.shape, values.dtype, band)
    array[...] = values
    return array


@pytest.fixture(scope="module")
def disk(tmp_path_factory):
    return Disk(tmp_path_factory.mktemp("scratch"), 10**6, workers=3)


@given(st.tuples(*(st.slices(size) | st.integers(-size, size - 1) for size in SHAPE)), st.none() | st.integers(1, 7))
def test_any_selection_reads_back(disk, key, band):
    assert np.array_equal(stored(disk, A, band)[key], A[key])


def test_part_of_a_row_cannot_be_written(disk):
    with pytest.raises(IndexError, match="whole, consecutive rows"):
        stored(disk, A)[:, :, :2] = 0


def test_a_file_that_is_cut_short_is_noticed(tmp_path):
    array = stored(Disk(tmp_path, 10**6), A)
    next(tmp_path.glob("*/*")).write_bytes(b"half")
    with pytest.raises(OSError, match="cut short"):
        array[...]


def add_in_place(a, b):
    copy = a + 0
    same = copy
    same += b
    return same + copy


FORMULAS = {
    "arithmetic": lambda a, b: 2 * a - b / (1 + abs(a) ** 0.5),
    "comparison": lambda a, b: library(a).where(a > b, a, 0.0),
    "shared plane": lambda a, b: np.maximum(a, B[3]) * B[:, :1, :1],
    "parts": lambda a, b: np.sum(np.stack([a, b]) ** 2, axis=0, keepdims=True) * a,
    "take": lambda a, b: np.take(a, np.array([20, 3, 3, 9]), axis=0),
    "in place": add_in_place,
    "halo": lambda a, b: slabwise(partial(ndimage.uniform_filter, size=5), a, halo=2),
    "noise": lambda a, b: noise_like(a, 3),
    **{
        type(K).__name__: lambda a, b, K=K: K.adjoint(K(a) * b)
        for K in (Transform(), Gradient((0.5, 1, 1)), Wavelet((0, 1, 2), 2))
    },
}


@pytest.mark.parametrize("formula", FORMULAS.values(), ids=FORMULAS)
def test_formulas_give_numpys_bits(disk, formula):
    found = formula(stored(disk, A), stored(disk, B))
    expected = formula(A, B)
    assert type(found) is DiskArray
    assert found.dtype == expected.dtype
    assert np.array_equal(found[...], expected)


def test_sums_do_not_depend_on_the_workers(disk):
    def sums(device):
        a = stored(device, A)
        return dot(a, stored(device, B)), total(a), float(np.max(a))

    assert sums(disk) == sums(Disk(disk.folder, 10**6))
    assert sums(disk) == pytest.approx((np.vdot(A.astype(float), B), A.sum(dtype=float), A.max()), rel=1e-5)


def test_files_go_with_their_array_and_nothing_large_is_read(tmp_path):
    array = 1 + stored(Disk(tmp_path, A.nbytes - 1), A)
    with pytest.raises(tomoloom.InputError, match="raise --memory"):
        np.asarray(array)
    assert len(list(tmp_path.iterdir())) == 1
    del array
    gc.collect()
    assert not list(tmp_path.iterdir())
