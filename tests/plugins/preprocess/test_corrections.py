"""Each correction, against a scan whose fault and whose truth are known."""

import numpy as np
import pytest
from scipy import ndimage

import beads
import tomoloom
from tomoloom import Scene
from tomoloom.testing import apply, scene_of
from tomoloom_plugins.preprocess.beam_hardening import BeamHardening
from tomoloom_plugins.preprocess.find_center import FindCenter
from tomoloom_plugins.preprocess.normalize import Normalize
from tomoloom_plugins.preprocess.paganin import Paganin
from tomoloom_plugins.preprocess.remove_rings import RemoveRings
from tomoloom_plugins.reconstruct.fbp import Fbp
from tomoloom_plugins.simulate.phantom import Phantom
from tomoloom_plugins.simulate.scanner import Scanner


def simulated(*stages, phantom=None, **scan):
    scene = apply(Phantom(**{"kind": "ellipsoids", "size": 96, "slices": 8, **(phantom or {})}), Scene())
    for stage in (Scanner(**{"photons": 1e6, **scan}), Normalize(), *stages):
        scene = apply(stage, scene)
    return scene


def from_counts(folder, counts, flat, dark, *steps):
    np.savez(folder / "scan.npz", data=counts, flat=flat, dark=dark)
    read = {"path": folder / "scan.npz", "geometry": beads.scanner()}
    return tomoloom.run({"steps": [{"read": read}, "normalize", *steps]}, folder / "out")


def test_a_clean_scan_is_left_alone():
    scene = simulated(photons=2000)
    assert [scene[name].value for name in ("dead_pixels", "pixels_repaired", "zingers_removed")] == [0, 0, 0]
    assert "beam_drift_percent" not in scene


@pytest.mark.parametrize(
    ("fault", "count", "expected"),
    [
        ({"dead_pixels_percent": 3}, "dead_pixels", 0.03 * 8 * 106),
        ({"zingers_percent": 0.1}, "zingers_removed", 0.001 * 8 * 106 * 106),
        ({"drift_percent": 20}, "beam_drift_percent", 22),
    ],
)
def test_detector_faults_are_repaired_and_counted(fault, count, expected):
    scene, clean = simulated(**fault), simulated()["data"].values
    assert scene[count].value == pytest.approx(expected, rel=0.35)
    assert beads.error(scene["data"], clean) < 0.015


def test_zero_negative_and_missing_values_give_a_finite_image(tmp_path):
    counts = 100 + 1000 * np.exp(-beads.project(beads.scanner()))
    counts[3, 20, 30], counts[4, 20, 31], counts[5, 20, 0], counts[6, 20, 63] = 0, -5, np.nan, np.inf
    result = from_counts(tmp_path, counts, np.full((40, 64), 1100), np.full((40, 64), 100), "fbp")
    beads.check(result.image)
    assert beads.value(result, "pixels_repaired") == 4
    assert "pixels_repaired" in (tmp_path / "out/report.html").read_text()


def test_counts_below_the_dark_level_do_not_wrap_around(tmp_path):
    counts = (100 + 1000 * np.exp(-beads.project(beads.scanner(), mu=0.7))).astype(np.uint16) - 3
    data = from_counts(
        tmp_path, counts, np.full((40, 64), 1097, np.uint16), np.full((40, 64), 100, np.uint16)
    ).data.values
    assert data[counts < 100].min() > 1
    assert np.isfinite(data).all()


def test_line_integrals_that_are_not_numbers_are_refused_or_repaired(tmp_path):
    data = beads.project(beads.scanner())
    data[7, 20, 30:32] = np.nan
    with pytest.raises(tomoloom.InputError, match="normalize them first"):
        beads.run(tmp_path, data, beads.scanner(), "fbp")
    beads.check(beads.run(tmp_path, data, beads.scanner(), "normalize", "fbp").image)


def test_an_overhanging_object_is_not_taken_for_drift(tmp_path):
    data = beads.project(beads.scanner(), [((10, 0, 0), 60)], mu=0.002)
    result = beads.run(tmp_path, np.exp(-data), beads.scanner(), "normalize", values="transmission")
    np.testing.assert_allclose(result.data, data, atol=1e-5)


def test_rings_go_and_edges_stay():
    phantom = {"size": 512, "slices": 1, "voxel_mm": 0.05}
    clean, ringed, fixed, harmed = (
        simulated(*stages, Fbp(), phantom=phantom, rings_percent=rings)["image"].values[0]
        for rings, stages in ((0, []), (1, []), (1, [RemoveRings()]), (0, [RemoveRings()]))
    )
    assert np.std(fixed - clean) < 0.4 * np.std(ringed - clean)
    assert beads.error(harmed, clean) < 0.02
    slopes = [ndimage.gaussian_gradient_magnitude(image, 0.7) for image in (clean, fixed)]
    edges = slopes[0] > np.percentile(slopes[0], 98)
    assert slopes[1][edges].mean() == pytest.approx(slopes[0][edges].mean(), rel=0.02)


def test_stuck_and_flickering_pixels_are_interpolated():
    geometry = beads.scanner(rows=1, columns=160, pixel=0.3)
    clean = beads.project(geometry) + np.random.default_rng(0).normal(0, 0.002, (120, 1, 160)).astype(np.float32)
    data = clean.copy()
    data[:, 0, 60], data[:, 0, 100] = 0.3, np.random.default_rng(1).random(120)
    scene = apply(RemoveRings(), scene_of(data=data, geometry=tomoloom.projector(geometry).geometry))
    assert scene["stuck_pixels"].value == 2
    assert np.std((scene["data"].values - clean)[:, 0, [60, 100]]) < 0.01


def test_a_thin_tube_about_the_axis_is_not_taken_for_a_ring():
    geometry = beads.scanner(rows=1, columns=200, pixel=0.3, center=103.3)
    tube = beads.project(geometry, [((0, 0, 0), 22)]) - beads.project(geometry, [((0, 0, 0), 21)])
    tube += np.random.default_rng(0).normal(0, 0.001, tube.shape)
    scene = apply(RemoveRings(), scene_of(data=tube, geometry=tomoloom.projector(geometry).geometry))
    assert beads.error(scene["data"], tube) < 0.02


@pytest.mark.parametrize("beam", ["parallel", "cone"])
def test_half_acquisition_with_ring_removal(beam, tmp_path):
    geometry = beads.scanner(beam, np.r_[0:360:1.0], rows=56, columns=72, pixel=0.4, center=12.3)
    data = beads.project(geometry)
    clean = beads.run(tmp_path / "clean", data, geometry, "fbp").image
    data[:, :, [20, 33, 50]] += 0.03
    result = beads.run(tmp_path, data, {**geometry, "center": None}, "remove_rings", "find_center", "fbp")
    assert result.sizes["x"] == 118
    beads.check(result.image, voxels_off=0.25)
    assert beads.error(result.image, clean) < 0.1


@pytest.mark.parametrize("beam", ["parallel", "fan", "cone"])
def test_uneven_crop_then_binning_leaves_the_beads_where_they_are(beam, tmp_path):
    geometry = beads.scanner(beam, rows=80, columns=128, pixel=0.5, center=66.2)
    steps = {"crop": {"rows": [15, 72], "columns": [9, 122]}}, "bin", "fbp"
    result = beads.run(tmp_path, beads.project(geometry), geometry, *steps)
    assert (result.image.shape, result.x.spacing) == ((28, 56, 56), pytest.approx(1))
    beads.check(result.image)


def test_counts_are_cropped_with_their_flats(tmp_path):
    flat = 1000 + 300 * np.random.default_rng(0).random((40, 64))
    np.savez(tmp_path / "scan.npz", data=flat * np.exp(-beads.project(beads.scanner())), flat=flat)
    read = {"path": tmp_path / "scan.npz", "geometry": beads.scanner()}
    steps = [{"read": read}, {"crop": {"columns": [3, 60], "every": 2}}, "normalize", "fbp"]
    result = tomoloom.run({"steps": steps}, tmp_path / "out")
    assert result.data.shape == (60, 40, 57)
    beads.check(result.image)


@pytest.mark.parametrize("shift", [4, -4])
@pytest.mark.parametrize(("beam", "stop"), [("parallel", 180), ("parallel", 360), ("cone", 360)])
def test_a_tilted_axis_is_found_at_both_ends_and_set_upright(beam, stop, shift, tmp_path):
    geometry = beads.scanner(beam, np.arange(0, stop, 1.5), rows=64, columns=112, pixel=0.4, center=58.3)
    data = beads.project(geometry, tilt_deg=np.degrees(np.arctan(shift / 63)))
    result = beads.run(tmp_path, data, {**geometry, "center": None}, "find_center", "fbp")
    assert beads.value(result, "center_first_row") == pytest.approx(58.3 - shift / 2, abs=0.25)
    assert beads.value(result, "center_last_row") == pytest.approx(58.3 + shift / 2, abs=0.25)
    beads.check(result.image, voxels_off=0.25)


@pytest.mark.parametrize("beam", ["parallel", "cone"])
@pytest.mark.parametrize("tilt", [0, 1.5])
def test_simulated_misalignment_is_recovered(beam, tilt):
    scan = {"geometry": {"beam": beam}, "axis_offset_pixels": -2.6, "axis_tilt_deg": tilt, "photons": 1e4}
    scene = simulated(FindCenter(), phantom={"kind": "casting", "slices": None}, **scan)
    assert scene["center"].value == pytest.approx(52.5 - 2.6, abs=0.15)
    assert scene["tilt_deg"].value == pytest.approx(tilt, abs=0.15) if tilt else "tilt_deg" not in scene


def test_a_spectrum_hardens_as_the_tables_say():
    import spekpy

    scene = simulated(phantom={"kind": "casting", "count": 0, "inclusions": 0}, photons=None, spectrum={"kvp": 100})
    thickness = (
        simulated(phantom={"kind": "casting", "count": 0, "inclusions": 0}, photons=None)["data"].values.max() / 0.075
    )
    tube = spekpy.Spek(kvp=100, th=12).filter("Al", 1)
    before = tube.get_flu()
    assert scene["data"].values.max() == pytest.approx(
        np.log(before / tube.filter("Al", thickness).get_flu()), rel=0.03
    )


def test_beam_hardening_is_undone():
    def unevenness(*stages):
        scene = simulated(
            *stages, Fbp(), phantom={"kind": "casting", "size": 128, "voxel_mm": 0.4}, spectrum={"kvp": 100}
        )
        metal = ndimage.binary_erosion(np.isclose(scene["truth"].values[4], 0.075), iterations=2)
        return scene["image"].values[4][metal].std() / scene["image"].values[4][metal].mean()

    assert unevenness() > 0.06
    assert unevenness(BeamHardening()) < 0.02


def test_given_hardening_coefficients():
    before, after = simulated()["data"].values, simulated(BeamHardening(coefficients=[0.2]))["data"].values
    np.testing.assert_allclose(after, before + 0.2 * before**2, atol=1e-6)


def test_detector_blur_has_the_stated_width():
    sharp, blurred = (
        np.exp(-simulated(phantom={"slices": 1}, photons=None, blur_pixels=blur)["data"].values[0, 0])
        for blur in (0, 2)
    )
    kernel = np.exp(-(np.arange(-10, 11) ** 2) / 8)
    np.testing.assert_allclose(blurred[10:-10], np.convolve(sharp, kernel / kernel.sum(), "valid"), atol=1e-4)


@pytest.mark.parametrize("magnification", [1, 3])
def test_paganin_recovers_the_thickness_from_propagated_waves(magnification):
    pixel, kev, delta_beta, mu, distance = 1e-3, 20, 200, 0.5, 10.0
    wavelength = 1.23984e-6 / kev
    y, x = np.ogrid[-64:64, -64:64]
    thickness = ndimage.gaussian_filter(2 * pixel * np.sqrt(np.maximum(30**2 - x**2 - y**2, 0)), 2)
    squared = np.fft.fftfreq(128, pixel) ** 2 + np.fft.fftfreq(128, pixel)[:, None] ** 2
    wave = np.exp(-mu * thickness / 2 * (1 + 1j * delta_beta))
    wave = np.fft.ifft2(np.fft.fft2(wave) * np.exp(-1j * np.pi * wavelength * distance * squared))
    data = -np.log(np.abs(wave) ** 2)[None].astype(np.float32)

    geometry = {"angles_deg": [0], "detector": {"rows": 128, "columns": 128, "pixel_mm": pixel * magnification}}
    stage = Paganin(delta_beta=delta_beta, energy_kev=kev, distance_mm=distance if magnification == 1 else None)
    if magnification == 3:  # 30 mm behind the object, at a magnification of 3, acts like 10 mm
        geometry |= {"beam": "cone", "source_to_axis_mm": 15, "source_to_detector_mm": 45}
    found = apply(stage, scene_of(data=data, geometry=tomoloom.projector(geometry).geometry))["data"].values[0] / mu
    assert beads.error(data[0] / mu, thickness) > 0.15
    assert beads.error(found, thickness) < 0.02


def test_a_tilt_that_no_scanner_has_is_refused_unless_it_is_allowed():
    scan = {"phantom": {"kind": "casting", "slices": None}, "axis_tilt_deg": 7}
    with pytest.raises(tomoloom.InputError, match="lean by 7 degrees"):
        simulated(FindCenter(), **scan)
    assert simulated(FindCenter(most_tilt_deg=10), **scan)["tilt_deg"].value == pytest.approx(7, abs=0.2)
