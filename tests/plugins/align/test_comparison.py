"""With a nominal, design is no defect, and what differs from the design is."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

import tomoloom
from designed import PART, TURNED, aligned, box, compared, image_of, rod, saved, segmented
from drawn import holds, kinds
from tomoloom.testing import apply, block_test
from tomoloom_flows.cli import app
from tomoloom_plugins.align.align import Align
from tomoloom_plugins.decide.accept import Accept
from tomoloom_plugins.measure.measure import Measure
from tomoloom_plugins.segment.regions import Regions

pytestmark = pytest.mark.slow

USUAL_RULES = [{"quantity": "porosity_percent", "max": 1}, {"quantity": "largest_diameter_mm", "max": 6}]
PORE = box((2, 7, 3), (1.5, 1.5, 1.5), 0)
SHORT_FILL = box((17, -13, 10), (6, 4, 6), 0)
FEATURES = {"bore": {"bore_at_mm": (9, -4, 0)}, "height": {"faces_at_mm": ((0, 0, 10), (0, 0, -10))}}


@pytest.fixture(scope="module")
def part(tmp_path_factory):
    return saved(PART, tmp_path_factory.mktemp("nominal") / "part.stl")


def test_a_sound_part_has_only_its_pore_in_its_own_coordinates(part):
    scene = compared(image_of([*PART, PORE]), part)
    assert kinds(scene) == ["pore"]
    assert [scene[f"defect_{axis}_mm"].item() for axis in "xyz"] == pytest.approx(PORE[1], abs=0.3)
    assert scene["defect_scan_z_mm"].item() == pytest.approx((TURNED @ PORE[1])[2] + 0.2, abs=0.3)
    assert scene["largest_deviation_mm"].value < 0.2
    assert holds(scene["thinnest_wall_mm"], 3)  # beside the channel


def test_sizes_are_found_to_a_fraction_of_a_voxel(part):
    wider_bore = rod((9, -4, 0), 4.7, 11, 0)
    dent = box((-7, -2, 10), (4.5, 5, 1.6), 0)
    scene = compared(image_of([*PART, wider_bore, dent]), part, features=FEATURES)
    assert scene["bore_diameter_mm"].value == pytest.approx(9.4, abs=0.1)
    assert scene["height_distance_mm"].value == pytest.approx(20, abs=0.1)
    assert scene["largest_deviation_mm"].value == pytest.approx(1.6, abs=0.2)
    assert scene["thinnest_wall_mm"].value == pytest.approx(2.4, abs=0.2)
    assert scene["mismatch_count"].value == 0


def test_a_wall_that_is_too_thin_to_have_an_edge_is_measured(part):
    scene = compared(image_of([*PART, box((-7, -2, 10), (4.5, 5, 3.2), 0)]), part)
    assert scene["thinnest_wall_mm"].value == pytest.approx(0.8, abs=0.2)


@pytest.mark.parametrize(
    ("flaw", "kind"),
    [
        (SHORT_FILL, "missing"),
        (rod((10, 8, 2), 2.5, 1.5, 1), "extra"),
        (box((-7, -2, 0), (6, 7, 6), 0.5), "extra"),
        (box((-7, -2, 0), (6, 7, 6), 0.11), "extra"),
    ],
    ids=["short fill", "blocked channel", "core in aluminum", "core in steel"],
)
def test_a_rule_on_porosity_alone_does_not_pass_scrap(part, flaw, kind):
    scene = apply(Accept(rules=USUAL_RULES[:1]), compared(image_of([*PART, flaw]), part))
    assert kinds(scene) == [kind]
    assert "off_nominal" in scene


@pytest.mark.parametrize(
    ("gap", "plug"),
    [
        (box((0, 11, 0), (0.4, 3, 11), 0), box((0, 11, 0), (1, 2, 10), 1)),
        (box((0, 11, 0), (1, 3, 11), 0), box((0, 11, 2), (2, 2, 2), 1)),
        (rod((2, 8, 0), 1, 11, 0), rod((2, 8, 2), 2, 1, 1)),
    ],
    ids=["closed slit", "bridged slit", "plugged channel"],
)
def test_a_gap_that_holds_no_voxel_of_air_must_still_be_open(tmp_path, gap, plug):
    nominal = saved([*PART, gap], tmp_path / "part.stl")
    assert "blocked" not in compared(image_of([*PART, gap]), nominal)
    assert "blocked" in compared(image_of([*PART, gap, plug]), nominal)


def test_regions_follow_the_part(part, tmp_path):
    named = {
        "end": {"x_mm": (0, 20)},
        "other_end": {"x_mm": (-20, -3)},
        "skin": {"depth_mm": (0, 2)},
        "deep": {"depth_mm": (3, 1000)},
        "seat": {"mesh": saved([box(PORE[1], (3, 3, 3), 1)], tmp_path / "seat.stl")},
    }
    scene = apply(Measure(), apply(Regions(named=named), aligned(image_of([*PART, PORE, SHORT_FILL]), part)))
    assert [scene[f"{name}_defect_count"].value for name in named] == [2, 0, 1, 1, 1]
    assert scene["seat_part_volume_mm3"].value == pytest.approx(216, rel=0.05)
    assert scene["end_largest_deviation_mm"].value > 3
    assert scene["other_end_largest_deviation_mm"].value < 0.2


def test_blocks_change_nothing(part):
    scene = segmented(image_of([*PART, PORE, SHORT_FILL]))
    block_test(Align(nominal=part), scene, thicknesses=(19,))
    block_test(Measure(), apply(Align(nominal=part), scene), thicknesses=(19,), tolerance=1e-3)


def test_each_part_on_a_tray_has_its_own_pose_and_verdict(tmp_path):
    ell = [box((0, 0, 0), (9, 6, 7), 1), box((6, 4, 0), (4, 4, 8), 0), rod((-4, 0, 5), 2.5, 6, 0)]
    sound = image_of(ell, shift=(-13, -13, 0))
    short = image_of([*ell, box((-9, 6, -7), (5, 4, 5), 0)], TURNED.T, (13, 13, 0))
    np.save(tmp_path / "tray.npy", sound + short)
    read = {"path": tmp_path / "tray.npy", "values": "image", "geometry": {"grid": {"voxel_mm": 1}}}
    align = {"nominal": saved(ell, tmp_path / "ell.stl")}
    rules = [{"quantity": "largest_deviation_mm", "max": 1}]
    steps = [{"read": read}, "threshold", {"align": align}, "measure", {"accept": {"rules": rules}}]
    summary = tomoloom.run({"steps": steps}, tmp_path / "out").attrs["summary"]
    assert {round(part["position"]["x_mm"]): part["verdict"] for part in summary["parts"]} == {-13: "pass", 13: "fail"}
    assert "Deviation from the nominal of part 2" in (tmp_path / "out/report.html").read_text()


def test_inspect_takes_a_good_parts_result_for_the_nominal(tmp_path):
    (tmp_path / "voxels.yaml").write_text("{values: image, grid: {voxel_mm: 1}}")

    def verdict(name, image, *options):
        np.save(tmp_path / f"{name}.npy", image)
        given = ["--geometry", tmp_path / "voxels.yaml", "--out", tmp_path / name, *options]
        assert CliRunner().invoke(app, ["inspect", *map(str, [tmp_path / f"{name}.npy", *given])]).exit_code == 0
        return json.loads((tmp_path / name / "summary.json").read_text())["verdict"]

    verdict("good", image_of([*PART, box((2, 7, 3), (0.9, 0.9, 0.9), 0)], TURNED.T))
    against = ("--nominal", tmp_path / "good", "--max-porosity", "1", "--max-deviation-mm", "0.6")
    assert verdict("sound", image_of(PART), *against) == "pass"
    assert verdict("short", image_of([*PART, SHORT_FILL]), *against) == "fail"


def test_the_faces_of_steel_do_not_recede_under_the_detectors_blur(tmp_path):
    """The two faces each seem to lie almost half a voxel too deep."""
    block = saved([box((0, 0, 0), (17, 13, 10), 1), rod((9, -4, 0), 4.5, 11, 0)], tmp_path / "block.stl", 0.25)
    steps = [
        {"phantom": {"path": block, "voxel_mm": 0.25, "material": "Fe", "turn_deg": (20, 30, 40)}},
        {"scan": {"blur_pixels": 0.7, "spectrum": {"kvp": 160}, "geometry": {"beam": "cone"}}},
        *("normalize", "fbp", "threshold"),
        {"align": {"nominal": block, "features": {"height": {"faces_at_mm": ((0, 0, 2.5), (0, 0, -2.5))}}}},
        "measure",
    ]
    values = tomoloom.run({"steps": steps}, tmp_path / "out").attrs["summary"]["values"]
    assert values["height_distance_mm"]["value"] == pytest.approx(5, abs=0.1 * 0.25)
