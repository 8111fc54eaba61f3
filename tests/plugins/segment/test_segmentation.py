import tracemalloc
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, stats
from scipy.spatial import KDTree
from skimage import measure, morphology

import tomoloom
from tomoloom import Whole
from tomoloom.execution.budget import divide
from tomoloom.execution.job import Job
from tomoloom.operators.geometry import Grid
from tomoloom.plugin.scene import arrays_in
from tomoloom.plugin.templates import volume_template
from tomoloom.store.exports import Destination
from tomoloom.testing import apply, block_test, scene_of
from tomoloom_plugins.measure.measure import Measure
from tomoloom_plugins.segment.clean import Clean
from tomoloom_plugins.segment.clusters import KMeans, Mixture
from tomoloom_plugins.segment.regions import Regions
from tomoloom_plugins.segment.surface import Contours, Mesh
from tomoloom_plugins.segment.threshold import Threshold
from tomoloom_plugins.segment.watershed import Watershed


def distance(center, shape=(60, 36, 36)):
    return np.sqrt(sum((axis - at) ** 2 for axis, at in zip(np.ix_(*map(np.arange, shape)), center, strict=True)))


def blobs(seed, shape, classes):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal(shape), 0.8)
    return np.digitize(field, np.quantile(field, np.arange(1, classes) / classes)).astype(np.uint8)


@pytest.mark.parametrize("stage", [KMeans, Mixture])
@pytest.mark.parametrize("scale", [1e-3, 3000])
def test_neighbors_help_against_noise(stage, scale):
    truth = np.digitize(-distance((10, 18, 18), (20, 36, 36)), [-16, -9])
    scene = scene_of(image=np.float32(scale * (truth + np.random.default_rng(0).normal(0, 0.3, truth.shape))))
    alone, helped = (stage(classes=3, smoothing_voxels=widths) for widths in ([0], [0, 1]))
    errors = [np.mean(apply(one, scene)["labels"] != truth) for one in (alone, helped)]
    assert errors[0] < 0.09
    assert errors[1] < errors[0] / 2
    block_test(helped, scene, (7,))


def test_a_mixture_finds_the_true_posterior():
    random = np.random.default_rng(0)
    rare = random.random((20, 50, 50)) < 0.1
    image = np.where(rare, random.normal(4, 1.5, rare.shape), random.normal(0, 0.7, rare.shape)).astype(np.float32)
    scene = apply(Mixture(variance="own"), scene_of(image=image))
    odds = 0.1 * stats.norm.pdf(image, 4, 1.5) / (0.9 * stats.norm.pdf(image, 0, 0.7))
    assert np.abs(scene["probabilities"][1] - odds / (1 + odds)).mean() < 0.003
    assert scene["class_1_mean"].value == pytest.approx(4, abs=0.15)


@settings(max_examples=8)
@given(st.integers(0, 999), st.integers(2, 4), st.sampled_from([2, 8, 200]), st.integers(1, 9))
def test_specks_and_holes_go_as_in_scikit_image(seed, classes, smallest, thickness):
    labels = blobs(seed, (40, 9, 10), classes)
    expected = morphology.area_closing(morphology.area_opening(labels, smallest), smallest)
    np.testing.assert_array_equal(
        apply(Clean(smallest_voxels=smallest), scene_of(labels=labels), thickness)["labels"], expected
    )


def test_opening_and_closing_match_scipy():
    labels, (small, large) = blobs(0, (20, 18, 19), 3), map(morphology.ball, (1, 2))
    opened = ndimage.grey_opening(labels, footprint=small, mode="nearest")
    cleaned = apply(Clean(opening_voxels=1, closing_voxels=2, smallest_voxels=0), scene_of(labels=labels), 3)
    np.testing.assert_array_equal(cleaned["labels"], ndimage.grey_closing(opened, footprint=large, mode="nearest"))


def test_touching_pores_are_split_and_a_long_one_is_not():
    large, small = distance((43, 10, 10)) < 6.5, distance((52, 11, 10)) < 5
    long = distance((0, 25, 25), (1, 36, 36)) ** 2 / 25 + (np.arange(60)[:, None, None] - 30) ** 2 / 400 < 1
    scene = scene_of(labels=np.pad(~(large | small | long), ((0, 0), (0, 0), (3, 0))).astype(np.uint8))
    assert apply(Measure(), scene)["defect_count"].value == 2
    split = apply(Watershed(), scene)
    volumes = apply(Measure(), split).table("defect")["volume_mm3"]
    assert volumes == pytest.approx([long.sum(), large.sum(), np.sum(small & ~large)], rel=0.07)
    assert np.sum(split["labels"] != scene["labels"]) < 70
    block_test(Watershed(), scene, (16,))


def test_a_pile_of_discs_falls_apart():
    centers = [(0, 8 + 11 * row, 8 + 11 * column) for row in range(3) for column in range(4)]
    labels = np.any([distance(center, (1, 40, 50)) < 6.2 for center in centers], axis=0).astype(np.uint8)
    assert ndimage.label(labels)[1] == 1
    assert ndimage.label(apply(Watershed(label=1), scene_of(labels=labels))["labels"])[1] == 12


def test_regions_have_values_of_their_own():
    labels = np.pad(np.ones((20, 20, 20), np.uint8), 2)
    labels[4:7, 4:7, 4:7] = labels[16:18, 11:13, 11:13] = 0
    named = {"low": {"z_mm": (-99, 0)}, "core": {"radius_mm": (0, 5), "z_mm": (0, 99)}}
    scene = apply(Regions(named=named), scene_of(labels=labels), 5)
    core = np.sum(np.hypot(*np.meshgrid(*Grid((1, 24, 24), (1, 1, 1)).axes[1:])) <= 5) * 10
    values = {name: fact.value for name, fact in apply(Measure(), scene, 5).facts.items()}
    assert values["low_porosity_percent"] == pytest.approx(100 * 27 / 4000)
    assert values["core_porosity_percent"] == pytest.approx(100 * 8 / core)
    assert (values["defect_count"], values["core_defect_count"], values["core_largest_volume_mm3"]) == (2, 1, 8)


@pytest.mark.parametrize(
    ("named", "words"), [({"far": {"x_mm": (50, 60)}}, "holds no voxel"), ({"a b": {}}, "cannot name a region")]
)
def test_faulty_regions(named, words):
    with pytest.raises((tomoloom.InputError, ValueError), match=words):
        apply(Regions(named=named), scene_of(image=np.zeros((4, 4, 4), np.float32)))


def destination(folder):
    (folder / "store").mkdir()
    return Destination(folder)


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
    assert (set(z), areas) == ({0.75}, pytest.approx([np.pi * 7.5**2, -np.pi * 9], rel=0.06))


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


@pytest.mark.parametrize(
    "stage",
    [
        Threshold(),
        Mixture(classes=3, smoothing_voxels=[0, 1]),
        Clean(opening_voxels=1),
        Clean(),
        Watershed(largest_radius_voxels=4),
        Regions(named={"ball": {"radius_mm": (0, 70), "center_mm": (0, 0, 0)}}),
        Mesh(),
        Contours(),
        Measure(),
    ],
    ids=lambda stage: stage.name,
)
def test_no_block_takes_more_memory_than_forecast_even_in_noise(stage, tmp_path):
    image, written = np.random.default_rng(0).standard_normal((32, 100, 110), np.float32), destination(tmp_path)
    scene = scene_of(image=image, labels=np.uint8(image > 0))
    for phase in stage.phases(scene):
        job = Job(phase, scene, destination=written)
        outputs, is_whole = list(arrays_in(phase.describe(scene)).values()), isinstance(phase.access(), Whole)
        division = divide(job, outputs, 10**10, threads=1)
        work = job.whole if is_whole else partial(job.part, slice(0, min(division.piece, 32)), 32)
        work()  # to compile
        tracemalloc.start()
        work()
        peak, _ = tracemalloc.get_traced_memory()[1], tracemalloc.stop()
        assert peak + sum(array.nbytes for array in job.arrays()) < division.peak_bytes, type(phase).__name__
        scene = scene if phase is stage else apply(phase, scene)
