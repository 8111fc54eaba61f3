"""Short names for content."""

import json
from typing import Any

import xxhash

DIGEST_DIGITS = 20  # hexadecimal: with 80 bits, a million keys collide with a chance of 4e-13


def digest(content: Any) -> str:
    """Of anything that JSON can hold."""
    return xxhash.xxh3_128_hexdigest(json.dumps(content, sort_keys=True).encode())[:DIGEST_DIGITS]
