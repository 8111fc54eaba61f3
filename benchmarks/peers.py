"""ASTRA's CPU algorithms and RTK, set up for the same geometry as ours and run on the same cores."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tomoloom.base.threads import thread_count


def best_seconds(function, repeats=3):
    """The fastest of a few calls, after one to warm up."""
    function()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def astra_seconds(algorithms, size, views, slices):
    """Seconds for these 2D algorithms over `slices` slices, scaled up from one slice per thread."""
    import astra

    volume = astra.create_vol_geom(size, size)
    scan = astra.create_proj_geom("parallel", 1.0, size, np.arange(views) * np.pi / views)

    def prepare(name):
        image = astra.data2d.create("-vol", volume, np.random.default_rng(0).random((size, size)))
        config = astra.astra_dict(name)
        config["ProjectorId"] = astra.create_projector("linear", scan, volume)
        config["ProjectionDataId"] = astra.data2d.create("-sino", scan, 1.0)
        config["VolumeDataId" if name == "FP" else "ReconstructionDataId"] = image
        return astra.algorithm.create(config)

    threads = min(thread_count(), slices)
    jobs = [[prepare(name) for name in algorithms] for _ in range(threads)]
    with ThreadPoolExecutor(threads) as pool:
        seconds = best_seconds(lambda: list(pool.map(lambda job: [*map(astra.algorithm.run, job)], jobs)), 2)
    astra.clear()
    return seconds * slices / threads


def rtk_seconds(task, shape, views, source_to_axis, source_to_detector, timed_views=24):
    """Seconds for "pair" (Joseph forward and its voxel-based back) or "fdk", scaled up from a few views."""
    import itk
    from itk import RTK as rtk

    itk.MultiThreaderBase.SetGlobalDefaultNumberOfThreads(thread_count())
    rows, columns = shape
    geometry = rtk.ThreeDCircularProjectionGeometry.New()
    for view in range(timed_views):
        geometry.AddProjection(source_to_axis, source_to_detector, 360 * view / timed_views)

    def centered(depth, pitch):
        image = itk.image_from_array(np.random.default_rng(0).random((depth, rows, columns), np.float32))
        image.SetSpacing([pitch] * 3)
        image.SetOrigin([-(count - 1) / 2 * pitch for count in (columns, rows, depth)])
        return image

    kind = itk.Image[itk.F, 3]
    filters = {
        "pair": [rtk.JosephForwardProjectionImageFilter[kind, kind], rtk.BackProjectionImageFilter[kind, kind]],
        "fdk": [rtk.FDKConeBeamReconstructionFilter[kind]],
    }[task]

    def run(template):
        images = [centered(columns, source_to_axis / source_to_detector), centered(timed_views, 1.0)]
        step = template.New()
        for index, image in enumerate(reversed(images) if "Forward" in type(step).__name__ else images):
            step.SetInput(index, image)
        step.SetGeometry(geometry)
        start = time.perf_counter()
        step.Update()
        return time.perf_counter() - start

    return sum(min(run(template), run(template)) for template in filters) * views / timed_views
