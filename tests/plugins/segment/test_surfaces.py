"""The stages `mesh` and `contours`."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial import KDTree
from skimage import measure

import tomoloom
from segmenting import destination, distance
from tomoloom import Grid, Stage, Value, volume_template
from tomoloom.testing import apply, scene_of
from tomoloom_plugins.segment.surfaces.contours import Contours
from tomoloom_plugins.segment.surfaces.mesh import Mesh
from tomoloom_plugins.segment.threshold import Threshold


def read_stl(path):
    raw = path.read_bytes()
    facets = np.frombuffer(raw, [("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("", "<u2")], offset=84)
    assert int.from_bytes(raw[80:84], "little") == len(facets)
    return facets


def edges_of(corners):
    points = np.unique(corners.reshape(-1, 3), axis=0, return_inverse=True)[1].reshape(-1, 3)
    return list(zip(points.ravel().tolist(), np.roll(points, 1, axis=1).ravel().tolist(), strict=True))


@pytest.mark.parametrize("segmenting", ["threshold", "kmeans"])
def test_the_surface_of_a_hollow_ball(segmenting, tmp_path):
    radius = distance((21, 17, 19), (40, 36, 40))
    np.save(tmp_path / "ball.npy", np.float32(ndimage.gaussian_filter(1.0 * ((radius < 15) & (radius > 6)), 0.7)))
    read = {"path": tmp_path / "ball.npy", "values": "image", "geometry": {"grid": {"voxel_mm": 0.5}}}
    tomoloom.run({"steps": [{"read": read}, segmenting, "mesh", {"contours": {"every": 21}}]}, tmp_path / "out")
    corners = read_stl(tmp_path / "out/surface.stl")["corners"].astype(float)
    assert np.linalg.det(corners).sum() / 6 == pytest.approx(4 / 3 * np.pi * (7.5**3 - 3**3), rel=0.02)
    assert corners.mean(axis=(0, 1)) == pytest.approx([-0.25, -0.25, 0.75], abs=0.02)
    assert sorted(edges := edges_of(corners)) == sorted(edge[::-1] for edge in edges)

    number, z, y, x = np.loadtxt(tmp_path / "out/contours.csv", delimiter=",", skiprows=1).T
    areas = [np.sum((x[1:] + x[:-1]) / 2 * np.diff(y), where=(number[1:] == n) & (number[:-1] == n)) for n in (1, 2)]
    assert set(z) == {0.75}
    assert areas == pytest.approx([np.pi * 7.5**2, -np.pi * 9], rel=0.06)


def test_every_kind_of_cube_has_a_closed_surface(tmp_path):
    labels = np.uint8(np.random.default_rng(0).random((19, 17, 18)) < 0.5)
    values = Mesh().run(scene_of(labels=labels), destination(tmp_path))
    facets = read_stl(tmp_path / "surface.stl")
    corners = facets["corners"].astype(float)
    crossed = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    doubled = np.linalg.norm(crossed, axis=1, keepdims=True)
    np.testing.assert_allclose(facets["normal"], crossed / doubled, atol=1e-4)
    assert values["surface_area_mm2"].value == pytest.approx(doubled.sum() / 2)
    # Each edge is run once in each direction, and the surface has the topology of the voxels.
    edges = edges_of(corners)
    assert sorted(set(edges)) == sorted(edge[::-1] for edge in edges)
    points = len({start for start, _ in edges})
    assert points - len(edges) / 2 + len(corners) == 2 * euler_of_sheets(labels)


def euler_of_sheets(labels):
    """Of the voxels as a solid in which those that share an edge are joined, but not those that share only a corner."""
    cubes = np.lib.stride_tricks.sliding_window_view(np.pad(labels, 1), (2, 2, 2)).reshape(-1, 8)
    corner_only = (cubes.sum(axis=1) == 2) & (cubes == cubes[:, ::-1]).all(axis=1)
    return measure.euler_number(labels, 3) + corner_only.sum()


@settings(max_examples=5)
@given(st.integers(0, 999), st.sampled_from([1e-4, 0.3, 2000]))
def test_outlines_match_scikit_image(tmp_path_factory, seed, voxel):
    image, folder = np.random.default_rng(seed).uniform(0.1, 1, (1, 23, 30)), tmp_path_factory.mktemp("outlines")
    image *= np.pad(
        np.random.default_rng(seed + 1).choice([-1, 1], (1, 21, 28)), ((0,), (1,), (1,)), constant_values=-1
    )
    volume = volume_template(Grid(image.shape, (voxel,) * 3)).copy(data=np.float32(image))
    Contours().run(apply(Threshold(levels=0), scene_of(image=volume)), destination(folder))
    rows = np.loadtxt(folder / "contours.csv", delimiter=",", skiprows=1)
    expected = measure.find_contours(image[0], 0, fully_connected="high")
    assert sorted(np.bincount(rows[:, 0].astype(int))[1:]) == sorted(map(len, expected))
    assert KDTree(rows[:, 2:] / voxel + [11, 14.5]).query(np.concatenate(expected))[0].max() < 1e-4


class ThreeClasses(Stage):
    """As a plugin might: it describes nothing, so its labels do not state their classes."""

    name = "three_classes"

    def run(self, image):
        return {"labels": np.digitize(image, [-12, -6]), "threshold": Value(-6)}


@pytest.mark.parametrize(("label", "radius"), [(1, 12), (2, 6)])
def test_each_boundary_of_a_plugins_labels(label, radius, tmp_path):
    scene = apply(ThreeClasses(), scene_of(image=np.float32(-distance((14.2, 14.4, 14.3), (30, 30, 30)))))
    Mesh(label=label).run(scene, destination(tmp_path))
    corners = read_stl(tmp_path / "surface.stl")["corners"].astype(float)
    volume = np.linalg.det(corners).sum() / 6
    assert np.cbrt(volume * 3 / (4 * np.pi)) == pytest.approx(radius, abs=0.15)


def test_a_mesh_is_not_made_again_for_having_been_written(tmp_path):
    steps = [{"phantom": {"size": 16, "count": 0}}, "scan", "normalize", "fbp", "kmeans"]
    experiment = {"steps": [*steps, {"mesh": {"path": tmp_path / "part.stl"}}]}
    tomoloom.run(experiment, tmp_path / "out")
    assert tomoloom.run(experiment, tmp_path / "out").attrs["summary"]["steps"][-1]["cached"]
