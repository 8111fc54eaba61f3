"""Our ASTRA back end beside plain ASTRA. Without a GPU there is nothing to time."""

import numpy as np

import tomoloom
from peers import best_seconds
from projectors import geometry, pair_seconds
from tomoloom.execution.job import Job
from tomoloom.operators.backend import gpu_present
from tomoloom.testing import scene_of
from tomoloom_plugins.reconstruct.regularized import Tv
from tomoloom_plugins.simulate import objects, shapes


def rows():
    if not gpu_present():
        return
    for size, views in [(256, 360), (512, 720)]:
        yield from compare(size, views)
    yield from whole_tv(384, 120)


def compare(size, views):
    import astra

    from tomoloom.operators.analytic.reconstruction import fbp
    from tomoloom.operators.gpu import projection_geometry, volume_geometry

    operator = tomoloom.projector(geometry("cone", size, size, views), "astra")
    volume, scan = volume_geometry(operator.geometry.grid, 3), projection_geometry(operator.geometry, 3)
    image = np.random.default_rng(0).random(operator.image_shape, np.float32)
    data = operator(image)
    ids = (astra.data3d.link("-vol", volume, image), astra.data3d.link("-sino", scan, data.swapaxes(0, 1).copy()))

    def plain(*names):
        for name in names:
            image_key = "VolumeDataId" if name == "FP3D_CUDA" else "ReconstructionDataId"
            astra.algorithm.run(astra.algorithm.create({"type": name, image_key: ids[0], "ProjectionDataId": ids[1]}))

    peer = best_seconds(lambda: plain("FP3D_CUDA", "BP3D_CUDA"))
    yield f"GPU cone pair, {size}³, {views} views", pair_seconds(operator), "plain ASTRA", peer
    resident = operator.to_device(image)
    ours = best_seconds(lambda: operator.adjoint(operator(resident)).sum().item())
    yield f"GPU cone pair on CuPy arrays, {size}³, {views} views", ours, "plain ASTRA, host arrays", peer
    ours = best_seconds(lambda: fbp(data, operator.geometry, backend="astra"))
    yield f"GPU FDK, {size}³, {views} views", ours, "plain ASTRA", best_seconds(lambda: plain("FDK_CUDA"))
    astra.clear()


def whole_tv(size, views):
    built = tomoloom.projector(geometry("cone", size, size, views), "cpu").geometry
    data = shapes.line_integrals(
        shapes.scaled(objects.shepp_logan(), 0.9 * built.grid.corners[-1, 0], 20 / size), built
    )
    scene = scene_of(
        data=data + 0.01 * np.random.default_rng(0).standard_normal(data.shape, np.float32), geometry=built
    )
    stage = Tv(weight=0.3, iterations=20, tolerance=0)
    ours, peer = (best_seconds(Job(stage, scene, backend=name).whole, 1) for name in ("astra", "cpu"))
    yield f"GPU `tv`, 20 iterations, cone, {size}³, {views} views", ours, "Our CPU kernels", peer
