"""The child that is a Prefect server. Its arguments are the port and a file to lock while it lives."""

import sys
from contextlib import suppress

from filelock import FileLock

from tomoloom_flows.startup import importing
from tomoloom_flows.unattended.children import stop_with_parent

if __name__ == "__main__":
    stop_with_parent()
    with suppress(KeyboardInterrupt), FileLock(sys.argv[2]):
        with importing():
            import uvicorn
            from prefect.server.api.server import create_app

            app = create_app(final=True)
        uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning", timeout_graceful_shutdown=3)
