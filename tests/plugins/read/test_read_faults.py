"""Broken files, and text as other systems and people write it."""

import re

import h5py
import nibabel
import numpy as np
import pytest
import tifffile
from scipy.io import savemat

import scan_files
from scan_files import write_tiffs
from tomoloom import InputError
from tomoloom.base.text_files import read_column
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
    "text",
    [
        "-1.5\n0\n10\n",
        "\ufeff-1.5\r\n0\r\n1e1\r\n\r\n",
        "Scan of 2.3.2026, 3 views\nWinkel [°]\n-1,5\n0\n10,0",
        "index;angle\n1;-1,5\n2;0\n3;10",
        'index,angle\n1,"-1,5"\n2,"0"\n3,"10"',
        '"-1.5"\n"0"\n"10"',
        "0,-1.5\n1,0\n2,10\n,\n",
        "[-1.5, 0, 10]",
        "2026-03-02\nAngle, degrees\n-1,5\n0\n10",
        "theta,index,remark\n-1.5,1,first\n0,2,\n10,3,last",
        "\N{MINUS SIGN}1.5°\n0 deg  # the middle\n+10 degrees",
    ],
)
def test_angle_lists_as_people_write_them(tmp_path, text):
    (tmp_path / "angles.txt").write_bytes(text.encode())
    assert read_column(tmp_path / "angles.txt").tolist() == [-1.5, 0, 10]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"0\n1O\n20\n", "line 2"),
        (b"1O\n20\n30\n", "line 1"),
        (b"1,NaN\n2,2.5\n3,5.0\n", "line 1"),
        (b"index,angle\n1,\n2,\n", "line 2"),
        (b"index,angle\n1,2.5\n2,5.0\nTotal,7.5\n", "line 4"),
        (b"0,0\n1,2\n2,4\n", "one number or two"),
        (b"0 5 1\n10 5 2\n", "3 columns"),
        ("0\n10\n".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_unclear_angle_lists_name_the_cause(tmp_path, content, cause):
    (tmp_path / "angles.txt").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_column(tmp_path / "angles.txt")


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode(),
        lambda text: (text + "Comment=5 µm\n").encode("cp1252"),
        lambda text: text.replace(".", ",").encode(),
        lambda text: ("My scan\n\n" + text.replace("=", " = ").replace("50000", "5e4 ; air").lower()).encode(),
    ],
    ids=["windows", "code page", "decimal comma", "typed"],
)
def test_scanner_settings_as_saved_elsewhere(tmp_path, resave):
    path = scan_files.write_nikon(tmp_path, np.arange(2), ObjectOffsetX=1.125)
    original = NikonReader().describe(path)
    path.write_bytes(resave(path.read_text()))
    assert NikonReader().describe(path) == original


def test_images_are_found_by_a_name_in_the_scanners_code_page(tmp_path):
    path = scan_files.write_nikon(tmp_path, np.arange(2))
    write_tiffs(tmp_path, "Gehäuse #3_{:04}.tif", np.ones((2, 40, 64), np.uint16), first=1)
    path.write_bytes(path.read_text().replace("beads", "Gehäuse #3").encode("cp1252"))
    assert NikonReader().open(path).files[-1].name == "Gehäuse #3_0002.tif"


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
