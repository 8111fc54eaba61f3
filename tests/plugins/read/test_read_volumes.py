"""Reconstructed volumes: all formats but DICOM."""

import h5py
import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK
import tifffile
import xarray as xr
import zarr
from PIL import Image
from scipy.ndimage import gaussian_filter
from skimage.filters import threshold_otsu

import beads
import tomoloom
from scan_files import doubts, read, run, write_nrecon, write_tiffs, write_vgi, write_zeiss_volume
from tomoloom import InputError
from tomoloom.formats import open_path
from tomoloom_plugins.read.streams import Inflated

VOXEL_MM = (2.0, 0.5, 0.25)
VOLUME = np.random.default_rng(0).integers(-500, 1500, (6, 7, 8)).astype(np.int16)


def check(result, voxel_mm=VOXEL_MM, values=VOLUME):
    image = result["image"]
    np.testing.assert_array_equal(image, values)
    assert [image[dim].attrs["spacing"] for dim in "zyx"] == pytest.approx(voxel_mm or (1, 1, 1))
    assert image.x.attrs["units"] == ("mm" if voxel_mm else "pixel")


@pytest.mark.parametrize(
    "orientation", [[[0, 1], [1, 1], [2, 1]], [[0, -1], [1, -1], [2, 1]], [[2, -1], [0, 1], [1, -1]]]
)
@pytest.mark.parametrize("name", ["body.nii", "body.nii.gz"])
def test_nifti_in_any_orientation(tmp_path, name, orientation):
    image = nibabel.Nifti1Image(VOLUME.T, np.diag([250, 500, 2000, 1])).as_reoriented(np.array(orientation))
    image.header.set_xyzt_units("micron")
    image.to_filename(tmp_path / name)
    check(read(tmp_path / name))
    part = open_path(tmp_path / name).frames.read(slice(0, 5, 2), slice(1, 3))
    np.testing.assert_array_equal(part, VOLUME[0:5:2, 1:3])


def test_tiffs_that_state_a_slice_spacing_are_volumes(tmp_path):
    imagej = {"spacing": 2000, "unit": "micron", "axes": "ZYX"}
    tifffile.imwrite(tmp_path / "a.tif", VOLUME, imagej=True, resolution=(1 / 250, 1 / 500), metadata=imagej)
    ome = {"axes": "ZYX", "PhysicalSizeZ": 2, "PhysicalSizeZUnit": "mm", "PhysicalSizeY": 500, "PhysicalSizeX": 250}
    tifffile.imwrite(tmp_path / "b.ome.tif", VOLUME, metadata=ome)
    for name in ("a.tif", "b.ome.tif"):
        check(read(tmp_path / name))
    as_scan = run(tmp_path, tmp_path / "a.tif", geometry={"angles_deg": {"stop": 180}})
    np.testing.assert_array_equal(as_scan.data, VOLUME)


def test_a_folder_of_slices_is_a_volume_when_said_so(tmp_path):
    write_tiffs(tmp_path / "slices", "z{}.tif", VOLUME)
    check(read(tmp_path / "slices", values="image"), None)


@pytest.mark.parametrize("version", [2, 3])
def test_zarr_arrays_datasets_and_pyramids(tmp_path, version):
    zarr.create_array(tmp_path / "plain.zarr", data=VOLUME, zarr_format=version)
    check(read(tmp_path / "plain.zarr"), None)

    coords = {dim: np.arange(count) * size for dim, count, size in zip("zyx", VOLUME.shape, VOXEL_MM, strict=True)}
    image = xr.DataArray(VOLUME, coords, ("z", "y", "x"))[::-1, ::-1].transpose("x", "z", "y")
    xr.Dataset({"image": image, "std": 0 * image}).to_zarr(tmp_path / "set", zarr_format=version, consolidated=False)
    check(read(tmp_path / "set"))

    axes = [{"name": "c", "type": "channel"}, *({"name": dim, "type": "space", "unit": "micrometer"} for dim in "zyx")]
    level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1, 2000, 500, 250]}]}
    pyramid = {"multiscales": [{"axes": axes, "datasets": [level]}]}
    attributes = {"ome": pyramid} if version == 3 else pyramid
    group = zarr.create_group(tmp_path / "image.ome.zarr", zarr_format=version, attributes=attributes)
    group.create_array("0", data=VOLUME[None])
    check(read(tmp_path / "image.ome.zarr"))


def test_a_result_is_read_back(tmp_path):
    geometry = beads.scanner(pixel=2.0, rows=4, columns=32)
    first = beads.run(tmp_path / "first", beads.project(geometry), geometry, "fbp")
    store = first.attrs["summary"]["variables"]["image"]
    image = first.image.compute()
    for path in (tmp_path / "first/out", tmp_path / "first/out" / store):
        xr.testing.assert_identical(read(path)["image"], image)


@pytest.mark.slow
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


def test_thick_chunks_are_decoded_once(tmp_path, monkeypatch):
    values, real, starts = np.resize(VOLUME, (192, 7, 8)), zarr.Array.__getitem__, []
    zarr.create_array(tmp_path / "thick.zarr", data=values, chunks=(96, 7, 8))
    monkeypatch.setattr("tomoloom.execution.budget._CACHED_BLOCK_BYTES", 1)
    monkeypatch.setattr("tomoloom.cluster.workers.thread_count", lambda: 2)
    monkeypatch.setattr(zarr.Array, "__getitem__", lambda array, at: starts.append(at[0].start) or real(array, at))
    np.testing.assert_array_equal(run(tmp_path, tmp_path / "thick.zarr").image, values)
    assert sorted(starts) == [0, 96]


def itk_image(values=VOLUME):
    image = SimpleITK.GetImageFromArray(values, isVector=False)
    image.SetSpacing((*VOXEL_MM[::-1], 1)[: values.ndim])
    return image


@pytest.mark.parametrize("is_compressed", [False, True])
@pytest.mark.parametrize("name", ["a.mha", "a.mhd", "a.nrrd", "a.nhdr"])
def test_what_itk_writes(tmp_path, name, is_compressed):
    SimpleITK.WriteImage(itk_image(), tmp_path / name, is_compressed)
    check(read(tmp_path / name, thickness=4))
    assert set(open_path(tmp_path / name).files) == set(tmp_path.iterdir())


@pytest.mark.parametrize("dtype", ["i1", "u1", ">i2", "<u2", "<i4", "<u4", "<i8", "<u8", ">f4", "<f8"])
def test_nrrd_of_each_type(tmp_path, dtype):
    values = (VOLUME % 100).astype(dtype)
    header = {"spacings": [250, 500, 2000], "units": ["um"] * 3}
    nrrd.write(str(tmp_path / "a.nrrd"), values, header, index_order="C")
    check(read(tmp_path / "a.nrrd"), values=values)


@pytest.mark.parametrize("name", ["a.mhd", "a.nhdr"])
def test_a_header_in_utf16_is_read_and_its_missing_values_are_named(tmp_path, name):
    SimpleITK.WriteImage(itk_image(), header := tmp_path / name)
    header.write_text(header.read_text(), "utf-16", newline="\r\n")
    check(read(header))
    check(read(tmp_path / "a.raw"))
    (tmp_path / "a.raw").unlink()
    with pytest.raises(InputError, match=r"a\.raw, which is missing"):
        open_path(header)


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd", "a.mha"])
def test_a_series_of_volumes_needs_a_time(tmp_path, name):
    SimpleITK.WriteImage(itk_image(np.stack([0 * VOLUME, VOLUME])), tmp_path / name)
    with pytest.raises(InputError, match=r"time_index: \{count: 2\}"):
        open_path(tmp_path / name)
    np.testing.assert_array_equal(np.sort(read(tmp_path / name, time_index=1)["image"], None), np.sort(VOLUME, None))


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd", "a.mha"])
def test_damage_within_compressed_values_is_noticed(tmp_path, name):
    SimpleITK.WriteImage(itk_image(), tmp_path / name, useCompression=True)
    content = bytearray((tmp_path / name).read_bytes())
    content[-40] ^= 1
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        read(tmp_path / name)


def test_a_compressed_file_is_decoded_once_for_all_blocks(tmp_path, monkeypatch):
    SimpleITK.WriteImage(itk_image(), tmp_path / "a.mha", useCompression=True)
    decoders = []
    monkeypatch.setattr(
        "tomoloom_plugins.read.volumes.metaimage.Inflated", lambda *place: decoders.append(1) or Inflated(*place)
    )
    frames = open_path(tmp_path / "a.mha").frames
    np.testing.assert_array_equal([frames.read(slice(z, z + 1))[0] for z in range(len(VOLUME))], VOLUME)
    assert len(decoders) == 1


def test_a_sheared_nifti_is_refused(tmp_path):
    affine = np.eye(4)
    affine[1, 2] = 0.45
    nibabel.Nifti1Image(VOLUME, affine).to_filename(tmp_path / "a.nii")
    with pytest.raises(InputError, match="affine is sheared by 24 degrees"):
        open_path(tmp_path / "a.nii")


@pytest.mark.parametrize("given", ["part.vgi", "part.vol", ""])
def test_vgi_with_its_vol(tmp_path, given):
    write_vgi(tmp_path / "part.vgi", VOLUME.astype(np.float32), name=r"D:\scans\part.vol", position="4 0 -1.5")
    scene = read(tmp_path / given)
    check(scene)
    assert tomoloom.grid_of(scene["image"]).center_mm == (-3, 0, 1)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"mirror": "1 0 0 0"}, "mirror is 1 0 0 0"),
        ({"scale": "1 1 2"}, "scale is 1 1 2"),
        ({"unit": "voxel"}, "voxel_mm"),
    ],
)
def test_a_vgi_field_that_is_not_applied_is_named(tmp_path, fields, cause):
    with pytest.raises(InputError, match=cause):
        read(write_vgi(tmp_path / "part.vgi", VOLUME, **fields))


def test_a_bare_raw_file_with_its_layout(tmp_path):
    (tmp_path / "a.raw").write_bytes(b"head" + VOLUME.astype(">i2").tobytes())
    layout = {"shape": VOLUME.shape, "dtype": "int16", "byte_order": "big", "header_bytes": 4}
    check(read(tmp_path / "a.raw", raw=layout, geometry={"grid": {"voxel_mm": VOXEL_MM}}))
    as_scan = read(tmp_path / "a.raw", raw=layout, geometry={"angles_deg": {"stop": 180}})
    np.testing.assert_array_equal(as_scan["data"], VOLUME)


@pytest.mark.parametrize(
    ("layout", "cause"),
    [
        (None, "give its layout"),
        ({"shape": (6, 7, 8), "dtype": "uint8"}, "longer than described"),
        ({"shape": (6, 7, 8), "dtype": "float32"}, "need 1,344 bytes, and it has 672"),
    ],
)
def test_a_raw_file_that_its_layout_does_not_fit(tmp_path, layout, cause):
    VOLUME.tofile(tmp_path / "a.raw")
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "a.raw", raw=layout)


def test_a_choice_that_the_format_lacks_is_refused(tmp_path):
    with pytest.raises(InputError, match="`dataset` does not apply"):
        read(write_vgi(tmp_path / "part.vgi", VOLUME), dataset="first")


def test_a_zeiss_volume(tmp_path):
    values = np.resize(VOLUME + 500, (103, 50, 50))
    write_zeiss_volume(tmp_path / "part.txm", values, 2.5)
    check(read(tmp_path), (0.0025,) * 3, values)


@pytest.mark.parametrize(("suffix", "dtype", "mode"), [("png", "u2", None), ("png", "u1", "RGB"), ("bmp", "u1", "P")])
def test_png_and_bmp_slices(tmp_path, suffix, dtype, mode):
    values = VOLUME.astype(dtype)
    for z, image in enumerate(values):
        Image.fromarray(image).convert(mode).save(tmp_path / f"slice{3 * z}.{suffix}")
    tifffile.imwrite(tmp_path / "preview.tif", values[0, :2])
    check(read(tmp_path), None, values)


def test_colored_slices_are_refused(tmp_path):
    Image.fromarray(np.moveaxis(VOLUME[:3], 0, 2).astype(np.uint8)).save(tmp_path / "a.png")
    with pytest.raises(InputError, match="color image"):
        read(tmp_path / "a.png")


@pytest.mark.parametrize(("kind", "dtype"), [("BMP", np.uint8), ("PNG", np.uint8), ("TIF", np.uint16)])
def test_nrecon_slices_become_attenuations(tmp_path, kind, dtype):
    gray = VOLUME.astype(dtype)
    write_nrecon(tmp_path, gray, kind)
    image = read(tmp_path)["image"]
    np.testing.assert_allclose(image, -0.01 + 0.102 * (gray / np.iinfo(dtype).max), atol=1e-7)
    assert image.attrs["units"] == "1/mm"
    assert tomoloom.grid_of(image).voxel_mm == pytest.approx((0.01979772,) * 3)


def test_nrecon_misses_a_slice_at_the_end_too(tmp_path):
    write_nrecon(tmp_path, VOLUME.astype(np.uint8))
    (tmp_path / "part__rec00000032.bmp").unlink()
    with pytest.raises(InputError, match=r"lacks part__rec00000032\.bmp"):
        open_path(tmp_path)


def test_a_real_nrecon_log_names_its_slices(data):
    (log,) = (data / "scanner_metadata").rglob("DRP_P21_3_rec.log")
    with pytest.raises(InputError, match=r"1,428 images, DRP_P21_3_rec00000027\.bmp to DRP_P21_3_rec00001454\.bmp"):
        open_path(log.parent)


@pytest.mark.parametrize("as_stack", [False, True])
def test_imagej_without_a_spacing_asks_for_the_voxel_size(tmp_path, as_stack):
    options = {"imagej": True, "resolution": (80, 80), "metadata": {"unit": "mm"}}
    write_tiffs(tmp_path, "s{}.tif", [VOLUME] if as_stack else VOLUME, **options)
    with pytest.raises(InputError, match=r"no distance between the slices .*voxel_mm"):
        read(tmp_path, values="image")
    check(read(tmp_path, geometry={"grid": {"voxel_mm": VOXEL_MM}}))


def test_imagejs_calibration_is_applied_or_named(tmp_path):
    stored = (VOLUME.astype(int) + 32768).astype(np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", stored, imagej=True, metadata={"cf": 0, "c0": -32768.0, "c1": 1.0})
    check(read(tmp_path / "a.tif", values="image"), None)
    tifffile.imwrite(tmp_path / "a.tif", stored, imagej=True, metadata={"cf": 1, "c0": 0, "c1": 1, "c2": 1})
    with pytest.raises(InputError, match="cf=1"):
        open_path(tmp_path / "a.tif")


@pytest.mark.parametrize(
    ("name", "voxel_mm", "level", "void_percent"),
    [("100_fiberform.tif", 0.0013, 90, 83.3), ("snow.tif", 0.01, None, 41)],
)
def test_the_porous_volumes_need_only_their_voxel_size(data, name, voxel_mm, level, void_percent):
    image = read(data / "porous_volumes" / name, geometry={"grid": {"voxel_mm": voxel_mm}})["image"]
    assert tomoloom.grid_of(image) == tomoloom.Grid((100,) * 3, (voxel_mm,) * 3)
    assert 100 * float((image < (level or threshold_otsu(image.values))).mean()) == pytest.approx(void_percent, abs=0.5)


def test_hdf5_as_ilastik_and_itk_write_it(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("exported_data", data=VOLUME).attrs["element_size_um"] = [2000, 500, 250]
    SimpleITK.WriteImage(itk_image(), tmp_path / "b.h5")
    check(read(tmp_path / "a.h5"))
    check(read(tmp_path / "b.h5"))
    check(read(tmp_path / "b.h5", dataset="ITKImage/0/VoxelData"))


def test_the_layout_of_bioformats2raw(tmp_path):
    root = zarr.create_group(tmp_path / "a.zarr", zarr_format=2, attributes={"bioformats2raw.layout": 3})
    root.create_group("OME")
    axes = [{"name": "t"}, {"name": "c"}, *({"name": dim, "unit": "angstrom"} for dim in "zyx")]
    steps = [
        {"type": "scale", "scale": [1, 1, 2e7, 5e6, 2.5e6]},
        {"type": "translation", "translation": [0, 0, 1e7, 0, 0]},
    ]
    multiscales = [{"axes": axes, "datasets": [{"path": "0", "coordinateTransformations": steps}]}]
    root.create_group("0", attributes={"multiscales": multiscales}).create_array("0", data=VOLUME[None, None])
    scene = read(tmp_path / "a.zarr")
    check(scene)
    assert float(scene["image"].z[0]) == pytest.approx(1)


def test_a_lost_chunk_is_never_read_as_zeros_without_a_word(tmp_path):
    zarr.create_array(tmp_path / "a.zarr", data=VOLUME, chunks=(2, 7, 8))
    result = run(tmp_path, tmp_path / "a.zarr")
    (tmp_path / "a.zarr/c/1/0/0").unlink()
    assert doubts(read(tmp_path / "a.zarr")) == ["missing_chunks"]
    store = tmp_path / "out" / result.attrs["summary"]["variables"]["image"]
    (store / "image/c.0.0.0").unlink()
    for path in (tmp_path / "out", store):
        with pytest.raises(InputError, match="missing"):
            read(path)


@pytest.mark.parametrize(
    ("layout", "advice"),
    [
        ({}, None),
        ({"byte_order": "big"}, "`byte_order: little`."),
        ({"shape": (60, 48, 20)}, "`shape: [20, 48, 60]`"),
        ({"shape": (48, 20, 60), "byte_order": "big"}, "`byte_order: little` and `shape: [20, 48, 60]`"),
    ],
)
def test_a_raw_layout_that_scrambles_the_values_is_a_doubt(tmp_path, layout, advice):
    field = gaussian_filter(np.random.default_rng(0).normal(size=(20, 48, 60)), 2)
    (20_000 + 2_000 * field / field.std()).astype("<u2").tofile(tmp_path / "a.raw")
    scene = read(tmp_path / "a.raw", raw={"shape": (20, 48, 60), "dtype": "uint16", **layout})
    assert doubts(scene) == (["wrong_layout"] if advice else [])
    if advice:
        assert advice in scene["wrong_layout"].text
