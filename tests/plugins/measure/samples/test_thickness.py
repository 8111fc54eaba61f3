import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from tomoloom import Grid, InputError, Scene, volume_template
from tomoloom.testing import apply, scene_of
from tomoloom_plugins.measure.samples.thickness import LocalThickness


def by_definition(mask, sides=(1, 1, 1)):
    """The openings by ever larger balls, from SciPy's distances."""
    distances = ndimage.distance_transform_edt(mask, sides)
    diameters = np.zeros(mask.shape)
    for radius in range(1, int(distances.max()) + 1):
        diameters[ndimage.distance_transform_edt(distances < radius, sides) < radius] = 2 * radius
    return diameters


def foam(shape, seed=0, grain=2):
    return ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), grain, mode="wrap") > 0


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.sampled_from([(40, 23, 31), (1, 40, 50), (35, 6, 44)]), st.sampled_from([1, 2, 3]))
def test_both_phases_follow_the_definition_in_any_blocks(seed, shape, height):
    solid = foam(shape, seed, grain=2 + seed % 3)
    labels = volume_template(Grid(shape, (height / 2, 0.5, 0.5))).copy(data=solid.astype(np.uint8))
    scene = apply(LocalThickness(fills_volume=True), Scene().updated({"labels": labels}), thickness=5)
    np.testing.assert_array_equal(scene["pore_size"], by_definition(~solid, (height, 1, 1)) / 2)
    np.testing.assert_array_equal(scene["solid_thickness"], by_definition(solid, (height, 1, 1)) / 2)


@pytest.mark.parametrize("thickness", [1, 4, 7])
def test_the_interval_holds_a_plates_thickness(thickness):
    plates = np.broadcast_to(((np.arange(60) + 12) % 20 >= thickness)[:, None], (8, 60, 8))
    scene = apply(LocalThickness(of="pores", fills_volume=True), scene_of(labels=plates.astype(np.uint8)))
    low, high = scene["pore_size_mean_mm"].ends
    assert low <= thickness <= high


def test_percentiles_are_by_volume():
    z, y, x = np.ogrid[:30, :30, :60]
    large, small = ((z - 14.3) ** 2 + (y - 15) ** 2 + (x - at) ** 2 < radius**2 for at, radius in ((15, 11), (45, 6)))
    scene = apply(LocalThickness(of="pores"), scene_of(labels=(~large & ~small).astype(np.uint8)))
    assert scene["pore_size_d50_mm"].low <= 22 <= scene["pore_size_d50_mm"].high
    assert scene["pore_size_d10_mm"].low <= 12 <= scene["pore_size_d10_mm"].high


def test_the_air_around_a_sample_is_no_pore():
    solid = foam((50, 90, 90))
    _, y, x = np.ogrid[:1, :90, :90]
    plug = solid & (np.hypot(y - 45, x - 45) < 32)
    in_air, whole = (apply(LocalThickness(of="pores"), scene_of(labels=np.uint8(mask))) for mask in (plug, solid))
    assert in_air["pore_size_mean_mm"].value == pytest.approx(whole["pore_size_mean_mm"].value, rel=0.1)
    assert "sample_in_air" in in_air
    assert "sample_in_air" not in whole


def test_without_pores_the_solid_has_no_upper_end():
    scene = apply(LocalThickness(), scene_of(labels=np.ones((9, 9, 9), np.uint8)))
    assert scene["pore_size_max_mm"].value == 0
    assert scene["solid_thickness_max_mm"].high == np.inf


def test_without_material_it_is_refused():
    with pytest.raises(InputError, match="no material"):
        apply(LocalThickness(), scene_of(labels=np.zeros((9, 9, 9), np.uint8)))
