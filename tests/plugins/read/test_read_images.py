"""Folders of images: what belongs to the scan, and what the tags change."""

import numpy as np
import pytest
import tifffile

import beads
from scan_files import parallel_counts, read, run, write_tiffs, write_vgi
from tomoloom import InputError, Note
from tomoloom.formats import open_path
from tomoloom_plugins.read.read import Read

VIEWS = np.arange(12 * 6 * 8, dtype=np.uint16).reshape(12, 6, 8) + 1000
FLATS = np.full((2, 6, 8), 5000, np.uint16)
HALF_TURN = {"angles_deg": {"stop": 180}}


@pytest.mark.parametrize(
    "neighbors",
    [
        {"reference": 12},
        {"DC 1001": 12},
        {"DC 1001": 2},
        {"part 2 flats": 2},
        {"part 12 dark": 2},
        {"flats": 2, "part 2": 12},
    ],
    ids=str,
)
def test_a_neighboring_scan_gives_no_flats_or_darks(tmp_path, neighbors):
    for name, count in {"part 1": 12, **neighbors}.items():
        write_tiffs(tmp_path / name, "proj_{}.tif", VIEWS[:count])
    scan = open_path(tmp_path / "part 1")
    assert scan.flats is None
    assert scan.darks is None


@pytest.mark.parametrize(
    ("own", "flats", "others"),
    [("projections", "ref", ["recon"]), ("valve", "ob", []), ("part 1", "part 1 flats", ["part 2", "part 2 flats"])],
)
def test_flats_beside_the_folder_count_if_they_can_only_be_its_own(tmp_path, own, flats, others):
    for name in (own, *others):
        write_tiffs(tmp_path / name, "{}.tif", VIEWS)
    write_tiffs(tmp_path / flats, "{}.tif", FLATS)
    scene = read(tmp_path / own, geometry=HALF_TURN)
    np.testing.assert_array_equal(scene["flat"], FLATS[0])
    assert isinstance(scene["flats_found"], Note)


def test_a_file_of_many_pages_takes_only_flats_with_its_own_number(tmp_path):
    for name, images in {"scan1": VIEWS, "scan2": VIEWS, "scan1_flats": FLATS, "reference": VIEWS}.items():
        tifffile.imwrite(tmp_path / f"{name}.tif", images, photometric="minisblack")
    assert open_path(tmp_path / "scan1.tif").flats.files == [tmp_path / "scan1_flats.tif"]
    assert open_path(tmp_path / "scan2.tif").flats is None


def test_companions_are_passed_over_and_only_what_is_read_is_listed(tmp_path):
    write_tiffs(tmp_path, "ct_{}.tif", VIEWS)
    views = sorted(tmp_path.iterdir())
    for name in ("ob_{}", "bbob_{}", "bb_s_{}", "ct_preview{}", "ct_spr{}"):
        write_tiffs(tmp_path, f"{name}.tif", FLATS)
    np.savetxt(tmp_path / "angles.txt", np.arange(12) * 15)
    (tmp_path / "acquisition.log").write_text("done")
    (tmp_path / "screenshot.png").write_bytes(b"any")
    own = [tmp_path / name for name in ("angles.txt", "ob_0.tif", "ob_1.tif")]
    assert sorted(Read(path=tmp_path).files()) == sorted(views + own)
    given = Read(path=tmp_path, flats=tmp_path / "bbob_0.tif", geometry=HALF_TURN)
    assert sorted(given.files()) == sorted([*views, tmp_path / "bbob_0.tif"])
    assert sorted(Read(path=tmp_path, values="image").files()) == views
    assert not any(isinstance(fact, Note) for fact in read(tmp_path).facts.values())


@pytest.mark.parametrize("numbers", [range(-180, 0, 15), range(-90, 90, 15)])
def test_negative_numbers_in_names_rise(tmp_path, numbers):
    for number, view in zip(numbers, VIEWS, strict=True):
        tifffile.imwrite(tmp_path / f"proj_{number}.tif", view)
    np.testing.assert_array_equal(open_path(tmp_path).frames.read(), VIEWS)


def test_a_hyphen_is_no_minus(tmp_path):
    write_tiffs(tmp_path, "proj-{}.tif", VIEWS)
    np.testing.assert_array_equal(open_path(tmp_path).frames.read(), VIEWS)


def test_planar_colors_are_not_three_views(tmp_path):
    write_tiffs(tmp_path, "{}.tif", VIEWS.reshape(4, 3, 6, 8), photometric="rgb", planarconfig="separate")
    with pytest.raises(InputError, match="color image"):
        open_path(tmp_path)


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_min_is_white_is_inverted(tmp_path, compression):
    write_tiffs(tmp_path, "{}.tif", 65535 - VIEWS, photometric="miniswhite", compression=compression)
    np.testing.assert_array_equal(open_path(tmp_path).frames.read(), VIEWS)


def test_the_orientation_is_applied(tmp_path):
    write_tiffs(tmp_path, "{}.tif", VIEWS[:, ::-1], extratags=[("Orientation", "H", 1, 4)])
    np.testing.assert_array_equal(open_path(tmp_path).frames.read(rows=slice(1, 3)), VIEWS[:, 1:3])


def test_a_horizontal_axis_gives_the_same_beads(tmp_path):
    lying = np.rot90(parallel_counts(), axes=(1, 2))
    write_tiffs(tmp_path / "scan", "proj_{}.tif", lying)
    write_tiffs(tmp_path / "scan", "flat_{}.tif", np.full_like(lying[:1], lying.max()))
    geometry = {**HALF_TURN, "detector": {"pixel_mm": 1.0}}
    beads.check(run(tmp_path, tmp_path / "scan", "normalize", "fbp", axis="horizontal", geometry=geometry).image)


@pytest.mark.slow
def test_the_raw_neutron_scan_needs_only_its_angles_and_pixel(data):
    geometry = {"angles_deg": {"stop": 360, "includes_stop": True}, "detector": {"pixel_mm": 0.135}}
    scene = read(data / "psi_neutron_raw", geometry=geometry)
    assert scene["data"].shape[:2] == (376, 16)
    assert float(scene["data"].angle[-1]) == pytest.approx(360)
    assert scene["flat_frames"].value == 10
    assert scene["dark_frames"].value == 10


def test_a_reconstruction_left_among_the_projections_does_not_stand_for_them(tmp_path):
    write_tiffs(tmp_path, "proj_{}.tif", VIEWS)
    write_vgi(tmp_path / "part.vgi", FLATS)
    np.testing.assert_array_equal(open_path(tmp_path).frames.read(), VIEWS)
