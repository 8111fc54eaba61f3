"""The command, with a plugin that is really installed."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.ndimage import median_filter

import tomoloom
from commands import STEPS, command


@pytest.mark.slow
def test_an_installed_plugin_runs_from_yaml(tmp_path):
    site = tmp_path / "site"
    package = Path(__file__).parents[1] / "support/example_plugin"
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
    assert done.returncode == 2
    assert "both register `fbp`" in done.stderr

    (site / "tomoloom_median.py").write_text("import a_library_that_is_missing")
    done = command("stages", PYTHONPATH=str(site))
    assert done.returncode == 0
    assert "fbp" in done.stdout
    assert "tomoloom_median failed to load" in done.stderr
