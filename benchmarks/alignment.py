"""What `correct` finds of the geometry and the motion: `python benchmarks/alignment.py GROUP... [--first SEED]`.

recovery   the errors of jitter, roll and lean
blur       what is left of the blur from three voxels of drift
harm       how much a sound scan changes
measured   the residual of measured scans, and pictures to look at in --out
cost       the time and the memory at 512 cubed; --python names the installation whose direct FDK it is held against

The parts are those of benchmarks/lot that are at most 128 voxels wide. The constants were set on seeds under 100.
"""

import os
import subprocess
import sys
from argparse import ArgumentParser
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image
from scipy import fft, ndimage

import tomoloom
import trials
from lot.parts import random_part
from lot.scanner import WHITE, Faults, Mode, scan, true_center
from tomoloom import GeometrySpec, Stage
from tomoloom.base.threads import spans
from tomoloom.operators import fbp, smoothed
from tomoloom.plugin.registry import components
from tomoloom.testing import apply, scene_of
from tomoloom_plugins.preprocess.correct.coarse import CoarseScan
from tomoloom_plugins.preprocess.projections import Projections
from tomoloom_plugins.simulate import shapes
from tomoloom_plugins.simulate.scanner import Scanner

MODES = {"Cone, 360°": Mode(), "Cone, 210°": Mode(arc_deg=210), "Parallel, 180°": Mode("parallel", 180)}
WALNUT = {
    "beam": "cone",
    "angles_deg": {"stop": 361.5},
    "detector": {"pixel_mm": 0.4},
    "source_to_axis_mm": 210.66,
    "source_to_detector_mm": 553.74,
}
MEASURED = {
    "psi_neutron_raw": {"geometry": {"angles_deg": {"stop": 360.96}}},
    "helsinki_walnut_cone/walnut_cone.npz": {"values": "line_integrals", "geometry": WALNUT},
    "savu_tiff_scan/tiffs": {},
    **{f"htc2022/htc2022_{disc}_full.mat": {} for disc in ("ta", "tb", "tc", "td", "solid_disc")},
}


def parts(options):
    """A long bar without pores is left out, since nothing shows it lean or move along the axis."""
    every = map(random_part, count(options.first))
    return islice((part for part in every if part.size <= 128 and (part.layout != "long" or part.flaws)), options.parts)


def after(scene, name):
    return apply(components(Stage)[name](), scene)


def scanned(part, faults, mode):
    counts, spec = scan(part, faults, mode)
    spec["angles_deg"]["count"] = len(counts)
    spec["detector"] |= {"rows": part.size, "columns": part.size}
    data = -np.log(np.maximum(counts, 1) / np.float32(WHITE))
    return scene_of(data=data, geometry=GeometrySpec(**spec).build())


def image_of(scene):
    return fbp(scene["data"].values, scene["geometry"])


def value(scene, name):
    return scene[name].value if name in scene else 0


def summed_up(errors, limit):
    sizes = np.abs(errors)
    return f"{np.median(sizes):.2f}, {sizes.max():.2f} ({np.sum(sizes <= limit)} of {len(sizes)})"


def jitter_error(part, mode):
    """The larger of the two directions' root mean squares, in pixels. Where the part stands cannot be known."""
    faults = Faults(jitter=1.5)
    scene = after(scanned(part, faults, mode), "correct_motion")
    angles = scene["geometry"].angles
    path = faults.path(part.seed, len(angles))
    found = scene["view_shifts"].values if "view_shifts" in scene else np.zeros((len(angles), 2))
    standing = np.c_[np.cos(angles), np.sin(angles)]
    across = found[:, 1] + scene["center"].value - true_center(part) - np.vecdot(path[:, :2], standing)
    across -= standing @ np.linalg.lstsq(standing, across)[0]
    return max(np.std(found[:, 0] - path[:, 2]), np.sqrt(np.mean(across**2)))


def axis_errors(part, mode):
    random = np.random.default_rng([part.seed, 5])
    roll, lean = random.choice([-1, 1], 2) * random.uniform(0.7, 2, 2)
    scene = after(scanned(part, Faults(roll_deg=roll, lean_deg=lean), mode), "correct_axis")
    return value(scene, "roll_deg") - roll, value(scene, "lean_deg") - lean


def recovery(options):
    print("The median and the largest error, and how many are within 0.15 pixel or 0.1 degree.\n")
    print("| Scan | Jitter of 1.5 pixels | Roll of 0.7° to 2° | Lean of 0.7° to 2° |\n|---|--:|--:|--:|")
    for title, mode in MODES.items():
        jitter, roll, lean = np.transpose(
            [(jitter_error(part, mode), *axis_errors(part, mode)) for part in parts(options)]
        )
        print(f"| {title} | {summed_up(jitter, 0.15)} | {summed_up(roll, 0.1)} | {summed_up(lean, 0.1)} |", flush=True)


def difference_in_place(image, reference):
    """Their mean squared difference, after the translation that makes it least. The outer tenth is left out.

    Both are first smoothed by a voxel. Otherwise the aliasing of sharp faces, which any shift changes, outweighs blur.
    """
    image, reference = smoothed(image, 1), smoothed(reference, 1)
    inner = tuple(slice(size // 10, -(size // 10)) for size in image.shape)
    slopes = np.array([slope[inner].ravel() for slope in np.gradient(reference)]).T
    spectrum = fft.rfftn(image)
    shift = np.zeros(3)
    for _ in range(8):
        moved = fft.irfftn(ndimage.fourier_shift(spectrum, shift, image.shape[2]), image.shape)
        difference = (moved - reference)[inner].ravel()
        shift += 0.8 * np.linalg.solve(slopes.T @ slopes, slopes.T @ difference)
    return np.mean(difference**2)


def blur(options):
    print("The root mean square difference from the image of a part that stood still, after over before.\n")
    print("| Scan | Median, and the largest (a third or less) |\n|---|--:|")
    for title, mode in MODES.items():
        ratios = []
        for part in parts(options):
            direction = np.random.default_rng([part.seed, 6]).normal(size=3)
            drift = Faults(drift=tuple(3 * direction / np.linalg.norm(direction)))
            still, moved = (scanned(part, faults, replace(mode, is_noisy=False)) for faults in (Faults(), drift))
            reference = image_of(after(still, "find_center"))
            before, left = (
                difference_in_place(image_of(after(moved, name)), reference)
                for name in ("find_center", "correct_motion")
            )
            ratios.append(np.sqrt(left / before))
        print(f"| {title} | {summed_up(ratios, 1 / 3)} |", flush=True)


def contrast_at(image, flaw):
    """How far its darkest voxel lies under the material about it."""
    middle = flaw.center[::-1] + (np.array(image.shape) - 1) / 2
    box = image[tuple(slice(max(int(at - flaw.length), 0), int(at + flaw.length) + 2) for at in middle)]
    near = image[tuple(slice(max(int(at) - 1, 0), int(at) + 3) for at in middle)]
    return np.percentile(box, 70) - near.min()


def harm(options):
    print("Of scans at one energy and without scatter, against `find_center`.\n")
    print("| Scan | Corrected | Largest change of the image | Largest loss of a flaw's contrast |\n|---|--:|--:|--:|")
    for title, mode in MODES.items():
        corrected, changes, losses = [], [], [0]
        for part in parts(options):
            scene = scanned(part, Faults(), replace(mode, is_linear=True))
            result = after(scene, "correct")
            corrected.append(result["data"] is not scene["data"] or "lean_deg" in result)
            plain, image = image_of(after(scene, "find_center")), image_of(result)
            changes.append(np.linalg.norm(image - plain) / np.linalg.norm(plain))
            voids = [flaw for flaw in part.flaws if flaw.kind != "inclusion"]
            losses += [1 - contrast_at(image, flaw) / contrast_at(plain, flaw) for flaw in voids]
        print(
            f"| {title} | {sum(corrected)} of {len(corrected)} | {max(changes):.2%} | {max(losses):.1%} |", flush=True
        )


def measured(options):
    print("| Scan | Residual with `find_center` | With `correct` | Corrections |\n|---|--:|--:|---|")
    options.out.mkdir(parents=True, exist_ok=True)
    for name, given in MEASURED.items():
        read = components(Stage)["read"](path=Path(os.environ["TOMOLOOM_DATA"], name), **given)
        scene = after(apply(read, tomoloom.Scene()), "normalize")
        both = [after(scene, stage) for stage in ("find_center", "correct")]
        before, left = (CoarseScan.of(Projections.of(item["data"], item["geometry"])).disagreement for item in both)
        made = ", ".join(fact.removesuffix("_pictures") for fact in both[1].facts if fact.endswith("_pictures"))
        print(f"| {name} | {before:.2%} | {left:.2%} | {made or 'none'} |", flush=True)
        slices = [image[len(image) // 2] for image in map(image_of, both)]
        shades = np.hstack([np.interp(item, np.percentile(item, [1, 99.8]), [0, 255]) for item in slices])
        Image.fromarray(np.uint8(shades)).save(options.out / f"{name.replace('/', '_')}.png")


def cost(options):
    """Of a scan with every fault, since that takes longest."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        read = faulty_scan(folder, 512, 720)
        command = trials.command(folder / "fdk", [read, {"fbp": {"method": "direct"}}])
        subprocess.run([options.python, *command[1:]], check=True, capture_output=True)
        fdk = trials.Finished(folder / "fdk", 0, 0).seconds("fbp")
        done = trials.run(folder / "correct", [read, "correct"], "--memory", options.memory, keep="all")
        seconds = done.seconds("correct")
        print(f"`correct` takes {seconds:.1f} s, or {seconds / fdk:.1f} times the {fdk:.1f} s of direct FDK,", end=" ")
        print(f"and {done.peak_bytes / 1e6:.0f} MB of the {options.memory} allowed.")
        values = tomoloom.open_result(done.out).attrs["summary"]["values"]
        print({name: round(item["value"], 2) for name, item in values.items()})


def faulty_scan(folder, size, views):
    """The `read` step. The scan has a roll of 0.8°, a lean of 0.6°, 1.5 pixels of jitter and 3 voxels of drift."""
    spec = trials.geometry("cone", size, size, views)
    stated = GeometrySpec(**spec).build()
    faults = {"axis_tilt_deg": 0.8, "axis_lean_deg": 0.6, "jitter_pixels": 1.5, "part_drift_voxels": (2, 1, 2)}
    true = Scanner(axis_offset_pixels=3.3, **faults).actual(stated, 0)
    random = np.random.default_rng(0)
    radii = stated.grid.corners[-1] * (0.8, 0.6, 0.7)
    mu = 1 / radii[0]
    pores = [shapes.solid(at, [0.05 * radii[0]] * 3, -mu) for at in random.uniform(-0.5, 0.5, (20, 3)) * radii]
    solids = np.array([shapes.solid((0, 0, 0), radii, mu), *pores])
    data = np.lib.format.open_memmap(folder / "scan.npy", "w+", np.float32, stated.shape)
    noise = 0.01 * random.standard_normal((2 * size, size), np.float32)
    for part in spans(views, 16):
        data[part] = shapes.line_integrals(solids, true.views(part))
        for view in data[part]:
            view += np.roll(noise, random.integers(noise.size))[:size]
    return {"read": {"path": str(folder / "scan.npy"), "values": "line_integrals", "geometry": spec}}


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="+")
    parser.add_argument("--first", type=int, default=4000)
    parser.add_argument("--parts", type=int, default=8)
    parser.add_argument("--out", type=Path, default=Path("measured"))
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--memory", default="700MB")
    arguments = parser.parse_args()
    for group in arguments.groups:
        globals()[group](arguments)
