"""Reconstructed volumes: DICOM, NIfTI, TIFF and Zarr."""

import nibabel
import numpy as np
import pydicom
import pytest
import tifffile
import xarray as xr
import zarr

import beads
import tomoloom
from scan_files import PATIENT, SERIES, run, write_slice, write_tiffs
from tomoloom import InputError
from tomoloom.plugin.opening import open_path

VOXEL_MM = (2.0, 0.5, 0.25)
VOLUME = np.random.default_rng(0).integers(-500, 1500, (6, 7, 8)).astype(np.int16)


def check(result, voxel_mm=VOXEL_MM, values=VOLUME):
    np.testing.assert_array_equal(result.image, values)
    assert [result[dim].attrs["spacing"] for dim in "zyx"] == pytest.approx(voxel_mm or (1, 1, 1))
    assert result.x.attrs["units"] == ("mm" if voxel_mm else "pixel")


def write_series(folder, suffix=".dcm", order=1, x=1, y=1):
    for number, z in enumerate(range(len(VOLUME))[::order]):
        tags = {"ImageOrientationPatient": [x, 0, 0, 0, y, 0], "InstanceNumber": number}
        write_slice(folder / f"IM{number}{suffix}", VOLUME[z, ::y, ::x], 2.0 * z, **tags)
    return folder


@pytest.mark.parametrize(
    ("suffix", "order", "x", "y"), [(".dcm", 1, 1, 1), (".dcm.gz", -1, 1, 1), ("", -1, -1, -1), (".dcm", 1, 1, -1)]
)
def test_dicom_in_any_order_and_orientation_has_the_same_handedness(tmp_path, suffix, order, x, y):
    result = run(tmp_path, write_series(tmp_path / "series", suffix, order, x, y))
    check(result)
    assert result.image.attrs["units"] == "HU"


def test_dicom_padding_becomes_air(tmp_path):
    write_slice(tmp_path / "one.dcm", np.array([[-2000, 4000, 40]]), 0, PixelPaddingValue=10_000)
    np.testing.assert_array_equal(open_path(tmp_path / "one.dcm").frames.read(), [[[-1024, -1024, 40]]])


@pytest.mark.parametrize(
    ("z", "tags", "message"),
    [
        (12, {"SeriesInstanceUID": "1.2.3"}, "2 series"),
        (16, {}, "IM5.dcm and odd.dcm are 6 mm apart, and most are 2 mm"),
        (4, {}, "IM2.dcm and odd.dcm lie at the same position"),
        (12, {"Rows": 5}, "odd.dcm is 5 x 8, but the others are 7 x 8"),
        (12, {"Rows": 50}, "odd.dcm is truncated"),
        (12, {"ImagePositionPatient": [0, 3, 12]}, "tilted gantry"),
    ],
)
def test_a_faulty_series_is_explained_without_identifiers(tmp_path, z, tags, message):
    write_slice(write_series(tmp_path) / "odd.dcm", VOLUME[0], z, **tags)
    with pytest.raises(InputError, match=message) as failure:
        open_path(tmp_path)
    assert not any(secret in str(failure.value) for secret in (*PATIENT.values(), SERIES))


def test_no_patient_identifier_reaches_the_result(tmp_path):
    run(tmp_path, write_series(tmp_path / "series"), "threshold")
    written = b"".join(file.read_bytes() for file in (tmp_path / "out").rglob("*") if file.is_file())
    assert b"HU" in written
    assert not any(secret.encode() in written for secret in (*PATIENT.values(), "Zebedee", SERIES))


def test_a_dicom_series_as_a_phantom(tmp_path):
    phantom = {"path": str(write_series(tmp_path / "series"))}
    truth = tomoloom.run({"steps": [{"phantom": phantom}]}, tmp_path / "out").truth
    np.testing.assert_allclose(truth, 0.02 * (1 + VOLUME / 1000), rtol=1e-5)


@pytest.mark.parametrize(
    "orientation", [[[0, 1], [1, 1], [2, 1]], [[0, -1], [1, -1], [2, 1]], [[2, -1], [0, 1], [1, -1]]]
)
@pytest.mark.parametrize("name", ["body.nii", "body.nii.gz"])
def test_nifti_in_any_orientation(tmp_path, name, orientation):
    image = nibabel.Nifti1Image(VOLUME.T, np.diag([250, 500, 2000, 1])).as_reoriented(np.array(orientation))
    image.header.set_xyzt_units("micron")
    image.to_filename(tmp_path / name)
    check(run(tmp_path, tmp_path / name))
    part = open_path(tmp_path / name).frames.read(slice(0, 5, 2), slice(1, 3))
    np.testing.assert_array_equal(part, VOLUME[0:5:2, 1:3])


def test_tiffs_that_state_a_slice_spacing_are_volumes(tmp_path):
    imagej = {"spacing": 2000, "unit": "micron", "axes": "ZYX"}
    tifffile.imwrite(tmp_path / "a.tif", VOLUME, imagej=True, resolution=(1 / 250, 1 / 500), metadata=imagej)
    ome = {"axes": "ZYX", "PhysicalSizeZ": 2, "PhysicalSizeZUnit": "mm", "PhysicalSizeY": 500, "PhysicalSizeX": 250}
    tifffile.imwrite(tmp_path / "b.ome.tif", VOLUME, metadata=ome)
    for name in ("a.tif", "b.ome.tif"):
        check(run(tmp_path, tmp_path / name))
    as_scan = run(tmp_path, tmp_path / "a.tif", geometry={"angles_deg": {"stop": 180}})
    np.testing.assert_array_equal(as_scan.data, VOLUME)


def test_a_folder_of_slices_is_a_volume_when_said_so(tmp_path):
    write_tiffs(tmp_path / "slices", "z{}.tif", VOLUME)
    check(run(tmp_path, tmp_path / "slices", values="image"), None)


@pytest.mark.parametrize("version", [2, 3])
def test_zarr_arrays_datasets_and_pyramids(tmp_path, version):
    zarr.create_array(tmp_path / "plain.zarr", data=VOLUME, zarr_format=version)
    check(run(tmp_path, tmp_path / "plain.zarr"), None)

    coords = {dim: np.arange(count) * size for dim, count, size in zip("zyx", VOLUME.shape, VOXEL_MM, strict=True)}
    image = xr.DataArray(VOLUME, coords, ("z", "y", "x"))[::-1, ::-1].transpose("x", "z", "y")
    xr.Dataset({"image": image, "std": 0 * image}).to_zarr(tmp_path / "set", zarr_format=version, consolidated=False)
    check(run(tmp_path, tmp_path / "set"))

    axes = [{"name": "c", "type": "channel"}, *({"name": dim, "type": "space", "unit": "micrometer"} for dim in "zyx")]
    level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1, 2000, 500, 250]}]}
    pyramid = {"multiscales": [{"axes": axes, "datasets": [level]}]}
    attributes = {"ome": pyramid} if version == 3 else pyramid
    group = zarr.create_group(tmp_path / "image.ome.zarr", zarr_format=version, attributes=attributes)
    group.create_array("0", data=VOLUME[None])
    check(run(tmp_path, tmp_path / "image.ome.zarr"))


def test_a_result_is_read_back(tmp_path):
    geometry = beads.scanner(pixel=2.0, rows=4, columns=32)
    first = beads.run(tmp_path / "first", beads.project(geometry), geometry, "fbp")
    store = first.attrs["summary"]["variables"]["image"]
    image = first.image.compute()
    for path in (tmp_path / "first/out", tmp_path / "first/out" / store):
        xr.testing.assert_identical(run(tmp_path, path).image.compute(), image)


def test_real_volumes(data):
    chest = open_path(data / "lidc_slices/LIDC-IDRI-0001")
    assert (chest.frames.shape, chest.voxel_mm, chest.units) == ((16, 512, 512), (2.5, 0.703125, 0.703125), "HU")
    assert [file.name for file in chest.files[::15]] == ["-132.500000.dcm", "-95.000000.dcm"]
    assert chest.frames.read(slice(1)).min() == -1024
    assert open_path(data / "tcia_ct_slices/4d_lung/113_HM10395/1-01.dcm.gz").frames.read().shape == (1, 512, 512)
    path = data / "totalseg_example/example_ct_sm.nii.gz"
    body = open_path(path)
    assert (body.voxel_mm, body.units) == (pytest.approx((3, 3, 3)), "HU")
    np.testing.assert_array_equal(body.frames.read(), nibabel.as_closest_canonical(nibabel.load(path)).get_fdata().T)
    for path in (data / "qim3d_volumes").glob("*.tif"):
        np.testing.assert_array_equal(open_path(path).frames.read(), tifffile.imread(path))


@pytest.mark.parametrize("signed", [0, 1])
@pytest.mark.parametrize("syntax", ["ImplicitVRLittleEndian", "ExplicitVRLittleEndian", "RLELossless"])
def test_dicom_with_unused_bits_is_read_as_pydicom_reads_it(tmp_path, syntax, signed):
    write_slice(path := tmp_path / "one.dcm", 9 * VOLUME[0], 0, BitsStored=12, HighBit=11, PixelRepresentation=signed)
    image = pydicom.dcmread(path)
    if syntax == "RLELossless":
        image.compress(pydicom.uid.RLELossless, image.pixel_array)
    image.file_meta.TransferSyntaxUID = getattr(pydicom.uid, syntax)
    image.save_as(path)
    expected = np.maximum(pydicom.dcmread(path).pixel_array / 2 - 1000, -1024)
    np.testing.assert_array_equal(open_path(path).frames.read()[0], expected)


def test_a_correction_after_a_volume_is_explained(tmp_path):
    with pytest.raises(InputError, match="already reconstructed"):
        run(tmp_path, write_series(tmp_path / "series"), "normalize")


def test_thick_chunks_are_decoded_once(tmp_path, monkeypatch):
    values, real, starts = np.resize(VOLUME, (192, 7, 8)), zarr.Array.__getitem__, []
    zarr.create_array(tmp_path / "thick.zarr", data=values, chunks=(96, 7, 8))
    monkeypatch.setattr("tomoloom.execution.budget._CACHED_BLOCK_BYTES", 1)
    monkeypatch.setattr("tomoloom.cluster.workers.thread_count", lambda: 2)
    monkeypatch.setattr(zarr.Array, "__getitem__", lambda array, at: starts.append(at[0].start) or real(array, at))
    np.testing.assert_array_equal(run(tmp_path, tmp_path / "thick.zarr").image, values)
    assert sorted(starts) == [0, 96]
