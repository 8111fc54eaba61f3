"""pyproject.toml declares what is imported, and its lower bounds are true."""

import ast
import json
import os
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
NEEDED_BY_A_LIBRARY = {"cryptography", "pylibjpeg"}  # pyproject.toml says by which


def names_of(requirements):
    return {canonicalize_name(Requirement(text).name) for text in requirements}


def imported_modules():
    modules = set()
    for path in (path for top in ("pipeline", "plugins", "flows") for path in (ROOT / top).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                modules |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module.partition(".")[0])
    return {module for module in modules - sys.stdlib_module_names if not module.startswith("tomoloom")}


def libraries_by_module():
    """A module that is not installed, or whose wheel does not list it, is taken to have its library's name."""
    installed = {"astra": ["astra-toolbox"]} | packages_distributions()
    return {module: canonicalize_name(installed.get(module, [module])[0]) for module in imported_modules()}


@pytest.mark.slow
def test_exactly_what_is_imported_is_declared():
    imported = set(libraries_by_module().values())
    required = names_of(PROJECT["dependencies"])
    extras = PROJECT["optional-dependencies"]
    optional = names_of(text for extra in extras.keys() - {"dev", "bench"} for text in extras[extra])
    assert imported - required - optional == set()
    assert required - imported == NEEDED_BY_A_LIBRARY


@pytest.mark.slow
def test_the_lowest_versions_run_the_demo_and_a_prefect_flow(tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PREFECT_", "PYTHON"))}
    environment |= {"PREFECT_HOME": str(tmp_path / "prefect"), "UV_CACHE_DIR": str(tmp_path / "cache")}

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert "failed to load" not in done.stderr

    uv = [sys.executable, "-m", "uv"]
    python = tmp_path / "lowest" / ("Scripts" if os.name == "nt" else "bin") / "python"
    run(*uv, "venv", "--python", sys.executable, "lowest")
    run(*uv, "pip", "install", "--python", python, "--resolution", "lowest-direct", ROOT)

    required = names_of(text for text in PROJECT["dependencies"] if ";" not in text)
    modules = [module for module, library in libraries_by_module().items() if library in required - {"prefect"}]
    run(python, "-c", f"import {', '.join(modules)}")  # most are imported only when a stage needs them

    run(python, "-m", "tomoloom_flows", "demo", "--out", "demo")
    assert json.loads((tmp_path / "demo/summary.json").read_text())["verdict"] in ("pass", "review", "fail")
    (tmp_path / "small.yaml").write_text("steps: [{phantom: {size: 24}}, scan, normalize, fbp]")
    run(python, "-m", "tomoloom_flows", "run", "small.yaml", "--prefect", "--out", "flow")
    assert "image" in json.loads((tmp_path / "flow/summary.json").read_text())["variables"]
