"""The command in a process of its own: a first run, and a plugin that is really installed."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.ndimage import median_filter

import tomoloom
from commands import STEPS, command
from serving import addresses, traced

FIRST_RUN = """
import sys
from tomoloom_flows.startup import load_library
load_library()
import tomoloom
from tomoloom import kernel
from tomoloom_flows.cli import main

@tomoloom.register
class New(tomoloom.Stage):
    name = "new"
    def run(self, truth):
        return {"answer": tomoloom.Value(kernel(lambda: 42)())}

try:
    main()
finally:
    print("Imported:", *{"dask.array", "prefect", "torch"} & set(sys.modules))
    import dask.array, xarray
    print("Lazy:", float(xarray.DataArray(dask.array.ones(3)).sum()))
"""


def test_a_first_run_says_that_it_compiles_and_opens_no_socket(tmp_path):
    """Into a pipe, and in a sweep, which mutes other messages."""
    (tmp_path / "first.py").write_text(FIRST_RUN)
    experiment = {"steps": [{"phantom": {"size": 8, "count": 0, "inclusions": 0}}, "new"], "sweep": {"seed": [0]}}
    (tmp_path / "a.yaml").write_text(json.dumps(experiment))
    line = [*traced(tmp_path / "trace"), sys.executable, "first.py", "run", "a.yaml"]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout.count("Compiling kernels")) == (0, 1), done.stderr
    assert done.stdout.endswith("Imported:\nLazy: 3.0\n")
    if not (tmp_path / "trace").exists():
        pytest.skip("the sockets can be checked only with strace")
    assert not addresses(tmp_path / "trace")


def test_prefects_temporary_server_keeps_to_loopback(tmp_path):
    if not (tracer := traced(tmp_path / "trace")):
        pytest.skip("the sockets can be checked only with strace")
    (tmp_path / "a.yaml").write_text(json.dumps({"steps": STEPS[:1]}))
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("PREFECT_", "CI", "PYTEST"))
    }
    line = [*tracer, sys.executable, "-m", "tomoloom_flows", "run", "a.yaml", "--prefect"]
    done = subprocess.run(line, cwd=tmp_path, env=environment | {"HOME": str(tmp_path)}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert addresses(tmp_path / "trace") == {"127.0.0.1"}


def test_an_installed_plugin_runs_from_yaml(tmp_path):
    site, package = tmp_path / "site", Path(__file__).parents[1] / "support/example_plugin"
    install = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
        "--target",
        site,
        package,
    ]
    subprocess.run(install, check=True, capture_output=True)
    (tmp_path / "part.yaml").write_text(json.dumps({"steps": [*STEPS[:4], {"median": {"radius": 2}}, *STEPS[4:]]}))
    done = command("run", tmp_path / "part.yaml", "--out", tmp_path / "out", PYTHONPATH=str(site))
    assert done.returncode == 0, done.stderr
    before = tomoloom.run({"steps": STEPS[:4]}, tmp_path / "plain").image.values
    assert np.array_equal(tomoloom.open_result(tmp_path / "out").image, median_filter(before, 5))

    source = (site / "tomoloom_median.py").read_text()
    (site / "tomoloom_median.py").write_text(source.replace('"median"', '"fbp"'))
    done = command("stages", PYTHONPATH=str(site))
    assert (done.returncode, "both register `fbp`" in done.stderr) == (2, True)

    (site / "tomoloom_median.py").write_text("import a_library_that_is_missing")
    done = command("stages", PYTHONPATH=str(site))
    assert (done.returncode, "fbp" in done.stdout, "tomoloom_median failed to load" in done.stderr) == (0, True, True)
