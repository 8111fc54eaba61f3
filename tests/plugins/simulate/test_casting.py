"""The casting's cracks and its fixture."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import beads
import tomoloom
from tomoloom import InputError, Scene
from tomoloom.testing import apply
from tomoloom_plugins.simulate import shapes
from tomoloom_plugins.simulate.phantom import Phantom
from tomoloom_plugins.simulate.scanner import Scanner

ALUMINUM_PER_MM = 0.075


def casting(**parameters):
    return apply(Phantom(**{"size": 64, "voxel_mm": 0.5, "count": 4, **parameters}), Scene())


def scanned(scene, **parameters):
    return apply(Scanner(photons=None, geometry={"angles_deg": {"stop": 180, "count": 24}}, **parameters), scene)


def true_volumes(scene):
    return np.pi / 6 * scene["true_defect_diameter_mm"].values ** 3


@given(tilt=st.floats(0, 180), turn=st.floats(0, 360))
def test_a_tilted_coin_is_as_thick_as_the_rays_slant_makes_it(tilt, turn):
    coin = np.array([shapes.solid((0, 0, 0), (20, 20, 0.1), 1, turn, "cylinder", tilt_deg=tilt)])
    geometry = tomoloom.projector(beads.scanner(angles=[0], rows=1, columns=1)).geometry
    normal_along_ray = abs(np.sin(np.radians(tilt)) * np.cos(np.radians(turn)))
    normal_across_ray = np.sqrt(1 - normal_along_ray**2)
    chord = 1 / max(normal_along_ray / 0.2, normal_across_ray / 40)
    assert shapes.line_integrals(coin, geometry).item() == pytest.approx(chord, rel=1e-4)


@pytest.mark.parametrize("width", [1 / 3, 1])
def test_cracks_take_their_stated_volume_from_the_voxels_and_from_each_view(width):
    sound = scanned(casting())
    cracked = scanned(casting(cracks=3, crack_width_voxels=width))
    volume = true_volumes(cracked)[-3:].sum()
    from_voxels = (sound["truth"] - cracked["truth"]).values.sum() * 0.5**3 / ALUMINUM_PER_MM
    from_views = (sound["data"] - cracked["data"]).values.sum(axis=(1, 2)) * 0.5**2 / ALUMINUM_PER_MM
    assert from_voxels == pytest.approx(volume, rel=0.02)
    np.testing.assert_allclose(from_views, volume, rtol=0.1)


def test_a_crack_counts_in_the_true_values():
    sound = casting(count=0, inclusions=0)
    cracked = casting(count=0, inclusions=0, cracks=1, crack_size=(0.125, 0.125), crack_width_voxels=0.4)
    volume = np.pi * 2**2 * 0.2
    part_volume = sound["truth"].values.sum() * 0.5**3 / ALUMINUM_PER_MM
    assert true_volumes(cracked) == pytest.approx([volume])
    assert cracked["true_largest_diameter_mm"].value == pytest.approx(np.hypot(4, 0.2))
    assert cracked["true_porosity_percent"].value == pytest.approx(100 * volume / part_volume, rel=0.01)


def test_cracks_and_a_fixture_leave_the_pores_where_they_are():
    before = casting()["true_defect_x_mm"].values
    after = casting(cracks=2, fixture="foam")["true_defect_x_mm"].values
    np.testing.assert_array_equal(after[:4], before)


@pytest.mark.parametrize(("fixture", "per_mm"), [("plastic", 0.0227), ("foam", 0.0009)])
def test_the_casting_stands_on_its_fixture(fixture, per_mm):
    floating = casting()
    standing = casting(fixture=fixture)
    block = (standing["truth"] - floating["truth"]).sel(x=0, y=8, method="nearest")
    np.testing.assert_allclose(block[block.z < -12], per_mm, rtol=0.01)
    assert not block[block.z > -12].any()
    assert standing["true_porosity_percent"] == floating["true_porosity_percent"]


@pytest.mark.slow
def test_a_fixture_hardens_the_beam_as_acrylic_does():
    import spekpy

    data = scanned(casting(fixture="plastic"), spectrum={"kvp": 100})["data"].values
    tube = spekpy.Spek(kvp=100, th=12).filter("Al", 1)
    before = tube.get_flu()
    after = tube.filter("Polymethyl Methacrylate (Lucite Perspex or Plexiglas)", 0.92 * 32).get_flu()
    assert data[:, :4].max() == pytest.approx(np.log(before / after), rel=0.03)


@pytest.mark.parametrize("more", [{"cracks": 1}, {"fixture": "foam"}])
def test_other_phantoms_refuse_them(more):
    with pytest.raises(InputError, match="only the casting"):
        casting(kind="shepp_logan", **more)
