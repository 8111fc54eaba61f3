"""Small files that stand for far too much. Each writer gives an experiment's text."""

import struct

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
}
