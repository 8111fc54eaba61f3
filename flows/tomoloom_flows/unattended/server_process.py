"""The child that is a Prefect server. Its arguments are the port, the output folder, its home and a lock."""

import sys
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from tomoloom_flows.orchestration.server import run_server
from tomoloom_flows.unattended.children import stop_with_parent

if __name__ == "__main__":
    port, out, usual_home, lock = sys.argv[1:]
    with suppress(KeyboardInterrupt):
        stop_with_parent()
        with FileLock(lock):
            run_server(int(port), Path(out), Path(usual_home))
