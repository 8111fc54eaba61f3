import numpy as np
import pytest
from scipy import special

from modeled import after, doubts, error
from tomoloom import InputError
from tomoloom.operators.geometry import Grid
from tomoloom_plugins.modalities.microwave.fields import Fields, wavenumber
from tomoloom_plugins.modalities.microwave.scattering import Scattering
from tomoloom_plugins.modalities.simulation import discs

SOURCES, RECEIVERS = np.array([200 + 0j]), 150 * np.exp(1j * np.linspace(0.1, 6.2, 40))[None]


def series(k, permittivity, radius):
    """The field that a cylinder scatters from a line source."""
    n, inner = np.arange(-30, 31)[:, None], k * permittivity**0.5
    inside, slope = special.jv(n, inner * radius), inner / k * special.jvp(n, inner * radius)
    share = -(special.jvp(n, k * radius) * inside - special.jv(n, k * radius) * slope)
    share /= special.h1vp(n, k * radius) * inside - special.hankel1(n, k * radius) * slope
    waves = (
        special.hankel1(n, k * abs(SOURCES))
        * special.hankel1(n, k * abs(RECEIVERS))
        * np.exp(1j * n * np.angle(RECEIVERS))
    )
    return 0.25j * np.sum(share * waves, axis=0)


@pytest.mark.parametrize(
    ("ghz", "medium", "permittivity", "radius"),
    [(4, 1, 3, 15.5), (8, 1, 1.45, 40), (4, 1, 3, 40), (2, 10 + 1j, 4 + 0.8j, 10)],
)
def test_a_cylinder_scatters_as_its_series_says(ghz, medium, permittivity, radius):
    grid, k = Grid((1, 56, 56), (2.1 * radius / 56,) * 3), wavenumber(ghz, complex(medium))
    contrast = discs(grid.axes, [(0, 0, radius, permittivity - 1)])
    found = error(
        Scattering([Fields(k, grid)], SOURCES, RECEIVERS, contrast).scattered[0, 0], series(k, permittivity, radius)
    )
    assert found < 0.02


def test_the_operator_is_the_derivative_of_the_fields():
    grid = Grid((1, 24, 24), (3.0,) * 3)
    contrast, change = (discs(grid.axes, [circle]) for circle in [(0, 0, 25, 1.5), (10, 5, 12, 0.05 + 0.05j)])
    less, H, more = (
        Scattering([Fields(wavenumber(3, 1 + 0j), grid)], SOURCES, RECEIVERS, contrast + side * change)
        for side in (-1, 0, 1)
    )
    assert error(H(2 * change), more.scattered - less.scattered) < 0.02


@pytest.mark.parametrize("cut", [slice(0, -5), slice(0, 10 + 241 * 9 * 7)])
def test_a_file_that_is_cut_short_is_refused(cut, data, tmp_path):
    lines = (data / "fresnel_2005/FoamDielExtTM.exp").read_text().splitlines()
    (tmp_path / "cut.exp").write_text("\n".join(lines[cut]))
    with pytest.raises(InputError, match="rows are missing"):
        after(None, "read", path=tmp_path / "cut.exp", model="microwave")


def test_backpropagation_shows_a_weak_scatterer():
    scene = after(None, "simulate_microwave", object="rod", cells=20, frequencies_ghz=[1, 1.5])
    image = after(scene, "backpropagation")["image"].values
    assert np.corrcoef(image.ravel(), scene["truth"].values.ravel())[0, 1] > 0.7


@pytest.mark.parametrize(("iterations", "expected"), [(20, {"unconverged"}), (1000, set())])
def test_the_last_linearization_has_to_converge(iterations, expected):
    scene = after(None, "simulate_microwave", cells=14, antennas=10, frequencies_ghz=[0.5, 1])
    assert doubts(after(scene, "distorted_born", weight=0.1, rounds=1, iterations=iterations)) == expected
