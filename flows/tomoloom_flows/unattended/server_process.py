"""The child that is a Prefect server."""

from pathlib import Path

from tomoloom_flows.orchestration.server import run_server
from tomoloom_flows.unattended.children import run_as_child


def main(port: str, out: str, usual_home: str) -> None:
    run_server(int(port), Path(out), Path(usual_home))


if __name__ == "__main__":
    run_as_child(main)
