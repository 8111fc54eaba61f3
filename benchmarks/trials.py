"""What the trials of memory, clusters and faults share: a large scan, and runs of the real command."""

import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import tomoloom
from projectors import geometry
from tomoloom.base.threads import spans
from tomoloom.plugin.geometry_spec import GeometrySpec
from tomoloom_plugins.simulate import shapes

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
from dask_processes import dask_cluster as dask_cluster
from dask_processes import kill_all as kill_all
from dask_processes import wait_for as wait_for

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

    def seconds(self, stage):
        steps = json.loads((self.out / "summary.json").read_text())["steps"]
        return next(step["seconds"] for step in steps if step["id"] == stage)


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


def command(out, steps, *options, **more):
    file = out.with_suffix(".yaml")
    file.write_text(json.dumps({"steps": steps, **more}))
    return [sys.executable, "-c", WITH_PEAK, "run", str(file), "--out", str(out), *options]


def run(out, steps, *options, after=None, **more):
    """`after` is an earlier run, whose steps this one finds done."""
    if after:
        shutil.rmtree(out, ignore_errors=True)
        shutil.copytree(after.out, out, copy_function=os.link)
    start = time.perf_counter()
    done = subprocess.run(command(out, steps, *options, **more), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return Finished(out, 1024 * int(done.stdout.split()[-2]), time.perf_counter() - start)


def difference(one, other, name="image"):
    """The largest, over the largest value."""
    a, b = (tomoloom.open_result(run.out)[name].astype(np.float32) for run in (one, other))
    return float(abs(a - b).max() / abs(b).max())
