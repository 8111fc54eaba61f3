import os

import pytest

from servers.files import WebServer
from tomoloom.addresses import server


@pytest.fixture(autouse=True)
def only_own_servers(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith("AWS_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("TOMOLOOM_DOWNLOADS", str(tmp_path / "downloads"))


@pytest.fixture
def web(tmp_path, monkeypatch):
    monkeypatch.setattr(server, "PAUSES_S", (0,) * len(server.PAUSES_S))
    folder = tmp_path / "served"
    folder.mkdir()
    with WebServer(folder).running() as running:
        yield running
