"""The command's fixed costs, beside the multiple of `import xarray` that each may take. Kernels are cached."""

import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import tomoloom_flows

COMMAND = [sys.executable, "-m", "tomoloom_flows"]
DEMO = Path(tomoloom_flows.__file__).with_name("demo.yaml")


def seconds(command, folder, fresh=False, repeats=5):
    """The median, after a run that is not counted."""
    times = []
    for _ in range(1 + repeats):
        if fresh:
            shutil.rmtree(Path(folder, "results"), ignore_errors=True)
        start = time.perf_counter()
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - start)
    return median(times[1:])


def rows():
    with TemporaryDirectory() as folder:
        xarray = seconds([sys.executable, "-c", "import xarray"], folder)
        yield "`tomoloom --help`", seconds([*COMMAND, "--help"], folder), "`import xarray`", xarray
        yield "`tomoloom stages`", seconds([*COMMAND, "stages"], folder), "4 times that", 4 * xarray
        yield "`tomoloom check` of the demo", seconds([*COMMAND, "check", DEMO], folder), "4 times that", 4 * xarray
        yield "`tomoloom demo`", seconds([*COMMAND, "demo"], folder, True, 3), "25 times that", 25 * xarray
        yield "`tomoloom demo` again", seconds([*COMMAND, "demo"], folder), "4 times that", 4 * xarray
