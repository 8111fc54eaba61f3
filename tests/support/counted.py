"""A small scan of raw counts with the faults that preprocessing repairs, which runs treat as a large one."""

import h5py
import numpy as np

import beads
from tomoloom.execution import streaming

GEOMETRY = beads.scanner(rows=40)
STEPS = ("normalize", "remove_rings", "find_center", "fbp")


def treat_as_large(monkeypatch):
    """Tiles are then a few views of a few rows."""
    monkeypatch.setattr(streaming, "LARGE_VALUES", 1)
    monkeypatch.setattr(streaming, "_TILE_VALUES", 2**14)
    monkeypatch.setattr(streaming, "_LEAST_TILE_ROWS", 7)


def write(path, seed=0, **layout):
    """It has stripes, zingers, dead pixels and a dead line. Gives the counts."""
    random = np.random.default_rng(seed)
    flat = random.uniform(9000, 11000, (40, 64))
    flat[15, 20:40] = flat[::7, 11] = 0
    gains = random.normal(1, 0.005, flat.shape)
    counts = random.poisson(flat * gains * np.exp(-beads.project(GEOMETRY))).astype(np.uint16)
    counts[random.random(counts.shape) < 0.002] = 30000
    counts[:, 30, 25] = 9000
    with h5py.File(path, "w") as file:
        file.create_dataset("exchange/data", data=counts, **layout)
        file["exchange/data_white"] = flat[None].astype(np.uint16)
        file["exchange/theta"] = GEOMETRY["angles_deg"]
    return counts


def stored(out):
    """Each array of three dimensions in the store, as `stage/name`, with its chunks."""
    return {f"{chunk.parents[1].name.split('-')[0]}/{chunk.parent.name}" for chunk in out.glob("store/**/c.0.0.0")}


def computed(result):
    return [step["id"] for step in result.attrs["summary"]["steps"] if not step["cached"]]
