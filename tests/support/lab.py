"""Random parts in a laboratory scanner, with a spectrum, scatter, blur and noise; and faults to give their scans."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

import tomoloom
from tomoloom import Geometry, Scene, Stage, data_template, template
from tomoloom.operators import mean_of_groups
from tomoloom.plugin.registry import components
from tomoloom.testing import apply
from tomoloom_plugins.measure.scan import scan_checks
from tomoloom_plugins.simulate import shapes
from tomoloom_plugins.simulate.fields import MATERIAL
from tomoloom_plugins.simulate.scanner import Scanner

FOAM, PLASTIC, ALUMINUM, STEEL = range(4)
# Per mm at 60 keV, by absorption and by scattering. The first falls with the cube of the energy.
ABSORPTION = np.array([0.00005, 0.0012, 0.028, 0.8])
SCATTERING = np.array([0.00095, 0.0215, 0.047, 0.15])
DARK = 100


@dataclass(frozen=True)
class Setup:
    """The errors of the axis are unknown to the geometry that comes with the scan."""

    beam: str = "cone"
    columns: int = 64
    rows: int = 48
    views: int = 96
    arc_deg: float = 360
    true_arc_deg: float | None = None
    width_mm: float = 30
    cone_deg: float = 6
    kvp: float = 160
    photons: float = 30_000
    scatter: float = 0.02
    blur: float = 0.5
    column_offset: float = 0
    row_offset: float = 0
    roll_deg: float = 0
    lean_deg: float = 0
    path: np.ndarray | None = None
    """Where the part is in each view, as (x, y, z) in voxels."""

    @property
    def voxel_mm(self):
        return self.width_mm / self.columns

    def geometry(self, arc_deg=None):
        spec = {
            "beam": self.beam,
            "angles_deg": {"stop": arc_deg or self.arc_deg, "count": self.views},
            "detector": {"rows": self.rows, "columns": self.columns, "pixel_mm": self.voxel_mm},
        }
        if self.beam != "parallel":
            distance = self.width_mm / 2 / np.tan(np.radians(self.cone_deg))
            spec["detector"]["pixel_mm"] *= 4
            spec |= {"source_to_axis_mm": distance, "source_to_detector_mm": 4 * distance}
        return tomoloom.projector(spec).geometry

    def true_geometry(self):
        scanner = Scanner(axis_offset_pixels=self.column_offset, axis_tilt_deg=self.roll_deg)
        geometry = scanner.actual(self.geometry(self.true_arc_deg).inclined(np.radians(self.lean_deg)))
        moved = 0 if self.path is None else self.path * self.voxel_mm
        source = geometry.source if self.beam == "parallel" else geometry.source - moved
        return replace(geometry, source=source, detector=geometry.detector + self.row_offset * geometry.v - moved)


def random_setup(random, columns, beam="cone", arc_deg=360):
    """An ordinary one."""
    return Setup(
        beam=beam,
        columns=columns,
        rows=int(columns * random.choice([0.75, 1])),
        views=int(1.5 * columns * arc_deg / 360),
        arc_deg=arc_deg,
        width_mm=random.uniform(20, 40),
        cone_deg=random.uniform(3, 8),
        kvp=random.uniform(120, 220),
        photons=random.uniform(10_000, 50_000),
        scatter=random.uniform(0, 0.04),
        blur=random.uniform(0.3, 0.9),
        column_offset=random.uniform(-3, 3),
        row_offset=random.uniform(-4, 4),
        roll_deg=0 if beam == "fan" else random.uniform(-1, 1),
    )


def cylinder(center, radii, material, value=1, turn_deg=0, tilt_deg=0):
    return shapes.solid(center, radii, value, turn_deg, "cylinder", material, tilt_deg)


def with_pores(body, random, count=3):
    """Small balls of air about the middle of a solid."""
    center, size = np.array(body[:3]), min(body[3:6])
    places = center + size * random.uniform(-0.35, 0.35, (count, 3))
    return [body, *(shapes.solid(at, [0.15 * size] * 3, -1, material=body[MATERIAL]) for at in places)]


def bush(material, random):
    """Round, and in half of the cases on the axis."""
    x, y = random.uniform(-0.2, 0.2, 2) * random.integers(2)
    flange = cylinder((x, y, -0.5), (1, 1, 0.1), material)
    return [*with_pores(cylinder((x, y, 0.1), (0.7, 0.7, 0.5), material), random), flange]


def bracket(material, random):
    """A bar that lies on its side, with flat ends, and a thin slanted plate."""
    turn = random.uniform(0, 360)
    bar = cylinder((*random.uniform(-0.2, 0.2, 2), -0.2), (0.6, 0.4, 0.8), material, turn_deg=turn, tilt_deg=90)
    plate = cylinder((0.2, 0, 0.3), (0.5, 0.35, 0.05), material, 1, random.uniform(0, 360), random.uniform(0, 90))
    return [*with_pores(bar, random), plate]


def plate(material, random):
    """It stands on its edge."""
    turn, tilt = random.uniform(0, 360), random.uniform(70, 90)
    return with_pores(cylinder((*random.uniform(-0.2, 0.2, 2), 0), (1, 0.6, 0.12), material, 1, turn, tilt), random)


def tray(material, random):
    """Several small bodies, which need not reach the source's plane."""
    solids = []
    count, height = random.integers(2, 6), random.uniform(0.15, 0.45)
    for angle in 2 * np.pi * (np.arange(count) + random.uniform(0, 0.3, count)) / count:
        center = (0.7 * np.cos(angle), 0.7 * np.sin(angle), height - 0.6)
        solids += with_pores(cylinder(center, (0.28, 0.18, height), material, 1, random.uniform(0, 180)), random, 1)
    return solids


def shaft(material, random):
    """Longer than the detector, and a little askew."""
    center, radii = (*random.uniform(-0.15, 0.15, 2), 0), (0.8, random.uniform(0.4, 0.8), 3)
    return with_pores(cylinder(center, radii, material, 1, random.uniform(0, 360), random.uniform(0, 5)), random)


FORMS = [bush, bracket, plate, tray, shaft]


def random_part(random, setup, reach=None, form=None, material=None, fixture="any"):
    """A table of solids. `reach` is how far the part gets from the axis, in half-widths of the detector."""
    form = form or FORMS[random.integers(len(FORMS))]
    material = random.choice([PLASTIC, ALUMINUM, STEEL]) if material is None else material
    solids = form(material, random)
    if material != STEEL and random.random() < 0.3:
        middle = np.array(solids[0][:3])
        for offset in random.uniform(-0.15, 0.15, (3, 2)):
            solids.append(cylinder(middle + np.r_[offset, 0], (0.05, 0.05, 0.25), STEEL))
    half_width = setup.width_mm / 2
    scale = (reach or random.uniform(0.55, 0.85)) * half_width / _radius(solids)
    table = shapes.scaled(solids, scale, 1)
    if fixture == "any":
        fixture = random.choice([None, FOAM, FOAM if material == PLASTIC else PLASTIC])
    if fixture is None or form is shaft:
        return table
    radius = half_width * random.choice([0.8, random.uniform(1.1, 1.6)])
    return np.vstack([table, cylinder((0, 0, -0.6 * scale - 10), (radius, radius, 10), fixture)])


def _radius(solids):
    """Of what lies within 1 of the middle height."""
    geometry = Geometry.circular("parallel", np.arange(36) * np.pi / 36, (20, 300), (0.1, 0.01))
    columns = np.flatnonzero(shapes.line_integrals(np.array(solids), geometry).max(axis=(0, 1)) > 0)
    return 0.01 * np.abs(columns - 149.5).max()


def transmission(solids, setup, density=1):
    """Of a filtered tube's spectrum onto a detector that sums energy, with scatter and blur."""
    energies = np.linspace(35, setup.kvp - 10, 6)
    weights = (setup.kvp - energies) * np.exp(-0.8 * (60 / energies) ** 3)
    rays = setup.true_geometry().subdivided(2, 2)
    materials = np.unique(solids[:, MATERIAL]).astype(int)
    paths = [mean_of_groups(shapes.line_integrals(solids[solids[:, MATERIAL] == m], rays), 2, 2) for m in materials]
    paths = density * np.maximum(paths, 0)
    passed = 0
    for energy, weight in zip(energies, weights / weights.sum(), strict=True):
        per_mm = ABSORPTION * (60 / energy) ** 3 + SCATTERING * (60 / energy) ** 0.3
        passed += np.float32(weight) * np.exp(-np.tensordot(per_mm[materials].astype(np.float32), paths, 1))
    scattered = 4 * passed * (1 - passed)
    for _ in range(2):
        scattered = ndimage.uniform_filter(scattered, setup.columns // 3, axes=(1, 2))
    return ndimage.gaussian_filter(passed, setup.blur, axes=(1, 2)) + setup.scatter * scattered


def counts_of(passed, setup, random, full_scale=65535):
    """The views and the flat."""
    photons = random.poisson(setup.photons * np.maximum(passed, 0))
    counts = np.clip(photons + random.normal(DARK, 2, passed.shape), 0, full_scale).round().astype(np.uint16)
    flat = np.minimum(random.poisson(20 * setup.photons, passed.shape[1:]) / 20 + DARK, full_scale)
    return counts, flat.astype(np.float32)


def scene_of_counts(counts, flat, geometry):
    image = template({"row": geometry.rows, "column": geometry.columns})
    data = data_template(geometry, "counts").copy(data=counts)
    outputs = {"data": data, "flat": image.copy(data=flat), "dark": image + DARK, "geometry": geometry}
    if not np.isfinite(counts).all():
        outputs["values_not_finite"] = tomoloom.Tally(np.sum(~np.isfinite(counts)))
    return Scene().updated(outputs)


def scanned(solids, setup, random):
    return scene_of_counts(*counts_of(transmission(solids, setup), setup, random), setup.geometry())


class Checks(Stage):
    """The first phases of `measure`."""

    name = "checks"

    def phases(self, scene):
        return scan_checks(scene)


def after(scene, *steps):
    """Each step is a stage, or the name of one."""
    for step in steps:
        scene = apply(components(Stage)[step]() if isinstance(step, str) else step, scene)
    return scene


def doubts_in(scene):
    return {name: fact.text for name, fact in scene.facts.items() if isinstance(fact, tomoloom.Doubt)}


def judged(scene, *steps):
    """The texts of the doubts that counts get on their way to `measure`, by name. A refusal is named "refused"."""
    try:
        return doubts_in(after(scene, "normalize", *steps, Checks()))
    except tomoloom.InputError as refusal:
        return {"refused": str(refusal)}


def _direction(random):
    vector = random.normal(size=3)
    return vector / np.linalg.norm(vector)


def _some_views(random, setup, least_share, most_share):
    count = max(1, int(random.uniform(least_share, most_share) * setup.views))
    start = random.integers(1, setup.views - count)
    return slice(start, start + count)


def _spoiled(spoil):
    def scan(random, setup):
        counts, flat = counts_of(transmission(random_part(random, setup), setup), setup, random)
        return scene_of_counts(spoil(counts, flat, random, setup), flat, setup.geometry())

    return scan


def _changed(change):
    def scan(random, setup):
        return scanned(random_part(random, setup), replace(setup, **change(random, setup)), random)

    return scan


ordinary = _changed(lambda random, setup: {})


@_spoiled
def dark_views(counts, flat, random, setup):
    views = _some_views(random, setup, 0.16, 0.4)
    share = random.choice([0, random.uniform(0, 0.6)])
    counts[views] = DARK + share * (counts[views] - float(DARK))
    return counts


@_spoiled
def blank_views(counts, flat, random, setup):
    views = _some_views(random, setup, 0.16, 0.3)
    counts[views] = random.poisson(flat, counts[views].shape)
    return counts


@_spoiled
def repeated_views(counts, flat, random, setup):
    views = _some_views(random, setup, 0.04, 0.4)
    counts[views] = counts[views.start - 1]
    return counts


@_spoiled
def not_finite(counts, flat, random, setup):
    counts = counts.astype(np.float32)
    rows = slice(random.integers(setup.rows - 4), None)
    counts[_some_views(random, setup, 0, 0.1), rows, : random.integers(10, setup.columns)] = np.nan
    return counts


def saturated(random, setup):
    full_scale = 2 ** random.choice([12, 14, 16]) - 1
    setup = replace(setup, photons=full_scale * random.uniform(1.1, 2))
    passed = transmission(random_part(random, setup), setup)
    return scene_of_counts(*counts_of(passed, setup, random, full_scale), setup.geometry())


def starved(random, setup):
    """The part is made denser, until a tenth to a half of its shadow gets under 3 photons."""
    setup = replace(setup, scatter=0)
    solids = random_part(random, setup, fixture=None)
    share = random.uniform(0.1, 0.5)
    for density in 2.0 ** np.arange(12):
        passed = transmission(solids, setup, density)
        if np.sum(setup.photons * passed < 3) > share * np.sum(passed < 0.9):
            break
    return scene_of_counts(*counts_of(passed, setup, random), setup.geometry())


@_changed
def drift(random, setup):
    return {"path": np.linspace(-0.5, 0.5, setup.views)[:, None] * random.uniform(1.5, 4) * _direction(random)}


@_changed
def slip(random, setup):
    has_slipped = np.arange(setup.views) > random.uniform(0.15, 0.85) * setup.views
    return {"path": has_slipped[:, None] * random.uniform(2, 8) * _direction(random)}


@_changed
def shaking(random, setup):
    return {"path": random.normal(0, random.uniform(0.7, 2), (setup.views, 3))}


@_changed
def leaning_axis(random, setup):
    return {"lean_deg": random.choice([-1, 1]) * random.uniform(5, 40)}


@_changed
def rolled_axis(random, setup):
    return {"roll_deg": random.choice([-1, 1]) * random.uniform(4, 10)}


@_changed
def wrong_center(random, setup):
    return {"column_offset": random.choice([-1, 1]) * random.uniform(1.5, 4), "roll_deg": 0}


@_changed
def wrong_angles(random, setup):
    return {"true_arc_deg": setup.arc_deg * random.choice([0.5, 0.75, 0.9, 1.1, 2])}


@_changed
def few_views(random, setup):
    return {"views": max(int(setup.views * random.uniform(0.02, 0.07)), 6)}


@_changed
def limited_angle(random, setup):
    return {"arc_deg": random.uniform(60, 165)}


def horizontal_axis(random, setup):
    counts, flat = counts_of(transmission(random_part(random, setup), setup), setup, random)
    turned = replace(setup, rows=setup.columns, columns=setup.rows, width_mm=setup.rows * setup.voxel_mm)
    return scene_of_counts(counts.transpose(0, 2, 1).copy(), flat.T.copy(), turned.geometry())


def truncated(random, setup):
    return scanned(random_part(random, setup, reach=random.uniform(1.15, 1.8)), setup, random)
