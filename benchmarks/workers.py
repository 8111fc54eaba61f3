"""Two one-thread Dask workers beside one: `python benchmarks/workers.py`. Run nothing else meanwhile."""

from pathlib import Path
from tempfile import TemporaryDirectory

from trials import dask_cluster, difference, run, scan

TRIALS = {"FDK": (512, 192, "fbp"), "`tv`, 3 iterations": (256, 288, {"tv": {"weight": 0.1, "iterations": 3}})}


def on_workers(folder, reads, count):
    """Each trial's run. The workers have loaded the kernels before."""
    (place := folder / f"cluster-{count}").mkdir()
    with dask_cluster(place, count) as client:
        on_cluster = "--scheduler", client.scheduler.address
        warm = [scan(folder / "small", "cone", 96, 32, slices=256), "fbp", {"tv": {"weight": 0.1, "iterations": 1}}]
        run(place / "warm", warm, "--memory", "470MB", *on_cluster)
        for name, (size, _, step) in TRIALS.items():
            yield name, run(place / str(size), [reads[name], step], *on_cluster)


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        reads = {name: scan(folder / str(size), "cone", size, views) for name, (size, views, _) in TRIALS.items()}
        one, two = (dict(on_workers(folder, reads, count)) for count in (1, 2))
        print("| Work | One worker | Two | Times as fast | With the command's start | Difference |")
        print("|---|--:|--:|--:|--:|--:|")
        for name, (size, views, step) in TRIALS.items():
            slow, fast = (runs[name].seconds(step if step == "fbp" else "tv") for runs in (one, two))
            ratios = f"{slow / fast:.2f} | {one[name].wall_seconds / two[name].wall_seconds:.2f}"
            apart = difference(one[name], two[name])
            print(f"| {name}, {size}³, {views} views | {slow:.1f} s | {fast:.1f} s | {ratios} | {apart:g} |")
