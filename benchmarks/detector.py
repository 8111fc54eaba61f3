"""What `normalize` and `remove_rings` do to sound scans, and how well scans are joined and interior ones completed.

`python benchmarks/detector.py [harm | missing | joining | interior]...`

All scans are exact projections of random solids, with photon noise. The constants were set on seeds under FIRST_SEED.
"""

import sys
import tempfile
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
import beads
import lab
import tomoloom
from large_parts import fields_of_view as fields
from tomoloom.operators import fbp
from tomoloom.testing import scene_of
from tomoloom_plugins.preprocess.correct.rings import rings_found
from tomoloom_plugins.preprocess.normalize import Normalize
from tomoloom_plugins.preprocess.projections import Projections
from tomoloom_plugins.read.read import Read
from tomoloom_plugins.reconstruct.fbp import Fbp
from tomoloom_plugins.simulate import shapes

FIRST_SEED = 10_000
BEAMS = ("parallel", "cone")
MU = fields.MU


def seeded(count):
    return (np.random.default_rng(FIRST_SEED + number) for number in range(count))


def flawed_bar(random, beam, crack_deg=None):
    """A scan's geometry, the line integrals of a bar, and those of each flaw: on the axis, a pore and a crack."""
    spec = fields.scanner(beam, rows=16, columns=96, views=150) | {"center": 47.5 + random.uniform(-2, 2)}
    width = random.uniform(32, 40)
    is_round = random.random() < 0.5
    center = (0, 0, 0) if is_round else (*random.uniform(-4, 4, 2), 0)
    bar = shapes.solid(center, (width, width if is_round else 0.8 * width, 50), MU, random.uniform(0, 180), "cylinder")
    angle = random.uniform(0, 2 * np.pi)
    way = np.array([np.cos(angle), np.sin(angle), 0])
    radius = random.uniform(1.5, 4)
    flaws = [
        shapes.solid((0, 0, 0), (radius, radius, 4), -MU),
        shapes.solid(random.uniform(8, 18) * way, [random.uniform(1.2, 3)] * 3, -MU),
        shapes.solid(-15 * way, (8, 0.5, 4), -MU, random.uniform(0, 180) if crack_deg is None else crack_deg),
    ]
    bar, *flaws = (fields.line_integrals(np.array([solid]), spec) for solid in (bar, *flaws))
    return tomoloom.projector(spec).geometry, bar, flaws


def counted(exact, geometry, photons, noise):
    """The same `noise` in two scans leaves only their difference."""
    mean = photons * np.exp(-exact)
    counts = np.float32(lab.DARK + mean + np.sqrt(mean) * noise)
    return lab.scene_of_counts(counts, np.full(exact.shape[1:], lab.DARK + photons, np.float32), geometry)


def image_of(scene, *steps):
    return lab.after(scene, *steps, "fbp")["image"].values


def contrasts(difference, flaws, geometry):
    """The share of each flaw's image that the difference of two images holds."""
    images = [fbp(flaw, geometry) for flaw in flaws]
    return [np.vdot(difference, image) / np.vdot(image, image) for image in images]


def harm():
    """The center is not given to `remove_rings`."""
    changes = []
    kept = {0: [], 0.01: []}
    has_rings = {0: [], 0.01: []}
    for random, beam in product(seeded(10), BEAMS):
        geometry, bar, flaws = flawed_bar(random, beam)
        uncentered = replace(geometry.with_center(47.5), center_known=False)
        photons = 10 ** random.uniform(3.7, 5)
        noise = random.standard_normal(bar.shape)
        for stripes in kept:
            gains = random.normal(0, stripes, bar.shape[1:])
            images = []
            for exact in (bar, bar + sum(flaws)):
                scan = counted(exact + gains, uncentered, photons, noise)
                normalized = lab.after(scan, "normalize")
                images.append(fbp(lab.after(normalized, "remove_rings")["data"].values, geometry))
            kept[stripes].append(contrasts(images[1] - images[0], flaws, geometry))
            has_rings[stripes].append(bool(rings_found(Projections.of(normalized["data"], scan["geometry"]))))
            if not stripes:
                untouched = lab.after(scan, Normalize(zingers=False, drift=False))["data"].values
                changes.append(beads.error(images[1], fbp(untouched, geometry)))
    print(f"A clean scan changes by at most {max(changes):.2%}.")
    for stripes, shares in kept.items():
        least = ", ".join(f"{share:.1%}" for share in np.min(shares, axis=0))
        print(f"Stripes of {stripes:.0%}: a cavity on the axis, a pore and a crack keep at least {least},")
        print(f"    and `correct` removes rings in {np.mean(has_rings[stripes]):.0%} of the scans.")


def missing():
    """Near the limits that are no doubt. The crack lies along the rays of a view that is lost, which is the worst."""
    for name in ("a wedge", "scattered views"):
        errors = []
        kept = []
        for random, beam in product(seeded(10), BEAMS):
            step_deg, in_wedge = (2.4, 5) if beam == "cone" else (1.2, 3)
            lost = 1 + 6 * random.permutation(24)[:22]
            if name == "a wedge":
                lost = random.integers(1, 140) + np.arange(in_wedge)
            geometry, bar, flaws = flawed_bar(random, beam, crack_deg=90 + step_deg * lost[len(lost) // 2])
            images = []
            for exact in (bar, bar + sum(flaws)):
                data = exact.copy()
                data[lost] = 9
                scene = lab.after(scene_of(data=data, geometry=geometry), "normalize")
                assert not lab.doubts_in(scene)
                images.append(image_of(scene))
            errors.append(beads.error(images[1], fbp(exact, geometry)))
            kept.append(contrasts(images[1] - images[0], flaws, geometry))
        least = ", ".join(f"{share:.0%}" for share in np.min(kept, axis=0))
        print(f"Without {name}, the image changes by at most {max(errors):.1%}, and the flaws keep at least {least}.")


def joining():
    print("| Scans | Joined | Largest error, pixels | Joined without overlap |\n|---|--:|--:|--:|")
    for beam, axis in product(BEAMS, (0, 1)):
        size = (48, 40)[axis]
        errors = {True: [], False: []}
        for random, overlaps in product(seeded(15), errors):
            bar = fields.porous_bar(random, pores=random.integers(30, 200), spread=(12, 9, 50))
            spec = fields.scanner(beam, rows=48, columns=(56, 40)[axis], views=48)
            shift = size * (random.uniform(0.55, 0.75) if overlaps else random.uniform(1, 1.15))
            places = np.outer([-shift / 2, shift / 2], np.eye(2)[axis])
            with tempfile.TemporaryDirectory() as folder:
                paths = fields.scans(Path(folder), bar, spec, places, random, 10 ** random.uniform(3.5, 4.5))
                try:
                    scene = lab.after(tomoloom.Scene(), Read(path=paths, geometry=spec))
                except tomoloom.InputError:
                    continue
            found = scene.facts.get(f"scan_2_{('along', 'across')[axis]}_axis_mm", tomoloom.Value(0))
            errors[overlaps].append(abs(found.value - shift))
        title = f"{beam.capitalize()}, {('stacked', 'side by side')[axis]}"
        print(f"| {title} | {len(errors[True])} of 15 | {max(errors[True]):.2f} | {len(errors[False])} of 15 |")


def interior():
    """Samples two to four times as wide as the field, off its axis. With an overview they are oval, and were moved."""
    errors = {"nothing": [], "the diameter": [], "an overview": []}
    for random, beam in product(seeded(6), BEAMS):
        radius = random.uniform(40, 80)
        center = (*random.uniform(-0.15, 0.15, 2) * radius, 0)
        for given, found in errors.items():
            radii = (radius, 0.7 * radius if given == "an overview" else radius, 200)
            solids = fields.porous_bar(random, radii, 60, (radius / 2, radius / 2, 6), center)
            scene = tomoloom.Scene()
            if given == "an overview":
                scene = lab.after(
                    noisy(solids, beads.scanner(beam, rows=12, columns=56, pixel=4), random), "fbp", "overview"
                )
                solids[:, :2] += random.uniform(-0.1, 0.1, 2) * radius
            zoomed = noisy(solids, fields.scanner(beam, rows=8, columns=40), random)
            if "overview" in scene:
                zoomed = zoomed.updated({"overview": scene["overview"]})
            image = lab.after(zoomed, Fbp(sample_diameter_mm=2 * radius if given == "the diameter" else None))["image"]
            off = (image - fields.true_image(solids, image))[2:-2].where(np.hypot(image.x, image.y) < 18)
            found.append(abs(float(off.mean())) / MU)
    for given, found in errors.items():
        print(f"Given {given}, the level is off by {np.mean(found):.1%} on average, and by at most {max(found):.1%}.")


def noisy(solids, spec, random):
    data = fields.line_integrals(solids, spec)
    return scene_of(data=np.float32(random.normal(data, 0.005)), geometry=tomoloom.projector(spec).geometry)


if __name__ == "__main__":
    tasks = {"harm": harm, "missing": missing, "joining": joining, "interior": interior}
    for name in sys.argv[1:] or tasks:
        tasks[name]()
