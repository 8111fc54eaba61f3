"""An experiment's `cluster:` block, and starting what it describes."""

import logging
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal, Self

import psutil
from pydantic import ConfigDict, Field, PositiveFloat, field_validator, model_validator

from tomoloom.engine.budget import PROGRAM_BYTES, SAFE_SHARE, parse_memory, size_text
from tomoloom.engine.params import Params, suggestion
from tomoloom.operators.base import InputError
from tomoloom.operators.threads import thread_count

# These go into a shell script unquoted.
Word = Annotated[str, Field(pattern=r"^\w[\w.,@:+-]*$")]
_PLAIN_PATH = r"[\w./@+-]+"
_NANNY_BYTES = 100_000_000  # the processes that restart a worker
_NO_DASHBOARD = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
_WORKER_OPTIONS = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
_WALLTIME = "04:00:00"
_ROLES = ("client", "scheduler", "worker")
_FOR_JOBS = ("memory", "queue", "account", "walltime", "interface", "wait_minutes")


class Cluster(Params):
    """Workers that are started for a run and stopped after it. They talk over TLS, with keys made for the run."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    kind: Literal["local", "slurm", "pbs", "sge"] = "local"
    """Processes on this machine, or jobs in this kind of queue."""
    workers: int = Field(2, ge=1, le=1024)
    """How many processes or jobs."""
    cores: int | None = Field(None, ge=1, le=4096)
    """Of each worker. Local ones share the machine's by default."""
    gpu: bool = False
    """Give each worker a GPU of its own."""
    memory: str | None = None
    """Of each job, such as 64GB. Local workers share --memory instead."""
    queue: Word | None = None
    """In SLURM, the partition."""
    account: Word | None = None
    """What the jobs are charged to."""
    walltime: str | None = None
    """Hours, minutes and seconds. By default that of the site's settings, or else 04:00:00."""
    interface: Word | None = None
    """The network between the nodes, such as ib0."""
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
        if self.kind == "local" and (given := [name for name in _FOR_JOBS if name in self.model_fields_set]):
            raise ValueError(f"`{given[0]}` is for jobs in a queue: give `kind` too, as slurm, pbs or sge")
        if self.kind != "local" and not (self.cores and self.memory):
            raise ValueError("jobs need `cores` and `memory`, as in {cores: 16, memory: 64GB}")
        return self

    def budget(self, memory: int) -> int:
        """What each process may use, out of a run's."""
        if self.kind != "local":
            return min(memory, int(SAFE_SHARE * parse_memory(self.memory)))
        each = (memory - PROGRAM_BYTES) // self.workers - _NANNY_BYTES
        if each <= PROGRAM_BYTES:
            least = size_text(PROGRAM_BYTES + self.workers * (PROGRAM_BYTES + _NANNY_BYTES))
            raise InputError(f"{self.workers} local workers need over {least} of memory: raise --memory, or use fewer")
        return each

    @contextmanager
    def started(self) -> Iterator[Any]:
        """A Dask cluster, whose workers are on their way."""
        with self._processes() if self.kind == "local" else self._jobs() as cluster:
            yield cluster

    @contextmanager
    def _processes(self) -> Iterator[Any]:
        """Commands, as in a queue: Dask's own local workers would run the user's script again as they start."""
        from distributed import LocalCluster

        with _keys(None) as (security, private), ExitStack() as held:
            options = {"scheduler_kwargs": _NO_DASHBOARD, "dashboard_address": "127.0.0.1:0", "host": "127.0.0.1"}
            cluster = held.enter_context(
                LocalCluster(n_workers=0, security=security, silence_logs=logging.CRITICAL, **options)
            )
            threads = self.cores or max(1, thread_count() // self.workers)
            command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address, *_WORKER_OPTIONS]
            command += ["--host", "127.0.0.1", "--nthreads", str(threads), "--memory-limit", "0"]
            command += ["--death-timeout", "30", "--local-directory", private]
            command += [f"--tls-{name}={Path(private, name)}" for name in ("ca-file", "cert", "key")]
            for device in self._devices():
                environment = {"CUDA_VISIBLE_DEVICES": device, "DASK_LOGGING__DISTRIBUTED": "critical"}
                held.callback(_stop, subprocess.Popen(command, env=os.environ | environment, start_new_session=True))
            yield cluster

    def _devices(self) -> list[str]:
        """Each local worker's GPU, or none: no two share one."""
        if not self.gpu:
            return [""] * self.workers
        from tomoloom.operators.backend import gpu_present

        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        count = _gpu_count() if gpu_present() else 0
        if count < self.workers:
            raise InputError(f"{self.workers} workers each want a GPU, but this machine has {count}")
        return (visible.split(",") if visible else list(map(str, range(count))))[: self.workers]

    @contextmanager
    def _jobs(self) -> Iterator[Any]:
        import dask_jobqueue

        kind = getattr(dask_jobqueue, f"{self.kind.upper()}Cluster")
        if not shutil.which(kind.job_cls.submit_command):
            raise InputError(f"`kind: {self.kind}` needs {kind.job_cls.submit_command}, which this machine lacks")
        if self.interface and self.interface not in (networks := psutil.net_if_addrs()):
            raise InputError(f"this machine has no interface {self.interface}. {suggestion(self.interface, networks)}")
        options = self._job_options()
        with _keys(options["shared_temp_directory"]) as (security, _), ExitStack() as held:
            cluster = held.enter_context(kind(security=security, silence_logs=logging.CRITICAL, **options))
            for number in range(self.workers):  # `cluster.scale` would only log a refusal, and wait on
                job = kind.job_cls(cluster.scheduler_address, name=f"job-{number}", **cluster.new_spec["options"])
                try:
                    cluster.sync(job.start)
                except RuntimeError as failure:
                    cause = str(failure).rpartition("stderr:")[2].strip()
                    raise InputError(f"the queue refused the job: {cause}") from None
                held.callback(cluster.sync, job.close)
            logging.getLogger("tomoloom").info(f"Waiting for the jobs, which log to {options['log_directory']}.")
            yield cluster

    def _job_options(self) -> dict[str, Any]:
        """Ours, on top of the site's own settings for dask-jobqueue."""
        from dask import config

        def site(name: str) -> Any:
            return config.get(f"jobqueue.{self.kind}.{name}", None)

        memory, folders = parse_memory(self.memory), {}
        for name in ("log_directory", "shared_temp_directory"):
            folders[name] = _job_folder(site(name), f"jobqueue.{self.kind}.{name.replace('_', '-')}")
        options = {
            **folders,
            **{name: getattr(self, name) for name in ("cores", "queue", "interface")},
            # Of the settings' files alone: dask-jobqueue's own default is half an hour.
            "walltime": self.walltime
            or config.get(f"jobqueue.{self.kind}.walltime", None, config.collect())
            or _WALLTIME,
            "project" if self.kind == "sge" else "account": self.account,
            "job_name": "tomoloom",
            "processes": 1,
            "memory": memory,
            "scheduler_options": {**(site("scheduler-options") or {}), **_NO_DASHBOARD},
            "worker_extra_args": [*(site("worker-extra-args") or []), *_WORKER_OPTIONS],
        }
        directives, megabytes = list(site("job-extra-directives") or []), -(-memory // 2**20)
        if self.kind == "slurm":
            directives += ["--gres=gpu:1"] * (self.gpu and not any("gpu" in line for line in directives))
        elif self.kind == "pbs":
            ours = f"select=1:ncpus={self.cores}:mem={megabytes}MB" + ":ngpus=1" * self.gpu
            options["resource_spec"] = site("resource-spec") or ours
        else:
            directives += [f"-pe smp {self.cores}"] * (not any(line.startswith("-pe") for line in directives))
            options["resource_spec"] = site("resource-spec") or f"mem_free={megabytes}M" + ",gpu=1" * self.gpu
        return options | {"job_extra_directives": directives}


def _job_folder(given: str | None, setting: str) -> str:
    folder = Path(os.path.expandvars(given or "~/.cache/tomoloom/jobs")).expanduser().absolute()
    if not re.fullmatch(_PLAIN_PATH, str(folder)):
        raise InputError(f"a job script cannot name {folder}: set Dask's {setting}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as failure:
        raise InputError(f"cannot write to {folder} ({failure.strerror}): set Dask's {setting}") from None
    return str(folder)


def _gpu_count() -> int:
    from ctypes import CDLL, byref, c_int

    cuda, count = CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1"), c_int()
    cuda.cuInit(0)
    cuda.cuDeviceGetCount(byref(count))
    return count.value


@contextmanager
def _keys(parent: str | None) -> Iterator[tuple[Any, str]]:
    """New TLS keys, and the private folder that they are in."""
    from distributed import Security

    made = Security.temporary().get_tls_config_for_role("worker")
    with TemporaryDirectory(prefix="tomoloom-", dir=parent, ignore_cleanup_errors=True) as folder:
        paths = {name: Path(folder, name.replace("_", "-")) for name in ("ca_file", "cert", "key")}
        for name, path in paths.items():
            path.write_text(made[name])
        roles = {f"tls_{role}_{name}": str(paths[name]) for role in _ROLES for name in ("cert", "key")}
        yield Security(require_encryption=True, tls_ca_file=str(paths["ca_file"]), **roles), folder


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """At once: a worker holds nothing that the store does not."""
    with suppress(psutil.NoSuchProcess):
        for member in [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()
