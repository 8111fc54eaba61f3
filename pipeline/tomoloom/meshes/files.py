"""Reads a solid from an STL, OBJ or PLY file."""

import io
import re
from functools import lru_cache
from pathlib import Path

import numpy as np

from tomoloom.base.errors import InputError
from tomoloom.base.text_files import decode
from tomoloom.base.types import Array
from tomoloom.base.units import millimeters
from tomoloom.meshes.mending import mended
from tomoloom.meshes.mesh import Mesh
from tomoloom.plugin.opening import reading

MESH_SUFFIXES = (".stl", ".obj", ".ply")
MOST_TRIANGLES = 5_000_000
MOST_BYTES = 500 * 10**6
_STL_HEADER_BYTES = 84  # they end with the number of triangles
_STL_TRIANGLE_BYTES = 50
_PLY_HEADER_BYTES = 4096  # ample for the lines up to the number of faces
_FEWER = "export it with a coarser tolerance"


def load_mesh(path: Path, unit: str = "mm") -> Mesh:
    """The solid in a file, mended if need be. These formats state no unit, so `unit` does."""
    scale = millimeters(unit)
    if scale is None:
        raise InputError(f"`{unit}` is no unit of length: give mm, cm, m, um or in")
    with reading(path):
        if path.suffix.lower() not in MESH_SUFFIXES:
            raise InputError("a mesh must be an STL, OBJ or PLY file: export the CAD model as one of these")
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"it is over {MOST_BYTES // 10**6} MB, which is the limit for a mesh: {_FEWER}")
        return _loaded(path.absolute(), scale, path.stat().st_ctime_ns, path.stat().st_size)


@lru_cache(maxsize=4)
def _loaded(path: Path, scale: float, *stamp: int) -> Mesh:
    """Each check and each block asks again. The `stamp` changes when the file does."""
    vertices, faces = _parsed(path.read_bytes(), path.suffix.lower())
    _require_few(len(faces))
    return mended(vertices * scale, faces)


def _parsed(content: bytes, suffix: str) -> tuple[Array, Array]:
    """trimesh gets the bytes and no path, so it opens none of the files that a mesh may name."""
    if suffix == ".stl" and b"\0\0" in content[: 2 * _STL_HEADER_BYTES]:
        content = _binary_stl(content)
    elif suffix == ".ply" and b"format binary" in content[:_PLY_HEADER_BYTES]:
        if count := re.search(rb"element face (\d+)", content[:_PLY_HEADER_BYTES]):
            _require_few(int(count[1]))
    else:
        content = _plain_text(content)
    import trimesh

    scene = trimesh.load_scene(io.BytesIO(content), file_type=suffix[1:], process=False, skip_materials=True)
    solids = [part for part in scene.geometry.values() if isinstance(part, trimesh.Trimesh) and len(part.faces)]
    if not solids:
        raise InputError("it has no triangles")
    vertices, faces = trimesh.util.append_faces([part.vertices for part in solids], [part.faces for part in solids])
    return np.asarray(vertices, float), np.asarray(faces)


def _binary_stl(content: bytes) -> bytes:
    """Without the padding that some programs add."""
    count = int.from_bytes(content[_STL_HEADER_BYTES - 4 : _STL_HEADER_BYTES], "little")
    _require_few(count)
    length = _STL_HEADER_BYTES + _STL_TRIANGLE_BYTES * count
    if len(content) < length:
        raise InputError(f"it is cut short: its {count:,} triangles take {length:,} bytes, and it has {len(content):,}")
    return content[:length]


def _plain_text(content: bytes) -> bytes:
    text = "\n".join(" ".join(words) for line in decode(content).splitlines() if (words := line.split()))
    if re.search(r"^(vertex|v) .*\d,\d", text, re.MULTILINE | re.IGNORECASE):
        raise InputError("its numbers have commas: export it with decimal points, or as a binary file")
    return text.encode() + b"\n"


def _require_few(triangles: int) -> None:
    if triangles > MOST_TRIANGLES:
        raise InputError(f"it has {triangles:,} triangles, and the limit is {MOST_TRIANGLES:,}: {_FEWER}")
