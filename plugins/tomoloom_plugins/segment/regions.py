import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np
import xarray as xr
from pydantic import Field, model_validator

from tomoloom import Access, Array, Blocks, InputError, Outputs, Params, Scene, Stage, grid_of, like
from tomoloom.meshes import Nominal

Range = tuple[float, float] | None
_TAKEN = {"true", "local", "defect", "open", "total"}  # these begin the names of other values
_BYTES_PER_VOXEL_OF_DEPTH = 8  # an estimate: three masks, and two maps of two bytes


class Region(Params):
    """The voxels that lie within all the given ranges, and the mesh."""

    x_mm: Range = None
    """The range of x, in the volume's coordinates or, after `align`, in the part's."""
    y_mm: Range = None
    """The same along y."""
    z_mm: Range = None
    """The same along z."""
    radius_mm: Range = None
    """The range of distances from `center_mm`."""
    center_mm: tuple[float, float] | tuple[float, float, float] = (0, 0)
    """x and y, for a cylinder or a ring; or x, y and z, for a ball or a shell."""
    depth_mm: Range = None
    """The range of depths under the nominal's surface, such as a machining allowance. It needs `align`."""
    mesh: Path | None = None
    """A closed STL, OBJ or PLY file, in those same coordinates and in the nominal's unit."""

    def holds(self, x: Array, y: Array, z: Array) -> Array:
        """Whether points lie within the ranges of x, y, z and the radius."""
        ranges = [(x, self.x_mm), (y, self.y_mm), (z, self.z_mm)]
        if self.radius_mm:
            squares = sum((place - center) ** 2 for place, center in zip((x, y, z), self.center_mm, strict=False))
            ranges.append((np.sqrt(squares), self.radius_mm))
        is_within = np.ones(x.shape, bool)
        for values, ends in ranges:
            if ends:
                is_within &= (min(ends) <= values) & (values <= max(ends))
        return is_within

    def within(self, axes: list[Array]) -> tuple[tuple[slice, ...], Array | bool]:
        """The box that the ranges cut from a grid with these z, y and x, and its voxels that are at the radius."""
        ranges = [sorted(ends or (-np.inf, np.inf)) for ends in (self.z_mm, self.y_mm, self.x_mm)]
        box = [_between(axis, *ends) for axis, ends in zip(axes, ranges, strict=True)]
        if not self.radius_mm:
            return tuple(box), True
        near, far = np.clip(sorted(self.radius_mm), 0, None)
        for dim, center in zip((2, 1, 0), self.center_mm, strict=False):
            low, high = ranges[dim]
            box[dim] = _between(axes[dim], max(low, center - far), min(high, center + far))
        z, y, x = np.ix_(*(axis[part] for axis, part in zip(axes, box, strict=True)))
        center_x, center_y, *center_z = self.center_mm
        across = (y - center_y) ** 2 + (x - center_x) ** 2
        along = (z - center_z) ** 2 if center_z else 0
        return tuple(box), (near**2 - along <= across) & (across <= far**2 - along)


def _between(axis: Array, low: float, high: float) -> slice:
    return slice(np.searchsorted(axis, low), np.searchsorted(axis, high, "right"))


class Regions(Stage):
    """Name regions of interest. `measure` then also gives each value for each, such as `flange_porosity_percent`.

    A defect counts, with its whole size, in every region that it touches. Only for the porosity is its volume shared
    out. A region that holds none of the part is a doubt, such as `flange_empty`.
    """

    name = "regions"
    outlives_inputs = True  # they depend on the grid alone
    named: dict[str, Region] = Field(min_length=1, max_length=64)
    """Each has ranges of `x_mm`, `y_mm`, `z_mm`, `radius_mm` or `depth_mm`, or a `mesh`. They may overlap."""

    @model_validator(mode="after")
    def _usable_names(self) -> Self:
        for name in self.named:
            if not re.fullmatch(r"[A-Za-z]\w{0,40}", name, re.ASCII) or name in _TAKEN:
                raise ValueError(f"`{name}` cannot name a region: use letters, digits and _, but not {sorted(_TAKEN)}")
        return self

    def access(self) -> Access:
        return Blocks("z")

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        halos = [0]
        if nominal := Nominal.of(scene):
            from tomoloom_plugins.segment.part_regions import PartBlock

            depths = [region.depth_mm for region in self.named.values() if region.depth_mm]
            halos += [PartBlock.halo(nominal, grid_of(_volume(scene)), depth) for depth in depths]
        if not max(halos):
            return block_bytes
        return block_bytes + _BYTES_PER_VOXEL_OF_DEPTH * _volume(scene)[: thickness + 2 * max(halos)].size

    def describe(self, scene: Scene) -> Outputs:
        volume = _volume(scene)
        if volume.z.attrs["units"] != "mm":
            raise InputError("regions need a pixel size: give geometry.detector.pixel_mm")
        z, y, x = (volume[dim].values for dim in "zyx")
        nominal = Nominal.of(scene)
        for name, region in self.named.items():
            if region.depth_mm and not nominal:
                raise InputError(f"the region `{name}` has a depth under the nominal's surface: put align before it")
            if region.mesh:
                _mesh(region.mesh, nominal)
            if nominal:  # where it lies is not yet known, so `measure` doubts an empty one
                continue
            # A slice at a time, from the likeliest, since a ball needs each voxel's distance.
            middle = np.mean(region.z_mm or region.center_mm[2:] or 0)
            cuts = (region.within([at, y, x]) for at in z[np.argsort(np.abs(z - middle)), None])
            if not any(all(part.start < part.stop for part in box) and np.any(voxels) for box, voxels in cuts):
                spans = ", ".join(f"{dim} {float(volume[dim][0]):.4g} to {float(volume[dim][-1]):.4g}" for dim in "xyz")
                raise InputError(f"the region `{name}` holds no voxel: the volume spans {spans} mm")
        attributes = {"names": list(self.named), "follow_part": int(nominal is not None)}
        return {"regions": like(volume, np.uint8, **attributes), "region_bits": like(volume, self._bits_type)}

    def run(self, block: slice, scene: Scene) -> Outputs:
        numbers = np.zeros(_volume(scene).variable[block].shape, np.uint8)
        bits = np.zeros(numbers.shape, self._bits_type)
        for bit, (box, voxels) in enumerate(self._boxes_and_voxels(block, scene)):
            np.copyto(numbers[box], bit + 1, where=voxels)
            np.bitwise_or(bits[box], bits.dtype.type(1 << bit), out=bits[box], where=voxels)
        return {"regions": numbers, "region_bits": bits}

    def _boxes_and_voxels(self, block: slice, scene: Scene) -> Iterator[tuple[Any, Any]]:
        grid = grid_of(_volume(scene))
        slab = grid.slab(block)
        nominal = Nominal.of(scene)
        if nominal is None:
            z, y, x = (_volume(scene)[dim].values for dim in "zyx")
            for region in self.named.values():
                box, voxels = region.within([z[block], y, x])
                yield box, (voxels & _mesh(region.mesh, None).voxels(slab)[box]) if region.mesh else voxels
            return
        from tomoloom_plugins.segment.part_regions import PartBlock

        part_block = PartBlock(nominal, grid, block)
        for region in self.named.values():
            voxels = part_block.within_ranges(region)
            if region.mesh:
                voxels &= nominal.voxels(_mesh(region.mesh, nominal), slab)
            if region.depth_mm:
                voxels &= part_block.at_depth(region.depth_mm)
            yield ..., voxels

    @property
    def _bits_type(self) -> np.dtype:
        """`region_bits` has a bit for each region. `regions`, which is for display, has the last one's number."""
        return np.min_scalar_type(2 ** len(self.named) - 1)


def _mesh(path: Path, nominal: Nominal | None) -> Any:
    from tomoloom.meshes import load_mesh

    return load_mesh(path, nominal.unit if nominal else "mm")


def _volume(scene: Scene) -> xr.DataArray:
    return scene["labels" if "labels" in scene and "image" not in scene else "image"]
