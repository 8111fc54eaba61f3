"""Keeps paths that may name a person, as a DICOM folder's often does, out of all that a run writes."""

import os
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from tomoloom.addresses.address import Address
from tomoloom.addresses.downloads import copies, root_of
from tomoloom.plugin.params import Params, nested_in
from tomoloom.plugin.reader import Reader
from tomoloom.plugin.registry import components


def alias_of(path: str | Path) -> str | None:
    """The name that results show for a path that they must hide, such as DICOM_3FA9C1D2E4. None for other paths."""
    path = copies.get(str(path), path)
    with suppress(OSError, ValueError):  # it is not there, or is no path
        full = Path(os.path.abspath(path))  # noqa: PTH100  (it also drops any `..`)
        return _alias(full, full.stat().st_ctime_ns)
    return None


@lru_cache(maxsize=2**14)  # more than a sweep has cases
def _alias(path: Path, changed: int) -> str | None:
    aliases = (reader().alias(path) for reader in components(Reader).values())
    return next(filter(None, aliases), None)


def with_aliases(item: Any) -> Any:
    """Parameters in plain types, with a variable such as $DICOM_3FA9C1D2 for each full path that has an alias."""
    if isinstance(item, Mapping):
        return {key: with_aliases(value) for key, value in item.items()}
    if isinstance(item, list):
        return [with_aliases(value) for value in item]
    if isinstance(item, str) and (Path(item).is_absolute() or item in copies) and (alias := alias_of(item)):
        return f"${alias}"
    return item


def in_message(message: str, stage: Params) -> str:
    """With an alias for each of the stage's paths that has one, and each address in place of its copy."""
    for path in nested_in(stage):
        if isinstance(path, Address):
            message = message.replace(str(root_of(path)), path.origin)
        if isinstance(path, Path | Address) and (alias := alias_of(path)):
            message = message.replace(str(path).rstrip("/"), alias)
    return message
