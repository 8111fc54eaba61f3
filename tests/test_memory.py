import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

import tomoloom

BUDGET = 600_000_000
PEAK = """
import atexit
from tomoloom_flows.cli import main
atexit.register(lambda: print(next(line for line in open("/proc/self/status") if "VmHWM" in line)))
main()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_data_four_times_the_budget_stay_under_it(tmp_path):
    views, rows, columns = 1200, 2000, 256
    scan = np.lib.format.open_memmap(tmp_path / "scan.npy", "w+", np.float32, (views, rows, columns))
    assert scan.nbytes > 4 * BUDGET
    scan[:, 900:1100] = 0.04 * np.sqrt(np.maximum(80**2 - (np.arange(columns) - 127.5) ** 2, 0))
    scan.flush()
    read = {"path": "scan.npy", "values": "line_integrals", "geometry": {"angles_deg": {"stop": 180}}}
    (tmp_path / "large.yaml").write_text(
        json.dumps({"steps": [{"read": read}, "fbp", "threshold", "measure", "export"]})
    )
    command = [sys.executable, "-c", PEAK, "run", "large.yaml", "--out", "out", "--memory", str(BUDGET)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout.split()[-2]) * 1024 < BUDGET
    assert float(tomoloom.open_result(tmp_path / "out").image[1000, 128, 128]) == pytest.approx(0.02, rel=0.02)
    shutil.rmtree(tmp_path)
