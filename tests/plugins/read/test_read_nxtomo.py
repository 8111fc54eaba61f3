"""NXtomo, as ESRF's own library writes it."""

import h5py
import numpy as np
import pint
import pytest
from nxtomo import NXtomo
from nxtomo.utils.transformation import DetZFlipTransformation, Transformation

from scan_files import doubts, read
from tomoloom import InputError, Note
from tomoloom.formats import open_path

UNITS = pint.get_application_registry()
VIEWS = np.random.default_rng(0).integers(1000, 2000, (12, 6, 32)).astype(np.uint16)
FLAT = VIEWS[0] + 3000
KEYS = [1, *[0] * 12, -1]


def entry(views=VIEWS):
    scan = NXtomo()
    scan.instrument.detector.data = np.stack([FLAT, *views, views[0]])
    scan.instrument.detector.image_key_control = KEYS
    scan.sample.rotation_angle = np.r_[0, np.arange(12) * 30.0, 0] * UNITS.degree
    return scan


def saved(scan, folder, name="entry0000"):
    scan.save(str(folder / "scan.nx"), name)
    return folder / "scan.nx"


def test_alignment_views_are_counted_without_a_note(tmp_path):
    scene = read(saved(entry(), tmp_path))
    np.testing.assert_array_equal(scene["data"], VIEWS)
    assert scene["frames_unused"].value == 1
    assert not any(isinstance(fact, Note) for fact in scene.facts.values())


@pytest.mark.parametrize(("left_right", "up_down"), [(True, False), (False, True), (True, True), (False, False)])
def test_the_detectors_flips_are_undone(tmp_path, left_right, up_down):
    scan = entry()
    scan.instrument.detector.set_transformation_from_lr_flipped(left_right)
    scan.instrument.detector.set_transformation_from_ud_flipped(up_down)
    scene = read(saved(scan, tmp_path))
    flipped = [axis for axis, is_flipped in ((-1, left_right), (-2, up_down)) if is_flipped]
    np.testing.assert_array_equal(scene["data"], np.flip(VIEWS, flipped))
    np.testing.assert_array_equal(scene["flat"], np.flip(FLAT, flipped))


def test_in_esrfs_older_files_z_is_up(tmp_path):
    scan = entry()
    scan.instrument.detector.transformations.add_transformation(DetZFlipTransformation(flip=True))
    with h5py.File(saved(scan, tmp_path), "a") as file:
        del file["entry0000"].attrs["NeXus_Coordinate_System"]
    np.testing.assert_array_equal(read(tmp_path / "scan.nx")["data"], VIEWS[:, :, ::-1])


@pytest.mark.parametrize(("field", "axis"), [("x_flipped", 2), ("y_flipped", 1)])
def test_the_oldest_files_have_flags_and_spell_unit(tmp_path, field, axis):
    with h5py.File(saved(entry(), tmp_path), "a") as file:
        file[f"entry0000/instrument/detector/{field}"] = True
        file.create_dataset("entry0000/instrument/detector/x_pixel_size", data=2e-6).attrs["unit"] = "m"
    scene = read(tmp_path / "scan.nx")
    np.testing.assert_array_equal(scene["data"], np.flip(VIEWS, axis))
    assert scene["geometry"].grid.voxel_mm == pytest.approx((0.002,) * 3)


def test_any_other_turn_of_the_detector_is_refused_by_its_name(tmp_path):
    scan = entry()
    scan.instrument.detector.transformations.add_transformation(
        Transformation("roll", 30 * UNITS.degree, "rotation", (0, 0, 1))
    )
    with pytest.raises(InputError, match="transformations/roll turns the detector by 30 degrees"):
        open_path(saved(scan, tmp_path))


def test_several_entries_are_chosen_by_name_or_as_a_series(tmp_path):
    saved(entry(), tmp_path, "entry9")
    path = saved(entry(VIEWS // 2), tmp_path, "entry10")
    with pytest.raises(InputError, match="2 entries, entry9, entry10"):
        open_path(path)
    np.testing.assert_array_equal(read(path, dataset="entry10")["data"], VIEWS // 2)
    np.testing.assert_array_equal(read(path, time_index=1)["data"], VIEWS // 2)


def test_a_sample_that_rises_is_not_read_as_a_circle(tmp_path):
    scan = entry()
    scan.sample.x_pixel_size = scan.sample.y_pixel_size = 0.1 * UNITS.mm
    scan.sample.x_translation = np.r_[5.0, np.zeros(13)] * UNITS.mm  # out of the beam for the flat
    scan.sample.z_translation = np.linspace(0, 0.65, 14) * UNITS.mm
    path = saved(scan, tmp_path)
    with pytest.raises(InputError, match=r"z_translation changes by 0\.55 mm"):
        read(path)
    assert not read(path, geometry={"helix_pitch_mm": 0.6})["geometry"].is_circular


def test_the_samples_pixel_is_not_magnified_twice(tmp_path):
    scan = entry()
    scan.sample.x_pixel_size = scan.sample.y_pixel_size = 0.1 * UNITS.mm
    cone = {"beam": "cone", "source_to_axis_mm": 100, "source_to_detector_mm": 400}
    assert read(saved(scan, tmp_path), geometry=cone)["geometry"].grid.voxel_mm == pytest.approx((0.1,) * 3)


@pytest.mark.parametrize(("source_mm", "beam", "voxel_mm"), [(20, "cone", 0.1), (60_000, "parallel", 0.4 / 1.001)])
def test_the_distances_decide_the_beam(tmp_path, source_mm, beam, voxel_mm):
    scan = entry()
    scan.instrument.detector.x_pixel_size = scan.instrument.detector.y_pixel_size = 0.4 * UNITS.mm
    scan.instrument.detector.distance = 60 * UNITS.mm
    scan.instrument.source.distance = -source_mm * UNITS.mm
    geometry = read(saved(scan, tmp_path))["geometry"]
    assert geometry.beam == beam
    assert geometry.grid.voxel_mm == pytest.approx((voxel_mm,) * 3)


def test_flats_are_scaled_by_the_count_time(tmp_path):
    scan = entry()
    scan.instrument.detector.count_time = np.r_[0.1, np.full(13, 0.2)] * UNITS.second
    scene = read(saved(scan, tmp_path))
    np.testing.assert_allclose(scene["flat"], 2 * FLAT)
    assert doubts(scene) == []
