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
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np

import faults
import tomoloom
import trials
from projectors import geometry
from tomoloom.base.threads import in_parallel, limit_threads, spans
from tomoloom.plugin.geometry_spec import GeometrySpec
from tomoloom_plugins.simulate import shapes

PHOTONS = 20_000
DARK = 100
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
    flat = PHOTONS * (1 + 0.02 * random.standard_normal((rows, columns), np.float32))
    open_beam = flat * (1 + 0.003 * random.standard_normal((rows, columns), np.float32))
    noise = random.standard_normal(2 * rows * columns, np.float32)
    starts = random.integers(rows * columns, size=views)

    def counts_of(view):
        mean = open_beam * np.exp(-shapes.line_integrals(solids, built.views(slice(view, view + 1)))[0])
        return DARK + mean + np.sqrt(mean) * noise[starts[view] :][: mean.size].reshape(mean.shape)

    with h5py.File(folder / "scan.h5", "w") as file:
        data = file.create_dataset("exchange/data", built.shape, np.uint16)
        for part in spans(views, 16):
            data[part] = np.array(in_parallel(counts_of, range(part.start, part.stop)), np.uint16)
        file["exchange/data_white"] = np.array([DARK + flat] * 2, np.uint16)
        file["exchange/data_dark"] = np.full((2, rows, columns), DARK, np.uint16)
        file["exchange/theta"] = np.degrees(built.angles)


def steps_for(folder):
    spec = json.loads((folder / "geometry.json").read_text())
    return [
        {"read": {"path": str(folder / "scan.h5"), "geometry": spec}},
        "normalize",
        "remove_rings",
        "find_center",
        "fbp",
    ]


def bytes_in(*paths):
    return sum(file.stat().st_size for path in paths for file in (path, *path.rglob("*")) if file.is_file())


def timed(command):
    """Wall and processor seconds, and the peak of memory in bytes."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, 1024 * usage.ru_maxrss


def race(folder, *pythons):
    """Name an installation several times to alternate them."""
    out = folder / "out"
    for python in pythons:
        shutil.rmtree(out, ignore_errors=True)
        os.sync()
        wall, processor, peak = timed([python, *trials.command(out, steps_for(folder))[1:]])
        summary = json.loads((out / "summary.json").read_text())
        ratio = bytes_in(out) / tomoloom.open_result(out).image.nbytes
        steps = ", ".join(f"{step['id']} {step['seconds']:.1f}" for step in summary["steps"])
        print(f"{python}: {wall:.1f} s ({steps}), {processor:.1f} s of processor, {peak / 1e9:.1f} GB of memory,")
        print(f"    {ratio:.2f} times the volume on disk, center {summary['values']['center']['value']:.2f}")


def inspect(folder):
    out = folder / "out"
    shutil.rmtree(out, ignore_errors=True)
    options = ["--geometry", folder / "geometry.json", "--max-porosity", "1", "--memory", "4GB", "--out", out]
    wall, processor, peak = timed([sys.executable, "-m", "tomoloom_flows", "inspect", folder / "scan.h5", *options])
    steps = json.loads((out / "summary.json").read_text())["steps"]
    for step in steps:
        kept = bytes_in(*out.glob(f"store/{step['entry']}.zarr"))
        print(f"| `{step['id']}` | {step['seconds']:.1f} s | {kept / 1e6:,.0f} MB |")
    print(f"| The whole command | {wall:.1f} s | {bytes_in(out) / 1e6:,.0f} MB |")
    print(f"{processor:.0f} s of processor, {peak / 1e9:.2f} GB of memory")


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
