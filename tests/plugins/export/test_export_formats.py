"""Each format of volumes, read back by another reader, and beside its source in ITK."""

import csv

import h5py
import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK
import tifffile
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import tomoloom
from scan_files import read, write_slice, write_tiffs
from tomoloom import Destination, Grid, InputError, Scene, Value, grid_of, volume_template
from tomoloom.testing import apply
from tomoloom_plugins.export.export import Export
from tomoloom_plugins.preprocess.crop import Bin, Crop

GRID = Grid((19, 7, 8), (2.0, 0.5, 0.25), (3.0, -1.0, 7.0))
VALUES = np.random.default_rng(0).normal(0.02, 0.01, GRID.shape).astype(np.float32)
NAMES = ["a.zarr", "a.tif", "a.nii", "a.nii.gz", "a.nrrd", "a.h5", "a.vgi"]


def scene_of(values=VALUES, unit="mm"):
    return Scene().updated({"image": volume_template(GRID, unit).copy(data=values)})


def export(scene, path, **parameters):
    (path.parent / "store").mkdir(exist_ok=True)
    Export(path=path, **parameters).run(scene, Destination(path.parent))
    return path


def by_another_reader(path):
    """The stored numbers, and the slope and the intercept that the file records."""
    if path.suffix == ".zarr":
        image = xr.open_zarr(path / "s0", mask_and_scale=False).image
        return image.values, image.attrs.get("scale_factor"), image.attrs.get("add_offset")
    if path.suffix == ".tif":
        with tifffile.TiffFile(path) as tiff:
            return tiff.asarray(), tiff.imagej_metadata.get("c1"), tiff.imagej_metadata.get("c0")
    if path.suffix == ".nrrd":
        values, header = nrrd.read(str(path), index_order="C")
        return values, float(header.get("scale_factor", 1)), float(header.get("add_offset", 0))
    if path.suffix == ".h5":
        with h5py.File(path) as file:
            return file["image"][()], file["image"].attrs.get("scale_factor"), file["image"].attrs.get("add_offset")
    if path.suffix == ".vgi":
        fields = dict(line.split(" = ", 1) for line in path.read_text().splitlines() if " = " in line)
        dtype = f"<{fields['Datatype'][0].replace('s', 'i')}{int(fields['BitsPerElement']) // 8}"
        values = np.fromfile(path.with_name(fields["Name"]), dtype).reshape([*map(int, fields["Size"].split())][::-1])
        return values, float(fields["text"].split()[2]), float(fields["text"].split()[6])
    stored = nibabel.load(path).dataobj
    return stored.get_unscaled().T, stored.slope, stored.inter


@pytest.mark.parametrize("name", [*NAMES, "slices"])
def test_an_export_is_read_back_in_its_place(tmp_path, name):
    scene = scene_of()
    image = read(export(scene, tmp_path / name, format="tiff" if name == "slices" else None))["image"]
    np.testing.assert_array_equal(image, VALUES)
    xr.testing.assert_allclose(image, scene["image"])
    assert image.x.attrs["units"] == "mm"


@pytest.mark.parametrize("name", NAMES)
def test_any_variable_is_read_back_without_its_name(tmp_path, name):
    scene = Scene().updated({"truth": scene_of()["image"]})
    xr.testing.assert_allclose(read(export(scene, tmp_path / name, variable="truth"))["image"], scene["truth"])


@pytest.mark.parametrize("name", NAMES)
def test_a_volume_without_a_voxel_size_does_not_come_back_in_mm(tmp_path, name):
    assert read(export(scene_of(unit="pixel"), tmp_path / name), values="image")["image"].x.attrs["units"] == "pixel"


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("name", NAMES)
def test_fewer_bits_come_with_their_scale(tmp_path, name, bits):
    gray, slope, intercept = by_another_reader(export(scene_of(), tmp_path / name, bits=bits))
    half_step = 0.51 * np.ptp(VALUES) / (2**bits - 1)
    assert gray.dtype == f"uint{bits}"
    np.testing.assert_allclose(slope * gray + intercept, VALUES, rtol=0, atol=half_step)
    np.testing.assert_allclose(read(tmp_path / name)["image"], VALUES, rtol=0, atol=half_step)


def test_a_given_range_clips(tmp_path):
    gray, *_ = by_another_reader(export(scene_of(), tmp_path / "a.nrrd", bits=8, range=(0.01, 0.03)))
    np.testing.assert_allclose(gray, np.clip((VALUES - 0.01) / 0.02, 0, 1) * 255, atol=0.501)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int32", "uint32", "int64"])
@pytest.mark.parametrize("name", NAMES)
def test_whole_numbers_of_any_width_stay_as_they_are(tmp_path, name, dtype):
    numbers = np.iinfo(dtype).max - np.arange(VALUES.size, dtype=dtype).reshape(VALUES.shape) % 99
    written, *_ = by_another_reader(export(scene_of(numbers), tmp_path / name))
    assert written.dtype.itemsize == numbers.itemsize
    np.testing.assert_array_equal(written, numbers)


@pytest.mark.parametrize(
    ("values", "cause"), [(np.full(GRID.shape, 300), "8 bits cannot hold"), (np.nan * VALUES, "NaN")]
)
def test_what_the_bits_cannot_hold_is_refused(tmp_path, values, cause):
    with pytest.raises(InputError, match=cause):
        export(scene_of(values), tmp_path / "a.nrrd", bits=8)


def assert_overlays(path, source):
    """ITK finds the source's own value at the place of each exported voxel."""
    exported = SimpleITK.ReadImage(path, SimpleITK.sitkFloat32)
    there = SimpleITK.Resample(
        source, exported, interpolator=SimpleITK.sitkLinear, outputPixelType=SimpleITK.sitkFloat32
    )
    np.testing.assert_allclose(*map(SimpleITK.GetArrayFromImage, (exported, there)), atol=0.02)


@settings(max_examples=12)
@given(
    st.sampled_from(["a.nii.gz", "a.nrrd", "a.mha"]),
    st.tuples(*[st.sampled_from([0, 90, 180, 270, 20, -100])] * 3),
    st.sampled_from([1, -1]),
)
def test_exports_overlay_a_source_in_any_orientation(tmp_path_factory, name, turns_deg, handedness):
    folder = tmp_path_factory.mktemp("overlay")
    source = SimpleITK.GetImageFromArray(100 * VALUES)
    source.SetSpacing(GRID.voxel_mm[::-1])
    source.SetOrigin((10, -20, 30))
    source.SetDirection((Rotation.from_euler("xyz", turns_deg, degrees=True).as_matrix() * [1, handedness, 1]).ravel())
    SimpleITK.WriteImage(source, folder / name)
    scene = read(folder / name)
    for exported in ("b.nii", "b.nrrd", "b.h5"):
        assert_overlays(export(scene, folder / exported), source)
    assert np.linalg.det(np.array(scene["image"].z.attrs.get("to_ras", np.eye(4)))) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("orientation", [[1, 0, 0, 0, 1, 0], [0, 1, 0, 0, 0, -1]], ids=["axial", "sagittal"])
def test_exports_overlay_a_dicom_series_also_after_crop_and_bin(tmp_path, orientation):
    normal = np.cross(orientation[:3], orientation[3:])
    for z, image in enumerate(np.round(1000 * VALUES)):
        place = {"ImagePositionPatient": ([5, -7, 9] + 2 * z * normal).tolist(), "ImageOrientationPatient": orientation}
        write_slice(tmp_path / f"series/{z}.dcm", image, 0, **place)
    source = SimpleITK.ReadImage(SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path / "series")))
    scene = apply(Bin(), apply(Crop(y=(1, 6)), read(tmp_path / "series")))
    for name in ("b.nii", "b.nrrd"):
        assert_overlays(export(scene, tmp_path / name), source)
    assert_overlays(export(read(export(scene, tmp_path / "b.zarr")), tmp_path / "c.nrrd"), source)


def test_exports_overlay_slices_that_state_no_place_and_stay_centered(tmp_path):
    write_tiffs(tmp_path / "slices", "{:02}.tif", 100 * VALUES)
    source = SimpleITK.ReadImage(sorted((tmp_path / "slices").iterdir()))
    source.SetSpacing(GRID.voxel_mm[::-1])
    scene = read(tmp_path / "slices", geometry={"grid": {"voxel_mm": GRID.voxel_mm}})
    assert grid_of(scene["image"]).center_mm == (0, 0, 0)
    assert_overlays(export(scene, tmp_path / "b.nrrd"), source)


def test_labels_of_a_whole_run_lie_where_their_source_does(tmp_path):
    source = SimpleITK.GetImageFromArray((VALUES > 0.02).astype(np.float32))
    source.SetOrigin((10, -20, 30))
    SimpleITK.WriteImage(source, tmp_path / "a.mha")
    steps = [{"read": {"path": tmp_path / "a.mha"}}, "threshold", {"export": {"variable": "labels", "format": "nifti"}}]
    tomoloom.run({"steps": steps}, tmp_path / "out")
    assert_overlays(tmp_path / "out/labels.nii", source)


def test_named_numbers_are_written_as_text_and_large_ones_in_full(tmp_path):
    kinds = xr.DataArray([1, 0], dims="defect", attrs={"names": ["pore", "=crack"]})
    voxels = xr.DataArray([123_456_789, 2], dims="defect")
    scene = Scene().updated({"defect_count": Value(2), "defect_kind": kinds, "defect_voxels": voxels})
    rows = list(csv.reader(export(scene, tmp_path / "a.csv").read_text().splitlines()))
    assert rows == [["defect", "kind", "voxels"], ["1", "'=crack", "123456789"], ["2", "pore", "2"]]


@pytest.mark.parametrize(
    ("path", "out", "cause"),
    [("gs://bucket/a.zarr", "out", "gs:// is not supported"), ("a.zarr", "s3://bucket/out", "s3:// is a URL")],
)
def test_a_url_that_cannot_be_written_is_refused_and_makes_no_folder(tmp_path, monkeypatch, path, out, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=cause):
        tomoloom.run({"steps": ["phantom", {"export": {"path": path, "variable": "truth"}}]}, out)
    assert list(tmp_path.iterdir()) == []
