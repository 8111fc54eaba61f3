"""What `tomoloom.reconstruct` adds to the bare kernel, for one slice: `python benchmarks/in_memory.py`."""

from time import perf_counter

import numpy as np

import tomoloom
from tomoloom.operators import fbp

SIZE = 256
REPEATS = 40


def median_ms(*calls):
    """The calls take turns, so that a change of the machine's load meets all alike."""
    seconds = np.zeros((REPEATS, len(calls)))
    for repeat, number in np.ndindex(seconds.shape):
        start = perf_counter()
        calls[number]()
        seconds[repeat, number] = perf_counter() - start
    return 1000 * np.median(seconds, axis=0)


def row(title, geometry):
    A = tomoloom.projector(geometry)
    y, x = np.ogrid[-1 : 1 : 1j * SIZE, -1 : 1 : 1j * SIZE]
    data = A((x**2 + 2 * y**2 < 0.5)[None] / SIZE)
    bare, whole = median_ms(lambda: fbp(data, A.geometry), lambda: tomoloom.reconstruct(data, geometry))
    print(f"| {title} | {bare:.1f} ms | {whole:.1f} ms | {1.3 * bare + 5:.1f} ms |")


if __name__ == "__main__":
    print("| Scan | The bare kernel | `reconstruct` | 1.3 times the kernel, plus 5 ms |\n|---|--:|--:|--:|")
    detector = {"columns": SIZE, "pixel_mm": 1}
    fan = {"beam": "fan", "source_to_axis_mm": 500, "source_to_detector_mm": 1000}
    for views in (60, 180, 400):
        row(f"Parallel, {views} views", {"angles_deg": {"stop": 180, "count": views}, "detector": detector})
    row("Fan, 360 views", {"angles_deg": {"stop": 360, "count": 360}, "detector": detector, **fan})
