"""How much memory there is, and sizes as people write them."""

import re
from contextlib import suppress
from itertools import product
from pathlib import Path

import psutil

from tomoloom.base.errors import InputError

PROGRAM_BYTES = 400_000_000  # Python, the libraries, the compiler and the allocator's slack
SAFE_SHARE = 0.7  # of the memory that there is
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12, "ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}


def parse_memory(memory: str | int | None) -> int:
    """Bytes, from a number or text such as 2GB; by default, a safe share of what there is."""
    if memory is None:
        return int(SAFE_SHARE * min([psutil.virtual_memory().total, *_cgroup_limits()]))
    match = re.fullmatch(r"(\d+\.?\d*)\s*([kmgt]i?)?b?", str(memory).strip().lower())
    if not match:
        raise InputError(f"cannot read the memory size {memory!r}: write it like 2GB or 500MB")
    return int(float(match[1]) * _UNITS[match[2] or ""])


def _cgroup_limits(groups: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")) -> list[int]:
    """Those of a container, a service or a batch job: of this process' control group, and of all above it."""
    limits = []
    for line in groups.read_text().splitlines() if groups.exists() else []:
        _, controllers, name = line.split(":", 2)
        files = {"": ("memory.max", "memory.high"), "memory": ("memory.limit_in_bytes",)}.get(controllers, ())
        group = Path(name.lstrip("/"))
        for folder, file in product((group, *group.parents), files):
            with suppress(OSError, ValueError):  # no such file, or "max"
                limits.append(int((root / controllers / folder / file).read_text()))
    return limits


def size_text(count: float) -> str:
    unit = max((unit for unit in ("k", "m", "g", "t") if _UNITS[unit] <= count), key=_UNITS.__getitem__, default="")
    return f"{count / _UNITS[unit]:.3g} {unit.replace('k', 'K').upper()}B"
