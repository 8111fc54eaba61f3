"""Scans of solids with a tube's spectrum and with scatter, in forms that no correction assumes."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy import ndimage, signal

import tomoloom
from tomoloom.materials import eroded
from tomoloom.operators import fbp, mean_of_groups, smoothed
from tomoloom_plugins.simulate import shapes

SUBSTANCES = {"plastic": ("C5H8O2", 1.19), "aluminum": ("Al", 2.7), "steel": ("Fe", 7.87), "copper": ("Cu", 8.96)}
SCATTER_FORMS = ("gaussian", "long tails", "even", "from the room")
_ENERGIES = 24


def rod(material, x, y, radii, half_height, z=0, share=1):
    """Lengths are shares of the field's half width. Solids add up, so `share` is negative for a hole."""
    radii = np.broadcast_to(radii, 2)
    return material, shapes.solid((x, y, z), (*radii, half_height), share, form="cylinder")


def ball(material, center, radii, share=1):
    return material, shapes.solid(center, np.broadcast_to(radii, 3), share)


@dataclass(frozen=True)
class Bench:
    width_mm: float = 32
    columns: int = 96
    rows: int = 64
    beam: str = "cone"
    kv: float = 160
    copper_mm: float = 0.5
    is_monochromatic: bool = False
    scatter: float = 0
    """Its mean behind the object, as a share of the open beam."""
    scatter_form: str = "gaussian"
    blur_pixels: float = 0.5
    photons: float | None = 5e4
    seed: int = 0

    @property
    def clean(self):
        return replace(self, is_monochromatic=True, scatter=0)

    @property
    def geometry(self):
        voxel_mm = self.width_mm / self.columns
        spec = {
            "beam": self.beam,
            "angles_deg": {"stop": 180 if self.beam == "parallel" else 360, "count": 3 * self.columns // 2},
            "detector": {"rows": self.rows, "columns": self.columns, "pixel_mm": voxel_mm},
            "center": (self.columns - 1) / 2,
        }
        if self.beam != "parallel":
            spec["detector"]["pixel_mm"] *= 4
            spec |= {"source_to_axis_mm": 5 * self.width_mm, "source_to_detector_mm": 20 * self.width_mm}
        return tomoloom.projector(spec).geometry

    def transmission(self, solids):
        ray_rows = min(self.rows, 2)
        rays = self.geometry.subdivided(ray_rows, 2)
        names = sorted({name for name, _ in solids})
        lengths = [shapes.line_integrals(self._table(solids, name), rays) for name in names]
        weights, attenuations = _spectrum(self.kv, self.copper_mm, self.is_monochromatic, tuple(names))
        passed = np.stack([np.exp(-np.stack(view, -1) @ attenuations) @ weights for view in zip(*lengths, strict=True)])
        passed = ndimage.gaussian_filter(mean_of_groups(passed, ray_rows, 2), self.blur_pixels, axes=(1, 2))
        if self.scatter:
            passed += self._scattered(passed)
        if self.photons:
            passed = np.random.default_rng(self.seed).poisson(passed * self.photons) / self.photons
        return passed.astype(np.float32)

    def line_integrals(self, solids):
        return -np.log(np.maximum(self.transmission(solids), np.float32(1e-5)))

    def scene(self, data):
        variable = tomoloom.data_template(self.geometry, "line_integrals").copy(data=data)
        return tomoloom.Scene().updated({"data": variable, "geometry": self.geometry})

    def image(self, data):
        return fbp(data, self.geometry)

    def share(self, solids, material):
        """Of each voxel, that this material fills."""
        return shapes.rasterize(self._table(solids, material), self.geometry.grid)

    def _table(self, solids, material):
        return shapes.scaled([row for name, row in solids if name == material], self.width_mm / 2, 1)

    def _scattered(self, passed):
        up, across = np.mgrid[1 - self.rows : self.rows, 1 - self.columns : self.columns] / self.columns
        distance = np.hypot(up, across)[None]
        once = -passed * np.log(np.maximum(passed, 1e-9))
        if self.scatter_form == "gaussian":
            field = signal.fftconvolve(once, np.exp(-0.5 * (distance / 0.15) ** 2), "same", axes=(1, 2))
        elif self.scatter_form == "long tails":
            source = np.sqrt(passed) * np.maximum(1 - passed, 0)
            field = signal.fftconvolve(source, (1 + (distance / 0.12) ** 2) ** -1.5, "same", axes=(1, 2))
        elif self.scatter_form == "even":
            field = np.broadcast_to(once.mean(axis=(1, 2), keepdims=True), passed.shape)
        else:  # the flat holds it too
            field = 1 - passed
        return self.scatter * field / field[passed < np.sqrt(passed.min())].mean()


@cache
def _spectrum(kv, copper_mm, is_monochromatic, names):
    """The signal's share at each energy, by Kramers' law on an integrating detector, and the attenuations in 1/mm."""
    import xraydb

    def attenuation(name, kev):
        formula, density = SUBSTANCES[name]
        return xraydb.material_mu(formula, 1000 * kev, density) / 10

    kev = np.linspace(15, kv, _ENERGIES + 1)[:-1]
    weights = (kv - kev) * np.exp(-attenuation("copper", kev) * copper_mm - attenuation("aluminum", kev))
    if is_monochromatic:
        kev = np.array([0.65 * kv])
        weights = np.ones(1)
    return np.float32(weights / weights.sum()), np.float32([attenuation(name, kev) for name in names])


def pinned(host, half_height=1, radius=0.12):
    """An oval block with two steel pins."""
    solids = [rod(host, 0, 0, (0.85, 0.62), 1.4 * half_height)]
    for x, y in [(-0.32, -0.03), (0.32, 0.03)]:
        solids += [rod("steel", x, y, radius, half_height), rod(host, x, y, radius, half_height, share=-1)]
    return solids


def graded(radii, density, steps=20):
    """An aluminum rod whose density is a function of the radius, from 0 to 1."""
    outer = np.linspace(1, 0, steps, endpoint=False)
    shares = np.diff(density(outer - 0.5 / steps), prepend=0)
    return [
        rod("aluminum", 0.05, 0, np.multiply(radii, r), 1, share=share) for r, share in zip(outer, shares, strict=True)
    ]


UNEVEN_PARTS = {
    "even": graded(0.7, np.ones_like),
    "denser toward the skin": graded(0.7, lambda r: 0.85 + 0.15 * r**2),
    "the same, linearly": graded(0.7, lambda r: 0.8 + 0.2 * r),
    "the same, oval": graded((0.8, 0.5), lambda r: 0.85 + 0.15 * r**2),
    "denser toward the core": graded(0.7, lambda r: 1 - 0.2 * r**2),
    "light core": graded(0.7, lambda r: np.where(r < 0.7, 0.9, 1)),
    "pins": pinned("plastic"),
    "sponge between pins": [*pinned("aluminum"), ball("aluminum", (0, 0, 0), (0.18, 0.15, 0.4), share=-0.1)],
    "filled tube": [rod("steel", 0, 0, 0.7, 1), rod("steel", 0, 0, 0.6, 1, share=-1), rod("aluminum", 0, 0, 0.6, 1)],
}


def shading(bench, solids, data):
    """How uneven the first solid's material comes out, as a share of its level. Smoothing takes out most noise."""
    share = bench.share(solids, solids[0][0])
    inner = eroded(share > 0.5, 3)
    ratios = smoothed(bench.image(data) * inner, 1.5)[inner] / smoothed(share * inner, 1.5)[inner]
    return ratios.std() / ratios.mean()


def contrast(bench, sound, flawed, data):
    """That of the inner part of a flaw, as a share of the true one."""
    before, after = (bench.share(solids, sound[0][0]) for solids in (sound, flawed))
    missing = before - after
    inside = eroded(missing > 0.99 * missing.max())
    image = bench.image(data)
    return (1 - image[inside].mean() / image[eroded(after > 0.99, 3)].mean()) / missing[inside].mean()
