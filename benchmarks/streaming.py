"""Runs of the real command at the sizes that labs scan: their time, their memory and what they leave on disk.

python streaming.py scan FOLDER VIEWS ROWS COLUMNS [cone]    writes FOLDER/scan.h5, raw counts with stripes
python streaming.py race FOLDER PYTHON...                    from those counts to the report, by each installation
python streaming.py inspect FOLDER                           `tomoloom inspect` in 4 GB, step by step
python streaming.py kills FOLDER [COUNT]                     20 kills, and other blocks and workers
"""

import json
import multiprocessing
import os
import shutil
import sys
import time
from pathlib import Path

import numpy as np

import faults
import tomoloom
import trials
from projectors import geometry
from tomoloom.base.threads import limit_threads
from tomoloom.plugin.geometry_spec import GeometrySpec
from tomoloom_plugins.simulate import shapes

OFF_CENTER = 3.3  # columns


def write_scan(folder, views, rows, columns, beam="parallel"):
    """A part with pores. Its pixels' gains have changed since the flat, which gives rings."""
    folder.mkdir(parents=True, exist_ok=True)
    spec = geometry(beam, rows, columns, views)
    (folder / "geometry.json").write_text(json.dumps(spec))
    built = GeometrySpec(**spec, center=(columns - 1) / 2 + OFF_CENTER).build()
    random = np.random.default_rng(0)
    radii = built.grid.corners[-1] * ((0.7, 0.6, 0.7) if beam == "cone" else (0.8, 0.7, 4))
    mu = 1 / radii[0]
    places = random.uniform(-0.4, 0.4, (12, 3)) * np.minimum(radii, built.grid.corners[-1])
    pores = [shapes.solid(at, [0.02 * radii[0]] * 3, -mu) for at in places]
    solids = np.array([shapes.solid((0, 0, 0), radii, mu), *pores])
    trials.write_counts(folder / "scan.h5", solids, built, rings=0.003)


def steps_for(folder):
    spec = json.loads((folder / "geometry.json").read_text())
    return [
        {"read": {"path": str(folder / "scan.h5"), "geometry": spec}},
        "normalize",
        "remove_rings",
        "find_center",
        "fbp",
    ]


def race(folder, *pythons):
    """Name an installation several times to alternate them."""
    out = folder / "out"
    print("| Python | `read` | `normalize` | `remove_rings` | `find_center` | `fbp` | Whole command | Memory | Disk |")
    print("|---|" + "--:|" * 8)
    for python in pythons:
        shutil.rmtree(out, ignore_errors=True)
        os.sync()
        done = trials.timed(out, trials.command(out, steps_for(folder), python=python))
        steps = "".join(f"{step['seconds']:.1f} s | " for step in done.summary["steps"])
        sizes = f"{done.peak_bytes / 1e9:.1f} GB | {trials.bytes_in(out) / 1e9:.1f} GB"
        print(f"| {python} | {steps}{done.wall_seconds:.1f} s | {sizes} |", flush=True)
    shutil.rmtree(out)


def inspect(folder):
    out = folder / "out"
    options = ["--geometry", folder / "geometry.json", "--max-porosity", "1", "--memory", "4GB"]
    done = trials.timed(out, trials.command_line(out, "inspect", folder / "scan.h5", *options))
    print("| Step | Time | Disk |\n|---|--:|--:|")
    for step in done.summary["steps"]:
        kept = trials.bytes_in(*out.glob(f"store/{step['entry']}.zarr"))
        print(f"| `{step['id']}` | {step['seconds']:.1f} s | {kept / 1e6:,.0f} MB |")
    print(f"| The whole command | {done.wall_seconds:.1f} s | {trials.bytes_in(out) / 1e6:,.0f} MB |")
    print(f"\nIts peak is {done.peak_bytes / 1e9:.1f} GB, and its verdict is {done.summary['verdict']}.")
    print("It finds {value:.0f} defects, of which {low:.0f} are sure.".format(**done.summary["values"]["defect_count"]))
    shutil.rmtree(out)


def kills(folder, wanted=20):
    """The scan is just large enough to be streamed. Runs are forked, so that each kill falls into their work."""
    write_scan(folder, 520, 90, 360)
    experiment = {"steps": steps_for(folder)}
    out = folder / "out"
    for _ in range(2):  # the first loads the kernels
        shutil.rmtree(out, ignore_errors=True)
        start = time.perf_counter()
        tomoloom.run(experiment, out)
        span = time.perf_counter() - start
    assert not list(out.glob("store/*/data")), "it was not streamed"
    expected = faults.bits(out)
    image = tomoloom.open_result(out).image.values

    draw = np.random.default_rng(0)
    count = 0
    while count < int(wanted):
        shutil.rmtree(out, ignore_errors=True)
        process = multiprocessing.get_context("fork").Process(target=tomoloom.run, args=(experiment, out))
        process.start()
        moment = draw.uniform(0, span)
        process.join(moment)
        process.kill()
        process.join()
        if (out / "summary.json").exists():  # it was over before the moment came
            span = moment
            continue
        tomoloom.run(experiment, out)
        assert faults.bits(out) == expected
        count += 1
        print(f"kill {count}, at {moment:.2f} of {span:.2f} s: same bits")

    def compare(how, keep="results", **options):
        shutil.rmtree(out)
        other = tomoloom.run(experiment | {"keep": keep}, out, **options).image.values
        print(f"{how}: differs by {np.abs(other - image).max() / np.abs(image).max():.1g} of the largest value")

    compare("every step stored", keep="all")
    compare("little memory", memory="520MB")
    limit_threads(5)
    compare("five threads")
    with trials.dask_cluster(folder, 2) as client:
        compare("two workers", scheduler=client.scheduler.address)


if __name__ == "__main__":
    task, folder, *more = sys.argv[1:]
    if task == "scan":
        write_scan(Path(folder), *map(int, more[:3]), *more[3:])
    else:
        {"race": race, "inspect": inspect, "kills": kills}[task](Path(folder), *more)
