"""How much memory there is, and sizes as people write them."""

import re
from contextlib import suppress
from itertools import product
from pathlib import Path

import psutil

from tomoloom.base.errors import InputError

PROGRAM_BYTES = 400_000_000
"""An allowance for Python, the libraries and the compiler. benchmarks/memory.py measures the resulting peaks."""
SAFE_SHARE = 0.7  # of the memory that there is; a plain choice, which leaves room for the system and its file cache
UNLIMITED = 2**62  # bytes

_DECIMAL_UNITS = {"T": 10**12, "G": 10**9, "M": 10**6, "K": 10**3}
_UNITS = {**_DECIMAL_UNITS, "TI": 2**40, "GI": 2**30, "MI": 2**20, "KI": 2**10, "": 1}
_LIMIT_FILES = {
    "": ("memory.max", "memory.high"),  # cgroup v2, whose line names no controller
    "memory": ("memory.limit_in_bytes",),  # cgroup v1
}


def parse_memory(memory: str | int | None) -> int:
    """Bytes, from a number or text such as 2GB; by default, a safe share of what there is."""
    if memory is None:
        return int(SAFE_SHARE * min([psutil.virtual_memory().total, *_cgroup_limits()]))
    match = re.fullmatch(r"(\d+\.?\d*)\s*([KMGT]I?|)B?", str(memory).strip().upper())
    if not match:
        raise InputError(f"cannot read the memory size {memory!r}: write it like 2GB or 500MB")
    amount, unit = match.groups()
    return int(float(amount) * _UNITS[unit])


def _cgroup_limits(groups: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")) -> list[int]:
    """Those of a container, a service or a batch job: of this process' control group, and of all above it."""
    if not groups.exists():
        return []
    limits = []
    for line in groups.read_text().splitlines():
        _, controller, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for folder, file in product((group, *group.parents), _LIMIT_FILES.get(controller, ())):
            with suppress(OSError, ValueError):  # there is no such file, or it says "max"
                limits.append(int((root / controller / folder / file).read_text()))
    return limits


def size_text(count: float) -> str:
    """So many bytes in the largest unit that they reach, such as 1.5 GB."""
    count = float(f"{count:.3g}")  # or 999.7 MB would be written as 1e+03 MB
    for prefix, unit in _DECIMAL_UNITS.items():
        if count >= unit:
            return f"{count / unit:.3g} {prefix}B"
    return f"{count:.3g} B"
