"""A first run, in a process of its own."""

import io
import json
import subprocess
import sys

import pytest

from serving import addresses, traced
from tomoloom_flows.startup import write_any_text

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


@pytest.mark.slow
def test_a_first_run_says_that_it_compiles_and_opens_no_socket(tmp_path):
    """Into a pipe, and in a sweep, which mutes other messages."""
    (tmp_path / "first.py").write_text(FIRST_RUN)
    experiment = {"steps": [{"phantom": {"size": 8, "count": 0, "inclusions": 0}}, "new"], "sweep": {"seed": [0]}}
    (tmp_path / "a.yaml").write_text(json.dumps(experiment))
    line = [*traced(tmp_path / "trace"), sys.executable, "first.py", "run", "a.yaml"]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Compiling kernels") == 1
    assert done.stdout.endswith("Imported:\nLazy: 3.0\n")
    if not (tmp_path / "trace").exists():
        pytest.skip("the sockets can be checked only with strace")
    assert not addresses(tmp_path / "trace")


def test_the_help_imports_neither_the_library_nor_prefect():
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "tomoloom_flows", "--help"], capture_output=True)
    assert done.returncode == 0
    assert b"prefect" not in done.stderr
    assert b"numpy" not in done.stderr


def test_any_sign_reaches_a_stream_whose_encoding_lacks_it(monkeypatch):
    stream = io.TextIOWrapper(io.BytesIO(), "cp1252")
    monkeypatch.setattr(sys, "stdout", stream)
    monkeypatch.setattr(sys, "platform", "win32")
    write_any_text()
    print("≥", flush=True)
    assert stream.buffer.getvalue().decode().strip() == "≥"
