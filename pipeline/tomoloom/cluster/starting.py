"""Starts the workers that a `cluster:` block describes."""

import logging
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from ctypes import CDLL, byref, c_int
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil
from dask import config
from distributed import LocalCluster, Security
from distributed.utils import silence_logging_cmgr

from tomoloom.base.arithmetic import ceil_div
from tomoloom.base.errors import InputError
from tomoloom.base.memory import parse_memory
from tomoloom.base.text import suggestion
from tomoloom.base.threads import thread_count
from tomoloom.experiment.cluster_spec import Cluster
from tomoloom.operators.backend import gpu_present

_PLAIN_PATH = r"[\w./@+-]+"  # safe in a shell script without quotes
_LOOPBACK = "127.0.0.1"
_ANY_LOCAL_PORT = f"{_LOOPBACK}:0"
# Even without its dashboard, each process serves a status page, by default to the whole network.
_NO_DASHBOARD = {"dashboard": False, "dashboard_address": _ANY_LOCAL_PORT}
_WORKER_OPTIONS = ["--no-dashboard", "--dashboard-address", _ANY_LOCAL_PORT]
_WALLTIME = "04:00:00"  # a plain choice
_ORPHAN_TIMEOUT_S = 30  # after which a local worker without a scheduler ends; a plain choice
_ROLES = ("client", "scheduler", "worker")


@contextmanager
def started(spec: Cluster) -> Iterator[Any]:
    """A Dask cluster, whose workers are on their way."""
    start = _processes if spec.kind == "local" else _jobs
    # A cluster's own `silence_logs` ends before its last connections have closed.
    with silence_logging_cmgr(logging.CRITICAL), start(spec) as cluster:
        yield cluster


@contextmanager
def _processes(spec: Cluster) -> Iterator[Any]:
    """Workers start as commands, as in a queue. Dask's own local workers would run the user's script again."""
    with _keys(None) as (security, private_folder), ExitStack() as held:
        cluster = LocalCluster(
            n_workers=0,
            host=_LOOPBACK,
            security=security,
            silence_logs=False,
            dashboard_address=_ANY_LOCAL_PORT,
            scheduler_kwargs=_NO_DASHBOARD,
        )
        held.enter_context(cluster)
        command = _worker_command(spec, cluster.scheduler_address, private_folder)
        for device in _devices(spec):
            environment = os.environ | {"CUDA_VISIBLE_DEVICES": device, "DASK_LOGGING__DISTRIBUTED": "critical"}
            worker = subprocess.Popen(command, env=environment, start_new_session=True)
            held.callback(_stop, worker)
        yield cluster


def _worker_command(spec: Cluster, scheduler: str, private_folder: Path) -> list[str]:
    options = {
        "host": _LOOPBACK,
        "nthreads": spec.cores or max(1, thread_count() // spec.workers),
        "memory-limit": 0,  # the run's own budget holds instead
        "death-timeout": _ORPHAN_TIMEOUT_S,
        "local-directory": private_folder,
        "tls-ca-file": private_folder / "ca_file",
        "tls-cert": private_folder / "cert",
        "tls-key": private_folder / "key",
    }
    flags = [f"--{name}={value}" for name, value in options.items()]
    return [sys.executable, "-m", "distributed.cli.dask_worker", scheduler, *_WORKER_OPTIONS, *flags]


def _devices(spec: Cluster) -> list[str]:
    """Each local worker's GPU, or none. No two share one."""
    if not spec.gpu:
        return [""] * spec.workers
    count = _gpu_count() if gpu_present() else 0
    if count < spec.workers:
        raise InputError(f"{spec.workers} workers each want a GPU, but this machine has {count}")
    if visible := os.environ.get("CUDA_VISIBLE_DEVICES"):
        return visible.split(",")[: spec.workers]
    return [str(number) for number in range(spec.workers)]


@contextmanager
def _jobs(spec: Cluster) -> Iterator[Any]:
    import dask_jobqueue

    kind = getattr(dask_jobqueue, f"{spec.kind.upper()}Cluster")
    if not shutil.which(kind.job_cls.submit_command):
        raise InputError(f"`kind: {spec.kind}` needs {kind.job_cls.submit_command}, which this machine lacks")
    networks = psutil.net_if_addrs()
    if spec.interface and spec.interface not in networks:
        raise InputError(f"this machine has no interface {spec.interface}. {suggestion(spec.interface, networks)}")
    options = _job_options(spec)
    with _keys(options["shared_temp_directory"]) as (security, _), ExitStack() as held:
        cluster = held.enter_context(kind(security=security, silence_logs=False, **options))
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
    # Only the settings' files count here, because dask-jobqueue's own default is half an hour.
    site_walltime = config.get(f"jobqueue.{spec.kind}.walltime", None, config.collect())
    account_option = "project" if spec.kind == "sge" else "account"
    return {
        "job_name": "tomoloom",
        "processes": 1,
        "cores": spec.cores,
        "memory": parse_memory(spec.memory),
        "queue": spec.queue,
        "interface": spec.interface,
        account_option: spec.account,
        "walltime": spec.walltime or site_walltime or _WALLTIME,
        "log_directory": _job_folder(spec, "log-directory"),
        "shared_temp_directory": _job_folder(spec, "shared-temp-directory"),
        "scheduler_options": {**(_site_setting(spec, "scheduler-options") or {}), **_NO_DASHBOARD},
        "worker_extra_args": [*(_site_setting(spec, "worker-extra-args") or []), *_WORKER_OPTIONS],
        **_resource_options(spec),
    }


def _resource_options(spec: Cluster) -> dict[str, Any]:
    """Each kind of queue has its own way to ask for cores, memory and a GPU."""
    directives = list(_site_setting(spec, "job-extra-directives") or [])
    if spec.kind == "slurm":
        if spec.gpu and not any("gpu" in line for line in directives):
            directives.append("--gres=gpu:1")
        return {"job_extra_directives": directives}

    mebibytes = ceil_div(parse_memory(spec.memory), 2**20)
    if spec.kind == "pbs":
        resources = f"select=1:ncpus={spec.cores}:mem={mebibytes}MB"
        if spec.gpu:
            resources += ":ngpus=1"
    else:
        resources = f"mem_free={mebibytes}M"
        if spec.gpu:
            resources += ",gpu=1"
        if not any(line.startswith("-pe") for line in directives):
            directives.append(f"-pe smp {spec.cores}")
    return {"job_extra_directives": directives, "resource_spec": _site_setting(spec, "resource-spec") or resources}


def _site_setting(spec: Cluster, name: str) -> Any:
    return config.get(f"jobqueue.{spec.kind}.{name}", None)


def _job_folder(spec: Cluster, setting: str) -> str:
    given = _site_setting(spec, setting) or "~/.cache/tomoloom/jobs"
    folder = Path(os.path.expandvars(given)).expanduser().absolute()
    advice = f"set Dask's jobqueue.{spec.kind}.{setting}"
    if not re.fullmatch(_PLAIN_PATH, str(folder)):
        raise InputError(f"a job script cannot name {folder}: {advice}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as failure:
        raise InputError(f"cannot write to {folder} ({failure.strerror}): {advice}") from None
    return str(folder)


def _gpu_count() -> int:
    cuda = CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    count = c_int()
    cuda.cuInit(0)
    cuda.cuDeviceGetCount(byref(count))
    return count.value


@contextmanager
def _keys(parent: str | None) -> Iterator[tuple[Security, Path]]:
    """New TLS keys, and the private folder that they are in."""
    made = Security.temporary().get_tls_config_for_role("worker")
    with TemporaryDirectory(prefix="tomoloom-", dir=parent, ignore_cleanup_errors=True) as temporary:
        folder = Path(temporary)
        for name in ("ca_file", "cert", "key"):
            (folder / name).write_text(made[name])
        files = {f"tls_{role}_{name}": str(folder / name) for role in _ROLES for name in ("cert", "key")}
        yield Security(require_encryption=True, tls_ca_file=str(folder / "ca_file"), **files), folder


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """At once, since a worker holds nothing that the store does not."""
    with suppress(psutil.NoSuchProcess):
        leader = psutil.Process(process.pid)
        for member in [leader, *leader.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()
