import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from tomoloom.operators.backend import gpu_present
from tomoloom.plugin import registry
from tomoloom_flows.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not gpu_present():
        pytest.skip("needs ASTRA and a CUDA device")


@pytest.fixture(autouse=True)
def no_prefect_server(monkeypatch):
    monkeypatch.delenv("PREFECT_API_URL", raising=False)


@pytest.fixture
def data():
    if "TOMOLOOM_DATA" not in os.environ:
        pytest.skip("TOMOLOOM_DATA does not name the folder of measured data")
    return Path(os.environ["TOMOLOOM_DATA"])


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Run the command in `tmp_path`; gives its exit status and all that it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["tomoloom", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, "".join(capsys.readouterr())

    return run


@pytest.fixture
def register(monkeypatch):
    """`tomoloom.register`, for the length of one test."""
    monkeypatch.setattr(registry, "_registered", {})
    return registry.register
