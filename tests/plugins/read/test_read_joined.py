"""Several scans of one part give one volume, as good as that of a detector that sees it whole."""

import numpy as np
import pytest

import beads
import lab
import tomoloom
from large_parts import fields_of_view as fields
from tomoloom import InputError, Scene
from tomoloom.testing import block_test
from tomoloom_plugins.read.read import Read
from tomoloom_plugins.reconstruct.fbp import Fbp
from tomoloom_plugins.simulate import shapes

BAR = fields.porous_bar(np.random.default_rng(0))


def read(folder, beam, places, solids=BAR, columns=56, **more):
    spec = fields.scanner(beam, columns=columns)
    paths = fields.scans(folder, solids, spec, places, np.random.default_rng(1))
    return lab.after(Scene(), Read(path=paths, geometry=spec, **more))


def error_by_slice(image, shift_z=0):
    errors = image.values - fields.true_image(BAR, image, shift_z)
    return np.sqrt(np.mean(errors**2, axis=(1, 2))) / fields.MU


@pytest.mark.parametrize("beam", ["parallel", "cone"])
def test_stacked_scans_in_any_order(beam, tmp_path):
    scene = read(tmp_path, beam, [(0, 0), (-19.4, 0), (18.7, 0)])
    assert scene["scan_2_along_axis_mm"].value == pytest.approx(-19.4, abs=0.15)
    assert scene["scan_3_along_axis_mm"].value == pytest.approx(18.7, abs=0.15)

    scene = lab.after(scene, "normalize", "find_center", "fbp", lab.Checks())
    assert not lab.doubts_in(scene)
    assert scene["image"].shape == (70, 56, 56)
    errors = error_by_slice(scene["image"], shift_z=-0.5 if beam == "parallel" else -0.35)[3:-3]
    assert errors.max() < 1.4 * np.median(errors)
    assert np.median(errors) < 0.08


@pytest.mark.parametrize("beam", ["parallel", "cone"])
def test_scans_side_by_side(beam, tmp_path):
    scene = read(tmp_path, beam, [(0, -10), (0, 11.6)], columns=36)
    assert scene["scan_2_across_axis_mm"].value == pytest.approx(21.6, abs=0.15)

    scene = lab.after(scene, "normalize", "find_center", "fbp", lab.Checks())
    assert not lab.doubts_in(scene)
    assert scene["center"].value == pytest.approx(27.5, abs=0.15)
    assert error_by_slice(scene["image"])[3:-3].max() < 0.1


@pytest.mark.slow
@pytest.mark.parametrize("beam", ["parallel", "cone"])
def test_two_by_two(beam, tmp_path):
    scene = read(tmp_path, beam, [(-9, -10), (-9, 10), (9, 10), (9, -10)], columns=36)
    image = lab.after(scene, "normalize", "fbp")["image"]
    assert image.shape == (50, 56, 56)
    assert error_by_slice(image)[3:-3].max() < 0.1


@pytest.mark.parametrize(
    ("beam", "place"), [("parallel", (33, 0)), ("parallel", (29, 0)), ("cone", (36, 0)), ("parallel", (0, 57))]
)
def test_scans_that_hardly_overlap_are_refused(beam, place, tmp_path):
    with pytest.raises(InputError, match=r"cannot join 1\.npz to 0\.npz: they do not overlap, or too little"):
        read(tmp_path, beam, [(0, 0), place])


def test_cones_that_miss_the_rim_between_them_are_refused(tmp_path):
    with pytest.raises(InputError, match="neither sees all of the part's rim"):
        read(tmp_path, "cone", [(0, 0), (31, 0)], offsets_mm=[0, 31])


def test_a_part_that_repeats_itself_is_refused(tmp_path):
    grooves = [shapes.solid((0, 0, z), (22, 22, 1), fields.MU, 0, "cylinder") for z in range(-42, 60, 7)]
    with pytest.raises(InputError, match="several places"):
        read(tmp_path, "parallel", [(0, 0), (14, 0)], np.array([BAR[0], *grooves]))


@pytest.mark.parametrize("beam", ["parallel", "cone"])
def test_a_plain_bar_is_joined_only_at_given_places(beam, tmp_path):
    with pytest.raises(InputError, match=r"no detail there.*offsets_mm"):
        read(tmp_path, beam, [(0, 0), (20, 0)], BAR[:1])
    assert read(tmp_path, beam, [(0, 0), (20, 0)], BAR[:1], offsets_mm=[5, 25])["geometry"].grid.shape[0] == 52


def test_given_places_that_leave_a_gap_are_refused(tmp_path):
    with pytest.raises(InputError, match="leave a gap"):
        read(tmp_path, "parallel", [(0, 0), (34, 0)], offsets_mm=[0, 34])


def test_line_integrals_of_other_levels_leave_no_seam(tmp_path):
    spec = fields.scanner("parallel", columns=36)
    for name, across, level in ("left", -10, 0), ("right", 10.5, 0.05):
        np.save(tmp_path / f"{name}.npy", fields.line_integrals(BAR, spec, across=across) + level)
    scene = lab.after(
        Scene(), Read(path=[tmp_path / "left.npy", tmp_path / "right.npy"], values="line_integrals", geometry=spec)
    )
    whole = fields.line_integrals(BAR, fields.scanner("parallel", columns=56))
    assert np.abs((scene["data"].values[..., :56] - whole).mean(axis=(0, 1))).max() < 0.005


def test_a_large_detector_is_matched_coarsely_and_then_finely(tmp_path):
    spec = fields.scanner("parallel", rows=12, columns=300, views=12)
    solids = fields.porous_bar(np.random.default_rng(0), (230, 200, 50), 300, (130, 130, 6))
    solids[:, shapes.VALUE] /= 5
    solids[1:, shapes.RADII : shapes.RADII + 3] *= 2
    paths = fields.scans(tmp_path, solids, spec, [(0, 120), (0, -121.3)], np.random.default_rng(1))
    scene = lab.after(Scene(), Read(path=paths, geometry=spec))
    assert scene["scan_2_across_axis_mm"].value == pytest.approx(-241.3, abs=0.15)


def test_a_stack_keeps_its_height_when_binned_and_does_not_depend_on_the_blocks(tmp_path):
    scene = lab.after(read(tmp_path, "cone", [(0, 0), (20, 0)]), "normalize", "bin")
    assert scene["geometry"].grid.shape == (26, 28, 28)
    assert block_test(Fbp(), scene, (7,), tolerance=1e-4) > 3


@pytest.mark.slow
@pytest.mark.parametrize("beam", ["parallel", "cone"])
def test_a_pore_in_the_overlap_is_measured_once(beam, tmp_path):
    solids = np.array(
        [
            shapes.solid((1, 0, 0), (20, 16, 21), fields.MU, 20, "cylinder"),
            shapes.solid((5, 3, 1), (3, 3, 3), -fields.MU),
        ]
    )
    spec = fields.scanner(beam)
    paths = fields.scans(tmp_path, solids, spec, [(-10, 0), (10, 0)], np.random.default_rng(1))
    steps = [{"read": {"path": paths, "geometry": spec}}, "normalize", "find_center", "fbp", "threshold", "measure"]
    result = tomoloom.run({"steps": steps}, tmp_path / "out")
    assert not result.attrs["summary"]["doubts"]
    assert beads.value(result, "defect_count") == 1
    assert beads.value(result, "largest_diameter_mm") == pytest.approx(6, abs=0.5)
    assert "0.npz, 1.npz" in (tmp_path / "out/report.html").read_text()
