"""The command, in a process of its own."""

import os
import subprocess
import sys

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


PEAK = """
import atexit
from tomoloom_flows.cli import main
atexit.register(lambda: print(next(line for line in open("/proc/self/status") if "VmHWM" in line)))
main()
"""
