"""Simulated scans of real volumes. Each is projected on a grid twice as fine as the one that reconstructs it."""

import gzip
from dataclasses import replace

import numpy as np
import pydicom
import tifffile
from scipy import ndimage

import tomoloom
from common import data_folder
from tomoloom.operators.backend import projector_for
from tomoloom.operators.geometry import Grid
from tomoloom.operators.sampling import mean_of_groups
from tomoloom.testing import apply, scene_of
from tomoloom_plugins.preprocess.normalize import Normalize
from tomoloom_plugins.simulate.phantom import Phantom
from tomoloom_plugins.simulate.scanner import Scanner

WALNUT_FILE = "helsinki_walnut_cone/walnut_cone.npz"
WALNUT_GEOMETRY = {
    "beam": "cone",
    "angles_deg": {"stop": 361.5},  # the file has views at both 0 and 360 degrees
    "detector": {"pixel_mm": 0.4},
    "source_to_axis_mm": 210.66,
    "source_to_detector_mm": 553.74,
}


def micro_ct(name, slices, size, first=40):
    """Fine voxels of a cylinder cut from `cement` or `bone`, about 2 attenuation lengths across at 1 mm voxels."""
    part = _micro_ct_volume(name)[first : first + max(2, round(slices * 128 / size))]
    fine = ndimage.zoom(part, (2 * slices / len(part), size / 64, size / 64), order=3, mode="nearest").clip(0)
    return _as_cylinder(fine, size)


def native_micro_ct(name, slices, size, first):
    """The same at the file's own voxels, whose noise then belongs to the object."""
    return doubled(_as_cylinder(_micro_ct_volume(name)[first : first + slices, :size, :size], size))


def _micro_ct_volume(name):
    return tifffile.imread(data_folder() / f"qim3d_volumes/{name}_128x128x128.tif").astype(np.float32)


def _as_cylinder(volume, width_mm):
    y, x = np.ogrid[-1 : 1 : 1j * volume.shape[1], -1 : 1 : 1j * volume.shape[2]]
    return volume * np.float32(2 / width_mm / volume.mean()) * (x**2 + y**2 < 0.96)


def doubled(volume):
    """Each voxel as eight fine ones."""
    return volume.repeat(2, 0).repeat(2, 1).repeat(2, 2)


def chest(number, enlarged=False):
    """Fine voxels of one chest slice, with water at 0.02/mm."""
    with gzip.open(sorted(data_folder().glob("tcia_ct_slices/**/*.gz"))[number]) as stream:
        file = pydicom.dcmread(stream)
    fine = np.maximum(file.pixel_array * float(file.RescaleSlope) + float(file.RescaleIntercept) + 1000, 0) * 2e-5
    return np.stack([ndimage.zoom(fine, 2, order=3).clip(0) if enlarged else fine] * 2).astype(np.float32)


def phantom(kind, slices, size):
    stage = Phantom(kind=kind, size=2 * size, slices=2 * slices, attenuation_per_mm=4 / size)
    return apply(stage, tomoloom.Scene(), seed=13)["truth"].values


def scanned(fine, views, photons, voxel_mm=1.0, **geometry):
    """A scene with noisy line integrals and the truth; by default from a parallel beam."""
    truth = mean_of_groups((fine[::2] + fine[1::2]) / 2, 2, 2)
    detector = {"rows": len(truth), "columns": truth.shape[2], "pixel_mm": voxel_mm}
    grid = {"shape": truth.shape, "voxel_mm": voxel_mm}
    built = tomoloom.projector(
        {"angles_deg": {"stop": 180, "count": views}, "detector": detector, "grid": grid, **geometry}
    ).geometry
    rays = replace(built.subdivided(2, 2), grid=Grid(fine.shape, (voxel_mm / 2,) * 3))
    exact = mean_of_groups(projector_for(rays, "cpu")(fine), 2, 2)
    return scene_of(data=with_noise(exact, photons), geometry=built, truth=truth)


def with_noise(line_integrals, photons, seed=0):
    """As they are measured by counting photons."""
    counts = np.random.default_rng(seed).poisson(photons * np.exp(-line_integrals))
    return np.log(photons / np.maximum(counts, 0.5)).astype(np.float32)


def exactly_scanned(views, photons):
    """Random ellipsoids, projected analytically."""
    scene = apply(Phantom(kind="ellipsoids", size=160, slices=1, attenuation_per_mm=0.1), tomoloom.Scene(), seed=15)
    return apply(
        Normalize(), apply(Scanner(photons=photons, geometry={"angles_deg": {"stop": 180, "count": views}}), scene)
    )


def psnr(image, scene):
    return psnr_against(image, scene["truth"].values)


def psnr_against(image, reference):
    return float(10 * np.log10(np.ptp(reference) ** 2 / np.mean((np.asarray(image) - reference) ** 2)))
