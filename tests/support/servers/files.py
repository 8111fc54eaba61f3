"""Servers on loopback: a web server that fails on request, and SeaweedFS as S3."""

import hashlib
import json
import os
import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from urllib.parse import unquote

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from dask_processes import kill_all, wait_for

ACCESS_KEY = "dummy-access-key"
SECRET_KEY = "dummy/secret-key"
BUCKET = "lab"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        file = self._admitted()
        if file is None:
            return
        if not file.is_file():
            self._answer(200 if file.is_dir() else 404, b"<html>", {"Content-Type": "text/html"})
            return
        content = file.read_bytes()
        headers = {"ETag": _tag(content)} if self.server.has_versions else {}
        if not (self.server.has_ranges and "Range" in self.headers):
            self._answer(200, content, headers)
            return
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        headers["Content-Range"] = f"bytes {first}-{last}/{len(content)}"
        self._answer(206, content[first : last + 1], headers)

    do_HEAD = do_GET

    def do_PUT(self):
        content = self.rfile.read(int(self.headers["Content-Length"]))
        file = self._admitted()
        if file is None:
            return
        present = _tag(file.read_bytes()) if file.exists() else None
        if (present and "If-None-Match" in self.headers) or self.headers.get("If-Match", present) != present:
            self._answer(412)
            return
        file.write_bytes(content)
        self._answer(201, headers={"ETag": _tag(content)})

    def _admitted(self):
        """The file that is asked for, unless the request has been dealt with."""
        path, _, query = self.path.partition("?")
        with self.server.lock:
            self.server.requests.append((self.command, self.path, self.headers))
            self.fault = self.server.fault_of(self)
        if self.fault == "drop":
            return None
        if isinstance(self.fault, int):
            self._answer(self.fault, headers={"Location": self.server.moved_to})
            return None
        if self.server.secret and self.server.secret not in (query, self.headers["Authorization"]):
            self._answer(403)
            return None
        return self.server.folder / unquote(path).lstrip("/")

    def _answer(self, status, content=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "HEAD":
            return
        if self.fault == "cut":
            content = content[: len(content) // 2]
        with self.server.lock:
            self.server.bytes_sent += len(content)
        with suppress(ConnectionError):
            self.wfile.write(content)

    def log_message(self, *_):
        pass


def _tag(content):
    return f'"{hashlib.sha1(content).hexdigest()}"'


class WebServer(ThreadingHTTPServer):
    """`fault_of` a request is None, a status, "drop" for no answer, or "cut" for half of one."""

    request_queue_size = 64

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder = folder
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        self.lock = threading.Lock()
        self.requests = []
        self.bytes_sent = 0
        self.fault_of = lambda request: None
        self.has_ranges = True
        self.has_versions = True
        self.secret = None
        self.moved_to = "/"

    @contextmanager
    def running(self):
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()
        try:
            yield self
        finally:
            self.shutdown()
            self.server_close()


def write_certificate(path):
    """For loopback, signed by itself, and with its key."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=tests")
    now = datetime.now(UTC)
    day = timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem) + private)
    return path


def s3_environment(endpoint, folder):
    """It leaves the library no other credentials, server or settings to find."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(folder / "config"),
        "AWS_SHARED_CREDENTIALS_FILE": str(folder / "credentials"),
    }


@contextmanager
def seaweedfs(folder):
    """Gives the endpoint. Its telemetry is off."""
    credentials = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
    user = {"name": "tests", "credentials": credentials, "actions": ["Admin", "Read", "List", "Write"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
    options = [f"{part}.{port}" for part in ("master", "volume", "filer", "s3") for port in ("port", "port.grpc")]
    with ExitStack() as held:
        ports = {name: held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for name in options}
    command = ["weed", "server", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", f"-dir={folder}"]
    command += ["-s3", f"-s3.config={folder / 's3.json'}", "-s3.port.iceberg=0"]
    command += ["-master.peers=none"]  # or it waits for an election
    command += ["-master.volumeSizeLimitMB=64", "-volume.max=30", "-volume.minFreeSpace=100MiB"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    environment = os.environ | {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}  # a second volume takes 15 s to make
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)

    def listens():
        assert process.poll() is None, (folder / "log").read_text()
        with suppress(OSError), socket.create_connection(("127.0.0.1", ports["s3.port"])):
            return True
        return False

    try:
        wait_for(listens, 180)
        yield f"http://127.0.0.1:{ports['s3.port']}"
    finally:
        kill_all(process)
