"""A real `tomoloom serve`, and ways to look at what it does."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from base64 import b64encode
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import psutil

WEBHOOK_SECRET = "s3cr3t-t0ken"
PAGE = 200  # of Prefect's answers


def wait_for(attempt, seconds=120):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if found := attempt():
                return found
        time.sleep(0.1)
    raise TimeoutError


def fetch(url, login=None, query=None):
    """The status and the body of the answer. `login` is USER:PASSWORD."""
    headers = {"Content-Type": "application/json"}
    if login:
        headers["Authorization"] = f"Basic {b64encode(login.encode()).decode()}"
    request = Request(url, None if query is None else json.dumps(query).encode(), headers)
    try:
        with build_opener(ProxyHandler({})).open(request, timeout=60) as answer:
            return answer.status, answer.read()
    except HTTPError as refusal:
        return refusal.code, refusal.read()


def index_rows(out):
    """Those of index.csv, with the first row last."""
    with (out / "index.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))[::-1]


def statuses(out):
    return {row["scan"]: row["status"] for row in index_rows(out)}


@contextmanager
def webhook():
    """A server on loopback. Its `received` has the JSON of each call, and its `status` is what it answers."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if server.status == 200:
                server.received.append(message)
            self.send_response(server.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received = []
        server.status = 200
        server.address = f"json://lab:{WEBHOOK_SECRET}@127.0.0.1:{server.server_port}/{WEBHOOK_SECRET}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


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

    def __init__(self, folder, *arguments, is_traced=False, **environment):
        self.log = folder / f"{time.monotonic_ns()}.log"
        self.out = folder / "results"
        self.trace = self.log.with_suffix(".trace")
        self.tracer = traced(self.trace) if is_traced else []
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

    @property
    def login(self):
        """As a user finds it."""
        return (
            Path(wait_for(lambda: re.search(r"Its password is in (.*)", self.log.read_text()))[1]).read_text().strip()
        )

    @property
    def client_environment(self):
        return {"PREFECT_API_URL": self.api, "PREFECT_API_AUTH_STRING": self.login}

    def ask(self, route, query=None):
        status, body = fetch(f"{self.api}/{route}", self.login, query)
        assert status < 300, body
        return json.loads(body)

    def flow_runs(self, deployment):
        """Without those that a schedule has planned."""
        runs = []
        query = {"deployments": {"name": {"any_": [deployment]}}, "sort": "EXPECTED_START_TIME_ASC", "limit": PAGE}
        while page := self.ask("flow_runs/filter", {**query, "offset": len(runs)}):
            runs += page
        return [run for run in runs if not (run["auto_scheduled"] and run["state_type"] == "SCHEDULED")]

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
