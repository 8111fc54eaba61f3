"""HDF5: links, parts that were never written, files that are still open, and the fields of DXchange."""

import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest

from scan_files import doubts, read
from tomoloom import InputError
from tomoloom.formats import open_path

VIEWS = np.random.default_rng(0).integers(1000, 2000, (12, 6, 8)).astype(np.uint16)
ANGLES = np.arange(12) * 15.0
ACQUISITION = "process/acquisition"
DETECTOR = "measurement/instrument/detector"


def write(path, items):
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:
        file.update({name: item for name, item in items.items() if item is not None})
    return path


def dxchange(folder, more=None):
    usual = {"exchange/data": VIEWS, "exchange/data_white": np.full((2, 6, 8), 3400), "exchange/theta": ANGLES}
    return write(folder / "scan.h5", usual | (more or {}))


def add_virtual(path, name, sources):
    """Each of the (file, dataset) sources gives as many views."""
    layout = h5py.VirtualLayout(VIEWS.shape, VIEWS.dtype)
    count = len(VIEWS) // len(sources)
    for number, (file, dataset) in enumerate(sources):
        layout[number * count : (number + 1) * count] = h5py.VirtualSource(file, dataset, (count, 6, 8))
    with h5py.File(path, "a") as file:
        file.create_virtual_dataset(name, layout)
    return path


def nested_virtual(folder):
    write(folder / "part.h5", {"data": VIEWS})
    add_virtual(folder / "middle.h5", "data", [("part.h5", "data")])
    return add_virtual(dxchange(folder, {"exchange/data": None}), "exchange/data", [("middle.h5", "data")])


def virtual_over_links(folder):
    write(folder / "first.h5", {"data": VIEWS[:6]})
    write(folder / "part.h5", {"data": VIEWS[6:]})
    links = {"a": h5py.ExternalLink("first.h5", "data"), "b": h5py.ExternalLink("part.h5", "data")}
    return add_virtual(dxchange(folder, {"exchange/data": None, **links}), "exchange/data", [(".", "a"), (".", "b")])


def raw_storage(folder):
    VIEWS.tofile(folder / "part.bin")
    with h5py.File(dxchange(folder, {"exchange/data": None}), "a") as file:
        file.create_dataset("exchange/data", VIEWS.shape, VIEWS.dtype, external=[("part.bin", 0, VIEWS.nbytes)])
    return folder / "scan.h5"


def linked_metadata(folder):
    write(folder / "part.h5", {f"{DETECTOR}/actual_pixel_size_x": 0.1})
    return dxchange(folder, {"measurement": h5py.ExternalLink("part.h5", "measurement")})


@pytest.mark.parametrize("layout", [nested_virtual, virtual_over_links, raw_storage, linked_metadata])
def test_each_linked_file_is_in_the_key_and_must_be_there(tmp_path, layout):
    path = layout(tmp_path)
    np.testing.assert_array_equal(read(path)["data"], VIEWS)
    assert set(open_path(path).files) == set(tmp_path.iterdir())
    next(tmp_path.glob("part.*")).unlink()
    with pytest.raises(InputError, match=r"part\.\w+, which is missing"):
        open_path(path)


def test_a_copied_scan_finds_sources_whose_paths_were_absolute(tmp_path):
    source = write(tmp_path / "beamline/part.h5", {"data": VIEWS})
    add_virtual(dxchange(source.parent, {"exchange/data": None}), "exchange/data", [(str(source), "data")])
    shutil.move(source.parent, tmp_path / "home")
    np.testing.assert_array_equal(read(tmp_path / "home/scan.h5")["data"], VIEWS)


def aborted(path, name, **options):
    with h5py.File(path, "a") as file:
        file.create_dataset(name, VIEWS.shape, VIEWS.dtype, **options)[:7] = VIEWS[:7]
    return path


@pytest.mark.parametrize("is_virtual", [False, True])
@pytest.mark.parametrize("chunks", [None, (1, 6, 8), (4, 3, 8)])
def test_views_that_were_never_written_are_no_zeros(tmp_path, chunks, is_virtual):
    path = dxchange(tmp_path, {"exchange/data": None})
    if is_virtual:
        aborted(tmp_path / "part.h5", "data", chunks=chunks)
        add_virtual(path, "exchange/data", [("part.h5", "data")])
    else:
        aborted(path, "exchange/data", chunks=chunks)
    with pytest.raises(InputError, match="5 of the 12 views in exchange/data were never written, from view 7 on"):
        read(path)
    np.testing.assert_array_equal(read(path, geometry={"angles_deg": ANGLES[:7]})["data"], VIEWS[:7])


def test_a_virtual_dataset_with_a_hole_is_refused(tmp_path):
    write(tmp_path / "part.h5", {"data": VIEWS})
    layout = h5py.VirtualLayout(VIEWS.shape, VIEWS.dtype)
    layout[1::2] = h5py.VirtualSource("part.h5", "data", VIEWS.shape)[1::2]
    with h5py.File(dxchange(tmp_path, {"exchange/data": None}), "a") as file:
        file.create_virtual_dataset("exchange/data", layout)
    with pytest.raises(InputError, match="6 of the 12 views"):
        read(tmp_path / "scan.h5")


def test_unwritten_flats_and_volumes_are_refused(tmp_path):
    with pytest.raises(InputError, match="not all of exchange/data_white"):
        open_path(aborted(dxchange(tmp_path, {"exchange/data_white": None}), "exchange/data_white", chunks=(1, 6, 8)))
    with pytest.raises(InputError, match="not all of volume"):
        open_path(aborted(tmp_path / "volume.h5", "volume", chunks=(1, 6, 8)))


@pytest.mark.parametrize(("dtype", "shuffle"), [("<u2", False), (">f4", True)])
def test_deflated_chunks_are_read_as_h5py_reads_them(tmp_path, dtype, shuffle):
    values = np.random.default_rng(0).integers(0, 999, (19, 70, 90)).astype(dtype)
    with h5py.File(tmp_path / "scan.h5", "w") as file:
        file.create_dataset("exchange/data", data=values, chunks=(4, 30, 40), compression="gzip", shuffle=shuffle)
    frames = open_path(tmp_path / "scan.h5").frames
    np.testing.assert_array_equal(frames.read(slice(3, None), slice(25, None)), values[3:, 25:])


@pytest.mark.parametrize("mode", ["r", "r+"])
@pytest.mark.parametrize("held", ["scan.h5", "part.h5"])
def test_a_file_that_this_process_has_open(tmp_path, held, mode):
    path = virtual_over_links(tmp_path)
    with h5py.File(tmp_path / held, mode):
        np.testing.assert_array_equal(read(path)["data"], VIEWS)


WRITER = """
import sys, h5py, numpy as np
with h5py.File(sys.argv[1], "w", libver="latest") as file:
    file["exchange/theta"] = np.arange(12) * 15.0
    data = file.create_dataset("exchange/data", (0, 6, 8), "u2", maxshape=(None, 6, 8), chunks=(1, 6, 8))
    file.swmr_mode = True
    for count in (7, 12):
        data.resize(count, axis=0)
        data[:] = 1000
        data.flush()
        print(count, flush=True)
        input()
"""


def test_a_file_that_another_process_is_writing(tmp_path):
    command = [sys.executable, "-c", WRITER, tmp_path / "scan.h5"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as writer:
        writer.stdout.readline()
        with pytest.raises(InputError, match=r"has 7 of the 12 views .* still running"):
            read(tmp_path / "scan.h5")
        print(file=writer.stdin, flush=True)
        writer.stdout.readline()
        scene = read(tmp_path / "scan.h5")
        print(file=writer.stdin, flush=True)
    assert (scene["data"] == 1000).all()
    assert doubts(scene) == ["unfinished_file"]
    assert doubts(read(tmp_path / "scan.h5")) == []


@pytest.mark.parametrize("darks", [None, np.zeros((1, 6, 8))], ids=["absent", "zeros"])
def test_the_dark_field_value_stands_for_darks(tmp_path, darks):
    path = dxchange(tmp_path, {"exchange/data_dark": darks, f"{ACQUISITION}/dark_fields/dark_field_value": [400.0]})
    assert (read(path)["dark"] == 400).all()


@pytest.mark.parametrize(("switch", "flat"), [(None, 9400), ([b"Different"], 9400), ([b"Same"], 3400)])
def test_flats_are_scaled_to_the_exposure_of_the_views(tmp_path, switch, flat):
    fields = {
        "exchange/data_dark": np.full((1, 6, 8), 400),
        f"{DETECTOR}/exposure_time": [0.3],
        f"{ACQUISITION}/flat_fields/flat_exposure_time": [0.1],
        f"{ACQUISITION}/flat_fields/different_flat_exposure": switch,
    }
    np.testing.assert_allclose(read(dxchange(tmp_path, fields))["flat"], flat, rtol=1e-6)


@pytest.mark.parametrize("axes", ["theta:x:y", "x:y:theta"])
def test_the_axes_attribute_is_followed(tmp_path, axes):
    order = [["theta", "y", "x"].index(name) for name in axes.split(":")]
    flats = VIEWS[:2] + 5000
    path = dxchange(tmp_path, {"exchange/data": VIEWS.transpose(order), "exchange/data_white": flats.transpose(order)})
    with h5py.File(path, "a") as file:
        file["exchange/data"].attrs["axes"] = axes
        if axes != "theta:x:y":
            file["exchange/data_white"].attrs["axes"] = axes.replace("theta", "theta_white")
    scene = read(path)
    np.testing.assert_array_equal(scene["data"], VIEWS)
    np.testing.assert_array_equal(scene["flat"], flats.mean(axis=0))


def test_without_theta_the_angles_are_the_planned_ones(tmp_path):
    plan = {f"{ACQUISITION}/rotation/{name}": [value] for name, value in (("rotation_start", 5), ("rotation_step", 15))}
    scene = read(dxchange(tmp_path, {"exchange/theta": None, **plan}))
    np.testing.assert_allclose(scene["data"].angle, 5 + ANGLES)
    assert doubts(scene) == []


def test_without_any_angles_the_standards_half_turn_is_a_doubt(tmp_path):
    path = dxchange(tmp_path, {"exchange/theta": None})
    assert doubts(read(path)) == ["angles_assumed"]
    assert doubts(read(path, geometry={"angles_deg": {"stop": 360}})) == []


def test_plain_bytes_are_found_behind_a_user_block(tmp_path):
    counts = np.arange(5 * 6 * 7, dtype=">u2").reshape(5, 6, 7)
    with h5py.File(tmp_path / "scan.h5", "w", userblock_size=1024) as file:
        file["exchange/data"] = counts
    frames = open_path(tmp_path / "scan.h5").frames
    assert frames.in_place
    np.testing.assert_array_equal(frames.read(slice(1, 3), slice(2, 5)), counts[1:3, 2:5])
