"""The part is told from what is around it, and each body and region is judged on its own."""

import numpy as np
import pytest

import tomoloom
from drawn import BLOCK, ball, box, drawn, holds, measured, rod, segmented, volume_of
from tomoloom.testing import apply
from tomoloom_plugins.decide.accept import Accept
from tomoloom_plugins.measure.measure import Measure
from tomoloom_plugins.segment.regions import Regions

SLUGS = [box((8, 8, 12), (x, y, 0)) for x, y in [(-12, -12), (12, -12), (0, 12)]]
PORE = ball(4, (12, -12, 0))
TRAY = [*((slug, 1) for slug in SLUGS), (PORE, 0)]


def summary_of(folder, image, *rules):
    np.save(folder / "volume.npy", image)
    read = {"path": folder / "volume.npy", "values": "image", "geometry": {"grid": {"voxel_mm": 1}}}
    steps = [{"read": read}, "threshold", "measure", {"accept": {"rules": list(rules)}}]
    return tomoloom.run({"steps": steps}, folder / "out").attrs["summary"]


def test_a_fixture_does_not_dilute_the_porosity():
    part = box((10, 10, 10), (0, 0, 10))
    scene = measured(drawn((box((24, 24, 12), (0, 0, -12)), 0.35), (part, 1), (ball(3, (0, 0, 10)), 0)))
    assert holds(scene["part_volume_mm3"], volume_of(part))
    assert holds(scene["porosity_percent"], 100 * volume_of(ball(3)) / volume_of(part))


def test_sound_neighbors_do_not_dilute_it_either(tmp_path):
    summary = summary_of(tmp_path, drawn(*TRAY), {"quantity": "porosity_percent", "max": 2})
    assert summary["verdict"] == "fail"
    assert summary["values"]["body_count"]["value"] == 3
    verdicts = {round(part["position"]["x_mm"]): part["verdict"] for part in summary["parts"]}
    assert verdicts == {-12: "pass", 12: "fail", 0: "pass"}
    worst = max(part["values"]["porosity_percent"]["value"] for part in summary["parts"])
    assert worst == pytest.approx(100 * volume_of(PORE) / volume_of(SLUGS[1]), rel=0.05)
    assert "<h2>Parts</h2>" in (tmp_path / "out/report.html").read_text()


def test_a_missing_part_fails_the_tray_and_passes_no_part(tmp_path):
    summary = summary_of(tmp_path, drawn(*TRAY), {"quantity": "body_count", "min": 4})
    assert summary["verdict"] == "fail"
    assert {part["verdict"] for part in summary["parts"]} == {"review"}


def test_a_rule_on_closed_porosity_cannot_pass_open_void():
    scene = measured(drawn((BLOCK, 1), (ball(11, (0, 0, 4)) | rod(1.5) & ~box((9, 9, 14), (0, 0, -14)), 0)))
    closed = {"quantity": "porosity_percent", "max": 5}
    assert "open_void" in apply(Accept(rules=[closed]), scene)
    assert "open_void" not in apply(Accept(rules=[closed, {"quantity": "total_porosity_percent", "max": 20}]), scene)


def test_a_defect_counts_in_every_region_that_it_touches():
    named = {"seal": {"x_mm": (2, 20)}, "flange": {"x_mm": (-20, 20)}, "rim": {"x_mm": (12, 20)}}
    scene = apply(Measure(), apply(Regions(named=named), segmented(drawn((BLOCK, 1), (ball(4), 0)))))
    assert holds(scene["seal_largest_diameter_mm"], 8)
    assert holds(scene["flange_largest_diameter_mm"], 8)
    assert scene["rim_defect_count"].value == 0


def test_a_region_beside_the_part_is_a_doubt():
    scene = apply(Regions(named={"seal": {"x_mm": (24, 28)}}), segmented(drawn((BLOCK, 1))))
    assert "holds none of the part" in apply(Measure(), scene)["seal_empty"].text


def doubts_of(scene):
    return [name for name, fact in scene.facts.items() if isinstance(fact, tomoloom.Doubt)]


def test_clay_that_is_nearly_as_dense_as_a_thin_part_is_no_part_of_it():
    plate = box((16, 4, 16), (0, 0, 8))
    pore = ball(2.5, (0, 0, 12))
    scene = measured(drawn((ball(11, (0, 0, -15)), 0.66), (plate, 1), (pore, 0)))
    assert scene["part_volume_mm3"].value == pytest.approx(volume_of(plate), rel=0.06)
    assert scene["defect_count"].value == 1
    assert holds(scene["porosity_percent"], 100 * volume_of(pore) / volume_of(plate))


def test_a_bushing_that_stands_out_of_a_shaped_part_is_an_insert():
    bracket = (box((21, 16, 5), (0, 0, -14)) & ~rod(4, 12, 0)) | box((5, 16, 19), (-16, 0, 0))
    bushing = rod(4, 0, 0) & ~rod(2, 0, 0) & box((9, 9, 6), (0, 0, -8))
    pore = ball(3, (-16, 0, 8))
    scene = measured(drawn((bracket, 1), (bushing, 15), (pore, 0)))
    assert scene["part_level"].value == pytest.approx(1, abs=0.05)
    assert scene["largest_diameter_mm"].value == pytest.approx(6, abs=0.7)
    assert scene["largest_inclusion_mm"].value == 0
    assert doubts_of(scene) == []


def test_a_cavity_in_an_insert_is_a_doubt():
    scene = measured(drawn((BLOCK, 1), (rod(6, half_height=12), 5), (ball(2.5), 1)))
    assert "cavity" in scene["part_unclear"].text


@pytest.mark.parametrize(("bore", "doubts"), [(0, []), (8, ["part_unclear"])])
def test_a_small_part_may_rest_on_a_plain_block_but_one_with_a_bore_is_a_doubt(bore, doubts):
    block = box((20, 20, 9), (0, 0, -9)) & ~rod(bore, 10, 10)
    scene = measured(drawn((block, 1), (box((7, 7, 7), (-9, -9, 7)), 8)))
    assert scene["part_level"].value == pytest.approx(8, rel=0.05)
    assert doubts_of(scene) == doubts


def test_an_inclusion_that_the_gray_scale_cuts_off_is_not_passed_over():
    image = drawn((BLOCK, 1), (ball(4), 5))
    assert doubts_of(measured(np.minimum(image, 1.15))) == ["clipped"]
    assert doubts_of(measured(image)) == []


def test_a_block_in_air_that_was_set_to_zero_is_not_taken_for_the_air():
    image = drawn((BLOCK, 1), (ball(7, (8, 0, 0)), 8), (ball(5, (-10, 0, 0)), 0))
    scene = measured(np.where(image > 0.5, image, 0))
    assert scene["part_level"].value == pytest.approx(1, abs=0.05)
    assert scene["largest_diameter_mm"].value == pytest.approx(10, abs=1)


def test_without_a_pore_such_a_block_is_a_doubt():
    image = drawn((BLOCK, 1), (ball(7), 8))
    assert "part_unclear" in measured(np.where(image > 0.5, image, 0))


def test_the_depth_is_not_known_where_no_surface_is_in_view():
    scene = measured(drawn((box((99, 99, 99)), 1), (ball(5), 0)))
    assert np.isnan(scene["smallest_depth_mm"].value)
