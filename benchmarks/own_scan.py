"""`learned: {weights: self}` against `tv`: `python benchmarks/own_scan.py [PART]...`.

The parts are low_dose, few_views, crack and walnut. The method's constants were set on the
concrete and the snow of porous_volumes and on TomoPy's tooth, which are not scored here.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.ndimage import binary_erosion

import tomoloom
from common import data_folder, run_chosen
from scans import WALNUT_FILE, WALNUT_GEOMETRY, micro_ct, psnr, psnr_against, scanned, with_noise
from tomoloom.operators.sampling import mean_of_groups
from tomoloom_plugins.simulate.shapes import line_integrals, rasterize, scaled, solid

CONE = {"beam": "cone", "source_to_axis_mm": 400, "source_to_detector_mm": 800}


def both(data, geometry, weights="self"):
    """The results of `tv` and of `learned`."""
    plain = tomoloom.reconstruct(data, geometry, "tv")
    learned = tomoloom.reconstruct(data, geometry, "learned", weights=weights)
    summary = learned.attrs["summary"]
    print(
        f"  Held-out error {summary['values']['held_out_error_percent']['value']:.1f}% of tv's;",
        f"doubts: {[doubt['name'] for doubt in summary['doubts']]}",
    )
    return plain, learned


def scored(title, scene, weights="self"):
    plain, learned = both(scene["data"].values, scene["geometry"], weights)
    before = psnr(plain.image, scene)
    after = psnr(learned.image, scene)
    print(f"{title}: tv {before:.2f} dB, learned {after:.2f} dB, a gain of {after - before:.2f}", flush=True)
    return learned


def low_dose():
    """The weights from the first half of each volume also serve its second half."""
    for name in ("cement", "bone"):
        first, second = (scanned(micro_ct(name, 64, 128, start), 192, 1e3) for start in (0, 64))
        learned = scored(f"{name}, 192 views, 1,000 photons", first)
        with TemporaryDirectory() as folder:
            path = Path(folder, "self.safetensors")
            path.write_bytes(learned.weights.values.tobytes())
            scored(f"{name}, the next scan", second, path)


def few_views():
    for name in ("cement", "bone"):
        scored(f"{name}, 48 views, 10,000 photons", scanned(micro_ct(name, 64, 128, 0), 48, 1e4))


def part_scan(solids):
    """A low-dose cone beam through exact solids, with four rays to a pixel."""
    detector = {"rows": 48, "columns": 96, "pixel_mm": 2}
    geometry = tomoloom.projector({**CONE, "angles_deg": {"stop": 360, "count": 192}, "detector": detector}).geometry
    table = scaled(solids, 1, 0.025)
    exact = mean_of_groups(line_integrals(table, geometry.subdivided(2, 2)), 2, 2)
    return with_noise(exact, 1e3, seed=1), exact, geometry, rasterize(table, geometry.grid)


def crack():
    """A crack's depth is taken along its middle, and held against what FBP shows of it without any noise."""
    ring = [solid((0, 0, 0), (40, 40, 18), 1, form="cylinder"), solid((10, 0, 0), (9, 9, 18), -1, form="cylinder")]
    data, _, geometry, sound = part_scan(ring)
    material = sound.max()
    inside = binary_erosion(sound > 0.99 * material, iterations=2)
    for name, result in zip(("tv", "learned"), both(data, geometry), strict=True):
        print(f"A sound part, {name}: its darkest voxel has {result.image.values[inside].min() / material:.0%}")

    data, exact, geometry, cracked = part_scan([*ring, solid((-17, -6, 0), (14, 0.5, 10), -1, turn_deg=62)])
    middle = sound - cracked > 0.6 * material
    clean = tomoloom.reconstruct(exact, geometry).image.values
    for name, result in zip(("tv", "learned"), both(data, geometry), strict=True):
        depth = np.mean(material - result.image.values[middle])
        print(
            f"A thin crack, {name}: {depth / np.mean(material - clean[middle]):.0%} of the depth in a clean FBP,",
            f"{depth / np.mean(material - cracked[middle]):.0%} of the true one",
        )


def walnut():
    """Binned by 2, from 40 views. The reference is FDK from all 240."""
    data = mean_of_groups(np.load(data_folder() / WALNUT_FILE)["sinogram"][:240].astype(np.float32), 2, 2)
    geometry = {**WALNUT_GEOMETRY, "angles_deg": {"stop": 360}, "detector": {"pixel_mm": 0.8}}
    full = tomoloom.reconstruct(data, geometry).image.values
    results = (tomoloom.reconstruct(data[::6], geometry), *both(data[::6], geometry))
    for name, result in zip(("FDK", "tv", "learned"), results, strict=True):
        print(f"Walnut from 40 views, {name}: {psnr_against(result.image, full):.2f} dB")


if __name__ == "__main__":
    run_chosen(low_dose, few_views, crack, walnut)
