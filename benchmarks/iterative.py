"""`tv` beside svmbir, and the cost of one of its iterations beside that of its projections."""

import os
import time
import tracemalloc
from tempfile import TemporaryDirectory

import numpy as np

import tomoloom
from peers import best_seconds
from projectors import geometry, pair_seconds
from scans import micro_ct, psnr, scanned
from tomoloom.base.threads import thread_count
from tomoloom.execution.job import Job
from tomoloom.testing import apply, scene_of
from tomoloom_plugins.reconstruct.regularized import Tv
from tomoloom_plugins.simulate import objects, shapes


def rows():
    if "TOMOLOOM_DATA" in os.environ:
        yield from beside_svmbir("bone")
        yield from beside_svmbir("cement")
    yield from iteration_cost("cone", 90)
    yield from iteration_cost("parallel", 256)


def beside_svmbir(name):
    import svmbir

    scene = scanned(micro_ct(name, 32, 200, first=90), views=50, photons=1e4)
    data, angles = scene["data"].values, scene["geometry"].angles
    with TemporaryDirectory() as cache:
        for _ in range(2):  # the first call computes and stores svmbir's system matrix
            start = time.perf_counter()
            image = svmbir.recon(
                data, -angles - np.pi / 2, num_threads=thread_count(), svmbir_lib_path=cache, verbose=0
            )
            peer = time.perf_counter() - start
    turned = (np.rot90(image[:, ::flip], turns, (1, 2)) for flip in (1, -1) for turns in range(4))
    label = f"svmbir's defaults ({max(psnr(each, scene) for each in turned):.1f} dB)"
    result = apply(Tv(), scene)
    for kind, stage in (("no parameters", Tv()), ("weight given", Tv(weight=result["weight"].value))):
        work = f"`tv`, {kind}, {name}, 32 x 200², 50 views ({psnr(result['image'], scene):.1f} dB)"
        yield work, best_seconds(lambda stage=stage: apply(stage, scene), 2), label, peer


def iteration_cost(beam, views):
    operator = tomoloom.projector(geometry(beam, 256, 256, views), "cpu")
    data = shapes.line_integrals(
        shapes.scaled(objects.shepp_logan(), operator.geometry.grid.corners[-1, 0], 0.01), operator.geometry
    )
    scene, ticks = scene_of(data=data, geometry=operator.geometry), []
    stage = Tv(weight=0.1, iterations=8, tolerance=0)
    Job(stage, scene, progress=lambda *_: ticks.append(time.perf_counter())).whole()
    tracemalloc.start()
    Job(stage, scene).whole()
    peak = data.nbytes + tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    volumes = (peak - 4 * data.nbytes) / (4 * 256**3)
    work = f"One `tv` iteration, {beam}, 256³, {views} views (peak: {volumes:.1f} volumes + 4 x data)"
    yield work, float(np.median(np.diff(ticks))), "Our projector pair", pair_seconds(operator)
