import numpy as np
import pytest
import spekpy
import xarray as xr

from tomoloom import Case, Doubt, Geometry, InputError, Scene, Value
from tomoloom.testing import apply, scene_of
from tomoloom_plugins.evaluate.detection import size_found_among
from tomoloom_plugins.evaluate.plan import Plan
from tomoloom_plugins.simulate.phantom import Phantom
from tomoloom_plugins.simulate.scanner import Scanner

SIZES = np.geomspace(0.5, 4, 60)


def test_the_upper_end_of_the_size_holds_19_times_in_20():
    random = np.random.default_rng(0)
    chance = 1 / (1 + np.exp(-np.log(9) - 6 * np.log(SIZES / 1.6)))  # which is 90% at 1.6
    found = [size_found_among(SIZES, random.random(len(SIZES)) < chance) for _ in range(200)]
    assert np.mean([size.high >= 1.6 for size in found]) >= 0.93
    assert np.median([size.value for size in found]) == pytest.approx(1.6, rel=0.06)


def case(kvp, views, found_from, transmission=30, **facts):
    def table(name, sizes, **columns):
        columns |= {"x_mm": 100 * sizes, "y_mm": 0 * sizes, "z_mm": 0 * sizes}
        return {f"{name}_{column}": xr.DataArray(values, dims=name) for column, values in columns.items()}

    found = SIZES[found_from <= SIZES]
    scene = scene_of(
        labels=np.zeros((2, 2, 2), np.uint8),
        geometry=Geometry.circular("parallel", np.arange(views), (2, 2)),
        true_mean_wall_mm=Value(9),
        least_transmission_percent=Value(transmission),
        **table("true_defect", SIZES, diameter_mm=SIZES, length_mm=SIZES),
        **table("defect", found, equivalent_diameter_mm=found),
        **facts,
    )
    return Case({"scan.spectrum.kvp": kvp, "scan.geometry.angles_deg.count": views}, scene, Plan(), {})


@pytest.mark.parametrize(
    ("cases", "start"),
    [
        ([case(80, 9, 2), case(150, 9, 1)], "Scan with 150 kV, 9 views."),
        ([case(80, 20, 1), case(80, 9, 1.04)], "Scan with 80 kV, 9 views."),
        ([case(80, 20, 1), case(80, 9, 1.5)], "Scan with 80 kV, 20 views."),
        ([case(80, 9, 1, transmission=2), case(150, 9, 2)], "Scan with 150 kV"),
        ([case(80, 9, 1, few_views=Doubt("")), case(80, 20, 2)], "Scan with 80 kV, 20 views."),
        ([case(80, 9, 1, transmission=2), case(150, 9, 9)], "No setting serves."),
    ],
)
def test_the_answer(cases, start):
    assert Plan().summarize(cases)["plan"].answer.startswith(start)


@pytest.mark.slow
def test_an_exposure_gives_the_photons_that_spekpy_does():
    """10 W at 100 kV are 0.1 mA, and each of 20 views has half a second."""
    geometry = {"beam": "cone", "angles_deg": {"stop": 360, "count": 20}, "detector": {"pixel_mm": 0.4}}
    geometry |= {"source_to_axis_mm": 200, "source_to_detector_mm": 500}
    spectrum = {"kvp": 100, "filters_mm": {"Cu": 0.5}}
    scanner = Scanner(geometry=geometry, spectrum=spectrum, exposure={"power_w": 10, "seconds": 10})
    scene = apply(scanner, apply(Phantom(size=16, count=0, inclusions=0), Scene()))
    per_cm2 = spekpy.Spek(kvp=100, th=12, mas=0.05, z=50).filter("Cu", 0.5).get_flu()
    assert float((scene["flat"] - scene["dark"]).mean()) == pytest.approx(per_cm2 * 0.04**2, rel=0.03)


def test_an_exposure_needs_a_spectrum():
    with pytest.raises(InputError, match="needs a `spectrum`"):
        apply(Scanner(exposure={"power_w": 1, "seconds": 1}), apply(Phantom(kind="shepp_logan", size=8), Scene()))
