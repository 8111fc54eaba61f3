"""Opening and reading a folder of TIFFs from the page cache, beside a bare threaded tifffile loop."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tifffile

from peers import best_seconds
from tomoloom.operators.threads import spans, thread_count
from tomoloom_plugins.acquire.opening import open_path

BLOCK = 32
"""Both sides hold this many images at a time."""


def read_in_blocks(folder):
    frames = open_path(folder).frames
    for block in spans(len(frames), BLOCK):
        frames.read(block)


def bare_loop(folder):
    files = sorted(folder.glob("*.tif"))
    with ThreadPoolExecutor(thread_count()) as pool:
        for block in spans(len(files), BLOCK):
            list(pool.map(tifffile.imread, files[block]))


def seconds(count, size, kind):
    image = np.random.default_rng(0).poisson(2000, (size, size)).astype(np.uint16)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name, "scan")
        folder.mkdir()
        for number in range(count):
            options = {"description": f"view {number:04}"} if kind != "plain" else {}
            compression = "zlib" if kind == "deflated" else None
            tifffile.imwrite(folder / f"view_{number:04}.tif", image, compression=compression, **options)
        return best_seconds(lambda: read_in_blocks(folder)), best_seconds(lambda: bare_loop(folder))


def rows():
    cases = [
        (2048, 256, "plain"),
        (2048, 256, "stamped"),
        (2048, 128, "deflated"),
        (64, 2048, "plain"),
        (64, 2048, "stamped"),
    ]
    for count, size, kind in cases:
        ours, theirs = seconds(count, size, kind)
        yield f"Read {count:,} {kind} TIFFs of {size}²", ours, "Threaded tifffile loop", theirs
