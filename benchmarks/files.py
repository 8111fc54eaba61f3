"""Readers and writers within 600 MB of memory, beside their libraries: `python benchmarks/files.py [NAME]...`.

Ours is the step's time in a run of the command. The library reads the whole file and saves it as float32, as `read`
does, or loads the whole volume and writes it. The files are in the page cache, and each time is the best of two.
"""

import argparse
import shutil
import sys
import time
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import h5py
import imagecodecs
import nibabel
import nrrd
import numpy as np
import olefile
import pydicom
import SimpleITK
import tifffile
from PIL import Image
from scipy.io import loadmat, savemat

import trials

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
import scan_files

SIDE = 1000
MEMORY = "600MB"
REPEATS = 2
LONGEST_REPEATED_S = 20


@cache
def noise(slices, side=SIDE):
    return np.resize(np.random.default_rng(0).poisson(2000, 2**23 + 1).astype(np.uint16), (slices, side, side))


def by_itk(**options):
    return lambda path, volume: SimpleITK.WriteImage(SimpleITK.GetImageFromArray(volume), path, **options)


def from_itk(path):
    return SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(path))


def from_nrrd(path):
    return nrrd.read(str(path), index_order="C")[0]


def from_raw(path):
    return np.fromfile(path.with_suffix(".vol"), np.uint16)


def from_pictures(folder):
    return np.stack([np.asarray(Image.open(file)) for file in sorted(folder.glob("*[0-9].*"))])


def write_pngs(folder, volume):
    folder.mkdir()
    for z, image in enumerate(volume):
        Image.fromarray(image).save(folder / f"{z:04}.png", compress_level=1)


def write_nrecon(folder, volume):
    scan_files.write_nrecon(folder, volume.view(np.uint8).reshape(-1, *volume.shape[1:]))


def from_txm(path):
    with olefile.OleFileIO(path) as ole:
        slices = int.from_bytes(ole.openstream("ImageInfo/NoOfImages").read(), "little")
        streams = (ole.openstream(f"ImageData{z // 100 + 1}/Image{z + 1}") for z in range(slices))
        return np.stack([np.frombuffer(stream.read(), np.uint16) for stream in streams])


def write_hdf5(path, volume):
    with h5py.File(path, "w") as file:
        file["some/volume"] = volume


def from_hdf5(path):
    with h5py.File(path) as file:
        return file["some/volume"][()]


def by_scipy(**options):
    return lambda path, volume: savemat(path, {"volume": volume.T}, **options)


def from_mat(path):
    return loadmat(path)["volume"]


def write_enhanced(path, volume):
    image = SimpleITK.GetImageFromArray(volume)
    image.SetMetaData("0008|0016", pydicom.uid.EnhancedCTImageStorage)
    image.SetMetaData("0008|0060", "CT")
    SimpleITK.WriteImage(image, path)


def write_jpeg_lossless(folder, volume):
    for z, values in enumerate(volume):
        scan_files.write_slice(path := folder / f"{z:04}.dcm", values, z, PixelRepresentation=0)
        image = pydicom.dcmread(path)
        image.PixelData = pydicom.encaps.encapsulate([imagecodecs.ljpeg_encode(values)])
        image["PixelData"].VR = "OB"
        image.file_meta.TransferSyntaxUID = pydicom.uid.JPEGLosslessSV1
        image.save_as(path)


def from_dicom(path):
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return np.stack([pydicom.dcmread(file).pixel_array for file in files])


# Each has a file's name, its writer, the library and its reader.
READERS = {
    "vgi": ("a.vgi", scan_files.write_vgi, "NumPy", from_raw),
    "mha": ("a.mha", by_itk(), "SimpleITK", from_itk),
    "mha-deflated": ("a.mha", by_itk(useCompression=True, compressionLevel=1), "SimpleITK", from_itk),
    "nrrd": ("a.nrrd", by_itk(), "pynrrd", from_nrrd),
    "nrrd-gzip": ("a.nrrd", by_itk(useCompression=True, compressionLevel=1), "pynrrd", from_nrrd),
    "txm": ("a.txm", partial(scan_files.write_zeiss_volume, voxel_um=1), "olefile", from_txm),
    "png": ("slices", write_pngs, "Pillow", from_pictures),
    "nrecon-bmp": ("slices", write_nrecon, "Pillow", from_pictures),
    "hdf5": ("a.h5", write_hdf5, "h5py", from_hdf5),
    "mat": ("a.mat", by_scipy(), "SciPy", from_mat),
    "mat-compressed": ("a.mat", by_scipy(do_compression=True), "SciPy", from_mat),
    "dicom-enhanced": ("a.dcm", write_enhanced, "pydicom", from_dicom),
    "dicom-jpeg-lossless": ("series", write_jpeg_lossless, "pydicom", from_dicom),
}


def as_gray(values):
    low, high = values.min(), values.max()
    return np.rint((values - low) * (65535 / (high - low))).astype(np.uint16)


def to_hdf5(path, values):
    with h5py.File(path, "w") as file:
        file["image"] = values


def to_nrrd(path, values):
    nrrd.write(str(path), values, {"encoding": "raw"}, index_order="C")


def to_nifti(path, values):
    nibabel.Nifti1Image(values.T, np.eye(4), dtype=np.uint16).to_filename(path)


# Each has a file's name, the library, its writer, and what `export` is given.
WRITERS = {
    "export-nrrd": ("b.nrrd", "pynrrd", to_nrrd, {}),
    "export-hdf5": ("b.h5", "h5py", to_hdf5, {}),
    "export-raw": ("b.raw", "NumPy", lambda path, values: values.tofile(path), {}),
    "export-tiff-16": ("b.tif", "tifffile", lambda path, values: tifffile.imwrite(path, as_gray(values)), {"bits": 16}),
    "export-nifti-16": ("b.nii", "nibabel", to_nifti, {"bits": 16}),
}


def best(seconds):
    times = [seconds()]
    while len(times) < REPEATS and times[0] < LONGEST_REPEATED_S:
        times.append(seconds())
    return min(times)


def row(name, folder, steps, library, work):
    """Times the last step, and the library's `work`, which is given a folder to write to."""
    scratch = folder / "scratch"
    peaks = []

    def emptied():
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        return scratch

    shutil.rmtree(folder / "before", ignore_errors=True)
    before = trials.run(folder / "before", steps[:-1]) if steps[:-1] else None

    def ours():
        finished = trials.run(emptied() / "out", steps, "--memory", MEMORY, after=before)
        peaks.append(finished.peak_bytes)
        return finished.seconds(next(iter(steps[-1])))

    def theirs():
        emptied()
        start = time.perf_counter()
        work(scratch)
        return time.perf_counter() - start

    seconds = best(ours)
    peer_seconds = best(theirs)
    shutil.rmtree(scratch)
    times = f"{seconds:.2f} s | {max(peaks) / 1e6:.0f} MB | {library} | {peer_seconds:.2f} s"
    return f"| {name} | {times} | {seconds / peer_seconds:.2f} |"


def measured(name, folder, slices):
    """Readers get so many slices of 16 bits, and writers half as many of 32."""
    if name in READERS:
        file, write, library, load = READERS[name]
        write(folder / file, noise(slices))

        def copy(scratch):
            np.save(scratch / "a.npy", load(folder / file).astype(np.float32))

        return row(name, folder, [{"read": {"path": str(folder / file), "values": "image"}}], library, copy)

    file, library, write, given = WRITERS[name]
    path = folder / "a.npy"
    np.save(path, noise(slices // 2).astype(np.float32))
    read = {"path": str(path), "values": "image"}
    steps = [{"read": read}, {"export": {"path": str(folder / "scratch" / file), **given}}]
    return row(name, folder, steps, library, lambda scratch: write(scratch / file, np.load(path)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join([*READERS, *WRITERS])}")
    parser.add_argument("--slices", type=int, default=500, help="500 make a gigabyte")
    options = parser.parse_args()
    print("| Format | Step | Peak | Library | Its time | Times as long |\n|---|--:|--:|---|--:|--:|")
    for name in options.names or [*READERS, *WRITERS]:
        with TemporaryDirectory() as temporary:
            print(measured(name, Path(temporary), options.slices), flush=True)
