"""Chooses how thick the blocks are and how many run at once, to stay within the memory."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import product
from math import lcm
from pathlib import Path

import psutil
import xarray as xr

from tomoloom.engine.blocks import Job
from tomoloom.engine.chunks import chunks_for
from tomoloom.engine.spilling import Spilling
from tomoloom.engine.stage import Blocks, Split
from tomoloom.operators.base import InputError
from tomoloom.operators.threads import thread_count

PROGRAM_BYTES = 400_000_000  # Python, the libraries, the compiler and the allocator's slack
SAFE_SHARE = 0.7  # of the memory that there is
_SLACK = 1.1  # blocks of unlike sizes leave gaps in the heap
_USUAL_BLOCK_BYTES, _CACHED_BLOCK_BYTES = 64_000_000, 12_000_000
_THINNEST_SHARE = 64  # of a threaded stage's work: thinner blocks lose more than sharing them gains
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12, "ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}


@dataclass(frozen=True)
class Division:
    length: int = 1
    thickness: int = 1
    piece: int = 1
    """How much of a block is computed at a time."""
    at_once: int = 1
    peak_bytes: int = 0
    scratch_bytes: int = 0
    """For working arrays on disk, and a checkpoint of them."""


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


def divide(job: Job, outputs: list[xr.DataArray], memory: int, threads: int = 0, workers: int = 1) -> Division:
    """The thickest useful blocks that fit each worker. Raises if even the thinnest, one at a time, do not."""
    room = memory - PROGRAM_BYTES
    if isinstance(job.stage.access(), Split):
        division = _into_blocks(job, outputs, room, threads or thread_count(), workers)
    else:
        whole = job.stage.memory(job.scene, sum(4 * array.size for array in (*job.arrays(), *outputs)), 0)
        division = Division(peak_bytes=whole)
        if isinstance(job.stage, Spilling) and whole > room:
            least = min(job.stage.least_memory(job.scene), whole)
            division = Division(peak_bytes=max(least, room), scratch_bytes=2 * whole)
    if division.peak_bytes > room:
        needed = size_text(PROGRAM_BYTES + division.peak_bytes)
        raise InputError(
            f"it needs about {needed} of memory, but may use {size_text(memory)}: raise --memory, or bin or crop"
        )
    return division


def _into_blocks(job: Job, outputs: list[xr.DataArray], room: int, threads: int, workers: int) -> Division:
    """The first division that fits, or else the smallest."""
    access, arrays, length = job.split, [*job.arrays(), *outputs], job.length(outputs)
    along = [array for array in arrays if access.dim in array.dims]
    per_index = sum(4 * array.size for array in along or job.scene.variables.values()) // length + 1
    shared = sum(4 * array.size for array in arrays if array.ndim < 3 and access.dim not in array.dims)
    # A block that is written owns whole chunks: two writers of one chunk would lose data.
    written = [array for array in outputs if access.dim in array.dims and isinstance(access, Blocks)]
    chunked = written or along or [array for array in job.scene.variables.values() if access.dim in array.dims]
    unit = lcm(*(chunks_for(array)[array.dims.index(access.dim)] for array in chunked if written or array.ndim > 1))

    # Blocks that stay in the cache are fastest, unless each costs a halo or a part to combine.
    usual = _CACHED_BLOCK_BYTES if isinstance(access, Blocks) and not access.halo else _USUAL_BLOCK_BYTES
    count = -(-length // (access.size or max(usual // per_index, 4 * access.halo, 1)))
    if access.threaded:  # cut alike for one machine and for the smallest cluster, which then give the same bits
        threads, workers = min(threads, 2), max(workers, 2)
        count = max(count, min(-(-count // workers) * workers, length // _THINNEST_SHARE))
    else:
        count = max(count, threads * workers)

    @cache
    def peak(piece: int) -> int:
        seen = min(piece + 2 * access.halo, length)
        gathered = sum(array.nbytes for array in written) * unit // length if piece < unit else 0
        return int(_SLACK * job.stage.memory(job.scene, per_index * seen + shared, seen)) + gathered

    def option(piece: int, at_once: int) -> Division:
        thickness = max(piece, unit) if written else piece
        at_once = min(at_once, -(-length // thickness))
        return Division(length, thickness, piece, at_once, at_once * peak(piece))

    thick, crowds = range(-(-length // (unit * count)) * unit, 0, -unit), range(threads, 0, -1)
    thin = [piece for piece in (8, 4, 2, 1) if piece < unit]
    if (
        smallest := min((option(piece, 1) for piece in (unit, *thin[-1:])), key=lambda it: it.peak_bytes)
    ).peak_bytes > room:
        return smallest
    if access.threaded:
        order = list(product([*thick, *thin], crowds))
    else:  # a thin piece reads each chunk several times, which an idle core is worth only up to a point
        order = [(piece, at_once) for at_once in crowds for piece in (*thick, *thin[:1])] + list(product(thin, crowds))
    return next(division for choice in order if (division := option(*choice)).peak_bytes <= room)
