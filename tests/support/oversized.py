"""Small files that stand for far too much. Each writer gives an experiment's text."""

import struct
import zlib

import numpy as np

SIDE = 65_000  # cubed, as float32: 1.1 PB
SIMULATION = "steps: [phantom, scan, normalize, fbp]\n"


def nested(level):
    return "\n".join(["a0: &a0 {x: 0}", *(f"a{i}: &a{i} {level(f'*a{i - 1}')}" for i in range(1, 40))])


def npy(folder):
    with (folder / "scan.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (SIDE,) * 3})
    return "steps: [{read: {path: scan.npy, values: image}}]"


def hdf5(shape, **more):
    def write(folder):
        import h5py

        with h5py.File(folder / "scan.h5", "w") as file:
            file.create_dataset("exchange/data", shape, "f4", chunks=(1, 64, 64))
            for name, size in more.items():
                file.create_dataset(f"exchange/{name}", size, "f4", chunks=True)
        angles = "" if "theta" in more else ", geometry: {angles_deg: {stop: 180}}"
        return f"steps: [{{read: {{path: scan.h5{angles}}}}}, normalize, fbp]"

    return write


def zarr_volume(shape, chunks):
    def write(folder):
        import zarr

        zarr.create_array(folder / "volume.zarr", shape=shape, chunks=chunks, dtype="f4")
        return "steps: [{read: {path: volume.zarr}}, threshold]"

    return write


def nifti(folder):
    import gzip

    import nibabel

    header = nibabel.Nifti2Header()
    header.set_data_shape((SIDE,) * 3)
    header["vox_offset"] = 544
    (folder / "volume.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(999)))
    return "steps: [{read: {path: volume.nii.gz}}, threshold]"


def tiff(folder):
    tags = {256: 2**24, 257: 2**24, 258: 32, 259: 8, 262: 1, 273: 200, 278: 2**24, 279: 16, 339: 3}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    (folder / "scan.tif").write_bytes((b"II*\0" + struct.pack("<IH", 8, len(tags)) + entries).ljust(216, b"\0"))
    return "steps: [{read: {path: scan.tif, geometry: {angles_deg: {stop: 180}}}}]"


def volume_file(name, content):
    """`content` is text or bytes, or a function that writes them to a path."""

    def write(folder):
        path = folder / name
        if callable(content):
            content(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        (folder / "a.raw").write_bytes(bytes(99))
        return f"steps: [{{read: {{path: {name}, values: image}}}}, threshold]"

    return write


SIDES = f"{SIDE} {SIDE} {SIDE}"
NRRD = f"NRRD0005\ntype: float\ndimension: 3\nsizes: {SIDES}\nendian: little\nencoding: gzip\n\n..."
METAIMAGE = (
    f"NDims = 3\nDimSize = {SIDES}\nElementType = MET_FLOAT\nCompressedData = True\nElementDataFile = LOCAL\n..."
)
VGI = f"{{volume1}}\n[file1]\nSize = {SIDES}\nName = a.raw\nDatatype = float\nBitsPerElement = 32"
NRECON = "[Reconstruction]\nFirst Section=0\nLast Section=2000000000"


def png(path):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    size = struct.pack(">IIB4x", SIDE, SIDE, 8)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + size) + chunk(b"IDAT") + chunk(b"IEND"))


def matlab(path):
    from scipy.io import savemat

    savemat(path, {"volume": np.zeros((2, 3, 4))})
    path.write_bytes(path.read_bytes().replace(struct.pack("<3i", 2, 3, 4), struct.pack("<3i", *[SIDE] * 3)))


def dicom(path):
    from pydicom import Dataset, FileMetaDataset, uid

    image = Dataset()
    image.file_meta = FileMetaDataset()
    image.SOPClassUID = uid.EnhancedCTImageStorage
    image.set_pixel_data(np.zeros((4, 4), np.uint16), "MONOCHROME2", 16)
    image.compress(uid.RLELossless)
    image.NumberOfFrames = 2_000_000_000
    image.save_as(path, enforce_file_format=True)


def angle_list(folder):
    np.save(folder / "scan.npy", np.ones((9, 4, 4), np.uint16))
    (folder / "angles.txt").write_text("1234.567\n" * 2_200_000)
    return "steps: [{read: {path: scan.npy, geometry: {angles_deg: angles.txt}}}]"


CASES = {
    "alias bomb": (lambda _: nested(lambda alias: f"[{', '.join([alias] * 9)}]"), "expands to more than"),
    "merge bomb": (lambda _: nested(lambda alias: f"{{<<: [{alias}, {alias}]}}"), "expands to more than"),
    "key bomb": (lambda _: nested(lambda alias: f"{{? [{alias}, {alias}] : 1}}"), "expands to more than"),
    "text bomb": (lambda _: f"a: &a {'x' * 100_000}\nsteps: [{'*a, ' * 999}]", "expands to more than"),
    "long list": (lambda _: f"{SIMULATION}sweep: {{seed: [{'0,' * 120_000}]}}", "more than"),
    "million cases": (
        lambda _: f"{SIMULATION}sweep: {{seed: {list(range(1000))}, scan.photons: {list(range(1, 1001))}}}",
        "more than 10,000 cases",
    ),
    "million cases, in a long list": (
        lambda _: f"{SIMULATION}sweep: {{seed: {list(range(14_500))}, scan.photons: {list(range(1, 70))}}}",
        "more than 10,000 cases",
    ),
    "petabyte .npy": (npy, "truncated"),
    "petabyte HDF5": (hdf5((SIDE,) * 3), "32,768"),
    "petabyte HDF5, within the sides": (hdf5((200_000, 32_000, 32_000)), "1e+13"),
    "petabyte HDF5 of views": (hdf5((2**36, 64, 64)), "200,000"),
    "petabyte HDF5 of angles": (hdf5((90, 64, 64), theta=(2**48,)), "200,000"),
    "petabyte HDF5 of flats": (hdf5((90, 64, 64), data_white=(2**36, 64, 64)), "200,000"),
    "petabyte Zarr": (zarr_volume((SIDE,) * 3, (64,) * 3), "32,768"),
    "petabyte Zarr of slices": (zarr_volume((2**36, 64, 64), (64,) * 3), "200,000"),
    "petabyte NIfTI": (nifti, "32,768"),
    "petabyte TIFF": (tiff, "32,768"),
    "petabyte NRRD": (volume_file("a.nrrd", NRRD), "32,768"),
    "petabyte MetaImage": (volume_file("a.mha", METAIMAGE), "32,768"),
    "petabyte .vgi": (volume_file("a.vgi", VGI), "truncated"),
    "petabyte MATLAB": (volume_file("a.mat", matlab), "32,768"),
    "huge PNG": (volume_file("a.png", png), "exceeds limit"),
    "billions of NRecon slices": (volume_file("a_rec.log", NRECON), "200,000"),
    "billions of DICOM frames": (volume_file("a.dcm", dicom), "200,000"),
    "millions of angles": (angle_list, "200,000"),
}
