"""`tomoloom run --prefect` without a server."""

import json
import os
import sys
from contextlib import suppress

import psutil
import pytest

from commands import STEPS
from serving import addresses, fetch, traced, wait_for


@pytest.mark.slow
def test_prefects_temporary_server_needs_a_password_and_keeps_to_loopback(tmp_path):
    tracer = traced(tmp_path / "trace")
    (tmp_path / "a.yaml").write_text(json.dumps({"steps": STEPS[:1]}))
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("PREFECT_", "CI", "PYTEST"))
    }
    line = [*tracer, sys.executable, "-m", "tomoloom_flows", "run", "a.yaml", "--prefect"]
    with psutil.Popen(line, cwd=tmp_path, env=environment | {"HOME": str(tmp_path)}) as run:

        def ports():
            with suppress(psutil.Error):
                links = [link for child in run.children() for link in child.net_connections()]
                return [link.laddr.port for link in links if link.status == psutil.CONN_LISTEN]

        (port,) = wait_for(ports, 300)
        run.suspend()  # or it might finish, and stop its server
        try:
            status, _ = fetch(f"http://127.0.0.1:{port}/api/flow_runs/filter", query={})
        finally:
            run.resume()
    assert run.returncode == 0
    assert status == 401
    assert addresses(tmp_path / "trace") == ({"127.0.0.1"} if tracer else set())
