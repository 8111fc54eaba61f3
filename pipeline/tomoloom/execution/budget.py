"""Chooses how thick the blocks are and how many run at once, to stay within the memory."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from math import ceil, lcm

import xarray as xr

from tomoloom.base.errors import InputError
from tomoloom.base.memory import PROGRAM_BYTES, size_text
from tomoloom.base.threads import thread_count
from tomoloom.base.types import FLOAT_BYTES
from tomoloom.execution.job import Job
from tomoloom.execution.streaming import streaming_bytes
from tomoloom.plugin.spilling import Spilling
from tomoloom.plugin.stage import Blocks, Split
from tomoloom.store.chunks import chunks_for

_SLACK = 1.1  # blocks of unlike sizes leave gaps in the heap
# These three were set on the cases of benchmarks/stages.
_USUAL_BLOCK_BYTES = 64_000_000
_CACHED_BLOCK_BYTES = 12_000_000
_THINNEST_SHARE = 64  # of a threaded stage's work: thinner blocks lose more than sharing them gains
_HALOS_PER_BLOCK = 4  # a thinner block would spend over a third of its time on its halo
_THIN_PIECES = (8, 4, 2, 1)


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
    threads = threads or thread_count()
    for_reading = streaming_bytes(job.scene, threads)
    room = memory - PROGRAM_BYTES - for_reading
    if isinstance(job.stage.access(), Split):
        division = _into_blocks(job, outputs, room, threads, workers)
    else:
        division = _undivided(job, outputs, room)
    division = replace(division, peak_bytes=division.peak_bytes + for_reading)
    if PROGRAM_BYTES + division.peak_bytes > memory:
        needed = size_text(PROGRAM_BYTES + division.peak_bytes)
        raise InputError(
            f"it needs about {needed} of memory, but may use {size_text(memory)}: raise --memory, or bin or crop"
        )
    return division


def chunk_thickness(job: Job, outputs: list[xr.DataArray]) -> int:
    """What a block that is written is a multiple of: two writers of one chunk would lose data."""
    return _common_chunk(_written(job, outputs), job.split.dim)


def _written(job: Job, outputs: list[xr.DataArray]) -> list[xr.DataArray]:
    return _along(outputs, job.split.dim) if isinstance(job.split, Blocks) else []


def _along(arrays: list[xr.DataArray], dim: str) -> list[xr.DataArray]:
    return [array for array in arrays if dim in array.dims]


def _common_chunk(arrays: list[xr.DataArray], dim: str) -> int:
    return lcm(*(chunks_for(array)[array.dims.index(dim)] for array in arrays))


def _float_bytes(arrays: list[xr.DataArray]) -> int:
    return sum(FLOAT_BYTES * array.size for array in arrays)


def _undivided(job: Job, outputs: list[xr.DataArray], room: int) -> Division:
    in_memory = job.stage.memory(job.scene, _float_bytes([*job.arrays(), *outputs]), 0)
    if isinstance(job.stage, Spilling) and in_memory > room:
        least = min(job.stage.least_memory(job.scene), in_memory)
        return Division(peak_bytes=max(least, room), scratch_bytes=2 * in_memory)
    return Division(peak_bytes=in_memory)


def _into_blocks(job: Job, outputs: list[xr.DataArray], room: int, threads: int, workers: int) -> Division:
    """The first division that fits, or else the smallest."""
    split = job.split
    length = job.length(outputs)
    arrays = [*job.arrays(), *outputs]
    in_scene = list(job.scene.variables.values())
    cut = _along(arrays, split.dim)
    index_bytes = _float_bytes(cut or in_scene) // length + 1
    shared_bytes = _float_bytes([array for array in arrays if array.ndim < 3 and split.dim not in array.dims])
    written = _written(job, outputs)
    read = [array for array in cut or _along(in_scene, split.dim) if array.ndim > 1]
    chunk = _common_chunk(written or read, split.dim)

    @cache
    def peak(piece: int) -> int:
        seen = min(piece + 2 * split.halo, length)
        working = int(_SLACK * job.stage.memory(job.scene, index_bytes * seen + shared_bytes, seen))
        if piece >= chunk:
            return working
        return working + sum(array.nbytes for array in written) * chunk // length  # the pieces gather in a chunk

    def option(piece: int, at_once: int) -> Division:
        thickness = max(piece, chunk) if written else piece
        at_once = min(at_once, ceil(length / thickness))
        return Division(length, thickness, piece, at_once, at_once * peak(piece))

    thin = [piece for piece in _THIN_PIECES if piece < chunk]
    smallest = min((option(piece, 1) for piece in (chunk, *thin[-1:])), key=lambda division: division.peak_bytes)
    if smallest.peak_bytes > room:
        return smallest
    count = _block_count(split, length, index_bytes, threads, workers)
    thick = list(range(ceil(length / (chunk * count)) * chunk, 0, -chunk))
    options = (option(piece, at_once) for piece, at_once in _by_preference(split, thick, thin, threads))
    return next(division for division in options if division.peak_bytes <= room)


def _block_count(split: Split, length: int, index_bytes: int, threads: int, workers: int) -> int:
    """How many blocks there are when memory is no concern."""
    # Blocks that stay in the cache are fastest, unless each costs a halo or a part to combine.
    stays_in_cache = isinstance(split, Blocks) and not split.halo
    block_bytes = _CACHED_BLOCK_BYTES if stays_in_cache else _USUAL_BLOCK_BYTES
    thickness = split.size or max(block_bytes // index_bytes, _HALOS_PER_BLOCK * split.halo, 1)
    count = ceil(length / thickness)
    if not split.threaded:
        return max(count, threads * workers)
    workers = max(workers, 2)  # cut alike for one machine and for the smallest cluster, which then give the same bits
    evenly_shared = ceil(count / workers) * workers
    return max(count, min(evenly_shared, length // _THINNEST_SHARE))


def _by_preference(split: Split, thick: list[int], thin: list[int], threads: int) -> Iterator[tuple[int, int]]:
    """Pairs of a piece's thickness and the number of blocks that run at once."""
    if split.threaded:  # a second block only fills the pauses of the first, so thickness comes first
        yield from product([*thick, *thin], range(min(threads, 2), 0, -1))
        return
    # A thin piece reads each chunk several times, which an idle core is worth only up to a point.
    for at_once in range(threads, 0, -1):
        yield from ((piece, at_once) for piece in (*thick, *thin[:1]))
    yield from product(thin, range(threads, 0, -1))
