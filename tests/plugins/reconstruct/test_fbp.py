import h5py
import numpy as np
import pytest

import beads
import tomoloom

METHODS = [("parallel", "direct"), ("parallel", "fourier"), ("fan", "auto"), ("cone", "auto")]
each_method = pytest.mark.parametrize(("beam", "method"), METHODS)


def reconstruct(folder, geometry, spheres=beads.BEADS, **parameters):
    return beads.run(folder, beads.project(geometry, spheres), geometry, {"fbp": parameters})


@each_method
@pytest.mark.parametrize("columns", [64, 65])
def test_attenuation_and_position_at_odd_and_even_widths(beam, method, columns, tmp_path):
    result = reconstruct(tmp_path, beads.scanner(beam, columns=columns), method=method)
    beads.check(result.image, voxels_off=0.05)
    assert result.image.dims == ("z", "y", "x")
    assert not result.attrs["summary"]["notes"]


@pytest.mark.slow
@each_method
@pytest.mark.parametrize(
    "shape",
    [
        {"grid": {"voxel_mm": 0.5}},
        {"pixel": 0.5, "rows": 60, "columns": 110, "grid": {"voxel_mm": 1.0}},
        {"pixel": (0.5, 1.0), "rows": 60},
        {"center": 37.3, "grid": {"shape": [31, 50, 41], "voxel_mm": [0.9, 0.8, 1.1], "center_mm": [1, 2, 0]}},
    ],
    ids=["fine voxels", "coarse voxels", "oblong pixels", "off-center"],
)
def test_any_pixel_and_voxel_size(beam, method, shape, tmp_path):
    beads.check(reconstruct(tmp_path, beads.scanner(beam, **shape), method=method).image)


@each_method
def test_all_lengths_in_microns(beam, method, tmp_path):
    geometry = beads.scanner(beam)
    data = beads.project(geometry)
    geometry |= {name: length / 1000 for name, length in geometry.items() if name.endswith("_mm")}
    geometry["detector"]["pixel_mm"] = geometry["detector"]["pixel_mm"][0] / 1000
    beads.check(beads.run(tmp_path, data, geometry, {"fbp": {"method": method}}).image, scale=1e-3)


@pytest.mark.slow
@each_method
@pytest.mark.parametrize("kind", ["both ends", "three turns", "descending", "shuffled"])
def test_the_order_and_repetition_of_angles_do_not_matter(beam, method, kind, tmp_path):
    clean = np.arange(0, 360, 4)
    shuffled = np.random.default_rng(0).permutation(clean)
    angles = {
        "both ends": np.arange(0, 361, 4),
        "three turns": np.arange(-360, 720, 4),
        "descending": clean[::-1],
        "shuffled": shuffled,
    }
    expected = reconstruct(tmp_path / "clean", beads.scanner(beam, clean), method=method).image
    assert (
        beads.error(reconstruct(tmp_path / "other", beads.scanner(beam, angles[kind]), method=method).image, expected)
        < 1e-3
    )


@pytest.mark.slow
@each_method
def test_a_crowded_quadrant_leaves_no_shading(beam, method, tmp_path):
    crowded = reconstruct(tmp_path / "a", beads.scanner(beam, np.r_[0:90:0.5, 90:360:1.5]), method=method).image
    assert (
        beads.error(crowded, reconstruct(tmp_path / "b", beads.scanner(beam, np.r_[0:360:0.5]), method=method).image)
        < 0.03
    )
    beads.check(crowded)


@pytest.mark.parametrize("beam", ["fan", "cone"])
@pytest.mark.parametrize("angles", [np.r_[0:200], np.r_[30:-170:-1]], ids=["forward", "backward"])
def test_short_scans_are_level(beam, angles, tmp_path):
    image = reconstruct(tmp_path, beads.scanner(beam, angles, rows=8, center=31.8), [((0, 0, 0), 24)]).image
    for dim, other in ("xy", "yx"):
        sides = [
            float(image.sel({dim: ends, other: slice(-6, 6)})[3:5].mean()) for ends in (slice(-19, -9), slice(9, 19))
        ]
        assert sides[0] / sides[1] == pytest.approx(1, abs=0.01)
        assert sides[0] == pytest.approx(beads.MU, rel=0.02)


@each_method
@pytest.mark.parametrize("center", [6.3, 29.6])
def test_an_offset_detector_sees_the_whole_field(beam, method, center, tmp_path):
    geometry = beads.scanner(beam, np.r_[0:360:1.5], columns=36, center=center)
    result = reconstruct(tmp_path, geometry, method=method)
    beads.check(result.image)
    assert beads.error(result.image, beads.voxels([result[dim].values for dim in "zyx"])) < 0.15


@each_method
def test_an_object_wider_than_the_detector_is_flagged_and_has_no_bright_rim(beam, method, tmp_path):
    result = reconstruct(tmp_path, beads.scanner(beam, rows=4), [((0, 0, 0), 45)], method=method)
    profile = result.image[2, 32].values
    assert profile.max() < 1.15 * np.median(profile)
    assert "wider than the detector" in result.attrs["summary"]["notes"][0]


def test_smoother_filters_pass_less_noise(tmp_path):
    noise = np.random.default_rng(0).standard_normal((120, 2, 64))
    spreads = [
        float(beads.run(tmp_path, noise, beads.scanner(rows=2), {"fbp": parameters}).image.std())
        for parameters in [
            *({"filter": name} for name in ("ramp", "shepp-logan", "cosine", "hamming", "hann")),
            {"filter": "hann", "cutoff": 0.5},
        ]
    ]
    assert spreads == sorted(set(spreads), reverse=True)


def test_without_a_pixel_size_the_image_is_per_pixel(tmp_path):
    result = beads.run(tmp_path, beads.project(beads.scanner())[:, 20], {"angles_deg": {"stop": 180}}, "fbp")
    assert (result.image.shape, result.image.units, result.x.units) == ((1, 64, 64), "1/pixel", "pixel")


@pytest.mark.slow
def test_the_tooth_matches_astra(data, cli, tmp_path):
    astra = pytest.importorskip("astra")
    assert cli("reconstruct", data / "tomopy_tooth/tooth.h5", "--out", "out")[0] == 0
    result = tomoloom.open_result(tmp_path / "out")
    assert beads.value(result, "center") == pytest.approx(295.7, abs=0.5)

    with h5py.File(data / "tomopy_tooth/tooth.h5") as file:
        counts, flat, dark = (file[f"exchange/{name}"][:, 0] for name in ("data", "data_white", "data_dark"))
        angles = np.radians(file["exchange/theta"][:])
    sinogram = -np.log((counts - dark.mean(0)) / (flat.mean(0) - dark.mean(0)))
    centered = [np.interp(np.arange(640) + 295.7 - 319.5, np.arange(640), view) for view in sinogram]
    projector = astra.create_projector(
        "linear", astra.create_proj_geom("parallel", 1, 640, angles), astra.create_vol_geom(640, 640)
    )
    expected = astra.create_reconstruction("FBP", projector, np.array(centered))[1][::-1]
    assert np.corrcoef(result.image[0].values.ravel(), expected.ravel())[0, 1] > 0.98
