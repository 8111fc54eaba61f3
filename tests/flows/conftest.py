"""All tests of Prefect share one real server: the one that `serve` starts."""

import os
import socket

import pytest

from scan_files import WHITE
from serving import Serving
from tomoloom_flows.orchestration.settings import configure
from tomoloom_flows.unattended.options import ServeOptions
from watched import Peak, experiment


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    steps = [
        {"read": {"geometry": {"angles_deg": {"stop": 180}, "detector": {"pixel_mm": 1}}}},
        {"normalize": {"white_level": WHITE}},
        "fbp",
    ]
    file = experiment(folder, "stacks", steps, "*")
    with socket.socket() as proxy:  # it takes no calls, so all fails if they go through it
        proxy.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        with Serving(folder, file, is_traced=True, http_proxy=address, no_proxy="") as serving:
            assert serving.api
            yield serving
            serving.stop(kill=True)


@pytest.fixture(autouse=True)
def own_environment(tmp_path_factory):
    """Prefect's settings go into the environment, where other tests must not find them."""
    home = tmp_path_factory.getbasetemp() / "prefect-client"
    before = dict(os.environ)
    os.environ["PREFECT_HOME"] = str(home)
    yield
    os.environ.clear()
    os.environ.update(before)


@pytest.fixture
def client(server):
    configure()
    from prefect import get_client
    from prefect.logging.handlers import APILogHandler
    from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL, temporary_settings

    settings = {PREFECT_API_URL: server.api, PREFECT_API_AUTH_STRING: server.login}
    with temporary_settings(settings), get_client(sync_client=True) as client:
        yield client
        APILogHandler().flush()  # while the server is still there


@pytest.fixture
def start(client, tmp_path):
    """Starts a service in this process, so that a test can take it round by round."""
    from tomoloom_flows.unattended.service import Service

    return lambda file, **options: Service(ServeOptions([file], tmp_path / "results", **options), client)


@pytest.fixture
def peak(register):
    register(Peak)
