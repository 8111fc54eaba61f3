"""Each kind of defect is found whole, and designed features and artifacts are not."""

import numpy as np
import pytest
from scipy import ndimage

from drawn import BLOCK, X, Y, Z, ball, box, drawn, holds, kinds, measured, rod, segmented, sheet, volume_of
from tomoloom import Doubt
from tomoloom.testing import block_test
from tomoloom_plugins.measure.measure import Measure

PINS = rod(3, -9, 0, 22) | rod(3, 9, 0, 22)


def sponge():
    cells = np.random.default_rng(1).random((56, 56, 56)) < 0.25
    return ball(8) & np.kron(cells, np.ones((3, 3, 3), bool))


@pytest.mark.parametrize("width", [0.34, 1])
def test_a_crack_is_one_defect_of_its_full_length(width):
    crack = ball(7) & sheet(width)
    scene = measured(drawn((BLOCK, 1), (crack, 0)))
    assert kinds(scene) == ["crack"]
    assert scene["largest_diameter_mm"].value == pytest.approx(14, rel=0.15)
    assert scene["largest_volume_mm3"].value == pytest.approx(volume_of(crack), rel=0.15)


def test_a_crack_from_the_surface_is_open():
    scene = measured(drawn((BLOCK, 1), (sheet(0.6, (0, 0.6, 0.8)) & ball(10, (20, 0, 0)), 0)))
    assert kinds(scene) == ["crack"]
    assert scene["open_count"].value == 1
    assert scene["porosity_percent"].value == 0
    assert scene["largest_diameter_mm"].value == pytest.approx(20, rel=0.2)


@pytest.mark.parametrize("depth", [1.2, 2, 2.8])
@pytest.mark.parametrize("normal", [(1, 0, 0), (0.48, 0.6, 0.64)])
def test_a_hairline_crack_within_the_blur_of_a_face_is_found(normal, depth):
    height = normal[0] * X + normal[1] * Y + normal[2] * Z
    part = ball(22) & (height < depth)
    assert kinds(measured(drawn((part, 1)))) == []
    scene = measured(drawn((part, 1), (ball(7) & sheet(0.4, normal), 0)))
    assert kinds(scene) == ["crack"]
    assert 13 < scene["largest_diameter_mm"].value <= 17  # an open crack gets two voxels for what the surface hides


@pytest.mark.parametrize("thickness", [3, 4, 5])
def test_a_hairline_crack_within_a_thin_wall_is_found(thickness):
    part = ball(24) & (sheet(thickness) | (Z < -12))
    assert kinds(measured(drawn((part, 1)))) == []
    scene = measured(drawn((part, 1), (ball(7) & sheet(0.4), 0)))
    assert scene["largest_diameter_mm"].high > 14


@pytest.mark.parametrize("blur", [1, 1.6, 2.2])
def test_a_hollow_edge_is_no_crack_in_a_blurred_image(blur):
    step = (0.8 * X + 0.6 * Y > 0) & (0.6 * Z + 0.48 * X - 0.64 * Y > 0)
    image = ndimage.gaussian_filter(drawn((ball(21) & ~step, 1), noise=0.05), blur)
    assert kinds(measured(image)) == []


@pytest.mark.parametrize("black", [0.15, 0.3, 0.5])
@pytest.mark.parametrize("is_masked", [False, True])
def test_the_skin_is_no_crack_where_the_air_was_cut_off(black, is_masked):
    image = drawn((ball(22) & sheet(24), 1))
    image = np.where(image > black, image, 0 if is_masked else black)
    assert kinds(measured(image)) == []


@pytest.mark.parametrize(("x", "sure"), [(0, 0), (5, 1)])
def test_a_speck_on_the_axis_may_be_a_ring(x, sure):
    count = measured(drawn((BLOCK, 1), (ball(1.5, (x, 0, 4)), 0)))["defect_count"]
    assert (count.low, count.value) == (sure, 1)


def test_sponge_is_one_zone():
    scene = measured(drawn((BLOCK, 1), (cells := sponge(), 0)))
    assert kinds(scene)[0] == "sponge"
    assert scene["largest_volume_mm3"].value == pytest.approx(volume_of(cells), rel=0.2)
    assert holds(scene["largest_diameter_mm"], 16)


def test_trapped_powder_is_found_though_it_is_over_half_as_dense():
    scene = measured(drawn((BLOCK, 1), (ball(7), 0.65)))
    assert kinds(scene) == ["powder"]
    assert scene["defect_zone_volume_mm3"].values == pytest.approx([volume_of(ball(7))], rel=0.2)
    assert holds(scene["largest_diameter_mm"], 14)


def test_an_inclusion_is_a_defect_and_a_pin_is_not():
    scene = measured(drawn((BLOCK, 1), (PINS, 4), (ball(2.5, (0, 10, 0)), 4)))
    assert kinds(scene) == ["inclusion"]
    assert holds(scene["largest_inclusion_mm"], 5)
    assert scene["largest_diameter_mm"].value == 0


def test_a_pore_is_found_in_a_part_with_heavy_inserts():
    scene = measured(drawn((BLOCK, 1), (PINS, 8), (ball(4, (0, 9, -8)), 0)))
    assert holds(scene["largest_diameter_mm"], 8)
    assert holds(scene["part_volume_mm3"], volume_of(BLOCK | PINS))


def test_bores_pockets_and_slots_are_no_defects():
    slot = box((1.75, 8, 30), (-12, 16, 0))
    scene = measured(drawn((BLOCK, 1), (rod(3, 10, 8) | box((6, 5, 8), (0, -8, 19)) | slot, 0)))
    assert kinds(scene) == []


def test_a_cavity_behind_a_narrow_vent_is_a_defect():
    scene = measured(drawn((BLOCK, 1), (ball(7, (0, 0, 6)) | rod(1.8) & (Z > 6), 0)))
    assert scene["open_count"].value == 1
    assert scene["largest_diameter_mm"].low > 12
    assert scene["open_porosity_percent"].value == pytest.approx(100 * volume_of(ball(7)) / volume_of(BLOCK), rel=0.15)


@pytest.mark.parametrize(("radius", "mouth"), [(8, 0.3), (8, 0.5), (5, 0.65), (8, 0.75)])
def test_a_pore_that_a_face_cuts_open_has_its_whole_size(radius, mouth):
    depth = radius * np.sqrt(1 - mouth**2)
    pore = BLOCK & ball(radius, (0, 0, 19 - depth))
    scene = measured(drawn((BLOCK, 1), (pore, 0)))
    assert scene["open_count"].value == 1
    assert scene["largest_volume_mm3"].value == pytest.approx(volume_of(pore), rel=0.1)
    assert scene["largest_diameter_mm"].high >= 2 * radius


@pytest.mark.parametrize("radius", [4, 7])
@pytest.mark.parametrize("shape", ["cross", "tee", "elbow"])
def test_bores_that_meet_are_no_defect(shape, radius):
    upright = rod(radius) & ((-radius < Z) | (shape != "elbow"))
    level = (radius**2 > Y**2 + Z**2) & ((X > 0) | (shape == "cross"))
    assert kinds(measured(drawn((BLOCK, 1), (upright | level, 0)))) == []


def test_a_pore_that_the_volume_cuts_counts_and_a_bore_right_through_does_not():
    tube = rod(20) & ~rod(5, 8, 0)
    cut = ball(5, (-8, 0, 28))
    scene = measured(drawn((tube, 1), (cut, 0)))
    assert kinds(scene) == ["pore"]
    assert holds(scene["porosity_percent"], 100 * volume_of(cut) / volume_of(tube))


def test_cupping_is_no_defect_and_hides_no_pore():
    image = drawn((rod(22, half_height=20), 1), (ball(3), 0))
    radius = np.hypot(*np.ogrid[-27.5:28, -27.5:28])
    scene = measured(image * (0.7 + 0.3 * (radius / 22) ** 2))
    assert scene["defect_count"].low == 1
    assert holds(scene["largest_diameter_mm"], 6)
    assert holds(scene["largest_volume_mm3"], volume_of(ball(3)))


def test_two_pores_with_a_thin_wall_between_them_stay_two():
    scene = measured(drawn((BLOCK, 1), (ball(3, (-3.7, 0, 0)) | ball(3, (3.7, 0, 0)), 0)))
    assert scene["defect_count"].value == 2


def test_a_pore_of_the_detection_limit_is_found_just_under_the_skin():
    limit = measured(drawn((BLOCK, 1)))["detection_limit_mm"].value
    scene = measured(drawn((BLOCK, 1), (ball(limit / 2, (0, 0, 17.5 - limit / 2)), 0)))
    assert scene["defect_count"].value == 1


def test_a_porous_plug_has_its_void_within_its_envelope():
    field = ndimage.zoom(ndimage.gaussian_filter(np.random.default_rng(2).normal(size=(56,) * 3), 1.6), 3, order=1)
    plug = rod(22, half_height=24)
    void = plug & (field < np.quantile(field, 0.3))
    scene = measured(drawn((plug, 1), (void, 0)))
    assert scene["total_porosity_percent"].value == pytest.approx(100 * void.sum() / plug.sum(), abs=3)
    assert scene["open_porosity_percent"].value > 10 * scene["porosity_percent"].value


def test_a_core_whose_pores_do_not_meet_is_porous_too():
    field = ndimage.gaussian_filter(np.random.default_rng(3).normal(size=(120,) * 3), 2.5)
    y, x = np.ogrid[-60:60, -60:60]
    core = np.broadcast_to(x**2 + y**2 < 52**2, field.shape)
    void = core & (field < np.quantile(field, 0.06))
    noise = np.random.default_rng(0).normal(0, 0.03, field.shape)
    scene = measured(ndimage.gaussian_filter((core & ~void).astype(float), 0.7) + noise)
    assert holds(scene["total_porosity_percent"], 100 * void.sum() / core.sum())


def test_values_that_are_not_finite_are_a_doubt():
    image = drawn((BLOCK, 1))
    image[20:24, 20:30, 20:30] = np.nan
    assert isinstance(measured(image)["not_finite"], Doubt)


def test_each_defect_can_be_numbered_in_the_volume():
    scene = measured(drawn((BLOCK, 1), (ball(4, (8, 0, 0)) | ball(2, (-8, 0, 0)), 0)), number_volume=True)
    numbers = scene["defect_number"].values
    assert numbers[28, 28, 36] == 1
    assert numbers[28, 28, 20] == 2
    assert numbers.max() == 2


@pytest.mark.slow
def test_blocks_do_not_matter_for_any_kind():
    crack = sheet(0.5) & ball(19) & (X > 10) & (Y < 0)
    layers = [(BLOCK, 1), (sponge(), 0), (crack, 0), (ball(5, (-12, 10, 10)), 0.6), (ball(2, (12, 12, 12)), 4)]
    layers.append((ball(7, (0, 0, 17)) & (np.abs(Z - 17) < 0.2), 0))
    block_test(Measure(number_volume=True), segmented(drawn(*layers)), (1, 7, 20))


def test_a_cut_pore_that_breaks_the_skin_of_a_long_part_counts():
    center = (10, 0, 25)
    scene = measured(drawn((rod(20), 1), (ball(7, center) | box((6, 1.7, 1.7), (18, 0, 22)), 0)))
    assert scene["largest_diameter_mm"].value > 13


def test_a_set_of_short_inserts_is_no_inclusion_but_a_set_of_balls_is():
    places = [(-10, -8), (10, -8), (0, 9)]
    studs = np.any([np.broadcast_to(rod(3, x, y, 4.5), BLOCK.shape) for x, y in places], axis=0)
    balls = np.any([ball(4, (x, y, 0)) for x, y in places], axis=0)
    assert kinds(measured(drawn((BLOCK, 1), (studs, 4)))) == []
    assert kinds(measured(drawn((BLOCK, 1), (balls, 4)))) == ["inclusion"] * 3


def test_a_crack_between_a_heavy_insert_and_the_surface_is_not_passed_over():
    crack = sheet(0.5, (0, 0.6, 0.8)) & ball(9, (18, 0, 0))
    scene = measured(drawn((BLOCK, 1), (crack, 0), (rod(5, 8, 0, 22), 12)))
    assert scene["largest_diameter_mm"].high > 12


@pytest.mark.slow
@pytest.mark.parametrize("direction", [(0.48, 0.6, 0.64), (0.58, 0.58, 0.572), (0.8, 0.36, 0.48)])
def test_a_narrow_slanted_bore_is_never_a_sure_defect_in_coarse_cells(direction):
    along = direction[0] * X + direction[1] * Y + direction[2] * Z
    bore = X**2 + Y**2 + Z**2 - along**2 < 3.3**2
    scene = measured(np.pad(drawn((ball(22), 1), (bore, 0)), 20, mode="constant"))
    assert scene["largest_diameter_mm"].low == 0
