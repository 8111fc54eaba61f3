"""A model of a 2,048-cubed cone scan on 32 nodes: `TOMOLOOM_THREADS=1 python benchmarks/cluster_model.py`.

Costs are measured here on one core. The real scan's tiles say how much of each there is. The nodes are assumed.
"""

import time
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

from peers import best_seconds
from projectors import geometry
from tomoloom.arrays.disk import Disk
from tomoloom.arrays.plane_files import PlaneFiles
from tomoloom.cluster.connecting import connect
from tomoloom.operators import fbp
from tomoloom.operators.backend import projector_for
from tomoloom.operators.tiled import TiledProjector
from tomoloom.plugin.geometry_spec import GeometrySpec
from tomoloom.solvers.driver import State
from tomoloom.solvers.least_squares import LeastSquares
from tomoloom.solvers.potentials import Huber
from tomoloom.solvers.primal_dual import pdhg
from tomoloom.solvers.priors import Constraint, Penalty
from tomoloom.solvers.problem import Problem
from tomoloom.solvers.transforms import Gradient
from trials import dask_cluster

SIZE, NODES, CORES, NODE_BYTES = 2048, 32, 32, 128e9
SHARED_BYTES_PER_S = (10e9, 50e9)  # of the file system, for all nodes together
ON_CPU = partial(projector_for, backend="cpu")


def cone(size, views):
    distances = {"source_to_axis_mm": 1.5 * size, "source_to_detector_mm": 3 * size}
    return GeometrySpec(**geometry("cone", size, size, views) | distances).build()


def kernel_seconds():
    """Per voxel and view in a slab as thick as a node's. FDK's is at half the size, where it costs more."""
    slab, _ = cone(384, 64).slab(slice(300, 300 + SIZE // NODES))
    image, data, H = np.ones(slab.grid.shape, np.float32), np.ones(slab.shape, np.float32), ON_CPU(slab)
    works = {"forward": lambda: H(image), "adjoint": lambda: H.adjoint(data)}
    costs = {name: best_seconds(work, 2) / (image.size * len(data)) for name, work in works.items()}
    slab, _ = cone(SIZE // 2, SIZE // 2).slab(slice(800, 800 + SIZE // NODES))
    data = np.ones(slab.shape, np.float32)
    seconds = best_seconds(lambda: fbp(data, slab, backend="cpu"), 1)
    return costs | {"FDK": seconds / (np.prod(slab.grid.shape) * len(data))}


def rest_of_an_iteration(folder, size=160):
    """Beside the projections: seconds and bytes for each voxel, and rounds of tasks. There are as many data."""
    sent, moved, extents = [], [], PlaneFiles.extents

    def counted_extents(*arguments):
        for extent in extents(*arguments):
            moved.append(extent.values.nbytes)
            yield extent

    def send(tasks):
        start, before = time.perf_counter(), sum(moved)
        results = [task() for task in tasks]
        sent.append((tasks[0].func.__name__ == "_fill", time.perf_counter() - start, sum(moved) - before))
        return results

    H = TiledProjector(cone(size, size), ON_CPU, Disk(folder, 10**9, send=send))
    ones = H.to_device(np.ones(H.data_shape, np.float32))
    prior = Penalty(Huber(0.03), Gradient.on(H.image_shape), 0.1, isotropic=True)
    solver = pdhg(Problem(H, LeastSquares(ones, ones), (prior,), Constraint(0.0), (size, size)), State(0 * ones))
    next(solver), sent.clear()
    with patch.object(PlaneFiles, "extents", counted_extents):
        next(solver)
    seconds, count = np.sum([costs for is_projection, *costs in sent if not is_projection], axis=0) / size**3
    return seconds, count, len(sent)


def task_seconds(folder, H):
    """To send a task that holds the scan's geometry, and get its answer."""
    with dask_cluster(folder, 2) as client, connect(client.scheduler.address, None, folder) as workers:
        return best_seconds(lambda: workers([partial(bool, H)] * 64), 2) / 64


def model(folder):
    H = TiledProjector(scan := cone(SIZE, SIZE), ON_CPU, Disk(folder, int(0.7 * NODE_BYTES), NODES))
    cost, (rest, rest_bytes, rounds), task = kernel_seconds(), rest_of_an_iteration(folder), task_seconds(folder, H)
    print(*(f"{name}: {seconds * 1e9:.2f} ns" for name, seconds in {**cost, "the rest": rest}.items()), sep="; ")
    print(f"the rest moves {rest_bytes:.0f} bytes a voxel; {rounds} rounds; a task takes {task * 1e3:.1f} ms")

    plane, voxels = SIZE**2, SIZE**3
    rows = [scan.slab(slab)[0].rows for slab in H.slabs]
    tiles = [
        (views.stop - views.start, len(H._seen_by(scan.views(views).window(band))))
        for views, band in product(H.tiles, H.bands)
    ]
    slab_work, windows = H.thickness * voxels, 4 * (sum(rows) * plane + voxels)
    works = {
        "FDK": (cost["FDK"] * slab_work, windows, 1),
        "One iteration of `tv`": (
            cost["forward"] * max(views * slices for views, slices in tiles) * plane * -(-len(tiles) // NODES)
            + cost["adjoint"] * slab_work
            + rest * voxels / NODES,
            windows + 4 * (sum(slices for _, slices in tiles) * plane + voxels) + rest_bytes * voxels,
            rounds,
        ),
    }
    print(
        "| Work | Computing | Tasks | Read and written |", *(f"At {rate / 1e9:g} GB/s |" for rate in SHARED_BYTES_PER_S)
    )
    for name, (core_seconds, count, waves) in works.items():
        computing, sending = core_seconds / CORES, waves * NODES * task
        totals = (f"{computing + sending + count / rate:.0f} s |" for rate in SHARED_BYTES_PER_S)
        print(f"| {name} | {computing:.1f} s | {sending:.1f} s | {count / 1e9:,.0f} GB |", *totals)


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        model(Path(temporary))
