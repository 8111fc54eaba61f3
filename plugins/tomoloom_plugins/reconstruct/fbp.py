from typing import Literal

import numpy as np
from pydantic import Field, PositiveFloat

from tomoloom import Access, Array, Doubt, InputError, Outputs, Scene, Stage, volume_template
from tomoloom.inversion import ScanSample, covered_slices, each_circle, slab_bytes, slabs_of_fbp
from tomoloom.operators import Backend, mean_of_groups
from tomoloom_plugins.reconstruct.interior.extension import Extension
from tomoloom_plugins.reconstruct.interior.surroundings import Surroundings

# For the ends of a helix; plain choices.
_SAMPLED_VIEWS = 8  # at each end, and between them
_AVERAGED_COLUMNS = 4
_SHADOW = 0.1  # of the highest line integral


class Fbp(Stage):
    """Filtered back-projection: FBP for parallel and fan beams, FDK for cone beams, Katsevich's for a helix.

    - Each view counts by the angle that it covers, so uneven, repeated and unsorted angles leave no shading. Short
      scans and offset detectors get smooth redundancy weights, so half-acquisition needs no stitching.
    - Rows fade out past the detector's edges, so an object that is too wide leaves no bright rim. Its attenuations may
      still be offset, which is the doubt `truncated`.
    - The image is zero outside the field of view. Where a long object leaves the cone, the last row stands in for those
      beyond it.
    - Fourier gridding agrees with direct back-projection within about 0.3% in flat regions.

    **Large cone-beam scans** are back-projected hierarchically on the CPU, from about 300 views a turn and 10¹⁰ views
    times voxels. A small part of the grid changes little from view to view, so the views are merged for each tile of
    the grid, and again for each of its blocks. It is not used if the views come in no order, if slices are over 1.3
    rows thick, or if the source is off its path by over 0.1% of the radius or within 180 voxels of the grid.

    **A tilted detector**, given as `vectors`, may be up to 10° from upright, or upside down. Its views are first
    interpolated cubically onto an upright one, which smooths them a little. Where that reaches past the real one, the
    outer pixels stand in. A cone beam's axis may lean as far, but a parallel beam's rays must be level.

    **A helix** has an exact formula, so flat faces come out as well far from the middle as in it. Its pitch may be from
    four rows to about 1.7 times the detector's height, both measured at the axis, and the axis must project to about
    the detector's middle. Each voxel takes the views of about half a turn, in a band of rows half as high as the pitch.
    So a flat helix is no less noisy than a steep one, whereas an iterative stage uses all rows. The slices within about
    a third of a pitch of either end are left empty.
    """

    name = "fbp"
    filter: Literal["ramp", "shepp-logan", "cosine", "hamming", "hann"] = "ramp"
    """The filter. The choices run from the sharpest to the smoothest."""
    cutoff: float = Field(1.0, gt=0, le=1)
    """The share of the highest frequency at which the filter ends."""
    method: Literal["auto", "direct", "fourier", "hierarchical"] = "auto"
    """`fourier` is for parallel beams and `hierarchical` for cone beams. `auto` takes them where they are faster."""
    sample_diameter_mm: PositiveFloat | None = None
    """For an interior scan of a round sample that is wider than the detector. In pixels if those have no size."""

    def phases(self, scene: Scene) -> list[Stage]:
        is_interior = self.sample_diameter_mm is not None or "overview" in scene
        slabs = _Slabs(**dict(self), beam=scene["geometry"].beam, is_interior=is_interior)
        if is_interior:
            return [Surroundings(diameter_mm=self.sample_diameter_mm), _Coverage(), slabs]
        return [_Coverage(), slabs]


class _Slabs(Fbp):
    beam: str
    is_interior: bool

    def access(self) -> Access:
        return slabs_of_fbp(self.beam)

    def describe(self, scene: Scene) -> Outputs:
        scene.line_integrals()
        covered_slices(scene["geometry"], self.method)
        return {"image": volume_template(scene["geometry"].grid, scene["geometry"].unit)}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        if not self.is_interior:
            return slab_bytes(scene["geometry"], thickness, self.method)
        model = scene["surroundings"]
        wide = Extension(scene["geometry"], model).geometry
        return 2 * slab_bytes(wide, thickness, self.method) + model.nbytes

    def run(self, scene: Scene, block: slice, backend: Backend) -> Outputs:
        from tomoloom.operators import fbp

        variable = scene["data"].variable

        def read(views: slice, rows: slice) -> Array:
            data = np.asarray(variable[views, rows].values, np.float32)
            if not np.isfinite([data.min(), data.max()]).all():
                raise InputError("the data hold NaN or infinity: put normalize before it, which repairs them")
            return data

        options = self.filter, self.cutoff, self.method, backend, block
        if not self.is_interior:
            return {"image": fbp(read, scene["geometry"], *options)}
        extension = Extension(scene["geometry"], scene["surroundings"].compute())
        image = fbp(lambda views, rows: extension.of(read(views, rows), views, rows), extension.geometry, *options)
        return {"image": extension.within_field(image)}


class _Coverage(Stage):
    """Doubts a scan that lacks rays which the formula needs, or whose axis does not stand as the formula needs."""

    name = "fbp"

    def describe(self, scene: Scene) -> Outputs:
        scene.line_integrals()
        covered_slices(scene["geometry"])
        return {"truncated": Doubt("")}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return ScanSample.memory(scene["geometry"])

    def run(self, scene: Scene) -> Outputs:
        outputs: Outputs = {}
        for circle in each_circle(scene):
            outputs |= ScanSample(circle).doubts()
        return outputs | _end_doubts(scene)


def _end_doubts(scene: Scene) -> dict[str, Doubt]:
    """Whether the object reaches into the slices that a helix leaves empty."""
    z = scene["geometry"].grid.axes[0]
    covered = z[covered_slices(scene["geometry"])]
    ends = [end for end in (z[z < covered[0]], z[z > covered[-1]]) if len(end)]
    if not ends or max(_darkest(scene, end) for end in ends) <= _SHADOW * _darkest(scene, covered):
        return {}
    text = (
        f"The helix gives all their views only to the slices from z = {covered[0]:.4g} to {covered[-1]:.4g} mm. The"
        " object goes on beyond them, where the image is left empty. Scan farther, or end the grid there."
    )
    return {"short_helix": Doubt(text)}


def _darkest(scene: Scene, heights: Array) -> float:
    """The highest line integral through these slices, each in a view whose source is nearly level with it."""
    geometry = scene["geometry"]
    darkest = 0.0
    for part in np.array_split(heights, min(_SAMPLED_VIEWS, len(heights))):
        view = int(np.abs(geometry.source[:, 2] - part.mean()).argmin())
        (rows,), _ = geometry.views([view]).project(np.outer(part, [0, 0, 1]))
        first, last = np.clip([rows.min(), rows.max()], 0, geometry.rows - 1).round().astype(int)
        values = np.asarray(scene["data"].variable[view, first : last + 1].values, np.float32)
        darkest = max(darkest, mean_of_groups(values, 1, min(_AVERAGED_COLUMNS, geometry.columns)).max())
    return darkest
