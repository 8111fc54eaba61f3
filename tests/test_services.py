"""A real Dask cluster on loopback, and a plugin that is really installed."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from scipy.ndimage import median_filter

import tomoloom

STEPS = [
    {"phantom": {"size": 40, "count": 3, "defect_size": [0.08, 0.1]}},
    {"scan": {"geometry": {"beam": "cone"}}},
    "normalize",
    "fbp",
    "threshold",
    "measure",
    {"accept": {"rules": [{"quantity": "defect_count", "max": 0}]}},
]


def command(*arguments, **environment):
    return subprocess.run(
        [sys.executable, "-m", "tomoloom_flows", *map(str, arguments)],
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
    )


def test_a_dask_cluster_gives_the_same_bits(tmp_path):
    from distributed import LocalCluster

    expected = tomoloom.run({"steps": STEPS}, tmp_path / "threads")
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        found = tomoloom.run({"steps": STEPS}, tmp_path / "cluster", scheduler=cluster.scheduler_address)
        assert cluster.scheduler.n_tasks > 0
    assert np.array_equal(found.image, expected.image)
    assert found.attrs["summary"]["values"] == expected.attrs["summary"]["values"]


def test_an_installed_plugin_runs_from_yaml(tmp_path):
    site, package = tmp_path / "site", Path(__file__).with_name("example_plugin")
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
