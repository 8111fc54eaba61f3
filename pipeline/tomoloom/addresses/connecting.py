"""Picks the kind of server. Their libraries are imported only here, so a run on local files loads none."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from tomoloom.addresses.address import Address
from tomoloom.addresses.server import CONNECTIONS, Server

T = TypeVar("T")
U = TypeVar("U")


def server_of(address: Address) -> Server:
    if address.scheme == "s3":
        from tomoloom.addresses.s3 import Bucket

        return Bucket(address)
    from tomoloom.addresses.web import WebServer

    return WebServer(address)


def side_by_side(request: Callable[[T], U], items: Iterable[T]) -> list[U]:
    """Requests wait more than they compute, so their number does not depend on the cores."""
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        return list(pool.map(request, items))
