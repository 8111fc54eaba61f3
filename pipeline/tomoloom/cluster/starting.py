"""Starts the workers that a `cluster:` block describes."""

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
from typing import Any

import psutil

from tomoloom.base.errors import InputError
from tomoloom.base.memory import parse_memory
from tomoloom.base.text import suggestion
from tomoloom.base.threads import thread_count
from tomoloom.experiment.cluster_spec import Cluster

_PLAIN_PATH = r"[\w./@+-]+"
_NO_DASHBOARD = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
_WORKER_OPTIONS = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
_WALLTIME = "04:00:00"
_ROLES = ("client", "scheduler", "worker")


@contextmanager
def started(spec: Cluster) -> Iterator[Any]:
    """A Dask cluster, whose workers are on their way."""
    with _processes(spec) if spec.kind == "local" else _jobs(spec) as cluster:
        yield cluster


@contextmanager
def _processes(spec: Cluster) -> Iterator[Any]:
    """Commands, as in a queue: Dask's own local workers would run the user's script again as they start."""
    from distributed import LocalCluster

    with _keys(None) as (security, private), ExitStack() as held:
        options = {"scheduler_kwargs": _NO_DASHBOARD, "dashboard_address": "127.0.0.1:0", "host": "127.0.0.1"}
        cluster = held.enter_context(
            LocalCluster(n_workers=0, security=security, silence_logs=logging.CRITICAL, **options)
        )
        threads = spec.cores or max(1, thread_count() // spec.workers)
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address, *_WORKER_OPTIONS]
        command += ["--host", "127.0.0.1", "--nthreads", str(threads), "--memory-limit", "0"]
        command += ["--death-timeout", "30", "--local-directory", private]
        command += [f"--tls-{name}={Path(private, name)}" for name in ("ca-file", "cert", "key")]
        for device in _devices(spec):
            environment = {"CUDA_VISIBLE_DEVICES": device, "DASK_LOGGING__DISTRIBUTED": "critical"}
            held.callback(_stop, subprocess.Popen(command, env=os.environ | environment, start_new_session=True))
        yield cluster


def _devices(spec: Cluster) -> list[str]:
    """Each local worker's GPU, or none: no two share one."""
    if not spec.gpu:
        return [""] * spec.workers
    from tomoloom.operators.backend import gpu_present

    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    count = _gpu_count() if gpu_present() else 0
    if count < spec.workers:
        raise InputError(f"{spec.workers} workers each want a GPU, but this machine has {count}")
    return (visible.split(",") if visible else list(map(str, range(count))))[: spec.workers]


@contextmanager
def _jobs(spec: Cluster) -> Iterator[Any]:
    import dask_jobqueue

    kind = getattr(dask_jobqueue, f"{spec.kind.upper()}Cluster")
    if not shutil.which(kind.job_cls.submit_command):
        raise InputError(f"`kind: {spec.kind}` needs {kind.job_cls.submit_command}, which this machine lacks")
    if spec.interface and spec.interface not in (networks := psutil.net_if_addrs()):
        raise InputError(f"this machine has no interface {spec.interface}. {suggestion(spec.interface, networks)}")
    options = _job_options(spec)
    with _keys(options["shared_temp_directory"]) as (security, _), ExitStack() as held:
        cluster = held.enter_context(kind(security=security, silence_logs=logging.CRITICAL, **options))
        for number in range(spec.workers):  # `cluster.scale` would only log a refusal, and wait on
            job = kind.job_cls(cluster.scheduler_address, name=f"job-{number}", **cluster.new_spec["options"])
            try:
                cluster.sync(job.start)
            except RuntimeError as failure:
                cause = str(failure).rpartition("stderr:")[2].strip()
                raise InputError(f"the queue refused the job: {cause}") from None
            held.callback(cluster.sync, job.close)
        logging.getLogger("tomoloom").info(f"Waiting for the jobs, which log to {options['log_directory']}.")
        yield cluster


def _job_options(spec: Cluster) -> dict[str, Any]:
    """Ours, on top of the site's own settings for dask-jobqueue."""
    from dask import config

    def site(name: str) -> Any:
        return config.get(f"jobqueue.{spec.kind}.{name}", None)

    memory, folders = parse_memory(spec.memory), {}
    for name in ("log_directory", "shared_temp_directory"):
        folders[name] = _job_folder(site(name), f"jobqueue.{spec.kind}.{name.replace('_', '-')}")
    options = {
        **folders,
        **{name: getattr(spec, name) for name in ("cores", "queue", "interface")},
        # Of the settings' files alone: dask-jobqueue's own default is half an hour.
        "walltime": spec.walltime or config.get(f"jobqueue.{spec.kind}.walltime", None, config.collect()) or _WALLTIME,
        "project" if spec.kind == "sge" else "account": spec.account,
        "job_name": "tomoloom",
        "processes": 1,
        "memory": memory,
        "scheduler_options": {**(site("scheduler-options") or {}), **_NO_DASHBOARD},
        "worker_extra_args": [*(site("worker-extra-args") or []), *_WORKER_OPTIONS],
    }
    directives, megabytes = list(site("job-extra-directives") or []), -(-memory // 2**20)
    if spec.kind == "slurm":
        directives += ["--gres=gpu:1"] * (spec.gpu and not any("gpu" in line for line in directives))
    elif spec.kind == "pbs":
        ours = f"select=1:ncpus={spec.cores}:mem={megabytes}MB" + ":ngpus=1" * spec.gpu
        options["resource_spec"] = site("resource-spec") or ours
    else:
        directives += [f"-pe smp {spec.cores}"] * (not any(line.startswith("-pe") for line in directives))
        options["resource_spec"] = site("resource-spec") or f"mem_free={megabytes}M" + ",gpu=1" * spec.gpu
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
