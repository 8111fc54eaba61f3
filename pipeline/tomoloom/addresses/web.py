"""A web server."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

import requests

from tomoloom.addresses.address import Address
from tomoloom.addresses.server import (
    READ_BYTES,
    TIMEOUT_S,
    TRANSIENT_STATUSES,
    Denied,
    Interrupted,
    RemoteFile,
    changed,
)
from tomoloom.base.errors import FileFault

_GONE = (HTTPStatus.NOT_FOUND, HTTPStatus.GONE)
_DENIED = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.METHOD_NOT_ALLOWED, HTTPStatus.NOT_IMPLEMENTED)
_BROKEN = (requests.ConnectionError, requests.Timeout, requests.exceptions.ChunkedEncodingError)
_AS_STORED = {"Accept-Encoding": "identity"}


def _without_query(record: logging.LogRecord) -> bool:
    """The library logs each address that it asks for."""
    record.msg = re.sub(r"\?\S+", "", record.getMessage())
    record.args = ()
    return True


logging.getLogger("urllib3.connectionpool").addFilter(_without_query)


class _Session(requests.Session):
    def get_redirect_target(self, resp: Any) -> str | None:
        """Only the server that the user named is contacted."""
        target = super().get_redirect_target(resp)
        here = urlsplit(resp.url)
        there = urlsplit(urljoin(resp.url, target or ""))
        return target if (there.scheme, there.netloc) == (here.scheme, here.netloc) else None


class WebServer:
    def __init__(self, address: Address) -> None:
        self._address = address
        self._session = _Session()
        if address.login:
            user, _, password = map(unquote, address.login.partition(":"))
            self._session.auth = requests.auth.HTTPBasicAuth(user.encode(), password.encode())

    def find(self, key: str) -> RemoteFile | None:
        """By its first byte, since an address that is signed for GET refuses HEAD."""
        is_empty = HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE
        with self._asking("GET", key, {"Range": "bytes=0-0"}, allowed=(*_GONE, is_empty)) as answer:
            if answer.status_code in _GONE:
                return None
            if answer.headers.get("Content-Type", "").startswith("text/html"):
                fault = "it is a web page, not a file. A folder cannot be read over HTTP: name a file, or use s3://"
                raise FileFault(f"{self._address.with_key(key)}: {fault}")
            return _described(answer)

    def list(self, folder: str, *, deep: bool) -> dict[str, RemoteFile | None]:
        fault = "its other files are found by listing its folder, which HTTP cannot do: use s3://, or mount it"
        raise Denied(f"{self._address}: {fault}")

    def get(self, key: str, file: RemoteFile, span: slice | None) -> Iterator[bytes]:
        part = {"Range": f"bytes={span.start}-{span.stop - 1}"} if span else {}
        with self._asking("GET", key, part) as answer:
            if _described(answer).version != file.version:
                raise changed(self._address.with_key(key))
            if span and not answer.headers.get("Content-Range", "").startswith(f"bytes {span.start}-"):
                raise Interrupted("the server sent another part than was asked for")
            yield from answer.iter_content(READ_BYTES)

    def put(self, key: str, source: Path, replaced: RemoteFile | None) -> RemoteFile | None:
        condition = {} if replaced else {"If-None-Match": "*"}
        if replaced and replaced.version.startswith('"'):  # a strong ETag
            condition = {"If-Match": replaced.version}
        with source.open("rb") as file, self._asking("PUT", key, condition, data=file) as answer:
            version = answer.headers.get("ETag")
        return RemoteFile(source.stat().st_size, version) if version else None

    def remove(self, key: str) -> None:
        raise NotImplementedError  # only the files of a folder are removed

    @contextmanager
    def _asking(
        self, method: str, key: str, headers: dict[str, str], allowed: tuple[int, ...] = (), data: Any = None
    ) -> Iterator[requests.Response]:
        """The library's messages quote the query, so none is passed on."""
        address = self._address.with_key(key)
        url = f"{address}?{address.query}" if address.query else str(address)
        options = {"data": data, "stream": True, "timeout": TIMEOUT_S, "allow_redirects": method == "GET"}
        try:
            with self._session.request(method, url, headers=_AS_STORED | headers, **options) as answer:
                if answer.status_code >= HTTPStatus.MULTIPLE_CHOICES and answer.status_code not in allowed:
                    raise _refusal(address, answer)
                yield answer
        except requests.exceptions.SSLError as failure:
            if "CERTIFICATE_VERIFY_FAILED" in str(failure):
                fault = "the server's certificate is not trusted: see $REQUESTS_CA_BUNDLE"
                raise FileFault(f"{address}: {fault}") from None
            raise Interrupted("TLS with the server failed") from None
        except _BROKEN:
            raise Interrupted("the server cannot be reached, or its answer broke off") from None
        except requests.RequestException as failure:
            raise FileFault(f"{address}: the request failed ({type(failure).__name__})") from None


def _described(answer: requests.Response) -> RemoteFile:
    headers = answer.headers
    total = headers.get("Content-Range", "").rpartition("/")[2]
    size = int(total) if total.isdigit() else None
    version = headers.get("ETag", "")
    if not version and "Last-Modified" in headers:
        version = f"{headers['Last-Modified']}, {total or headers.get('Content-Length')} bytes"
    return RemoteFile(size, version)


def _refusal(address: Address, answer: requests.Response) -> Exception:
    status = answer.status_code
    if status in TRANSIENT_STATUSES:
        return Interrupted(f"the server answered {status}")
    if answer.is_redirect:
        target = Address(urljoin(address, answer.headers["Location"]))
        return FileFault(f"{address} leads on to {target}: give that address, if it is the one that you mean")
    if status in _DENIED:
        return Denied(f"{address}: access is denied ({status}): check the credentials, and that they have not expired")
    if status == HTTPStatus.PRECONDITION_FAILED:
        return FileFault(f"{address} exists, and is not as this experiment wrote it: move it, or choose another path")
    return FileFault(f"{address}: the server answered {status}")
