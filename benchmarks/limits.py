"""How quickly input past a limit is refused: `python benchmarks/limits.py`. The bounds are 2 s and 300 MB."""

import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
from oversized import CASES


def confine():
    """So that a refusal that fails to come does not take the machine with it."""
    resource.setrlimit(resource.RLIMIT_DATA, (3 * 10**9,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))


if __name__ == "__main__":
    print("| Input | Exit status | Seconds | MB | Message |\n|---|--:|--:|--:|---|")
    for name in sys.argv[1:] or CASES:
        with TemporaryDirectory() as folder:
            Path(folder, "a.yaml").write_text(CASES[name][0](Path(folder)))
            command, start = [sys.executable, "-m", "tomoloom_flows", "run", "a.yaml"], time.perf_counter()
            with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True, preexec_fn=confine) as child:
                message = child.stderr.read().strip().rpartition("\n")[2].replace(f"{folder}/", "")
                _, status, usage = os.wait4(child.pid, 0)
        seconds, megabytes = time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6
        print(f"| {name} | {os.waitstatus_to_exitcode(status)} | {seconds:.2f} | {megabytes:.0f} | {message} |")
