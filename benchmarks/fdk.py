"""Hierarchical FDK: whole runs beside direct back-projection and RTK, and its image beside the direct one.

`python benchmarks/fdk.py runs [PYTHON]` also times another installation, such as an earlier release.
`python benchmarks/fdk.py quality` compares edges and noise.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.optimize import curve_fit
from scipy.special import ndtr

from peers import rtk_seconds
from projectors import geometry
from tomoloom.base.threads import spans
from tomoloom.operators import fbp, mean_of_groups
from tomoloom.plugin.geometry_spec import GeometrySpec
from tomoloom_plugins.simulate import objects, shapes

SIZES = [(203, 517, 690), (410, 990, 1310), (130, 1530, 2010)]  # slices, columns and views
RADIUS = 6  # of the balls whose edges are measured, in voxels

TIMED_RUN = """
import json, sys, time, tomoloom
experiment = json.loads(sys.argv[1])
start = time.perf_counter()
tomoloom.run(experiment, sys.argv[2])
print(time.perf_counter() - start)
"""


def saved_scan(path, slices, size, views):
    scan = geometry("cone", slices, size, views)
    built = GeometrySpec(**scan).build()
    head = shapes.scaled(objects.shepp_logan(), built.grid.corners[-1, 0], 0.01)
    data = np.lib.format.open_memmap(path, "w+", np.float32, built.shape)
    for part in spans(views, 64):
        data[part] = shapes.line_integrals(head, built.views(part))
    data.flush()
    return {"path": str(path), "values": "line_integrals", "geometry": scan}


def run_seconds(read, python=sys.executable, **parameters):
    """In a new process, from the file to the stored volume and its report."""
    out = Path(read["path"]).with_suffix(".out")
    experiment = json.dumps({"backend": "cpu", "steps": [{"read": read}, {"fbp": parameters}]})
    printed = subprocess.run([python, "-c", TIMED_RUN, experiment, out], check=True, capture_output=True, text=True)
    shutil.rmtree(out)
    return float(printed.stdout.split()[-1])


def runs(other_python=None, sizes=SIZES):
    with TemporaryDirectory() as folder:
        small = saved_scan(Path(folder, "small.npy"), 16, 200, 100)
        run_seconds(small, method="hierarchical")  # compiles the kernels
        run_seconds(small, other_python or sys.executable, method="direct")
        for slices, size, views in sizes:
            read = saved_scan(Path(folder, "scan.npy"), slices, size, views)
            work = f"FDK run, {slices} x {size}², {views} views"
            ours = run_seconds(read)
            yield (
                work,
                ours,
                other_python or "Direct",
                run_seconds(read, other_python or sys.executable, method="direct"),
            )


def rows():
    for (slices, size, views), (work, ours, *direct) in zip(SIZES, runs(), strict=True):
        yield work, ours, *direct
        yield work, ours, "RTK's bare FDK", scaled_rtk_seconds(slices, size, views)


def scaled_rtk_seconds(slices, size, views, timed_slices=48):
    seconds = rtk_seconds("fdk", (timed_slices, size), views, 3 * size, 6 * size, timed_views=16)
    return seconds * slices / timed_slices


def edge_widths(image, grid, center):
    """The standard deviation of the blur of a ball's edge, about its equator and about its poles."""
    near = [np.abs(axis - at) < RADIUS + 4 for axis, at in zip(grid.axes, center[::-1], strict=True)]
    z, y, x = np.ix_(*(axis[is_near] - at for axis, is_near, at in zip(grid.axes, near, center[::-1], strict=True)))
    distances = np.sqrt(z**2 + y**2 + x**2)
    values = image[np.ix_(*near)]

    def edge(distance, radius, width, height):
        return height * ndtr((radius - distance) / width)

    on_edge = np.abs(distances - RADIUS) < 3
    zones = (on_edge & (np.abs(z) < 0.5 * distances), on_edge & (np.abs(z) > 0.8 * distances))
    return [curve_fit(edge, distances[zone], values[zone], [RADIUS, 0.5, 1])[0][1] for zone in zones]


def quality(size, views, widths_to_source, height):
    """A slab of 24 slices at this height, with balls all over the field, on the axis, and around its rim."""
    scan = {
        "beam": "cone",
        "angles_deg": {"stop": 360, "count": views},
        "detector": {"rows": 4 * height + 80, "columns": size, "pixel_mm": 2},
        "source_to_axis_mm": widths_to_source * size,
        "source_to_detector_mm": 2 * widths_to_source * size,
        "grid": {"shape": [24, size, size], "center_mm": [height, 0, 0]},
    }
    built, _ = GeometrySpec(**scan).build().slab(slice(None), spare=8)
    random = np.random.default_rng(0)
    count = 100
    radii = 0.45 * size * np.sqrt(np.arange(count) / (count - 1))
    places = radii * np.exp(1j * np.pi * (3 - np.sqrt(5)) * np.arange(count))  # a sunflower's, which are evenly spread
    centers = np.c_[places.real, places.imag, height + random.uniform(-0.5, 0.5, count)]
    balls = np.array([shapes.solid(center, [RADIUS] * 3, 1) for center in centers])
    fine = built.subdivided(2, 2)
    data = np.concatenate(
        [mean_of_groups(shapes.line_integrals(balls, fine.views(part)), 2, 2) for part in spans(views, 32)]
    )
    noise = random.standard_normal(data.shape, np.float32)

    methods = ("hierarchical", "direct")
    ours, direct = (fbp(data, built, method=method) for method in methods)
    our_noise, direct_noise = (fbp(noise, built, method=method) for method in methods)
    widths = np.array(
        [np.divide(edge_widths(ours, built.grid, at), edge_widths(direct, built.grid, at)) for at in centers]
    )
    _, y, x = built.grid.axes
    from_axis = np.hypot(y[:, None], x) / size
    rings = [(from_axis >= inner) & (from_axis < inner + 0.02) for inner in np.arange(0, 0.46, 0.02)]
    noises = [our_noise[:, ring].std() / direct_noise[:, ring].std() for ring in rings]
    print(
        f"| {size}, {views} views, source {widths_to_source} widths away, slice {height}"
        f" | {(ours - direct)[:, from_axis < 0.48].std():.2%}"
        f" | {widths[:, 0].mean():.2f}, {widths[:, 0].max():.2f} | {widths[:, 1].mean():.2f}, {widths[:, 1].max():.2f}"
        f" | {np.mean(noises):.2f}, {max(noises):.2f} |",
        flush=True,
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["runs"]:
        for work, ours, peer, theirs in runs(*sys.argv[2:]):
            print(f"| {work} | {ours:.3g} s | {peer} | {theirs:.3g} s | {theirs / ours:.2f} |", flush=True)
    else:
        print("| Scan | RMS difference | Edges across: mean, most | Along z | Noise in rings |\n|---|--:|--:|--:|--:|")
        for case in [(990, 1310, 3, 190), (990, 1310, 3, 0), (620, 810, 1.4, 260)]:
            quality(*case)
