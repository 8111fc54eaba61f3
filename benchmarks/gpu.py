"""Our ASTRA back end beside plain ASTRA. Without a GPU there is nothing to time."""

import numpy as np

import tomoloom
from peers import best_seconds
from projectors import geometry, pair_seconds
from tomoloom.operators.backend import gpu_present


def rows():
    if not gpu_present():
        return
    for size, views in [(256, 360), (512, 720)]:
        yield from compare(size, views)


def compare(size, views):
    import astra

    from tomoloom.operators.analytic import fbp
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
    ours = best_seconds(lambda: fbp(data, operator.geometry, backend="astra"))
    yield f"GPU FDK, {size}³, {views} views", ours, "plain ASTRA", best_seconds(lambda: plain("FDK_CUDA"))
    astra.clear()
