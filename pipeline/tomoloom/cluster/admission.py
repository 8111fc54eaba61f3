"""Checks that a worker would give this process' results: the same code, the same libraries, the same files."""

import asyncio
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

from tomoloom.base.allocator import reuse_freed_memory
from tomoloom.base.errors import InputError
from tomoloom.base.threads import limit_threads, thread_count
from tomoloom.plugin import registry
from tomoloom.store.fingerprint import code_digest

RESOURCE = "tomoloom"  # an admitted worker has one, and each task takes one
_LIBRARIES = ("numpy", "scipy", "numba", "xarray", "pydantic")


@dataclass(frozen=True)
class Means:
    threads: int
    memory: int
    """0 if there is no limit."""


def admit(client: Any, addresses: list[str], out: Path, files: list[Path]) -> dict[str, Means]:
    """Raises if a worker does not suit. One that has left meanwhile is passed over."""
    if not addresses:
        return {}
    ours = version("tomoloom"), ".".join(map(str, sys.version_info[:2]))
    # This much Dask can ask by itself, even of a worker that could not run our code.
    versions = client.sync(
        client.scheduler.broadcast,
        msg={"op": "versions", "packages": ["tomoloom"]},
        workers=addresses,
        on_error="ignore",
    )
    for address, found in versions.items():
        theirs = found["packages"]["tomoloom"], ".".join(found["packages"]["python"].split(".")[:2])
        if not theirs[0]:
            raise InputError(f"the worker {address} does not have tomoloom installed")
        if theirs != ours:
            has, wanted = ("tomoloom {} on Python {}".format(*each) for each in (theirs, ours))
            raise InputError(f"the worker {address} has {has}, but this is {wanted}")
    if not versions:
        return {}
    try:
        out.mkdir(parents=True, exist_ok=True)
        folder = TemporaryDirectory(prefix=".tomoloom-probe-", dir=out)
    except OSError as failure:
        raise InputError(f"cannot write to {out}: {failure.strerror}") from None
    with folder as probe:
        answers = client.run(_enlist, _software(), Path(probe), files, workers=list(versions), on_error="return")
    for address, answer in answers.items():
        if isinstance(answer, InputError):
            raise InputError(f"the worker {address} {answer}")
        if not isinstance(answer, Means | OSError):
            raise InputError(f"the worker {address} cannot run this version of tomoloom: {answer!r}")
    return {address: answer for address, answer in answers.items() if isinstance(answer, Means)}


def _software() -> dict[str, str]:
    plugins = {getattr(plugin, "__name__", type(plugin).__module__) for plugin in registry.installed()}
    return {
        **{name: version(name) for name in _LIBRARIES},
        "tomoloom": code_digest("tomoloom"),
        **{f"the plugin {name}": code_digest(name.partition(".")[0]) for name in sorted(plugins)},
    }


async def _enlist(software: Mapping[str, str], probe: Path, files: list[Path], dask_worker: Any) -> Means:
    await asyncio.to_thread(_require_suited, software, probe, files)  # the worker must go on answering meanwhile
    limit_threads(dask_worker.state.nthreads)
    reuse_freed_memory()
    await dask_worker.set_resources(**{RESOURCE: 1})
    return Means(thread_count(), dask_worker.memory_manager.memory_limit or 0)


def _require_suited(software: Mapping[str, str], probe: Path, files: list[Path]) -> None:
    found = _software()
    for name, wanted in software.items():
        if name not in found:
            raise InputError(f"lacks {name}")
        if found[name] != wanted:
            detail = f" ({found[name]}, not {wanted})" if name in _LIBRARIES else ""
            raise InputError(f"has another version of {name}{detail}")
    try:
        (probe / uuid4().hex).touch()
    except OSError as failure:
        raise InputError(f"cannot write to {probe.parent} ({failure.strerror}): it must be on a shared disk") from None
    for path in files:
        if not path.exists():
            raise InputError(f"cannot see {path}: it must be on a shared disk")
