"""The software that made a result, and when."""

import json
import platform
import subprocess
from contextlib import suppress
from datetime import datetime
from functools import cache
from importlib.metadata import Distribution, PackageNotFoundError, distribution, version
from pathlib import Path
from typing import Any

from tomoloom.plugin import registry

_LIBRARIES = ("numpy", "scipy", "numba", "xarray", "pydantic", "ducc0", "scikit-learn", "torch", "astra-toolbox")
"""Those whose arithmetic reaches a result."""


@cache
def generator() -> str:
    return f"tomoloom {version('tomoloom')}"


def provenance() -> dict[str, Any]:
    """The keys of a summary that say when it was made, and with what."""
    return {"date": datetime.now().astimezone().isoformat(timespec="seconds"), "software": _software()}


@cache
def _software() -> dict[str, Any]:
    ours = distribution("tomoloom")
    libraries = {plugin.name: plugin.version for plugin in registry.distributions()}
    for name in _LIBRARIES:
        with suppress(PackageNotFoundError):
            libraries[name] = version(name)
    return {"tomoloom": ours.version, "commit": _commit(ours), "python": platform.python_version(), **libraries}


def _commit(ours: Distribution) -> str | None:
    """Known for an install from a git address, and for one that runs from a clone."""
    source = json.loads(ours.read_text("direct_url.json") or "{}")
    if "vcs_info" in source:
        return source["vcs_info"]["commit_id"]
    clone = Path(__file__).parents[3]
    if not source.get("dir_info", {}).get("editable") or not (clone / ".git").exists():
        return None
    command = ["git", "--no-optional-locks", "-C", str(clone), "rev-parse", "HEAD"]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None
