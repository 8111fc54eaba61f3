"""Flats from before, between and after the views are interpolated, in each format that says when they were taken."""

import h5py
import numpy as np
import pytest
import tifffile

import beads
import lab
import tomoloom
from tomoloom_plugins.preprocess.crop import Bin, Crop
from tomoloom_plugins.read.read import Read

GEOMETRY = beads.scanner(angles=np.r_[0:180:6], rows=4, columns=64)
EXACT = beads.project(GEOMETRY)
VIEWS = len(EXACT)
NOISE = 0.006  # of a line integral


def beam(time):
    """It dims, and its pattern changes. `time` counts views, and is -0.5 before the first."""
    wave = np.sin(np.arange(64) / 2) * np.ones((4, 1))
    return 40_000 * (1 - 0.1 * time / VIEWS) * (1 + 0.1 * wave * (time / VIEWS - 0.5))


def recording(times, beam=beam):
    """The views, and three flats at each of these numbers of views."""
    random = np.random.default_rng(0)
    views = random.poisson([beam(number) * np.exp(-view) for number, view in enumerate(EXACT)])
    flats = random.poisson([beam(time - 0.5) for time in np.repeat(times, 3)])
    return np.uint16(views), np.uint16(flats)


def nxtomo(folder, views, flats, times=(0, VIEWS)):
    places = np.repeat(times, 3)
    with h5py.File(folder / "scan.nx", "w") as file:
        file["entry/instrument/detector/data"] = np.insert(views, places, flats, axis=0)
        file["entry/instrument/detector/image_key"] = np.insert(np.zeros(VIEWS, int), places, 1)
    return {"path": folder / "scan.nx"}


def dxchange(fields):
    def write(folder, views, flats):
        with h5py.File(folder / "scan.h5", "w") as file:
            file.update({"exchange/data": views, "exchange/data_white": flats, **fields})
            file["exchange/theta"] = GEOMETRY["angles_deg"]
        return {"path": folder / "scan.h5"}

    return write


def tiffs(flat_names, first_view=0, **given):
    def write(folder, views, flats):
        view_names = [f"scan/tomo_{first_view + number:03}" for number in range(VIEWS)]
        for name, image in zip([*view_names, *flat_names], [*views, *flats], strict=True):
            (folder / name).parent.mkdir(exist_ok=True, parents=True)
            tifffile.imwrite(folder / f"{name}.tif", image)
        return {"path": folder / "scan", **{name: folder / path for name, path in given.items()}}

    return write


def error_of(read, *stages):
    scene = lab.after(tomoloom.Scene(), Read(geometry=GEOMETRY, **read), *stages, "normalize")
    return scene["data"].values - EXACT


FORMATS = {
    "NXtomo": nxtomo,
    "DXchange's angles": dxchange({"exchange/theta_white": [0, 0, 0, 180, 180, 180]}),
    "tomoScan's mode": dxchange({"process/acquisition/flat_fields/flat_field_mode": [b"Both"]}),
    "named files": tiffs([f"scan/flat_{when}_{n}" for when in ("before", "after") for n in range(3)]),
    "named folders": tiffs([f"scan/flats_{when}/{n}" for when in ("pre", "post") for n in range(3)]),
    "one counter": tiffs([f"scan/flat_{n:03}" for n in (0, 1, 2, 33, 34, 35)], first_view=3),
    "given": tiffs([f"other/ob_{when}_{n}" for when in ("start", "end") for n in range(3)], flats="other"),
}


@pytest.mark.parametrize("write", FORMATS.values(), ids=FORMATS)
def test_flats_from_before_and_after(write, tmp_path):
    assert np.std(error_of(write(tmp_path, *recording([0, VIEWS])))) < 1.2 * NOISE


def test_flats_from_between_follow_a_beam_that_turns_back(tmp_path):
    times = [0, 15, VIEWS]
    scan = recording(times, lambda time: beam(2 * abs(time - 14.5)))
    assert np.std(error_of(nxtomo(tmp_path, *scan, times))) < 1.2 * NOISE


def test_the_flats_of_a_steady_beam_are_averaged(tmp_path):
    read = nxtomo(tmp_path, *recording([0, VIEWS], lambda time: beam(0)))
    assert "flat_changes" not in lab.after(tomoloom.Scene(), Read(geometry=GEOMETRY, **read), "normalize")


def test_they_follow_crop_and_bin(tmp_path):
    read = Read(geometry=GEOMETRY, **nxtomo(tmp_path, *recording([0, VIEWS])))
    scene = lab.after(tomoloom.Scene(), read, Crop(views=(14, 30), every=2), Bin(factor=(2, 1)), "normalize")
    assert np.std(scene["data"].values - EXACT[14::2].reshape(8, 2, 2, 64).mean(axis=2)) < NOISE
