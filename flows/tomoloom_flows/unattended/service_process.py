"""The child that is the service. One process runs all scans: a new one would take longer to start than a small scan."""

import json
import os
import time

from pydantic import TypeAdapter

from tomoloom_flows.orchestration.settings import configure
from tomoloom_flows.startup import importing, load_library
from tomoloom_flows.unattended.children import LAST_ENDING, run_as_child

_ASK_EVERY_S = 0.3  # whether the server is up; a plain choice


def main(options_json: str, server: str) -> None:
    """`server` is "own" or "other"."""
    load_library()
    configure()
    with importing():
        from prefect import get_client

        from tomoloom_flows.orchestration.connecting import require_server
        from tomoloom_flows.unattended.options import ServeOptions
        from tomoloom_flows.unattended.service import Service

    options = TypeAdapter(ServeOptions).validate_python(json.loads(options_json))
    crash = os.environ[LAST_ENDING]
    with get_client(sync_client=True) as client:
        while (server == "own" or crash) and client.api_healthcheck():
            time.sleep(_ASK_EVERY_S)
        require_server(client)
        with importing():  # the ledger, too, is many objects and no garbage
            service = Service(options, client, server == "own", crash)
        service.run()


if __name__ == "__main__":
    run_as_child(main)
