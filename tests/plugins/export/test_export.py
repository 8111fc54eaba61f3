import csv
import json

import ngff_zarr
import nibabel
import numpy as np
import pytest
import tifffile
import xarray as xr

import beads
import tomoloom

GEOMETRY = beads.scanner(grid={"shape": [35, 70, 141], "voxel_mm": [0.8, 0.6, 0.3]})


@pytest.fixture
def export(tmp_path):
    def run(*exports, filter="ramp"):
        data = beads.project(GEOMETRY) - beads.project(GEOMETRY, [((9, -5, 0.5), 3)])
        steps = {"fbp": {"filter": filter}}, "threshold", "measure", *({"export": parameters} for parameters in exports)
        return beads.run(tmp_path, data, GEOMETRY, *steps)

    return run


def test_ome_zarr_is_valid_and_every_level_is_in_place(export, tmp_path):
    result, path = export({}, {"variable": "labels"}), tmp_path / "out/image.ome.zarr"
    levels = ngff_zarr.from_ngff_zarr(str(path), validate=True, version="0.5").images
    assert [level.data.shape for level in levels] == [(35, 70, 141), (17, 35, 70), (8, 17, 35)]
    assert (levels[0].scale, levels[0].axes_units["x"]) == ({"z": 0.8, "y": 0.6, "x": 0.3}, "millimeter")
    assert np.array_equal(np.asarray(levels[0].data), result.image)
    expected = result.image.coarsen(z=2, y=2, x=2, boundary="trim").mean()
    xr.testing.assert_allclose(xr.open_zarr(path / "s1").image, expected, atol=1e-7)
    assert levels[1].translation == pytest.approx({dim: float(expected[dim][0]) for dim in "zyx"})
    assert set(np.unique(xr.open_zarr(tmp_path / "out/labels.ome.zarr/s1").labels)) == {0, 1}


@pytest.mark.parametrize("name", ["part.nii", "part.nii.gz"])
def test_nifti_puts_each_voxel_at_its_coordinates(name, export, tmp_path):
    result, volume = export({"path": tmp_path / name}), nibabel.load(tmp_path / name)
    assert np.array_equal(volume.get_fdata().T, result.image)
    np.testing.assert_allclose(volume.affine @ [5, 6, 7, 1], [result.x[5], result.y[6], result.z[7], 1], atol=1e-5)
    assert volume.header.get_xyzt_units()[0] == "mm"


def test_tiff_stacks_and_folders(export, tmp_path):
    result = export({"format": "tiff"}, {"format": "tiff", "path": tmp_path / "slices", "variable": "labels"})
    with tifffile.TiffFile(tmp_path / "out/image.tif") as file:
        assert np.array_equal(file.asarray(), result.image)
        assert (file.imagej_metadata["spacing"], file.imagej_metadata["unit"]) == (0.8, "mm")
        assert file.pages[0].resolution == pytest.approx((1 / 0.3, 1 / 0.6))
    assert np.array_equal(tifffile.imread(sorted((tmp_path / "slices").iterdir())), result.labels)


def test_the_defect_table(export, tmp_path):
    result = export({"format": "csv"})
    (row,) = csv.DictReader((tmp_path / "out/defects.csv").read_text().splitlines())
    found = [float(row[name]) for name in ("x_mm", "y_mm", "z_mm", "equivalent_diameter_mm")]
    assert found[:3] == pytest.approx([9, -5, 0.5], abs=0.05)
    assert found[3] == pytest.approx(float(result.defect_equivalent_diameter_mm[0]))


@pytest.mark.slow
def test_an_export_is_restored_and_kept_current(export, tmp_path):
    target = {"path": tmp_path / "part.tif"}
    export(target)
    assert export(target).attrs["summary"]["steps"][-1]["cached"]
    target["path"].unlink()
    for filter in ("ramp", "hann", "ramp"):
        assert np.array_equal(export(target, filter=filter).image, tifffile.imread(target["path"]))


@pytest.mark.parametrize("ours_first", [False, True])
def test_an_export_never_replaces_what_is_not_ours(ours_first, export, tmp_path):
    target = {"path": tmp_path / "slices", "format": "tiff"}
    export(target) if ours_first else target["path"].mkdir()
    (tmp_path / "slices/notes.txt").write_text("mine")
    with pytest.raises(tomoloom.InputError, match="slices exists"):
        export(target, filter="hann")
    assert (tmp_path / "slices/notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("parameters", "words"), [({"path": "part.vol"}, "cannot tell the format"), ({"variable": "data"}, "not a volume")]
)
def test_a_faulty_export_is_refused_before_any_work(parameters, words, export, tmp_path):
    with pytest.raises(tomoloom.InputError, match=words):
        export(parameters)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("beam", ["parallel", "cone"])
@pytest.mark.slow
def test_a_preview_is_the_central_slices_and_touches_nothing_else(beam, cli, tmp_path):
    geometry = beads.scanner(beam)
    np.save(tmp_path / "scan.npy", beads.project(geometry))
    steps = [{"read": {"path": "scan.npy", "geometry": geometry}}, "fbp", {"export": {"path": "part.tif"}}]
    (tmp_path / "part.yaml").write_text(json.dumps({"steps": steps}))
    status, printed = cli("run", "part.yaml", "--preview", "--out", "out")
    assert (status, "preview of a few central slices" in printed) == (0, True)
    assert not (tmp_path / "part.tif").exists()
    preview = tomoloom.open_result(tmp_path / "out/preview")
    xr.testing.assert_allclose(
        preview.image, tomoloom.run(tmp_path / "part.yaml", tmp_path / "out").image[16:24], atol=1e-6
    )
    assert preview.sizes["row"] < 20


@pytest.mark.slow
def test_a_simulation_can_be_previewed(tmp_path):
    steps = [
        "phantom",
        {"scan": {"geometry": {"beam": "cone", "detector": {"rows": 200}}}},
        "normalize",
        "fbp",
        "compare",
    ]
    result = tomoloom.run({"steps": steps}, tmp_path, preview=True)
    assert (result.sizes["z"], result.sizes["row"] < 20) == (8, True)
    assert beads.value(result, "psnr_db") > 25
