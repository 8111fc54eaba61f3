"""An experiment's `cluster:` block."""

import re
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, PositiveFloat, field_validator, model_validator

from tomoloom.base.errors import InputError
from tomoloom.base.memory import PROGRAM_BYTES, SAFE_SHARE, parse_memory, size_text
from tomoloom.plugin.params import Params

Word = Annotated[str, Field(pattern=r"^\w[\w.,@:+-]*$")]
"""Text that is safe in a shell script without quotes."""
_NANNY_BYTES = 100_000_000  # a rough allowance for the processes by which Dask restarts a worker
_FOR_JOBS = ("memory", "queue", "account", "walltime", "interface", "wait_minutes")


class Cluster(Params):
    """Workers that are started for a run and stopped after it. They talk over TLS, with keys made for the run.

    The run starts as soon as one worker is there. A job that ends is not replaced. `queue`, `account`, `walltime` and
    `interface` override the site's settings of dask-jobqueue. For PBS and SGE, a `resource-spec` in those settings
    replaces tomoloom's own, and a `-pe` directive replaces SGE's `-pe smp`. Local workers and all status pages listen
    on loopback only.

    Each worker is checked before it gets any work. The run stops, naming the worker, if it lacks a plugin, cannot see
    the files, or has another version of Python, tomoloom, a plugin, numpy, scipy, numba, xarray or pydantic.

    A worker runs one task at a time, with all its threads, so a GPU never has two. Tasks hold paths and slices, never
    voxels. Stages that work in blocks send each block as a task. An iterative solve is spread over the workers, with
    its arrays on disk, if its views times its voxels exceed a billion. A smaller solve, or one that fits a worker with
    a GPU, is a single task. For a spread solve, the search for `weight: auto` runs on a few slices in the run's own
    process.

    When a worker dies, another takes its block, and a spread solve goes back to its checkpoint. If no worker is left,
    or Dask has paused them all for lack of memory, the run says so and waits. It waits for `wait_minutes` if its
    workers are jobs in a queue, and otherwise for a minute. It then stops with the cause, and resumes when you start it
    again.
    """

    model_config = ConfigDict(coerce_numbers_to_str=True)

    kind: Literal["local", "slurm", "pbs", "sge"] = "local"
    """Whether the workers are processes on this machine, or jobs in a queue of this kind."""
    workers: int = Field(2, ge=1, le=1024)
    """How many processes or jobs to start."""
    cores: int | None = Field(None, ge=1, le=4096)
    """The cores of each worker. By default, local workers share the machine's cores."""
    gpu: bool = False
    """Give each worker a GPU of its own. Without this, local workers use none."""
    memory: str | None = None
    """The memory of each job, such as 64GB. Local workers share --memory instead."""
    queue: Word | None = None
    """The queue to submit to, which SLURM calls a partition."""
    account: Word | None = None
    """The account that the jobs are charged to."""
    walltime: str | None = None
    """The time limit of each job, as HH:MM:SS. By default it is that of the site's settings, or else 04:00:00."""
    interface: Word | None = None
    """The network interface between the nodes, such as ib0."""
    wait_minutes: PositiveFloat = 120
    """How long to wait while no job is running."""

    @field_validator("memory")
    @classmethod
    def _enough(cls, memory: str | None) -> str | None:
        if memory and SAFE_SHARE * parse_memory(memory) <= PROGRAM_BYTES:
            raise ValueError(f"{size_text(parse_memory(memory))} is too little for a worker: write it like 64GB")
        return memory

    @field_validator("walltime")
    @classmethod
    def _in_hours(cls, walltime: str | None) -> str | None:
        if walltime and not re.fullmatch(r"\d+:[0-5]\d:[0-5]\d", walltime):
            raise ValueError(f'give hours, minutes and seconds, as in "36:00:00", not {walltime!r}')
        return walltime

    @model_validator(mode="after")
    def _complete(self) -> Self:
        for_jobs = [name for name in _FOR_JOBS if name in self.model_fields_set]
        if self.kind == "local" and for_jobs:
            raise ValueError(f"`{for_jobs[0]}` is for jobs in a queue: give `kind` too, as slurm, pbs or sge")
        if self.kind != "local" and not (self.cores and self.memory):
            raise ValueError("jobs need `cores` and `memory`, as in {cores: 16, memory: 64GB}")
        return self

    def budget(self, memory: int) -> int:
        """The bytes that each process may use, given those of the whole run."""
        if self.kind != "local":
            return min(memory, int(SAFE_SHARE * parse_memory(self.memory)))
        each = (memory - PROGRAM_BYTES) // self.workers - _NANNY_BYTES
        if each <= PROGRAM_BYTES:
            least = size_text(PROGRAM_BYTES + self.workers * (PROGRAM_BYTES + _NANNY_BYTES))
            raise InputError(f"{self.workers} local workers need over {least} of memory: raise --memory, or use fewer")
        return each
