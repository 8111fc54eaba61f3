"""What the timed trials share: large scans, and runs of the real command."""

import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

import tomoloom
from projectors import geometry
from tomoloom.base.threads import in_parallel, spans
from tomoloom.plugin.geometry_spec import GeometrySpec
from tomoloom_plugins.simulate import shapes

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
from dask_processes import dask_cluster as dask_cluster
from dask_processes import kill_all as kill_all
from dask_processes import wait_for as wait_for

PHOTONS = 20_000
DARK = 100
WITH_PEAK = """
import atexit
from tomoloom_flows.cli import main
atexit.register(lambda: print(next(line for line in open("/proc/self/status") if "VmHWM" in line)))
main()
"""


@dataclass(frozen=True)
class Finished:
    out: Path
    peak_bytes: int
    wall_seconds: float
    has_compiled: bool = False

    @property
    def summary(self):
        return json.loads((self.out / "summary.json").read_text())

    def seconds(self, stage):
        return next(step["seconds"] for step in self.summary["steps"] if step["id"] == stage)


def bytes_in(*paths):
    return sum(file.stat().st_size for path in paths for file in (path, *path.rglob("*")) if file.is_file())


def write_counts(path, solids, geometry, rings=0.0, hardening=0.0):
    """A DXchange file. `rings` is the share by which the pixels' gains have changed since the flat."""
    views, rows, columns = geometry.shape
    random = np.random.default_rng(0)
    flat = PHOTONS * (1 + 0.02 * random.standard_normal((rows, columns), np.float32))
    open_beam = flat * (1 + rings * random.standard_normal((rows, columns), np.float32))
    noise = random.standard_normal(2 * rows * columns, np.float32)
    starts = random.integers(rows * columns, size=views)

    def counts_of(view):
        integrals = shapes.line_integrals(solids, geometry.views(slice(view, view + 1)))[0]
        if hardening:
            integrals -= hardening * integrals**2
        mean = open_beam * np.exp(-integrals)
        return DARK + mean + np.sqrt(mean) * noise[starts[view] :][: mean.size].reshape(mean.shape)

    with h5py.File(path, "w") as file:
        data = file.create_dataset("exchange/data", geometry.shape, np.uint16)
        for part in spans(views, 16):
            data[part] = np.array(in_parallel(counts_of, range(part.start, part.stop)), np.uint16)
        file["exchange/data_white"] = np.array([DARK + flat] * 2, np.uint16)
        file["exchange/data_dark"] = np.full((2, rows, columns), DARK, np.uint16)
        file["exchange/theta"] = np.degrees(geometry.angles)


def scan(folder, beam, size, views, slices=None):
    """The `read` step for a noisy scan of a ball with pores. A cone's source is three widths from the axis."""
    folder.mkdir(parents=True, exist_ok=True)
    distances = {"source_to_axis_mm": 1.5 * size, "source_to_detector_mm": 3 * size} if beam == "cone" else {}
    spec, random = geometry(beam, slices or size, size, views) | distances, np.random.default_rng(0)
    built = GeometrySpec(**spec).build()
    radii = 0.8 * built.grid.corners[-1]
    mu, pores = 1 / radii[0], random.uniform(-0.45, 0.45, (12, 3)) * radii
    solids = [shapes.solid((0, 0, 0), radii, mu), *(shapes.solid(at, [0.05 * radii[0]] * 3, -mu) for at in pores)]
    data = np.lib.format.open_memmap(folder / "scan.npy", "w+", np.float32, built.shape)
    noise = 0.002 * random.standard_normal((2 * built.rows, built.columns), np.float32)
    for part in spans(views, 16):
        data[part] = shapes.line_integrals(np.array(solids), built.views(part))
        for view in data[part]:
            view += np.roll(noise, random.integers(noise.size))[: built.rows]
    return {"read": {"path": str(folder / "scan.npy"), "values": "line_integrals", "geometry": spec}}


def command_line(out, *arguments, python=sys.executable):
    return [python, "-c", WITH_PEAK, *map(str, arguments), "--out", str(out)]


def command(out, steps, *options, python=sys.executable, **more):
    file = out.with_suffix(".yaml")
    file.write_text(json.dumps({"steps": steps, **more}))
    return command_line(out, "run", file, *options, python=python)


def finished(out, line):
    start = time.perf_counter()
    done = subprocess.run(line, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    assert done.returncode == 0, done.stderr
    peak_kb = int(done.stdout.split()[-2])
    return Finished(out, 1024 * peak_kb, seconds, "Compiling kernels" in done.stdout)


def timed(out, line):
    """Into an empty folder. A run that had to compile is repeated."""
    for _ in range(2):
        shutil.rmtree(out, ignore_errors=True)
        done = finished(out, line)
        if not done.has_compiled:
            break
    return done


def run(out, steps, *options, after=None, **more):
    """`after` is an earlier run, whose steps this one finds done."""
    if after:
        shutil.rmtree(out, ignore_errors=True)
        shutil.copytree(after.out, out, copy_function=os.link)
    return finished(out, command(out, steps, *options, **more))


def difference(one, other, name="image"):
    """The largest, over the largest value."""
    a, b = (tomoloom.open_result(run.out)[name].astype(np.float32) for run in (one, other))
    return float(abs(a - b).max() / abs(b).max())
