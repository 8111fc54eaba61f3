"""Short names for content."""

import json
from typing import Any

import xxhash


def digest(content: Any) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(content, sort_keys=True).encode())[:20]
