"""Chooses how thick the blocks are and how many run at once, to stay within the memory."""

import re
from dataclasses import dataclass
from math import lcm

import psutil
import xarray as xr

from tomoloom.engine.blocks import Job
from tomoloom.engine.chunks import chunks_for
from tomoloom.engine.stage import Blocks, Split
from tomoloom.operators.base import InputError
from tomoloom.operators.threads import thread_count

PROGRAM_BYTES = 400_000_000  # Python, the libraries, the compiler and the allocator's slack
_USUAL_BLOCK_BYTES = 64_000_000
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12, "ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}


@dataclass(frozen=True)
class Division:
    length: int
    thickness: int
    at_once: int
    peak_bytes: int


def parse_memory(memory: str | int | None) -> int:
    """Bytes, from a number or text such as 2GB; by default, 70% of the machine's."""
    if memory is None:
        return int(0.7 * psutil.virtual_memory().total)
    match = re.fullmatch(r"(\d+\.?\d*)\s*([kmgt]i?)?b?", str(memory).strip().lower())
    if not match:
        raise InputError(f"cannot read the memory size {memory!r}: write it like 2GB or 500MB")
    return int(float(match[1]) * _UNITS[match[2] or ""])


def size_text(count: float) -> str:
    unit = max((unit for unit in ("k", "m", "g", "t") if _UNITS[unit] <= count), key=_UNITS.__getitem__, default="")
    return f"{count / _UNITS[unit]:.3g} {unit.replace('k', 'K').upper()}B"


def divide(job: Job, outputs: list[xr.DataArray], memory: int) -> Division:
    """The thickest useful blocks that fit. Raises if even the thinnest, one at a time, do not."""
    access, arrays = job.stage.access(), [*job.arrays(), *outputs]
    if not isinstance(access, Split):
        options = [Division(1, 1, 1, job.stage.memory(job.scene, sum(4 * array.size for array in arrays), 0))]
    else:
        length = job.length(outputs)
        along = [array for array in arrays if access.dim in array.dims]
        per_index = sum(4 * array.size for array in along or job.scene.variables.values()) // length + 1
        shared = sum(4 * array.size for array in arrays if array.ndim < 3 and access.dim not in array.dims)
        # A block that is written owns whole chunks: two writers of one chunk would lose data.
        aligned = [array for array in (outputs if isinstance(access, Blocks) else along) if access.dim in array.dims]
        unit = lcm(*(chunks_for(array)[array.dims.index(access.dim)] for array in aligned))
        workers = min(thread_count(), 2) if access.threaded else thread_count()
        count = -(-length // (access.size or max(_USUAL_BLOCK_BYTES // per_index, 4 * access.halo, 1)))
        units = -(-length // (unit * max(count, 1 if access.threaded else workers)))

        def option(thickness: int, at_once: int) -> Division:
            at_once, seen = min(at_once, -(-length // thickness)), min(thickness + 2 * access.halo, length)
            peak = job.stage.memory(job.scene, per_index * seen + shared, seen)
            return Division(length, thickness, at_once, at_once * peak)

        thicknesses, crowds = range(units * unit, 0, -unit), range(workers, 0, -1)
        options = [option(thickness, at_once) for at_once in crowds for thickness in thicknesses]
        if access.threaded:
            options.sort(key=lambda division: -division.thickness)
    for division in options:
        if PROGRAM_BYTES + division.peak_bytes <= memory:
            return division
    least = size_text(PROGRAM_BYTES + options[-1].peak_bytes)
    raise InputError(
        f"it needs about {least} of memory, but may use {size_text(memory)}: raise --memory, or bin or crop"
    )
