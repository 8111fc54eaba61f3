"""Arrays by name in NumPy, HDF5 and MATLAB files, and series in time."""

import h5py
import numpy as np
import pytest
from scipy.io import savemat

import tomoloom
from scan_files import read
from tomoloom import InputError
from tomoloom.formats import open_path

STACK = np.random.default_rng(0).integers(1, 999, (12, 6, 8)).astype(np.uint16)
ANGLES = np.arange(12) * 15.0


def save_hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


def save_matlab_73(path, arrays):
    """HDF5 behind MATLAB's header, with the axes reversed."""
    with h5py.File(path, "w", userblock_size=512) as file:
        file.update({name: np.atleast_2d(values).T for name, values in arrays.items()})
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


MATLAB = {
    "plain": savemat,
    "compressed": lambda path, arrays: savemat(path, arrays, do_compression=True),
    "7.3": save_matlab_73,
}


@pytest.mark.parametrize("name", ["a.h5", "a.nc", "a.npz"])
def test_one_of_several_arrays_is_chosen_by_its_name(tmp_path, name):
    arrays = {"first": 0 * STACK, "second": STACK}
    np.savez(tmp_path / name, **arrays) if name == "a.npz" else save_hdf5(tmp_path / name, arrays)
    np.testing.assert_array_equal(read(tmp_path / name, dataset="second", values="image")["image"], STACK)
    with pytest.raises(InputError, match="choose one of first, second with `dataset`"):
        open_path(tmp_path / name)
    with pytest.raises(InputError, match="Did you mean `second`"):
        open_path(tmp_path / name, dataset="secnd")


@pytest.mark.parametrize("version", MATLAB)
@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8"])
def test_in_matlab_the_last_index_counts_the_views(tmp_path, version, dtype):
    views = (STACK % 100).astype(dtype)
    flat = 200.0 + STACK[0]
    MATLAB[version](tmp_path / "a.mat", {"p": np.moveaxis(views, 0, 2), "flat": flat, "theta_deg": ANGLES, "kv": 80})
    scene = read(tmp_path / "a.mat", thickness=5)
    np.testing.assert_array_equal(scene["data"], views)
    np.testing.assert_array_equal(scene["flat"], flat)
    np.testing.assert_allclose(scene["data"].angle, ANGLES)


def test_the_number_of_angles_tells_which_axis_they_are_along(tmp_path):
    savemat(tmp_path / "a.mat", {"scan": {"counts": STACK, "angles": ANGLES}, "other": STACK})
    np.testing.assert_array_equal(read(tmp_path / "a.mat", dataset="scan.counts")["data"], STACK)


def test_the_interior_scan_needs_only_what_its_values_are(data):
    scene = read(data / "tomobar_interior/RealDataDend.mat", values="line_integrals")
    assert scene["data"].shape == (360, 1, 1260)
    assert np.ptp(scene["data"].angle.values) == pytest.approx(179.5, abs=0.05)


def swept(folder, read, count):
    experiment = {"steps": [{"read": read}], "sweep": {"read.time_index": {"count": count}}}
    return tomoloom.run(experiment, folder / "out").data


def test_an_array_of_several_times_is_a_sweep(tmp_path):
    save_hdf5(tmp_path / "a.h5", {"exchange/data": [STACK, 2 * STACK], "exchange/theta": ANGLES})
    np.testing.assert_array_equal(swept(tmp_path, {"path": tmp_path / "a.h5"}, 2), [STACK, 2 * STACK])


def test_a_recording_of_many_turns_is_cut_into_scans(tmp_path):
    np.savez(tmp_path / "a.npz", data=np.concatenate([STACK, 2 * STACK]), angles_deg=np.arange(24) * 15)
    second = read(tmp_path / "a.npz", views_per_scan=12, time_index=1)["data"]
    np.testing.assert_array_equal(second, 2 * STACK)
    np.testing.assert_allclose(second.angle % 360, 180 + ANGLES)
    with pytest.raises(InputError, match="make 2 scans of 12"):
        read(tmp_path / "a.npz", views_per_scan=12, time_index=2)
    with pytest.raises(InputError, match="give the `count`"):
        read(tmp_path / "a.npz", views_per_scan=12, time_index=0, geometry={"angles_deg": {"stop": 180}})
