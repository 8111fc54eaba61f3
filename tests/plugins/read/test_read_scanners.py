"""Each scanner's layout, with synthetic images and with the metadata of real scans."""

import inspect
import re

import numpy as np
import pytest
import tifffile
from scipy.io import loadmat, savemat

import beads
import scan_files
import tomoloom
from scan_files import ANGLES, WHITE, counts, doubts, read, run
from tomoloom import InputError
from tomoloom.formats import open_path
from tomoloom_plugins.read.read import Read
from tomoloom_plugins.read.scanners.bruker import BrukerReader
from tomoloom_plugins.read.scanners.nikon import NikonReader
from tomoloom_plugins.read.scanners.waygate import WaygateReader

SHARP = 0.12
"""Against the beads' voxels, a right reconstruction errs by 0.09, and one that ignores the shifts by 0.5."""


def check_beads(result):
    image = result.image.compute()
    beads.check(image)
    assert beads.error(image, beads.voxels([image[dim].values for dim in "zyx"])) < SHARP


@pytest.mark.parametrize(
    "fields",
    [{"ObjectOffsetX": 2.5, "ObjectRoll": 0.0}, {"CentreOfRotationTop": 5.0, "CentreOfRotationBottom": 5.0}],
    ids=["new", "old"],
)
def test_old_and_new_nikon_center_fields_give_the_same_beads(tmp_path, fields):
    check_beads(run(tmp_path, scan_files.write_nikon(tmp_path / "scan", center=29.0, **fields), "normalize", "fbp"))


def test_old_and_new_nikon_fields_state_the_same_roll(tmp_path):
    old = scan_files.write_nikon(tmp_path, ANGLES[:8], CentreOfRotationTop=-0.4, CentreOfRotationBottom=0.4)
    assert open_path(old).facts["stated_tilt_deg"].value == pytest.approx(np.degrees(0.01), rel=1e-3)


@pytest.mark.parametrize(
    ("name", "heading", "row"),
    [
        (
            "_ctdata.txt",
            "Projections\tFrames\tExposure(ms)\n120\t1\t708.00\nProjection\tAngle(deg)\tTime(s)",
            "{}\t{:08.4f}\t2.5",
        ),
        ("beads.ang", "Proj  Angle(deg)", "{:4}: {:9.3f}"),
    ],
)
@pytest.mark.slow
def test_nikon_angles_come_from_its_table(tmp_path, name, heading, row):
    angles = ANGLES + 10 * np.sin(np.radians(ANGLES))
    scan_files.write_nikon(tmp_path / "scan", angles)
    lines = [row.format(number, angle) for number, angle in enumerate([*angles, 360], 1)]
    (tmp_path / "scan" / name).write_text("\r\n".join([heading, *lines]))
    check_beads(run(tmp_path, tmp_path / "scan", "normalize", "fbp"))
    assert tmp_path / "scan" / name in open_path(tmp_path / "scan").files


@pytest.mark.slow
def test_reconstruct_finds_a_center_that_the_scanner_has_not_measured(tmp_path, cli):
    scan_files.write_nikon(tmp_path / "scan", center=33.25, ObjectOffsetX=0.0)
    assert cli("reconstruct", "scan", "--out", "out")[0] == 0
    result = tomoloom.open_result(tmp_path / "out")
    assert beads.value(result, "center") == pytest.approx(33.25, abs=0.25)


def test_flats_given_for_a_scanner_are_turned_like_its_images(tmp_path):
    path = scan_files.write_nikon(tmp_path / "scan", ANGLES[:8])
    flat = np.arange(40 * 64, dtype=np.uint16).reshape(40, 64) + 100
    tifffile.imwrite(tmp_path / "open.tif", flat)
    np.testing.assert_array_equal(run(tmp_path, path, flats=str(tmp_path / "open.tif")).flat, flat[::-1, ::-1])


@pytest.mark.parametrize(("direction", "sign"), [("CC", 1), ("CW", -1)])
def test_bruker_with_its_shifts(tmp_path, direction, sign):
    rows, columns = scan_files.jitter(0)
    images = scan_files.shifted_counts("cone", sign * ANGLES, rows, columns)
    scan_files.write_bruker(tmp_path / "scan", images, {"Rotation Direction": direction})
    shifts = [
        f"beads_{n:08}.tif, {2 * x:.2f}, {-2 * y:.2f}" for n, (x, y) in enumerate(zip(columns, rows, strict=True))
    ]
    (tmp_path / "scan/beads__TS.csv").write_text("\n".join(["Shifts", "Version 1", "", "", "File, dX, dY", *shifts]))
    check_beads(run(tmp_path, tmp_path / "scan", "normalize", "fbp"))


@pytest.mark.slow
def test_the_source_level_is_counted_from_the_bottom_by_bruker_and_from_the_top_by_waygate(tmp_path):
    # Without its lowest 8 rows, the detector's middle looks at a point 4 mm above the source.
    images = counts(beads.scanner("cone", rows=56))[:, 8:]
    lowered = [((x, y, z - 4), radius) for (x, y, z), radius in beads.BEADS]
    bruker = scan_files.write_bruker(tmp_path / "bruker", images, {"Optical Axis (line)": 19.5})
    waygate = scan_files.write_waygate(tmp_path / "waygate", images, cy=27.5)
    for path in (bruker, waygate):
        beads.check(run(path.parent, path, "normalize", "fbp").image, lowered)
        assert open_path(path).geometry.build().source[0, 2] == pytest.approx(-4)


@pytest.mark.slow
def test_waygate_from_its_folder(tmp_path):
    scan_files.write_waygate(tmp_path / "scan", counts(beads.scanner("cone")))
    check_beads(run(tmp_path, tmp_path / "scan", "normalize", "fbp"))


def test_waygate_angles_come_from_its_table(tmp_path):
    path = scan_files.write_waygate(tmp_path, np.ones((3, 8, 8), np.uint16))
    rows = [f"{n}\t{angle}\t2026-03-02 10:0{n}" for n, angle in enumerate([0, 119.5, 241, 360], 1)]
    path.with_suffix(".pcp").write_text("\n".join(["datos|x", "ImgNr\tRotPos\tTime", *rows]))
    assert open_path(path).geometry.angles_deg == [0, 119.5, 241]


def write_shaken_zeiss(folder, beam):
    rows, columns = scan_files.jitter(1)
    gain = np.random.default_rng(0).uniform(0.9, 1.1, (40, 64))
    images = np.round(scan_files.shifted_counts(beam, ANGLES - 180, rows, columns) * gain)
    return scan_files.write_zeiss(folder / "beads.txrm", images, ANGLES - 180, WHITE * gain, rows, columns, beam)


@pytest.mark.parametrize("beam", ["cone", "parallel"])
@pytest.mark.slow
def test_zeiss_with_its_reference_and_shifts_also_in_a_preview(tmp_path, beam):
    write_shaken_zeiss(tmp_path, beam)
    steps = [{"normalize": {"drift": False}}, "fbp"]
    whole = run(tmp_path / "whole", tmp_path, *steps)
    check_beads(whole)
    preview = run(tmp_path / "part", tmp_path, *steps, central_slices=8)
    assert preview.sizes["row"] < 40
    assert beads.error(preview.image, whole.image[16:24]) < 1e-3


def test_a_truncated_zeiss_file_is_refused_when_opened(tmp_path):
    path = write_shaken_zeiss(tmp_path, "cone")
    path.write_bytes(path.read_bytes()[:300_000])
    with pytest.raises(InputError, match=r"beads\.txrm: it is (truncated|damaged)"):
        open_path(path)


@pytest.mark.parametrize(("name", "stop"), [("CtDataFull", 360), ("CtDataLimited", 60)])
@pytest.mark.slow
def test_heltomo(tmp_path, name, stop):
    angles = np.linspace(0, stop, 121)
    sinogram = beads.project(beads.scanner("fan", angles, rows=1))[:, 0]
    parameters = {"angles": angles, "pixelSizePost": 2.0, "distanceSourceOrigin": 200, "distanceSourceDetector": 400}
    savemat(tmp_path / "disc.mat", {name: {"type": "2d", "sinogram": sinogram, "parameters": parameters}})
    result = run(tmp_path, tmp_path / "disc.mat", "fbp")
    np.testing.assert_array_equal(result.data[:, 0], sinogram)
    assert result.attrs["geometry"]["center_known"] == (stop == 60)
    if stop == 360:
        assert beads.error(result.image, beads.voxels([result[dim].values for dim in "zyx"])) < SHARP


@pytest.mark.slow
def test_a_challenge_disc_lines_up_with_the_organizers_mask(tmp_path, data):
    labels = run(tmp_path, data / "htc2022/htc2022_ta_full.mat", "fbp", "threshold").labels.values[0, ::-1]
    mask = loadmat(data / "htc2022/htc2022_ta_full_recon_fbp_seg.mat")["reconFullFbpSeg"]
    assert np.corrcoef(labels.ravel(), mask.ravel())[0, 1] > 0.98


def test_missing_and_odd_images_are_named(tmp_path):
    path = scan_files.write_nikon(tmp_path, ANGLES[:8], DetectorPixelsX=60)
    with pytest.raises(InputError, match=r"images of 40 x 60, but beads_0001\.tif is 40 x 64"):
        open_path(path)
    (tmp_path / "beads_0005.tif").unlink()
    with pytest.raises(InputError, match=r"beads\.xtekct: of its 8 images, .* lacks beads_0005\.tif"):
        open_path(path)


def test_scans_that_are_no_upright_circle_are_refused(tmp_path):
    with pytest.raises(InputError, match="ObjectTilt is 30 degrees"):
        open_path(scan_files.write_nikon(tmp_path, ANGLES[:2], ObjectTilt=30))
    with pytest.raises(InputError, match="trajectory is SPIRAL"):
        open_path(scan_files.write_bruker(tmp_path, np.ones((2, 8, 8), "u2"), {"Scanning Trajectory": "SPIRAL"}))


@pytest.mark.parametrize(
    ("reader", "pattern", "shape", "voxel_mm", "step_deg", "white", "last_image"),
    [
        (NikonReader, "radiogram.xtekct", (3142, 2000, 1500), 0.0136148379, 0.1145767, 60000, "025Cu_3142.tif"),
        (NikonReader, "settings.xtekct", (3142, 2000, 2000), 0.0136091713, 0.1145767, 60000, "Cu025_3142.tif"),
        (NikonReader, "*test_1.xtekct", (1570, 1000, 1000), 0.02, 0.2299575, 58500, "test_1_1570.tif"),
        (NikonReader, "*test_1_01.xtekct", (1570, 1000, 1000), 0.02, 0.2299575, 58500, "test_1_1570.tif"),
        (BrukerReader, "MML*.log", (1200, 2240, 2240), 0.026844857, 0.2, 65535, "2k_1199.tif"),
        (BrukerReader, "DRP_P21_3.log", (471, 896, 1075), 0.019797722, 0.4, 57000, "~0000000470.tif"),
        (WaygateReader, "*409.pca", (1300, 2024, 2014), 0.01029065, 360 / 1300, 3250, "_40901300.tif"),
        (WaygateReader, "*413.pca", (900, 2024, 2014), 0.01223066, 0.4, 4420, "_41300900.tif"),
    ],
)
def test_real_metadata_reads_to_its_own_figures(data, reader, pattern, shape, voxel_mm, step_deg, white, last_image):
    (path,) = (data / "scanner_metadata").rglob(pattern)
    metadata = reader().describe(path)
    geometry = metadata.geometry.build()
    assert geometry.shape == shape
    assert geometry.grid.voxel_mm == pytest.approx((voxel_mm,) * 3, rel=1e-5)
    assert np.diff(metadata.geometry.angles_deg).mean() == pytest.approx(step_deg, rel=1e-4)
    assert metadata.facts["white_level"].value == white
    assert geometry.center_known == ("test_1" in pattern)
    with pytest.raises(InputError, match=f"{re.escape(last_image)}, are missing"):
        open_path(path)


def test_real_metadata_gives_the_stated_center_roll_and_cone_angle(data):
    (path,) = (data / "scanner_metadata").rglob("*test_1.xtekct")
    lego = NikonReader().describe(path)
    assert lego.geometry.center == pytest.approx(499.5 + 0.0277442 / 0.02)
    assert lego.facts["stated_tilt_deg"].value == -0.07657059
    (path,) = (data / "scanner_metadata").rglob("DRP_P21_3.log")
    geometry = BrukerReader().describe(path).geometry
    half_sizes = np.array([geometry.detector.columns, geometry.detector.rows]) * geometry.detector.pixel_mm / 2
    assert 2 * np.degrees(np.arctan(half_sizes / geometry.source_to_detector_mm)) == pytest.approx([6.069781, 5.060536])


def test_each_real_waygate_file_has_its_stated_magnification_and_pitch(data):
    paths = list((data / "scanner_metadata").rglob("*.pca"))
    assert len(paths) == 5
    for path in paths:
        geometry = WaygateReader().describe(path).geometry
        stated = float(re.search(rb"Magnification=(\S+)", path.read_bytes())[1])
        assert geometry.source_to_detector_mm / geometry.source_to_axis_mm == pytest.approx(stated)
        assert geometry.detector.pixel_mm == pytest.approx((0.2, 0.2), rel=1e-5)


def test_real_zeiss_files(tmp_path, data):
    folder = data / "scanner_metadata/dxchange_xradia"
    result = run(tmp_path, folder / "txrm_test_chip_tomo.txrm")
    assert result.data.shape == (7, 256, 256)
    np.testing.assert_allclose(result.angle, np.arange(45, -46, -15), atol=0.02)
    assert result.attrs["geometry"]["beam"] == "parallel"
    assert result.attrs["geometry"]["grid"]["voxel_mm"][2] == pytest.approx(0.15578948e-3)
    assert beads.value(result, "largest_shift_pixels") == pytest.approx(1.28, abs=0.01)
    single = open_path(folder / "test_chip00.xrm")
    assert single.frames.read().shape == single.flats.read().shape == (1, 512, 512)
    assert (single.frames.read()[0, 0, 0], single.flats.read()[0, 0, 0]) == (15, 82)


def test_zeiss_images_that_are_not_in_one_piece(tmp_path, monkeypatch):
    frames = open_path(path := write_shaken_zeiss(tmp_path, "cone")).frames
    monkeypatch.setattr("tomoloom_plugins.read.scanners.zeiss.start_of", lambda *_: None)
    np.testing.assert_array_equal(open_path(path).frames.read(rows=slice(3, 9)), frames.read()[:, 3:9])


def test_the_example_in_the_docs(tmp_path):
    (example,) = re.findall("```yaml\n(.*?)```", inspect.getdoc(Read), re.S)
    (tmp_path / "example.yaml").write_text(example)
    scan_files.write_nikon(tmp_path / "scans/bracket")
    scan_files.write_tiffs(tmp_path / "scans/open_beam", "{}.tif", np.full((2, 40, 64), 777, np.uint16))
    result = tomoloom.run(tmp_path / "example.yaml", tmp_path / "out")
    assert (result.data.shape, result.flat.values.mean()) == ((120, 40, 64), 777)
    assert result.attrs["geometry"]["center_known"]


TINY = np.full((12, 8, 8), 900, np.uint16)


def test_a_waygate_helix_is_refused_by_its_field(tmp_path):
    path = scan_files.write_waygate(tmp_path, TINY)
    path.write_text(path.read_text() + "[Helixscan]\nActive=1\n")
    with pytest.raises(InputError, match=r"\[Helixscan\] Active=1"):
        read(path)


def test_one_scan_of_a_waygate_multiscan_is_a_doubt(tmp_path):
    path = scan_files.write_waygate(tmp_path, TINY)
    assert doubts(read(path)) == []
    path.write_text(path.read_text() + "[Multiscan]\nActive=1\n")
    assert "[Multiscan] Active=1" in read(path)["partial_scan"].text


def test_more_images_than_the_metadata_count_are_a_doubt(tmp_path):
    assert doubts(read(scan_files.write_nikon(tmp_path, ANGLES[:12], Projections=8))) == ["extra_images"]


def test_a_folder_with_a_copy_from_each_reconstruction_is_one_scan(tmp_path):
    path = scan_files.write_nikon(tmp_path, ANGLES[:8])
    path.with_name("beads_01.xtekct").write_text(path.read_text())
    assert open_path(tmp_path).files[0] == path
    path.with_name("other.xtekct").write_text(path.read_text().replace("beads", "other"))
    with pytest.raises(InputError, match="several scans"):
        open_path(tmp_path)


def write_shifts(folder, rows, columns):
    lines = [f"beads_{n:08}.tif, {2 * x:.2f}, {-2 * y:.2f}" for n, (x, y) in enumerate(zip(columns, rows, strict=True))]
    (folder / "beads__TS.csv").write_text("\n".join(["Thermal shifts", "1", "File, dX, dY", *lines]))


def test_a_bruker_file_without_a_row_of_shifts_is_no_view(tmp_path):
    scan_files.write_bruker(tmp_path, TINY)
    write_shifts(tmp_path, np.zeros(11), np.ones(11))
    assert read(tmp_path)["data"].shape == (11, 8, 8)


def test_a_bruker_log_in_utf16_is_found_in_its_folder(tmp_path):
    path = scan_files.write_bruker(tmp_path, TINY)
    path.write_text(path.read_text(), "utf-16")
    assert open_path(tmp_path).files[0] == path


def test_brukers_2d_transform_is_a_doubt(tmp_path):
    scan_files.write_bruker(tmp_path, TINY)
    (tmp_path / "beads__2DTransform.csv").write_text("beads_00000000.tif, 1.5, 0.5")
    assert "2DTransform.csv" in read(tmp_path)["drift_not_applied"].text


def test_connected_bruker_scans_are_read_one_at_a_time(tmp_path):
    path = scan_files.write_bruker(tmp_path, TINY, {"Number of connected scans": 2})
    for part in ("~00", "~01"):
        path.with_name(f"beads{part}.log").write_text(path.read_text())
    with pytest.raises(InputError, match=r"2 connected scans.* name one of beads~00\.log, beads~01\.log"):
        open_path(tmp_path)
    assert doubts(read(tmp_path / "beads~01.log")) == ["partial_scan"]


@pytest.mark.parametrize("is_applied", [False, True])
def test_after_ts_modified_the_views_tell_whether_they_were_shifted(tmp_path, is_applied):
    angles = ANGLES[::3]
    rows = np.round(np.linspace(-2, 2, len(angles))).astype(int)  # a slow drift, as the tube warms up
    columns = np.linspace(1.5, -1.5, len(angles))
    moved = 0 if is_applied else 1
    images = scan_files.shifted_counts("cone", angles, moved * rows, moved * columns)
    noisy = np.random.default_rng(0).poisson(images).astype(np.uint16)
    scan_files.write_bruker(tmp_path, noisy, {"Rotation Step (deg)": 9, "TS modified at": "July20,12:15:07"})
    write_shifts(tmp_path, rows, columns)
    scan = open_path(tmp_path)
    assert (scan.refine is None) == is_applied
    assert "shifts_unsure" not in scan.facts


def test_views_that_do_not_tell_whether_they_were_shifted_are_a_doubt(tmp_path):
    angles = np.radians(ANGLES[::3])
    noise = np.random.default_rng(0).poisson(900, (40, 20, 20)).astype(np.uint16)
    scan_files.write_bruker(tmp_path, noise, {"Rotation Step (deg)": 9, "TS modified at": "July20,12:15:07"})
    write_shifts(tmp_path, 0 * angles, np.sin(angles))  # just as if the part stood elsewhere
    assert doubts(read(tmp_path)) == ["shifts_unsure"]
