"""A real `tomoloom serve`, and ways to look at what it does."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from html import unescape
from urllib.request import ProxyHandler, Request, build_opener

import psutil


def wait_for(attempt, seconds=120):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if found := attempt():
                return found
        time.sleep(0.1)
    raise TimeoutError


def ask(url, query=None):
    request = Request(url, None if query is None else json.dumps(query).encode(), {"Content-Type": "application/json"})
    return json.load(build_opener(ProxyHandler({})).open(request, timeout=30))


def flow_runs(api, deployment):
    runs = ask(f"{api}/flow_runs/filter", {"deployments": {"name": {"any_": [deployment]}}})
    return [run for run in runs if run["state_type"] != "SCHEDULED"]


def index_rows(out):
    """The scan, status and reason in each row of the index page, oldest first."""
    rows = re.findall(r"<tr>\n(.*?)</tr>", (out / "index.html").read_text("utf-8"), re.S)
    return [tuple(unescape(re.sub("<.*?>", "", row)).split("\n")[1:4]) for row in reversed(rows)]


def statuses(out):
    return {scan: status for scan, status, _ in index_rows(out)}


def traced(log):
    """What goes before a command to have its sockets' addresses logged, if this machine lets strace do that.

    Python's audit hooks would miss uvloop and the resolver. With -D the command keeps its process id.
    """
    prefix = ["strace", "-D", "-f", "--seccomp-bpf", "-e", "trace=bind,connect", "-o", str(log)]
    return prefix if shutil.which("strace") and not subprocess.run([*prefix, "true"]).returncode else []


def addresses(log):
    """Those that were bound or called. A look-up of a name counts, even on loopback."""
    text = log.read_text() if log.exists() else ""
    found = re.findall(r'(?:inet_addr\(|AF_INET6, )"(.*?)"', text)
    return {*found, *re.findall(r"htons\(53\)", text)}


class Serving:
    """The command, started in `folder` with its results in folder/results."""

    def __init__(self, folder, *arguments, **environment):
        self.log, self.out = folder / f"{time.monotonic_ns()}.log", folder / "results"
        self.trace = self.log.with_suffix(".trace")
        self.tracer = traced(self.trace)
        clean = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
        command = [sys.executable, "-m", "tomoloom_flows", "serve", "--port", "0", *map(str, arguments)]
        with self.log.open("w") as log:
            self.process = psutil.Popen(
                [*self.tracer, *command],
                cwd=folder,
                env=clean | environment,
                stdout=log,
                stderr=subprocess.STDOUT,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            self.stop()

    @property
    def api(self):
        return wait_for(lambda: re.search(r"Prefect: (\S+)", self.log.read_text()))[1] + "/api"

    def stop(self, kill=False):
        """Signals the first process alone, and fails if any other outlives it."""
        family = self.process.children(recursive=True)
        self.process.kill() if kill else self.process.terminate()
        status = self.process.wait(60)
        wait_for(lambda: not any(map(_is_alive, family)), 20 if kill else 0.1)
        return status


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
