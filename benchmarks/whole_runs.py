"""A whole `tomoloom.run`, from a .npy file to the stored volume and its report, beside bare reconstructions."""

import shutil
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import tomoloom
from peers import astra_seconds, rtk_seconds
from projectors import geometry
from tomoloom.plugin.geometry_spec import GeometrySpec
from tomoloom_plugins.simulate import objects, shapes


def run_seconds(scan, backend="cpu"):
    built = GeometrySpec(**scan).build()
    head = shapes.scaled(objects.shepp_logan(), built.grid.corners[-1, 0], 0.01)
    with TemporaryDirectory() as folder:
        path, out, times = Path(folder, "scan.npy"), Path(folder, "out"), []
        np.save(path, shapes.line_integrals(head, built))
        read = {"path": path, "values": "line_integrals", "geometry": scan}
        for _ in range(4):
            shutil.rmtree(out, ignore_errors=True)
            start = time.perf_counter()
            tomoloom.run({"backend": backend, "steps": [{"read": read}, "fbp"]}, out)
            times.append(time.perf_counter() - start)
    return float(np.median(times[1:]))


def rows():
    for slices, size, views in [(128, 1024, 1000), (101, 901, 901)]:
        ours = run_seconds(geometry("parallel", slices, size, views))
        peer = astra_seconds(["FBP"], size, views, slices)
        yield f"FBP run, {slices} x {size}², {views} views", ours, "ASTRA's bare FBP", peer
    for size, views in [(384, 480), (301, 401)]:
        ours = run_seconds(geometry("cone", size, size, views))
        peer = rtk_seconds("fdk", (size, size), views, 3 * size, 6 * size)
        yield f"FDK run, {size}³, {views} views", ours, "RTK's bare FDK", peer
