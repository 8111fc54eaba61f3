"""Bare stacks: NumPy, HDF5 and TIFF."""

import h5py
import hdf5plugin
import numpy as np
import pytest
import tifffile

import beads
from scan_files import WHITE, notes, parallel_counts, read, run, write_tiffs
from tomoloom import InputError
from tomoloom.formats import open_path

ANGLES = np.arange(0, 180, 1.5)
GEOMETRY = {"angles_deg": {"stop": 180}, "detector": {"pixel_mm": 1.0}}
DARK = 300
FLATS, DARKS = np.full((3, 40, 64), WHITE + DARK, np.uint16), np.full((3, 40, 64), DARK, np.uint16)
SMALL = np.arange(12 * 6 * 8, dtype=np.uint16).reshape(12, 6, 8)


def raw():
    return parallel_counts() + np.uint16(DARK)


def write_nxtomo(path, images, keys, angles, units="degree"):
    with h5py.File(path.with_name("frames.h5"), "w") as file:
        file.create_dataset("frames", data=images, chunks=(1, *images.shape[1:]), **hdf5plugin.Blosc())
    with h5py.File(path, "w") as file:
        entry = file.create_group("entry1/tomo_entry")
        entry["definition"] = "NXtomo"
        entry["instrument/detector/data"] = h5py.ExternalLink("frames.h5", "frames")
        entry["instrument/detector/image_key"] = keys
        entry.create_dataset("sample/rotation_angle", data=angles).attrs["units"] = units
        for axis in "xy":
            entry.create_dataset(f"instrument/detector/{axis}_pixel_size", data=1000.0).attrs["units"] = "µm"
    return path


def nxtomo(folder):
    images = np.concatenate([DARKS, FLATS[:2], raw()[:50], FLATS[2:], DARKS[:1], raw()[50:]])
    keys = np.array([2] * 3 + [1] * 2 + [0] * 50 + [1, 3] + [0] * 70)
    angles = np.zeros(len(keys))
    angles[keys == 0] = np.radians(ANGLES)
    return {"path": write_nxtomo(folder / "scan.nxs", images, keys, angles, "rad")}


def nxtomo_with_other_files(folder):
    (folder / "flats").mkdir()
    flats = write_nxtomo(folder / "flats/flats.nxs", FLATS, [1] * 3, [0] * 3)
    with h5py.File(folder / "darks.h5", "w") as file:
        file["some/where"] = DARKS[0]
    path = write_nxtomo(folder / "scan.nxs", raw(), [0] * 120, ANGLES)
    return {"path": path, "flats": str(flats), "darks": str(folder / "darks.h5")}


def dxchange(folder, darks=DARKS, as_sinograms=False):
    with h5py.File(folder / "scan.h5", "w") as file:
        data = file.create_dataset("exchange/data", data=raw().swapaxes(0, int(as_sinograms)), **hdf5plugin.Zstd())
        data.attrs["axes"] = "y:theta:x" if as_sinograms else "theta:y:x"
        file["exchange/data_white"], file["exchange/data_dark"], file["exchange/theta"] = FLATS, darks, ANGLES
        file.create_dataset("measurement/instrument/objective/resolution", data=[1000.0]).attrs["units"] = "microns"
    return {"path": folder / "scan.h5"}


def dxchange_sinograms(folder):
    return dxchange(folder, as_sinograms=True)


def npz(folder):
    np.savez_compressed(folder / "scan.npz", projections=raw(), flat=FLATS[0], darks=DARKS, angles_deg=ANGLES)
    return {"path": folder / "scan.npz"}


def npy_with_other_files(folder):
    for name, values in {"scan": np.asfortranarray(raw()).astype(">u2"), "flat": FLATS[0], "dark": DARKS}.items():
        np.save(folder / name, values)
    given = {"flats": str(folder / "flat.npy"), "darks": str(folder / "dark.npy")}
    return {"path": folder / "scan.npy", "geometry": GEOMETRY, **given}


def tiffs_side_by_side(folder):
    write_tiffs(folder, "dark_chocolate_{}.tif", raw(), first=1)
    write_tiffs(folder, "dark_chocolate_flat_{}.tif", FLATS)
    write_tiffs(folder, "DF{}.TIF", DARKS)
    np.savetxt(folder / "angles_rad.txt", np.radians(ANGLES))
    return {"path": folder}


def tiffs_in_subfolders(folder):
    write_tiffs(folder / "Tomo", "img_{:04}.tiff", raw(), compression="zlib")
    write_tiffs(folder / "Flat_Before", "img_{:04}.tiff", FLATS)
    write_tiffs(folder / "darks", "img_{:04}.tiff", DARKS, byteorder=">")
    np.savetxt(folder / "theta.csv", ANGLES)
    return {"path": folder}


def tiffs_with_given_folders(folder):
    write_tiffs(folder / "views", "{}.tif", raw())
    write_tiffs(folder / "flats", "{}.tif", FLATS // 2)
    write_tiffs(folder / "calibration", "white_{}.tif", FLATS)
    write_tiffs(folder / "calibration", "dark_{}.tif", DARKS)
    given = dict.fromkeys(["flats", "darks"], str(folder / "calibration"))
    return {"path": folder / "views", "geometry": GEOMETRY, **given}


def multipage_tiff(folder):
    tifffile.imwrite(folder / "scan.tif", raw(), imagej=True, byteorder=">")
    tifffile.imwrite(folder / "scan_flats.tif", FLATS, photometric="rgb", planarconfig="separate", compression="lzw")
    tifffile.imwrite(folder / "dark.tif", DARKS[0])
    tifffile.imwrite(folder / "other_sample_flats.tif", FLATS[0] // 2)
    return {"path": folder / "scan.tif", "geometry": GEOMETRY}


@pytest.mark.parametrize(
    "layout",
    [
        nxtomo,
        nxtomo_with_other_files,
        dxchange,
        dxchange_sinograms,
        npz,
        npy_with_other_files,
        tiffs_side_by_side,
        tiffs_in_subfolders,
        tiffs_with_given_folders,
        multipage_tiff,
    ],
)
def test_all_layouts_agree(tmp_path, layout):
    (tmp_path / "scan").mkdir()
    parameters = layout(tmp_path / "scan")
    scene = read(**parameters)
    np.testing.assert_array_equal(scene["data"], raw())
    np.testing.assert_allclose(scene["data"].angle, ANGLES, atol=1e-6)
    np.testing.assert_array_equal(scene["flat"], FLATS[0])
    np.testing.assert_array_equal(scene["dark"], DARKS[0])
    frames = open_path(parameters["path"]).frames
    np.testing.assert_array_equal(frames.read(slice(1, None, 7), slice(3, 9)), raw()[1::7, 3:9])


@pytest.mark.parametrize("layout", [nxtomo, dxchange])
def test_hdf5_gives_the_beads_in_mm(tmp_path, layout):
    result = run(tmp_path, layout(tmp_path)["path"], "normalize", "fbp")
    assert result.x.attrs["units"] == "mm"
    beads.check(result.image)


def test_a_bright_frame_keyed_as_dark_is_flagged_and_left_out(tmp_path):
    result = run(tmp_path, **dxchange(tmp_path, np.stack([DARKS[0], FLATS[0], DARKS[0]])))
    assert "Frame 1 of the darks is too bright" in notes(result)
    np.testing.assert_array_equal(result.dark, DARKS[0])


def test_counts_below_the_dark_level_do_not_wrap_around(tmp_path):
    images = raw()
    images[:, 10:30, 20:40] = DARK - 5
    np.savez(tmp_path / "scan.npz", data=images, flats=FLATS, darks=DARKS, angles_deg=ANGLES)
    data = run(tmp_path, tmp_path / "scan.npz", "normalize").data.values
    assert np.isfinite(data).all()
    assert data[:, 15:25, 25:35].min() >= 0  # wrapped around, they would be brighter than the open beam


def test_linked_files_decide_the_result_and_must_be_there(tmp_path):
    path = nxtomo(tmp_path)["path"]
    assert set(open_path(path).files) == {path, tmp_path / "frames.h5"}
    (tmp_path / "frames.h5").unlink()
    with pytest.raises(InputError, match=r"links to frames\.h5, which is missing"):
        open_path(path)


def test_a_virtual_dataset_with_a_missing_source_is_not_read_as_zeros(tmp_path):
    layout = h5py.VirtualLayout(SMALL.shape, SMALL.dtype)
    layout[:] = h5py.VirtualSource("part.h5", "data", SMALL.shape)
    with h5py.File(tmp_path / "scan.h5", "w") as file:
        file.create_virtual_dataset("exchange/data", layout)
    with pytest.raises(InputError, match=r"part\.h5, which is missing"):
        open_path(tmp_path / "scan.h5")


def test_an_array_of_objects_is_refused(tmp_path):
    np.save(tmp_path / "scan.npy", np.array([[None, 1]]), allow_pickle=True)
    with pytest.raises(InputError, match="values of type object"):
        open_path(tmp_path / "scan.npy")


@pytest.mark.parametrize("name", ["sinogram.npy", "sinogram.tif"])
def test_one_image_is_a_sinogram(tmp_path, name):
    (np.save if name.endswith("npy") else tifffile.imwrite)(tmp_path / name, SMALL[:, 0])
    np.testing.assert_array_equal(run(tmp_path, tmp_path / name, geometry=GEOMETRY).data, SMALL[:, :1])


def test_tiffs_with_differing_headers_and_page_counts(tmp_path):
    for number, image in enumerate(SMALL):
        write_tiffs(tmp_path / "stamped", "img_{}.tif", [image], number, description="x" * (30 * (number % 3) + 1))
    write_tiffs(tmp_path / "parts", "part{}.tif", [SMALL[:5], SMALL[5:6], SMALL[6:]], photometric="minisblack")
    for image in SMALL:
        tifffile.imwrite(tmp_path / "appended.tif", image, append=True)
    for name in ("stamped", "parts", "appended.tif"):
        np.testing.assert_array_equal(open_path(tmp_path / name).frames.read(slice(2, 9), slice(1, 4)), SMALL[2:9, 1:4])


def test_a_stray_image_and_a_missing_view_are_both_named(tmp_path):
    write_tiffs(tmp_path / "scan", "img_{}.tif", SMALL, first=1)
    (tmp_path / "scan/img_7.tif").rename(tmp_path / "scan/snapshot.tif")
    with pytest.raises(InputError, match=r"snapshot\.tif does not belong .* img_7\.tif is missing"):
        run(tmp_path, tmp_path / "scan", geometry=GEOMETRY)
    (tmp_path / "scan/snapshot.tif").unlink()
    for parameters in ({"geometry": GEOMETRY}, {"values": "image"}):
        with pytest.raises(InputError, match=r"img_7\.tif is missing"):
            run(tmp_path, tmp_path / "scan", **parameters)
    angles = np.delete(np.arange(12) * 15, 6).tolist()
    result = run(tmp_path, tmp_path / "scan", geometry={"angles_deg": angles})
    np.testing.assert_array_equal(result.data, np.delete(SMALL, 6, axis=0))


def test_an_angle_file_of_another_length_is_named(tmp_path):
    write_tiffs(tmp_path / "scan", "img_{}.tif", SMALL)
    np.savetxt(tmp_path / "scan/angles.txt", np.arange(13) * 15)
    with pytest.raises(InputError, match=r"angles\.txt lists 13 angles, but there are 12 views"):
        run(tmp_path, tmp_path / "scan")
    assert run(tmp_path, tmp_path / "scan", geometry=GEOMETRY).sizes["angle"] == 12


@pytest.mark.slow
def test_diad_reads_to_its_own_figures(tmp_path, data):
    result = run(tmp_path, data / "diad_k11_nexus/k11-18014.nxs")
    assert result.data.shape == (3001, 22, 26)
    assert (beads.value(result, "flat_frames"), beads.value(result, "dark_frames")) == (100, 100)
    assert result.angle.values[[0, -1]] == pytest.approx([89.995, 269.995], abs=1e-3)
    assert len(set(open_path(data / "diad_k11_nexus/k11-18014.nxs").files)) == 3


def test_the_neutron_sinogram(data):
    sinogram = open_path(data / "sarepy_neutron/sinogram_360_neutron_image.tif").frames.read()
    assert (sinogram.shape, np.sum(sinogram == 0)) == ((459, 1, 503), 214)


@pytest.mark.parametrize("dtype", ["<u2", ">f4"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"rowsperstrip": 7},
        {"compression": "zlib", "predictor": True, "rowsperstrip": 7},
        {"compression": "lzw"},
        {"tile": (16, 16)},
        {"bigtiff": True},
    ],
    ids=str,
)
def test_tiffs_whose_tags_all_differ(tmp_path, dtype, options):
    images = np.random.default_rng(0).integers(0, 999, (30, 20, 33)).astype(dtype)
    for number, image in enumerate(images):
        own = {"rowsperstrip": 3, "compression": "zlib" if options else None} if number % 5 == 2 else options
        tifffile.imwrite(tmp_path / f"{number}.tif", image, description="x" * 300 * number, byteorder=dtype[0], **own)
    np.testing.assert_array_equal(open_path(tmp_path).frames.read(rows=slice(5, 19)), images[:, 5:19])


def test_a_scan_named_like_flats_is_not_passed_over(tmp_path):
    for name in ("valve", "valve flats", "Air duct"):
        write_tiffs(tmp_path / name, "{}.tif", SMALL)
    with pytest.raises(InputError, match=r"name one of Air duct, valve$"):
        open_path(tmp_path)
