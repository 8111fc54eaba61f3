"""The store's small files. Each is a JSON object whose first member is the CRC-32C of the bytes after it."""

from pathlib import Path
from typing import Any

import google_crc32c
from pydantic_core import from_json, to_json

from tomoloom.base.files import write_atomically

_HEAD = '{{"crc32c":"{:08x}",'
_HEAD_BYTES = len(_HEAD.format(0))


def write_sealed(path: Path, content: dict[str, Any]) -> None:
    """`content` is not empty."""
    members = to_json(content)[1:]
    write_atomically(path, _head_for(members) + members)


def read_sealed(path: Path) -> dict[str, Any] | None:
    """None if the file is missing or damaged, as after a power cut. What it held is then made again."""
    try:
        text = path.read_bytes()
    except FileNotFoundError:
        return None
    members = text[_HEAD_BYTES:]
    if not members or text[:_HEAD_BYTES] != _head_for(members):
        return None
    return from_json(b"{" + members)


def _head_for(members: bytes) -> bytes:
    return _HEAD.format(google_crc32c.value(members)).encode()
