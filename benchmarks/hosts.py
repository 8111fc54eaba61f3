"""A cluster of three hosts, one of which is cut off in mid-run: `python benchmarks/hosts.py [TRIAL]...`.

It needs Linux, iproute2 and the right to make namespaces. The script moves into a network namespace of its own, with
a bridge, the scheduler and the run. Each host is a further namespace with one worker. None of them has a name or a
route to the machine's own network, so they vanish with their processes. All share the machine's disk.
"""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from distributed import Client

from faults import bits
from trials import command, kill_all, run, scan, wait_for

HOSTS = 3
SUBNET = "192.0.2"  # set aside for examples by RFC 5737
HEAD = f"{SUBNET}.1"
INSIDE = "--inside"
NO_DASHBOARD = "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
MEMORY = "--memory", "432MB"  # `tv` then works on disk, and so on all workers
LONGEST_RUN_S = 600
TRIALS = {  # the step during which a host is cut off, and the seconds until it is back
    "blocks": ("fbp", None),
    "solve": ("tv", None),
    "return": ("tv", 10),
}


def ip(arguments, within=()):
    subprocess.run([*within, "ip", *arguments.split()], check=True)


@dataclass(frozen=True)
class Host:
    link: str
    """The bridge's end of its cable."""
    address: str
    within: tuple[str, ...]
    """What goes before a command that is to run on it."""

    def plug(self, state):
        """Neither side is told: packets are simply lost."""
        ip(f"link set {self.link} {'master bridge0' if state else 'nomaster'}")


def started(held, *arguments, **options):
    process = subprocess.Popen(arguments, **options)
    held.callback(kill_all, process)
    return process


def new_host(held, number):
    holder = started(held, "unshare", "--net", "sleep", "infinity")
    wait_for(lambda: Path(f"/proc/{holder.pid}/ns/net").readlink() != Path("/proc/self/ns/net").readlink())
    host = Host(f"host{number}", f"{SUBNET}.{10 + number}", ("nsenter", "--target", str(holder.pid), "--net"))
    ip(f"link add {host.link} up type veth peer name eth0 netns {holder.pid}")
    host.plug(True)
    for setting in ("link set lo up", f"address add {host.address}/24 dev eth0", "link set eth0 up"):
        ip(setting, host.within)
    return host


@contextmanager
def cluster(folder, hosts):
    """Gives a client. Dask keeps its default settings, and so its own times for giving a worker up."""
    folder.mkdir()
    file = folder / "scheduler.json"
    dask = sys.executable, "-m", "dask"
    with ExitStack() as held:
        options = {"cwd": folder, "stderr": held.enter_context((folder / "log").open("w"))}
        scheduler = "scheduler", "--host", HEAD, "--port", "0", "--scheduler-file", file
        started(held, *dask, *scheduler, *NO_DASHBOARD, **options)
        address = json.loads(wait_for(lambda: file.exists() and file.read_text()))["address"]
        for host in hosts:
            worker = "worker", address, "--host", host.address, "--nthreads", "1", "--local-directory", folder
            started(held, *host.within, *dask, *worker, *NO_DASHBOARD, **options)
        client = held.enter_context(Client(address, set_as_default=False))
        client.wait_for_workers(len(hosts), 180)
        yield client


def busy_host(client, hosts):
    busy = [worker for worker, tasks in client.processing().items() if tasks]
    return next((host for host in hosts for worker in busy if f"//{host.address}:" in worker), None)


def cut_off(out, steps, client, hosts, stage, return_s):
    """Runs the steps, and cuts off a host that has a task of the stage. Gives the seconds from then to the end."""
    with ExitStack() as held:
        arguments = command(out, steps, "--scheduler", client.scheduler.address, *MEMORY)
        process = started(held, *arguments, stdout=subprocess.DEVNULL)
        wait_for(lambda: any(out.glob(f"store/{stage}-*")), LONGEST_RUN_S)
        host = wait_for(lambda: busy_host(client, hosts))
        host.plug(False)
        cut = time.perf_counter()
        assert not any(out.glob(f"store/{stage}-*.json")), "the step was over before the cut"
        if return_s:
            time.sleep(return_s)
            host.plug(True)
        assert process.wait(LONGEST_RUN_S) == 0, "the run did not outlive the cut"
        return time.perf_counter() - cut


def main(folder, names):
    with ExitStack() as held:
        for setting in ("link set lo up", "link add bridge0 up type bridge", f"address add {HEAD}/24 dev bridge0"):
            ip(setting)
        hosts = [new_host(held, number) for number in range(HOSTS)]
        tv = {"tv": {"weight": 0.1, "iterations": 4}}
        steps = [scan(folder, "cone", 56, 32, slices=256), "fbp", tv, "threshold"]
        expected = None
        for name in names:
            with cluster(folder / f"cluster-{name}", hosts) as client:
                if expected is None:
                    whole = run(folder / "whole", steps, "--scheduler", client.scheduler.address, *MEMORY)
                    expected = bits(whole.out)
                    print(f"with all hosts: {whole.wall_seconds:.0f} s", flush=True)
                seconds = cut_off(folder / name, steps, client, hosts, *TRIALS[name])
                assert bits(folder / name) == expected, f"{name}: other bits"
                left = len(client.scheduler_info(n_workers=-1)["workers"])
                print(f"{name}: same bits, {seconds:.0f} s after the cut, with {left} workers left", flush=True)
            for host in hosts:
                host.plug(True)


if __name__ == "__main__":
    if INSIDE not in sys.argv:
        os.execvp("unshare", ["unshare", "--map-root-user", "--net", sys.executable, *sys.argv, INSIDE])
    links = json.loads(subprocess.check_output(["ip", "--json", "link"]))
    assert not any("UP" in link["flags"] for link in links), "this is no new network namespace"
    with TemporaryDirectory() as temporary:
        main(Path(temporary), [name for name in sys.argv[1:] if name != INSIDE] or TRIALS)
