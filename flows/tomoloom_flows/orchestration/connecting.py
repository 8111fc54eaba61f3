"""Says why a Prefect server cannot be used."""

from http import HTTPStatus
from typing import Any

from prefect.exceptions import PrefectHTTPStatusError

from tomoloom import InputError


def require_server(client: Any) -> None:
    if failure := client.api_healthcheck():
        raise InputError(f"cannot reach the Prefect server at {client.api_url}: {failure}")
    try:
        client.api_version()  # the health check needs no password
    except PrefectHTTPStatusError as refusal:
        if refusal.response.status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise InputError(f"{client.api_url} refuses us: set PREFECT_API_AUTH_STRING, or PREFECT_API_KEY") from None
