"""Checks that a worker would give this process' results: the same code, the same libraries, the same files."""

import asyncio
import platform
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

from distributed import Client, Status

from tomoloom.base.allocator import reuse_freed_memory
from tomoloom.base.errors import InputError
from tomoloom.base.threads import limit_threads, thread_count
from tomoloom.plugin import registry
from tomoloom.store.fingerprint import code_digest

RESOURCE = "tomoloom"  # an admitted worker has one, and each task takes one
_LIBRARIES = ("numpy", "scipy", "numba", "xarray", "pydantic")


@dataclass(frozen=True)
class Capacity:
    """What a worker has to work with."""

    threads: int
    memory: int
    """In bytes; 0 if there is no limit."""


def admit(client: Client, addresses: list[str], out: Path, files: list[Path]) -> dict[str, Capacity]:
    """Raises if a worker does not suit. One that has left meanwhile is passed over."""
    present = _with_our_version(client, addresses) if addresses else []
    if not present:
        return {}
    try:
        out.mkdir(parents=True, exist_ok=True)
        folder = TemporaryDirectory(prefix=".tomoloom-probe-", dir=out)
    except OSError as failure:
        raise InputError(f"cannot write to {out}: {failure.strerror}") from None
    with folder as probe:
        answers = client.run(_enlist, _software(), Path(probe), files, workers=present, on_error="return")

    admitted = {}
    for address, answer in answers.items():
        if isinstance(answer, Capacity):
            admitted[address] = answer
        elif isinstance(answer, InputError):
            raise InputError(f"the worker {address} {answer}")
        elif not isinstance(answer, OSError):  # which means that it has left
            raise InputError(f"the worker {address} cannot run this version of tomoloom: {answer!r}")
    return admitted


def _with_our_version(client: Client, addresses: list[str]) -> list[str]:
    """The workers that answer. Dask asks them by itself, so even one that cannot run our code can be told why."""
    question = {"op": "versions", "packages": ["tomoloom"]}
    answers = client.sync(client.scheduler.broadcast, msg=question, workers=addresses, on_error="ignore")
    ours = _version_text(version("tomoloom"), platform.python_version())
    for address, answer in answers.items():
        packages = answer["packages"]
        if not packages["tomoloom"]:
            raise InputError(f"the worker {address} does not have tomoloom installed")
        theirs = _version_text(packages["tomoloom"], packages["python"])
        if theirs != ours:
            raise InputError(f"the worker {address} has {theirs}, but this is {ours}")
    return list(answers)


def _version_text(tomoloom: str, python: str) -> str:
    major, minor, *_ = python.split(".")
    return f"tomoloom {tomoloom} on Python {major}.{minor}"


def _software() -> dict[str, str]:
    """The versions of the libraries, and digests of our code and of each plugin's."""
    software = {name: version(name) for name in _LIBRARIES}
    software["tomoloom"] = code_digest("tomoloom")
    for module in sorted(getattr(plugin, "__name__", type(plugin).__module__) for plugin in registry.installed()):
        software[f"the plugin {module}"] = code_digest(module.partition(".")[0])
    return software


async def _enlist(software: Mapping[str, str], probe: Path, files: list[Path], dask_worker: Any) -> Capacity:
    """Runs on a worker."""
    await asyncio.to_thread(_require_suited, software, probe, files)  # the worker must go on answering meanwhile
    limit_threads(dask_worker.state.nthreads)
    reuse_freed_memory()
    await dask_worker.set_resources(**{RESOURCE: 1})
    # The scheduler sets tasks aside while no worker has their resource. It looks at them again when a worker joins
    # or resumes, but not when one gains a resource. Without this pause, they would wait forever.
    if dask_worker.status == Status.running:
        dask_worker.status = Status.paused
        dask_worker.status = Status.running
    return Capacity(thread_count(), dask_worker.memory_manager.memory_limit or 0)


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
