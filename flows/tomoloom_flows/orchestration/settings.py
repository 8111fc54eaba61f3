"""Prefect's settings. It reads them as it is imported, so nothing here imports it."""

import logging
import os

from tomoloom.base.memory import parse_memory

_CLIENT_BYTES = 100_000_000  # that importing Prefect adds, rounded
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}
_PRIVATE_SERVER = {
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": "http://127.0.0.1",
}
_DEFAULTS = {
    "PREFECT_SERVER_EPHEMERAL_ENABLED": "true",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",  # we use none, and it takes a second
    # The runs' logs go to the server. The terminal has our own messages.
    "PREFECT_LOGGING_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_LOGGERS_PREFECT_FLOW_RUNS_LEVEL": "INFO",
    "PREFECT_LOGGING_LOGGERS_PREFECT_TASK_RUNS_LEVEL": "INFO",
}


def configure() -> None:
    """For our own commands. A site's worker has settings of its own."""
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)
    os.environ.update(NO_TELEMETRY | _PRIVATE_SERVER)
    for logger in ("prefect.flow_runs", "prefect.task_runs"):
        logging.getLogger(logger).propagate = False
    unproxied = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    if unproxied != "*":
        os.environ["no_proxy"] = ",".join(filter(None, ["127.0.0.1,localhost", unproxied]))


def memory_beside_prefect(memory: str | None) -> int:
    return max(parse_memory(memory) - _CLIENT_BYTES, 0)
