"""The headers that are plain text: NRRD's and VGSTUDIO's."""

from collections.abc import Iterable

import numpy as np

from tomoloom import grid_of
from tomoloom.formats import affine_of
from tomoloom_plugins.export.voxels import Voxels

RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
_NRRD_FLOATS = {"float32": "float", "float64": "double"}
_VGI_KINDS = {"f": "float", "u": "unsigned integer", "i": "signed integer"}


def nrrd_header(voxels: Voxels) -> str:
    import nrrd

    fields = {
        "type": _NRRD_FLOATS.get(voxels.dtype.name, voxels.dtype.name),
        "dimension": 3,
        "sizes": _spaced(voxels.volume.shape[::-1]),
        "kinds": "domain domain domain",
        "endian": "little",
        "encoding": "raw",
    }
    if voxels.is_in_mm:
        # In the space whose axes the volume's own follow, so that it is read back as it is.
        affine = affine_of(voxels.volume)
        is_ras = affine[0, 0] > 0
        affine = affine if is_ras else RAS_TO_LPS @ affine
        fields["space"] = "right-anterior-superior" if is_ras else "left-posterior-superior"
        fields["space directions"] = nrrd.format_matrix(affine[:3, :3].T)
        fields["space origin"] = nrrd.format_vector(affine[:3, 3])
        fields["space units"] = '"mm" "mm" "mm"'
    lines = [f"{name}: {value}" for name, value in fields.items()]
    lines += [f"{name}:={value}" for name, value in _with_plain_unit(voxels).items()]
    return "\n".join(["NRRD0005", *lines, "", ""])


def _with_plain_unit(voxels: Voxels) -> dict[str, object]:
    """`units` is the name of one of NRRD's own fields."""
    return {name.replace("units", "value_units"): value for name, value in voxels.attributes.items()}


def vgi_header(voxels: Voxels, data_name: str, extremes: tuple[float, float]) -> str:
    """With the fields that Nikon's software writes for VGSTUDIO."""
    grid = grid_of(voxels.volume)
    size = _spaced(grid.shape[::-1])
    kind = _VGI_KINDS[voxels.dtype.kind]
    bits = 8 * voxels.dtype.itemsize
    if voxels.dtype.kind != "f" and bits <= 16:  # or VGSTUDIO would stretch the values over the type's range
        extremes = (np.iinfo(voxels.dtype).min, np.iinfo(voxels.dtype).max)
    slope, intercept = voxels.scale or (1, 0)
    lines = [
        "{volume1}",
        "[representation]",
        f"size = {size}",
        f"datatype = {kind}",
        f"datarange = {_spaced(extremes)}",
        f"bitsperelement = {bits}",
        "[file1]",
        "SkipHeader = 0",
        "FileFormat = raw",
        f"Size = {size}",
        f"Name = {data_name}",
        f"Datatype = {kind}",
        f"datarange = {_spaced(extremes)}",
        f"BitsPerElement = {bits}",
        "{volumeprimitive1}",
    ]
    if voxels.is_in_mm:
        position = np.divide(grid.center_mm, grid.voxel_mm).round(6)
        lines += [
            "[geometry]",
            "status = visible",
            f"position = {_spaced(position[::-1])}",
            f"resolution = {_spaced(grid.voxel_mm[::-1])}",
            "unit = mm",
        ]
    unit = f" in {voxels.units}" if voxels.units else ""
    lines += ["[volume]", "volume = volume1", "[description]", f"text = value = {slope} * gray + {intercept}{unit}"]
    return "\n".join([*lines, ""])


def _spaced(numbers: Iterable[float]) -> str:
    return " ".join(f"{number:.12g}" for number in numbers)
