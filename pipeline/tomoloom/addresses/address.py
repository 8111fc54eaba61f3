"""An address, and the credentials that may be written in it."""

import os
import re
from collections.abc import Mapping
from pathlib import Path, PurePath, PurePosixPath
from typing import TYPE_CHECKING, Annotated, Any, Self
from urllib.parse import quote, unquote

from pydantic import PlainSerializer, WrapValidator

from tomoloom.base.errors import InputError

_SCHEMES = ("s3", "https", "http")
_PARTS = re.compile(
    r"""
    (?P<scheme>[a-z][a-z\d+]+)://?               # a Path keeps one of the slashes; C:/ is no address
    ((?P<login>[^/]*|[^/:\[]*:(?!\d+/).*?)@)?    # a secret key may hold a slash
    (?P<host>[^/?@]*)
    (/(?P<path>[^?]*))?
    (\?(?P<query>.*))?
    """,
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)


class Address(str):
    """An s3:// or https:// address. Its text leaves out `user:password@` and the query, so it can be shown and stored.
    It keeps them for its requests."""

    scheme: str
    login: str
    host: str
    """The server's name or, for S3, the bucket."""
    key: str
    """The file's path on that host, with percent escapes decoded."""
    query: str
    _given: str

    def __new__(cls, text: str) -> Self:
        parts = _PARTS.fullmatch(text)
        if parts is None:
            raise InputError("it is not an address such as s3://bucket/scan.h5")
        scheme = parts["scheme"].lower()
        path = parts["path"] or ""
        self = super().__new__(cls, f"{scheme}://{parts['host']}/{path}")
        self.scheme = scheme
        self.login = parts["login"] or ""
        self.host = parts["host"]
        self.key = (path if scheme == "s3" else unquote(path)).strip("/")
        self.query = parts["query"] or ""
        self._given = text
        return self

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Address, (self._given,)

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.host}"

    @property
    def has_folders(self) -> bool:
        """Whether its server can list a folder, which HTTP cannot."""
        return self.scheme == "s3"

    @property
    def name(self) -> str:
        return PurePosixPath(self.key).name or self.host

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    def with_name(self, name: str) -> "Address":
        return self.with_key(str(PurePosixPath(self.key).with_name(name)))

    def with_key(self, key: str) -> "Address":
        """The address of another file on the same server, with the same credentials."""
        if key == self.key:  # a signature covers the path as it was written
            return self
        path = key if self.scheme == "s3" else quote(key)
        return Address(f"{self.scheme}://{self.login}@{self.host}/{path}?{self.query}")

    def require_usable(self) -> None:
        if self.scheme not in _SCHEMES:
            raise InputError(f"{self.scheme}:// is not supported, only s3://, https:// and http://: mount it first")
        if unset := re.search(r"\$\{?([A-Z][A-Z\d_]+)", f"{self} {self.query}"):
            raise InputError(f"the address uses ${unset[1]}, which is not set")
        if not self.host or not is_plain(self.key):
            raise InputError(f"{self} needs a host or bucket, and a path without `..` or doubled slashes")
        if self.scheme == "s3" and self.query:
            raise InputError(f"{self} takes no `?`: give another server as $AWS_ENDPOINT_URL")


def is_plain(key: str) -> bool:
    """Whether a key can stand for a file within a folder."""
    return not key or {"", ".", ".."}.isdisjoint(re.split(r"[/\\]", key))


def address_in(given: Any) -> Address | None:
    """None unless it is a text or a path that is an address."""
    if isinstance(given, Address):
        return given
    text = given.as_posix() if isinstance(given, PurePath) else given
    return Address(text) if isinstance(text, str) and _PARTS.fullmatch(text) else None


def without_secrets(item: Any) -> Any:
    """Plain values, with no credentials in any address among them."""
    if isinstance(item, Mapping):
        return {key: without_secrets(value) for key, value in item.items()}
    if isinstance(item, list):
        return [without_secrets(value) for value in item]
    address = address_in(item)
    return str(address) if address else item


def _path_or_address(given: Any, as_path: Any) -> Any:
    text = given
    if isinstance(given, str | PurePath) and not isinstance(given, Address):
        text = os.path.expandvars(given.as_posix() if isinstance(given, PurePath) else given)
    address = address_in(text)
    if address is None:
        return as_path(given)
    address.require_usable()
    return address


if TYPE_CHECKING:
    Location = Path | Address
else:
    Location = Annotated[Path, WrapValidator(_path_or_address), PlainSerializer(lambda location: location)]
