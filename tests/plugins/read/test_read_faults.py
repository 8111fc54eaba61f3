"""Broken files, and text as other systems and people write it."""

import re

import h5py
import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK
import tifffile
from scipy.io import savemat

import scan_files
from scan_files import write_tiffs
from tomoloom import InputError
from tomoloom_plugins.read.scanners.nikon import NikonReader

STACK = np.random.default_rng(0).integers(1000, 2000, (24, 16, 32), np.uint16)


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        file["exchange/data"] = STACK


WRITERS = {
    "scan.npy": lambda path: np.save(path, STACK),
    "scan.npz": lambda path: np.savez(path, STACK),
    "scan.h5": write_hdf5,
    "scan.tif": lambda path: tifffile.imwrite(path, STACK),
    "imagej.tif": lambda path: tifffile.imwrite(path, STACK, imagej=True, truncate=True),
    "packed.tif": lambda path: tifffile.imwrite(path, STACK, compression="zlib"),
    "scan.mat": lambda path: savemat(path, {"CtData": {"sinogram": STACK[0], "parameters": {"angles": 0}}}),
    "body.nii": lambda path: nibabel.Nifti1Image(STACK, np.eye(4)).to_filename(path),
    "body.nrrd": lambda path: nrrd.write(str(path), STACK, {"encoding": "raw"}),
    "body.mha": lambda path: SimpleITK.WriteImage(SimpleITK.GetImageFromArray(STACK), path),
    "array.mat": lambda path: savemat(path, {"volume": STACK}),
    "part.txm": lambda path: scan_files.write_zeiss_volume(path, STACK, 1),
    "beads.xtekct": lambda path: scan_files.write_nikon(path.parent, np.arange(2)),
    "beads_.log": lambda path: scan_files.write_bruker(path.parent, STACK),
    "beads7.pca": lambda path: scan_files.write_waygate(path.parent, STACK),
}


@pytest.fixture
def refusal(cli, tmp_path):
    """What `reconstruct` says when it exits with 2, before it has done any work."""
    (tmp_path / "geometry.yaml").write_text("angles_deg: {stop: 180}")

    def refuse(scan, *more):
        status, output = cli("reconstruct", scan, "--geometry", "geometry.yaml", "--out", "out", *more)
        assert status == 2
        assert "Traceback" not in output
        assert not (tmp_path / "out").exists()
        return " ".join(output.split())

    return refuse


@pytest.mark.parametrize("name", WRITERS)
def test_truncated_and_empty_files(refusal, tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 5])
    assert re.search(f"{name}: .*(truncated|damaged)", refusal(name))
    path.write_bytes(b"")
    assert f"{name}: it is empty" in refusal(name)


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("number", [0, 13])
def test_one_faulty_image_in_a_folder(refusal, tmp_path, number, compression):
    write_tiffs(tmp_path / "scan", "img_{}.tif", STACK, compression=compression)
    path = tmp_path / f"scan/img_{number}.tif"
    path.write_bytes(path.read_bytes()[:-100])
    assert f"{path.name}: it is truncated" in refusal("scan")
    path.write_bytes(b"")
    assert f"{path.name}: it is empty" in refusal("scan")
    tifffile.imwrite(path, STACK[0, :8], compression=compression)
    assert f"{path.name} is 8 x 32 uint16, but the other images are 16 x 32 uint16" in refusal("scan")


def test_a_turned_image_of_the_same_length_is_found_while_reading(tmp_path):
    write_tiffs(tmp_path / "scan", "img_{}.tif", STACK)
    tifffile.imwrite(tmp_path / "scan/img_7.tif", STACK[7].T)
    with pytest.raises(InputError, match=r"img_7\.tif is 32 x 16"):
        scan_files.run(tmp_path, tmp_path / "scan", geometry={"angles_deg": {"stop": 180}})


def test_missing_and_misfit_flats(refusal, tmp_path):
    write_tiffs(tmp_path / "scan", "img_{}.tif", STACK)
    assert "`scan` has no flat" in refusal("scan")
    assert "open.tif does not exist" in refusal("scan", "--set", "read.flats=open.tif")
    tifffile.imwrite(tmp_path / "open.tif", STACK[0, :8])
    assert "open.tif: the flats are 8 x 32, but the projections are 16 x 32" in refusal(
        "scan", "--set", "read.flats=open.tif"
    )


def test_unknown_formats(refusal, tmp_path):
    (tmp_path / "scan.xyz").write_text("1 2 3")
    assert "scan.xyz: its format is unknown" in refusal("scan.xyz")
    tifffile.imwrite(tmp_path / "photo.tif", np.zeros((8, 8, 3), np.uint8))
    assert "photo.tif: it is a color image" in refusal("photo.tif")


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode(),
        lambda text: (text + "Comment=5 µm\n").encode("cp1252"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace(".", ",").encode(),
        lambda text: ("My scan\n\n" + text.replace("=", " = ").replace("50000", "5e4 ; air").lower()).encode(),
    ],
    ids=["windows", "code page", "utf-16", "decimal comma", "typed"],
)
def test_scanner_settings_as_saved_elsewhere(tmp_path, resave):
    path = scan_files.write_nikon(tmp_path, np.arange(2), ObjectOffsetX=1.125)
    original = NikonReader().describe(path)
    path.write_bytes(resave(path.read_text()))
    assert NikonReader().describe(path) == original


@pytest.mark.parametrize(("name", "code_page"), [("Gehäuse #3", "cp1252"), ("Корпус", "cp1251"), ("部品", "utf-16")])
def test_images_are_found_by_a_name_in_the_scanners_code_page(tmp_path, name, code_page):
    path = scan_files.write_nikon(tmp_path, np.arange(2))
    write_tiffs(tmp_path, name + "_{:04}.tif", np.ones((2, 40, 64), np.uint16), first=1)
    path.write_bytes(path.read_text().replace("beads", name).encode(code_page))
    assert NikonReader().open(path).files[-1].name == f"{name}_0002.tif"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"WhiteLevel": "58,500"}, "WhiteLevel is 58,500, which may be thousands"),
        ({"Projections": "1.000"}, "Projections is 1.000, not a whole number"),
        ({"SrcToDetector": "1,127.5"}, "line 6: SrcToDetector is '1,127.5', not a number"),
        ({"srctoobject": 100}, "give SrcToObject different values"),
    ],
)
def test_unclear_scanner_settings_name_the_cause(tmp_path, fields, cause):
    with pytest.raises(InputError, match=cause):
        NikonReader().describe(scan_files.write_nikon(tmp_path, np.arange(2), **fields))
