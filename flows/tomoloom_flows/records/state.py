"""The folder, within the output folder, of all that the service keeps for itself."""

STATE = ".tomoloom"
SERVICE_LOCK = "service.lock"
"""The process that runs the scans holds this."""
ADDRESS = "address"
"""This file has the address of Prefect's UI."""
