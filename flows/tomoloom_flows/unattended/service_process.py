"""The child that is the service. One process runs all scans: a new one would take longer to start than a small scan."""

import json
import sys
import time

from filelock import FileLock
from pydantic import TypeAdapter

from tomoloom import InputError
from tomoloom_flows.orchestration.faults import in_words
from tomoloom_flows.orchestration.settings import configure
from tomoloom_flows.startup import importing, load_library, write_any_text
from tomoloom_flows.unattended.children import BAD_INPUT, COULD_NOT_START, stop_with_parent

_ASK_EVERY_S = 0.3  # whether the server is up; a plain choice


def main(orders_json: str, server: str, crash: str) -> None:
    """`server` is "own" or "other". `crash` says how the process before this one ended, if it was not asked to."""
    load_library()
    configure()
    with importing():
        from prefect import get_client

        from tomoloom_flows.orchestration.connecting import require_server
        from tomoloom_flows.records.state import SERVICE_LOCK
        from tomoloom_flows.unattended.orders import Orders
        from tomoloom_flows.unattended.service import Service

    orders = TypeAdapter(Orders).validate_python(json.loads(orders_json))
    has_own_server = server == "own"
    with FileLock(orders.state / SERVICE_LOCK), get_client(sync_client=True) as client:
        while (has_own_server or crash) and client.api_healthcheck():
            time.sleep(_ASK_EVERY_S)
        require_server(client)
        try:
            with importing():  # the ledger, too, is many objects and no garbage
                service = Service(orders, client, has_own_server, crash)
        except InputError:
            raise
        except Exception as failure:
            print(f"The service could not start: {in_words(failure)}", file=sys.stderr)
            sys.exit(COULD_NOT_START)
        service.run()


if __name__ == "__main__":
    try:
        stop_with_parent()
        write_any_text()
        main(*sys.argv[1:])
    except KeyboardInterrupt:
        pass
    except InputError as failure:
        print(f"error: {failure}", file=sys.stderr)
        sys.exit(BAD_INPUT)
