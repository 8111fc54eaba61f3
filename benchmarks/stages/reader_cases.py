"""Each reader, from files in the page cache. A peer reads all the pixels, on all cores if it can, and saves them."""

import sys
from functools import cache
from pathlib import Path

import h5py
import nibabel
import numpy as np
import olefile
import pydicom
import tifffile
import zarr
from scipy.io import loadmat, savemat

from stages import Peer, Trial, case
from tomoloom.base.threads import in_parallel

sys.path.append(str(Path(__file__).parents[2] / "tests/support"))
import scan_files

TURN = {"geometry": {"angles_deg": {"stop": 180}}}


FAR = {"geometry": {"source_to_axis_mm": 3000, "source_to_detector_mm": 6000}}


@cache
def noise():
    return np.random.default_rng(0).poisson(2000, 2**23 + 1).astype(np.uint16)


def counts(large, shape=(361, 601, 691)):
    return np.resize(noise(), shape if large else (181, 201, 331))


def trial(images, path, peer, **read):
    return Trial("x".join(map(str, images.shape)), {"read": {"path": str(path), **read}}, peer=peer)


def threaded(name, read, files, images):
    def work():
        stack = np.empty_like(images)
        in_parallel(lambda number: read(files[number], stack[number]), range(len(stack)))
        return stack

    return Peer(f"{name}, threaded", work)


def tiff_trial(images, path, **read):
    files = sorted((path if path.is_dir() else path.parent).glob("*[0-9].tif"))
    return trial(
        images, path, threaded("tifffile", lambda file, out: tifffile.imread(file, out=out), files, images), **read
    )


@case("read numpy", simple=True)
def npy(folder, large):
    np.save(folder / "scan.npy", images := counts(large))
    return trial(images, folder / "scan.npy", None, **TURN)


@case("read hdf5", simple=True)
def hdf5(folder, large):
    with h5py.File(path := folder / "scan.h5", "w") as file:
        file["exchange/data"] = images = counts(large)

    def read():
        with h5py.File(path) as file:
            return file["exchange/data"][()]

    return trial(images, path, Peer("h5py", read), **TURN)


@case("read hdf5, deflated")
def deflated_hdf5(folder, large):
    images = counts(large, (201, 401, 591))
    with h5py.File(path := folder / "scan.h5", "w") as file:
        file.create_dataset("exchange/data", data=images, chunks=(1, *images.shape[1:]), compression=1)

    def read():
        with h5py.File(path) as file:
            return file["exchange/data"][()]

    return trial(images, path, Peer("h5py", read), **TURN)


@case("read tiff, large files", simple=True)
def large_tiffs(folder, large):
    scan_files.write_tiffs(folder / "scan", "view_{:04}.tif", images := counts(large, (65, 1501, 1537)))
    return tiff_trial(images, folder / "scan", **TURN)


@case("read tiff, many stamped files", simple=True)
def stamped_tiffs(folder, large):
    for number, image in enumerate(images := counts(large, (2049, 251, 291))):
        scan_files.write_tiffs(folder / "scan", "view_{:04}.tif", [image], number, description=f"view {number}")
    return tiff_trial(images, folder / "scan", **TURN)


@case("read tiff, deflated")
def deflated_tiffs(folder, large):
    images, options = counts(large, (1025, 151, 291)), {"compression": "zlib", "compressionargs": {"level": 1}}
    scan_files.write_tiffs(folder / "scan", "view_{:04}.tif", images, **options)
    return tiff_trial(images, folder / "scan", **TURN)


@case("read nikon", simple=True)
def nikon(folder, large):
    views, rows, columns = (images := counts(large)).shape
    sizes = {"Projections": views, "AngularStep": 360 / views, "DetectorPixelsY": rows, "DetectorPixelsX": columns}
    path = scan_files.write_nikon(folder, np.zeros(1), **sizes)
    scan_files.write_tiffs(folder, "beads_{:04}.tif", images, first=1)
    return tiff_trial(images, path, **FAR)


@case("read bruker", simple=True)
def bruker(folder, large):
    images = counts(large)
    path = scan_files.write_bruker(folder, images, {"Rotation Step (deg)": 360 / len(images)})
    return tiff_trial(images, path, **FAR)


@case("read waygate", simple=True)
def waygate(folder, large):
    return tiff_trial(images := counts(large), scan_files.write_waygate(folder, images), **FAR)


@case("read zeiss", simple=True)
def zeiss(folder, large):
    views = len(images := counts(large))
    angles, still = np.linspace(0, 360, views, endpoint=False), np.zeros(views)
    path = scan_files.write_zeiss(folder / "scan.txrm", images, angles, images[0], still, still, "cone")

    def read():
        with olefile.OleFileIO(path) as ole:
            streams = (ole.openstream(f"ImageData{view // 100 + 1}/Image{view + 1}") for view in range(views))
            return np.stack([np.frombuffer(stream.read(), np.uint16) for stream in streams])

    return trial(images, path, Peer("olefile", read), **FAR)


@case("read matlab, HelTomo")
def heltomo(folder, large):
    sinogram = counts(True, (2881, 2241) if large else (721, 561)) / 2000
    sizes = {"pixelSizePost": 0.05, "distanceSourceOrigin": 410.0, "distanceSourceDetector": 553.0}
    scan = {"sinogram": sinogram, "parameters": {"angles": np.linspace(0, 360, len(sinogram)), **sizes}}
    savemat(path := folder / "scan.mat", {"CtDataFull": scan}, do_compression=True)

    def read():
        return np.ascontiguousarray(loadmat(path, simplify_cells=True)["CtDataFull"]["sinogram"], np.float32)

    return trial(sinogram, path, Peer("SciPy", read))


@case("read dicom")
def dicom(folder, large):
    for z, image in enumerate(images := counts(large, (301, 511, 511))):
        scan_files.write_slice(folder / f"{z:04}.dcm", image, z)

    def read(file, out):
        image = pydicom.dcmread(file)
        out[:] = image.pixel_array * np.float32(image.RescaleSlope) + np.float32(image.RescaleIntercept)

    return trial(images, folder, threaded("pydicom", read, sorted(folder.iterdir()), images.astype(np.float32)))


def nifti_trial(images, path):
    nibabel.save(nibabel.Nifti1Image(images.T, np.eye(4)), path)
    return trial(images, path, Peer("nibabel", lambda: np.asarray(nibabel.load(path, mmap=False).dataobj, np.float32)))


@case("read nifti", simple=True)
def nifti(folder, large):
    return nifti_trial(counts(large, (301, 511, 511)), folder / "volume.nii")


@case("read nifti, gzipped")
def gzipped_nifti(folder, large):
    return nifti_trial(counts(large, (201, 311, 411)), folder / "volume.nii.gz")


@case("read zarr")
def zarr_volume(folder, large):
    images = counts(large, (301, 511, 511))
    zarr.create_array(path := folder / "volume.zarr", data=images, chunks=(64, 128, 128))
    return trial(images, path, Peer("Zarr", lambda: zarr.open_array(path)[:].astype(np.float32)))
