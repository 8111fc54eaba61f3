"""Text files, and the numbers in them, as people and programs in any locale write them."""

import re
from pathlib import Path

from tomoloom.base.errors import InputError

MOST_BYTES = 20_000_000  # a plain choice: 100 bytes for each of the most views that a scan may have
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")


def decode(content: bytes) -> str:
    """The one way from bytes to text: by their byte-order mark, or else as UTF-8, or else as Windows-1252."""
    if content.isascii():  # spares the import, which would slow the start of every command
        return content.decode()
    from bs4 import UnicodeDammit

    return UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"{path} is over {MOST_BYTES // 10**6} MB: too large for a text file of this kind")
        text = decode(path.read_bytes())
    except OSError as failure:
        raise InputError(f"cannot read {path}: {failure.strerror}") from None
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text, nor UTF-16 with its byte-order mark: save it as UTF-8")
    if not text.strip():
        raise InputError(f"{path} is empty")
    return text


def read_lines(path: Path) -> list[str]:
    """The lines of a text file in UTF-8, UTF-16 or Windows-1252. An empty or very large one is refused."""
    return read_text(path).splitlines()


def parse_number(text: str) -> float | None:
    """A number with a decimal point or a decimal comma, perhaps in quotes. None for any other text."""
    text = text.strip().strip("\"'°").replace("\N{MINUS SIGN}", "-").strip()
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None
