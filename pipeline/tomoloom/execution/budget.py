"""Chooses how thick the blocks are and how many run at once, to stay within the memory."""

from dataclasses import dataclass
from functools import cache
from itertools import product
from math import lcm

import xarray as xr

from tomoloom.base.errors import InputError
from tomoloom.base.memory import PROGRAM_BYTES, size_text
from tomoloom.base.threads import thread_count
from tomoloom.execution.blocks import Job
from tomoloom.plugin.spilling import Spilling
from tomoloom.plugin.stage import Blocks, Split
from tomoloom.store.chunks import chunks_for

_SLACK = 1.1  # blocks of unlike sizes leave gaps in the heap
_USUAL_BLOCK_BYTES, _CACHED_BLOCK_BYTES = 64_000_000, 12_000_000
_THINNEST_SHARE = 64  # of a threaded stage's work: thinner blocks lose more than sharing them gains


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
