"""The three beads as counts, and the files that each scanner writes."""

import gzip
import struct
from functools import cache

import numpy as np
import pydicom
import tifffile

import beads
import tomoloom
from tomoloom.testing import apply
from tomoloom_plugins.read.read import Read

WHITE = 50_000
ANGLES = np.arange(0, 360, 3.0)
ROWS, COLUMNS = 40, 64
PATIENT = {"PatientName": "Zebedee^Quixote", "PatientID": "MRN77441", "PatientBirthDate": "19310704"}
SERIES = "1.2.826.0.1.77441"


def counts(geometry, moved_beads=beads.BEADS):
    return np.round(WHITE * np.exp(-beads.project(geometry, moved_beads))).astype(np.uint16)


@cache
def parallel_counts():
    return counts(beads.scanner())


def shifted_counts(beam, angles, rows, columns):
    """In each view, pixel (r, c) holds what belongs at (r + rows, c + columns). The rows are whole numbers."""
    views = []
    for angle, row, column in zip(angles, rows, columns, strict=True):
        tall = counts(beads.scanner(beam, [angle], ROWS + 8, center=(COLUMNS - 1) / 2 - column))[0]
        views.append(tall[4 + row :][:ROWS])
    return np.stack(views)


def jitter(seed, views=120):
    """Shifts of rows and of columns, each of which averages to zero."""
    rng = np.random.default_rng(seed)
    rows, columns = rng.integers(-3, 4, views // 2), rng.uniform(-3, 3, views // 2).round(2)
    return rng.permutation(np.r_[rows, -rows]), rng.permutation(np.r_[columns, -columns])


def run(folder, path, *steps, **read):
    return tomoloom.run({"steps": [{"read": {"path": str(path), **read}}, *steps]}, folder / "out")


def read(path, thickness=None, **parameters):
    """The scene after `read`, without the report that a whole run takes its time over."""
    return apply(Read(path=path, **parameters), tomoloom.Scene(), thickness)


def doubts(scene):
    return [name for name, fact in scene.facts.items() if isinstance(fact, tomoloom.Doubt)]


def notes(result):
    return " ".join(result.attrs["summary"]["notes"])


def write_tiffs(folder, pattern, images, first=0, **options):
    folder.mkdir(parents=True, exist_ok=True)
    for number, image in enumerate(images, first):
        tifffile.imwrite(folder / pattern.format(number), image, **options)


def write_slice(path, hu, z, **tags):
    image = pydicom.Dataset()
    image.file_meta = pydicom.dataset.FileMetaDataset()
    image.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    image.set_pixel_data(((hu + 1000) * 2).astype(np.int16), "MONOCHROME2", 16)
    usual = {
        "SOPClassUID": pydicom.uid.CTImageStorage,
        "Modality": "CT",
        "SeriesInstanceUID": SERIES,
        "RescaleSlope": 0.5,
        "RescaleIntercept": -1000,
        "PixelSpacing": [0.5, 0.25],
        "ImagePositionPatient": [0, 0, z],
        "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
    }
    for name, value in {**usual, **PATIENT, **tags}.items():
        setattr(image, name, value)
    path.parent.mkdir(exist_ok=True)
    with (gzip.open if path.suffix == ".gz" else open)(path, "wb") as file:
        image.save_as(file, enforce_file_format=True)


def write_settings(path, sections):
    lines = [line for name, keys in sections.items() for line in (f"[{name}]", *(f"{k}={v}" for k, v in keys.items()))]
    path.write_text("\n".join(lines) + "\n")
    return path


def write_nikon(folder, angles=ANGLES, center=31.5, **more):
    """Images are as seen from the detector, and Nikon's zero is half a turn from ours."""
    images = counts(beads.scanner("cone", angles + 40 - 180, center=center))
    write_tiffs(folder, "beads_{:04}.tif", images[:, ::-1, ::-1], first=1)
    keys = {
        "Name": "beads",
        "InputSeparator": "_",
        "InputFolderName": "",
        "SrcToObject": 200.0,
        "SrcToDetector": 400.0,
        "DetectorPixelsX": COLUMNS,
        "DetectorPixelsY": ROWS,
        "DetectorPixelSizeX": 2.0,
        "DetectorPixelSizeY": 2.0,
        "WhiteLevel": WHITE,
        "Projections": len(angles),
        "InitialAngle": 40.0,
        "AngularStep": 3.0,
    }
    return write_settings(folder / "beads.xtekct", {"XTekCT": keys | more})


def write_bruker(folder, images, more=None):
    write_tiffs(folder, "beads_{:08}.tif", images[:, ::-1])
    tifffile.imwrite(folder / "beads_arc.tif", images[0, :5])
    keys = {
        "Filename Prefix": "beads_",
        "Number Of Files": f"  {len(images)}",
        "Number Of Rows": images.shape[1],
        "Number Of Columns": images.shape[2],
        "Camera binning": "2x2",
        "Camera to Source (mm)": 400.0,
        "Object to Source (mm)": 200.0,
        "Image Pixel Size (um)": 1000.0,
        "Reference Intensity": WHITE,
        "Rotation Step (deg)": "3.000",
        "Rotation Direction": "CC",
    }
    sections = {"System": {"Scanner": "SkyScan1272"}, "Acquisition": keys | (more or {})}
    return write_settings(folder / "beads_.log", sections)


def write_waygate(folder, images, **more):
    write_tiffs(folder, "beads7{:05}.tif", [*images[:, ::-1], images[0, ::-1]], first=1)
    tifffile.imwrite(folder / "beads7_Dark_500.tif", images[0] // 9)
    sections = {
        "Geometry": {"FDD": 400.0, "FOD": 200.0, "VoxelSizeX": 1.0, "VoxelSizeY": 1.0, "cx": 31.5, **more},
        "CT": {"NumberImages": len(images), "RotationSector": 360.0},
        "CalibValue": {"NumberImages": 18},
        "Image": {"DimX": images.shape[2], "DimY": images.shape[1], "FreeRay": WHITE},
        "Detector": {"PixelsizeX": 1.0, "PixelsizeY": 1.0, "Binning": 1},
    }
    return write_settings(folder / "beads7.pca", sections)


def write_zeiss(path, images, angles, reference, rows, columns, beam):
    whole, real = (lambda value: np.asarray(value, "<i4")), (lambda value: np.asarray(value, "<f4"))
    info = {
        "ImageHeight": whole(images.shape[1]),
        "ImageWidth": whole(images.shape[2]),
        "DataType": whole(5),
        "XrayGeometry": whole(1 if beam == "cone" else 2),
        "PixelSize": real(1000),
        "Angles": real(-angles),
        "StoRADistance": real([-200] * len(images)),
        "DtoRADistance": real([200] * len(images)),
    }
    tree = {
        "ImageInfo": info,
        "Alignment": {"X-Shifts": real(columns), "Y-Shifts": real(rows)},
        "ReferenceData": {"DataType": whole(10), "Image": real(reference)},
    }
    for number, image in enumerate(images):
        tree.setdefault(f"ImageData{number // 100 + 1}", {})[f"Image{number + 1}"] = image.astype("<u2")
    path.write_bytes(_compound_file(tree))
    return path


def write_zeiss_volume(path, volume, voxel_um):
    sizes = {"NoOfImages": len(volume), "ImageHeight": volume.shape[1], "ImageWidth": volume.shape[2], "DataType": 5}
    tree = {"ImageInfo": {name: np.asarray(size, "<i4") for name, size in sizes.items()}}
    tree["ImageInfo"]["PixelSize"] = np.asarray(voxel_um, "<f4")
    for number, image in enumerate(volume):
        tree.setdefault(f"ImageData{number // 100 + 1}", {})[f"Image{number + 1}"] = image.astype("<u2")
    path.write_bytes(_compound_file(tree))
    return path


def write_vgi(path, volume, **more):
    """As Nikon's software writes it, with voxels of 2, 0.5 and 0.25 mm."""
    volume.tofile(path.with_suffix(".vol"))
    size = " ".join(map(str, volume.shape[::-1]))
    kind = {"f": "float", "u": "unsigned integer", "i": "signed integer"}[volume.dtype.kind]
    fields = {
        "mirror": "0 0 0 0",
        "position": "0 0 0",
        "scale": "1 1 1",
        "unit": "mm",
        "name": f"{path.stem}.vol",
    } | more
    path.write_text(_VGI.format(size=size, kind=kind, bits=8 * volume.itemsize, **fields))
    return path


_VGI = """{{volume1}}
[representation]
size = {size}
mirror = {mirror}
datatype = unsigned integer
datarange = 0 65535
bitsperelement = 16
[file1]
RegionOfInterestStart = 0 0 0
FileFormat = raw
Size = {size}
Name = {name}
Datatype = {kind}
BitsPerElement = {bits}
{{volumeprimitive1}}
[geometry]
position = {position}
resolution = 0.25 0.5 2
scale = {scale}
unit = {unit}
[volume]
volume = volume1
{{lightsource1}}
[geometry]
position = 0 5849.72 0
"""


def write_nrecon(folder, slices, kind="BMP", **more):
    from PIL import Image

    folder.mkdir(exist_ok=True)
    for number, image in enumerate(slices, 27):
        Image.fromarray(image).save(folder / f"part__rec{number:08}.{kind.lower()}")
    Image.fromarray(slices[0, :2]).save(folder / f"part__rec_spr.{kind.lower()}")
    keys = {
        "First Section": 27,
        "Last Section": 26 + len(slices),
        "Section to Section Step": 1,
        "Result File Type": kind,
        "Result Image Width (pixels)": slices.shape[2],
        "Result Image Height (pixels)": slices.shape[1],
        "Pixel Size (um)": 19.79772,
        "Minimum for CS to Image Conversion": "-0.010000",
        "Maximum for CS to Image Conversion": 0.092,
    }
    naming = {"Filename Index Length": 8, "Filename Prefix": "part__rec"}
    sections = {"System": {"Scanner": "SkyScan1272"}, "Reconstruction": keys | more, "File name convention": naming}
    return write_settings(folder / "part__rec.log", sections)


def _compound_file(tree):
    """An OLE file whose storages hold arrays. Streams under 4,096 bytes share one, in pieces of 64."""
    end, none = 0xFFFFFFFE, 0xFFFFFFFF
    large, small = (bytearray(), [], 512), (bytearray(), [], 64)

    def put(content, space):
        area, chain, size = space
        start, count = len(chain), -(-len(content) // size)
        area += content.ljust(count * size, b"\0")
        chain += [*range(start + 1, start + count), end]
        return start

    def entry(name, kind, sibling=none, child=none, start=0, size=0):
        name = f"{name}\0".encode("utf-16-le")
        return struct.pack("<64sHBBIII36xIQ", name, len(name), kind, 1, none, sibling, child, start, size)

    def table(chain):
        return np.array(chain + [none] * (-len(chain) % 128), "<u4").tobytes()

    entries = []
    for storage, streams in tree.items():
        here = len(entries) + 1
        entries.append(entry(storage, 1, none if storage == list(tree)[-1] else here + len(streams) + 1, here + 1))
        for name, values in streams.items():
            start = put(values.tobytes(), large if values.nbytes >= 4096 else small)
            sibling = none if name == list(streams)[-1] else len(entries) + 2
            entries.append(entry(name, 2, sibling, start=start, size=values.nbytes))
    root = entry("Root Entry", 5, child=1, start=put(bytes(small[0]), large), size=len(small[0]))
    small_table, directory = put(table(small[1]), large), put(root + b"".join(entries), large)
    count = -(-len(large[1]) // 126)
    extra = -(-max(count - 109, 0) // 127)  # sectors that list the tables which the header has no room for
    tables, lists = (list(range(len(large[1]) + a, len(large[1]) + b)) for a, b in ((0, count), (count, count + extra)))
    lists.append(end)
    fields = (count, directory, 0, 4096, small_table, len(table(small[1])) // 512, lists[0], extra)
    header = struct.pack("<8s16x5H10x8I", bytes.fromhex("d0cf11e0a1b11ae1"), 0x3E, 3, 0xFFFE, 9, 6, *fields)
    chains = table(large[1] + [0xFFFFFFFD] * count + [0xFFFFFFFC] * extra).ljust(512 * count, b"\xff")
    listed = [table(tables[109 + 127 * i :][:127])[:508] + struct.pack("<I", lists[i + 1]) for i in range(extra)]
    return b"".join([header, table(tables)[: 109 * 4], large[0], chains, *listed])
