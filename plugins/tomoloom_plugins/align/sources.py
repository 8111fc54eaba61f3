"""Where a nominal comes from: a CAD export, or the scan of a good part."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from tomoloom import Array, InputError, grid_of, open_result, spans, unit_of
from tomoloom.formats import THICKNESS
from tomoloom.meshes import Gray, Mesh, load_mesh
from tomoloom_plugins.align.reduction import Copy, Reduction

_BYTES_PER_TRIANGLE = 250  # an estimate, which benchmarks/nominal_speed.py checks
# These are plain choices.
_LARGEST_PORE = 0.05  # its equivalent diameter, over the part's diagonal. A larger cavity is taken for designed
_SMALLEST_BODY = 0.01  # of the largest
_REACH = 1.5  # cells from the reduced copy's surface to the image's own
_BLUR = 0.8  # voxels
_HALO = 8  # voxels beyond that reach, in which the levels are read


@dataclass(frozen=True)
class Drawing:
    mesh: Mesh

    @classmethod
    def of(cls, path: Path, unit: str) -> Self:
        return cls(load_mesh(path, unit))

    @property
    def working_bytes(self) -> int:
        return _BYTES_PER_TRIANGLE * len(self.mesh.faces)


@dataclass(frozen=True)
class GoodPart:
    """Its surface is found only when it is asked for, so that a check reads no volume."""

    reduction: Reduction

    @classmethod
    def of(cls, folder: Path) -> Self:
        summary = folder / "summary.json"
        if not summary.is_file():
            raise InputError(f"{folder} is a folder, but no finished result: give a result, or an STL, OBJ or PLY file")
        return cls._opened(folder.absolute(), summary.stat().st_ctime_ns)

    @classmethod
    @lru_cache(maxsize=1)
    def _opened(cls, folder: Path, stamp: int) -> Self:
        """A run asks several times, and a service for each scan. The `stamp` changes when the result does."""
        result = open_result(folder)
        if "labels" not in result or result["labels"].ndim != 3 or unit_of(result["labels"]) != "mm":
            raise InputError(f"the result {folder} must keep `labels` of one scan, with a voxel size, to be a nominal")
        if result.attrs["summary"]["verdict"] == "fail":
            raise InputError(f"the part in {folder} failed its rules, so it cannot be the nominal")
        labels = result["labels"]
        names = [name for name in ("restored", "image") if name in result and result[name].dims == labels.dims]
        return cls(Reduction(labels.variable, result[names[0]].variable if names else None, grid_of(labels)))

    @property
    def working_bytes(self) -> int:
        return self.reduction.working_bytes

    @cached_property
    def mesh(self) -> Mesh:
        from skimage.measure import marching_cubes

        reduction = self.reduction
        copy = reduction.joined([reduction.layers(slice(0, reduction.grid.shape[0]))])
        gray = copy.gray
        values = np.pad(_without_pores(gray.values, copy.solid), 1)
        indices, faces, normals, _ = marching_cubes(values, 0.5)
        vertices = gray.grid.corners[0] + (indices[:, ::-1] - 1) * gray.grid.voxel_mm[::-1]
        normals = normals[:, ::-1] / gray.grid.voxel_mm[::-1]
        normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-30)
        mesh = Mesh(vertices + normals * self._offsets(vertices, normals, copy)[:, None], faces.astype(np.int32))
        return mesh if mesh.volume > 0 else replace(mesh, faces=np.ascontiguousarray(mesh.faces[:, ::-1]))

    def _offsets(self, points: Array, normals: Array, copy: Copy) -> Array:
        """To where `measure` would find the surface: at full size, and against the local levels."""
        grid = self.reduction.grid
        volume: Any = self.reduction.image
        offsets = np.zeros(len(points))
        if volume is None:
            return offsets
        reach = _REACH * copy.gray.voxel
        halo = int(reach / grid.voxel_mm[0]) + _HALO
        slices = ((points[:, 2] - grid.axes[0][0]) / grid.voxel_mm[0]).clip(0, len(volume) - 1)
        for slab in spans(len(volume), 2 * THICKNESS):
            own = (slices >= slab.start) & (slices < slab.stop)
            if own.any():
                seen = slice(max(slab.start - halo, 0), slab.stop + halo)
                values = np.nan_to_num((volume[seen].values.astype(np.float32) - copy.air) / (copy.part - copy.air))
                offsets[own] = Gray(values, grid.slab(seen)).edges(points[own], normals[own], reach, _BLUR).offsets
        return np.nan_to_num(offsets)


def _without_pores(gray: Array, solid: Array) -> Array:
    """A good part's own pores, its fixture and the specks around it are not to be asked of other parts."""
    from scipy import ndimage

    from tomoloom.materials import grown

    bodies, _ = ndimage.label(solid, np.ones((3, 3, 3)))
    sizes = np.bincount(bodies[solid])
    if np.count_nonzero(sizes > _SMALLEST_BODY * sizes.max()) > 1:
        raise InputError("the nominal's scan shows several bodies: scan one good part alone")
    body = bodies == sizes.argmax()
    del bodies
    diagonal = np.linalg.norm([side.stop - side.start for side in ndimage.find_objects(body.view(np.uint8))[0]])
    gray = np.where(grown(body), gray, np.float32(0))
    voids, _ = ndimage.label(gray < 0.5)
    is_pore = np.bincount(voids[voids > 0]) < np.pi / 6 * (_LARGEST_PORE * diagonal) ** 3
    is_pore[0] = False
    gray[is_pore[voids]] = 1
    return gray
