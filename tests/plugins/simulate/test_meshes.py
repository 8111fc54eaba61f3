import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st

import tomoloom
from beads import value
from tomoloom import InputError, Scene, grid_of
from tomoloom.testing import apply, block_test
from tomoloom_plugins.simulate.phantom import Phantom
from tomoloom_plugins.simulate.scanner import Scanner

HALF_SIDES = np.array([6.0, 4.0, 5.0])
KINDS = ["pore", "crack", "sponge", "powder", "inclusion"]


@pytest.fixture(scope="module")
def meshes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("meshes")
    trimesh.creation.box(2 * HALF_SIDES).export(folder / "box.stl")
    trimesh.creation.box((2, 2, 14)).export(folder / "pin.ply")
    trimesh.creation.annulus(4, 8, 10, sections=48).export(folder / "ring.obj")
    return folder


def phantom(path, seed=0, **parameters):
    return apply(Phantom(path=path, **{"voxel_mm": 0.5, "attenuation_per_mm": 1, **parameters}), Scene(), seed=seed)


def chords_of_box(geometry, pose):
    """By clipping each of a pixel's four rays to the three slabs."""
    rays = geometry.subdivided(2, 2)
    rows, columns = np.indices(rays.shape[1:])[..., None]
    corner, u, v, source = (vector[:, None, None] for vector in (rays.corner, rays.u, rays.v, rays.source))
    pixels = corner + rows * v + columns * u
    along = source + 0 * pixels if rays.beam == "parallel" else source - pixels
    if rays.beam == "fan":
        along[..., 2] = 0
    along = (along / np.linalg.norm(along, axis=-1, keepdims=True)) @ pose[:3, :3] + 1e-15
    ends = np.stack([(side * HALF_SIDES - (pixels - pose[:3, 3]) @ pose[:3, :3]) / along for side in (-1, 1)])
    chords = np.maximum(ends.max(axis=0).min(axis=-1) - ends.min(axis=0).max(axis=-1), 0)
    return chords.reshape(len(chords), geometry.rows, 2, geometry.columns, 2).mean(axis=(2, 4))


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.sampled_from(["parallel", "fan", "cone"]), st.sampled_from([(0, 0, 0), (90, 0, 45), "random"]), st.booleans())
def test_a_box_is_traced_exactly(meshes, beam, turn_deg, is_cut):
    scene = phantom(meshes / "box.stl", turn_deg=turn_deg, shift_mm=(1, 0, 0.5))
    detector = {"rows": 9, "columns": 12} if is_cut else {}
    scanner = Scanner(photons=None, geometry={"beam": beam, "angles_deg": [0, 45, 100, 270], "detector": detector})
    scene = apply(scanner, scene)
    np.testing.assert_allclose(scene["data"], chords_of_box(scene["geometry"], scene["true_pose"].values), atol=1e-3)


def test_voxels_hold_their_share_of_the_mesh(meshes):
    truth = phantom(meshes / "box.stl", shift_mm=(0.1, 0.125, 0.25))["truth"]
    z, y, x = (
        np.clip((half - np.abs(axis - shift)) / 0.5 + 0.5, 0, 1)
        for axis, half, shift in zip(grid_of(truth).axes, HALF_SIDES[::-1], (0.25, 0.125, 0.1), strict=True)
    )
    np.testing.assert_allclose(truth, np.einsum("i,j,k", z, y, x), atol=1e-6)


def test_the_turn_is_about_x_and_then_z(meshes):
    pose = phantom(meshes / "box.stl", turn_deg=(90, 0, 90))["true_pose"].values
    np.testing.assert_allclose(pose[:3, :3] @ [1, 2, 3], [3, 1, 2], atol=1e-9)


def test_a_later_mesh_takes_the_place_of_an_earlier(meshes):
    scene = phantom(meshes / "box.stl", other_meshes=[{"path": meshes / "pin.ply", "material": "Ti"}])
    assert float(scene["truth"].sum()) * 0.5**3 == pytest.approx(960 - 40 + 0.345 * 56, rel=1e-5)
    scene = apply(Scanner(photons=None, geometry={"angles_deg": [0]}), scene)
    assert float(scene["data"].sum()) * 0.5**2 == pytest.approx(960 - 40 + 0.345 * 56, rel=1e-5)


@pytest.mark.parametrize("kind", KINDS[:4])
def test_a_flaw_lacks_the_material_that_the_truth_says(meshes, kind):
    sound, flawed = (
        phantom(meshes / "ring.obj", voxel_mm=0.25, turn_deg="random", flaws=flaws)
        for flaws in ([], [{"kind": kind, "count": 4, "diameter_mm": [2, 3]}])
    )
    lacking = float((sound["truth"] - flawed["truth"]).sum() / sound["truth"].sum())
    assert 100 * lacking == pytest.approx(flawed["true_porosity_percent"].value, rel=0.03)
    assert sound["truth"].values[flawed["truth"] != sound["truth"]].min() == pytest.approx(1)
    assert flawed["truth"].min() > -1e-6


def test_flaws_turn_with_the_part(meshes):
    flaws = [{"kind": "crack", "diameter_mm": 5, "width_mm": 1}, {"kind": "sponge", "diameter_mm": 3}]
    upright, turned = (phantom(meshes / "box.stl", flaws=flaws, turn_deg=(0, 0, turn))["truth"] for turn in (0, 90))
    np.testing.assert_allclose(np.rot90(turned.values, axes=(1, 2)), upright, atol=0.02)


def test_a_thin_wall_gets_finer_voxels_and_flaws_that_fit(meshes):
    scene = phantom(meshes / "ring.obj", voxel_mm=None, size=28, wall_voxels=4, flaws=[{"count": 10}])
    mean_wall = 2 * (48 * 10) / (2 * 48 + 24 * 10)
    assert grid_of(scene["truth"]).voxel_mm[0] == pytest.approx(mean_wall / 4, rel=0.01)
    assert scene["true_largest_diameter_mm"].value < 4 - 2 * mean_wall / 4


def test_it_does_not_depend_on_the_blocks(meshes):
    stage = Phantom(path=meshes / "ring.obj", size=32, turn_deg=(20, 30, 0), flaws=[{"diameter_mm": 1}])
    assert block_test(stage, Scene()) > 7


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"flaws": [{"diameter_mm": 5}]}, "no room for a pore of 5 mm"),
        ({"flaws": [{"diameter_mm": 1, "at_mm": (0, 0, 0)}]}, "does not lie wholly in the material"),
        ({"flaws": [{"diameter_mm": 1, "at_mm": (4.3, 0, 0)}]}, "does not lie wholly in the material"),
        ({"flaws": 2 * [{"diameter_mm": 1, "at_mm": (6, 0, 0)}]}, "overlaps another"),
        ({"count": 20}, "takes its defects as a list"),
        ({"mesh_unit": "m"}, "check `mesh_unit`"),
    ],
)
def test_what_cannot_be_is_refused(meshes, parameters, message):
    with pytest.raises(InputError, match=message):
        phantom(meshes / "ring.obj", **parameters)


def test_only_a_mesh_takes_a_pose():
    with pytest.raises(InputError, match="`turn_deg` is for a mesh"):
        apply(Phantom(turn_deg="random"), Scene())


@pytest.mark.slow
def test_each_kind_of_flaw_is_found_where_it_was_seeded(meshes, tmp_path):
    flaws = [{"kind": kind, "diameter_mm": 1 if kind in ("pore", "inclusion") else 3} for kind in KINDS]
    part = {"path": meshes / "box.stl", "voxel_mm": 0.25, "turn_deg": [20, 30, 0], "flaws": flaws}
    scan = {"geometry": {"beam": "cone"}, "spectrum": {"kvp": 120}, "photons": 100_000}
    steps = [{"phantom": part}, {"scan": scan}, "normalize", "fbp", "threshold", "measure", "study"]
    result = tomoloom.run({"steps": steps}, tmp_path)
    assert value(result, "missed_defects") == 0
    assert value(result, "porosity_percent") == pytest.approx(value(result, "true_porosity_percent"), rel=0.2)
    assert value(result, "largest_inclusion_mm") == pytest.approx(1, abs=0.4)


@pytest.mark.parametrize("beam", ["parallel", "cone"])
def test_the_default_scan_covers_a_volumes_corners(beam, tmp_path):
    np.save(tmp_path / "cube.npy", np.full((6, 24, 24), 0.02, np.float32))
    scene = apply(Phantom(path=tmp_path / "cube.npy"), Scene())
    data = apply(Scanner(photons=None, geometry={"beam": beam}), scene)["data"]
    assert not data[:, :, [0, -1]].any()
