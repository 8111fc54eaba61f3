"""The stage `try_center`."""

from dataclasses import replace

import numpy as np
from pydantic import Field

from tomoloom import (
    Access,
    Array,
    Blocks,
    Geometry,
    Grid,
    InputError,
    Note,
    Outputs,
    Pictures,
    Scene,
    Stage,
    template,
    volume_template,
)
from tomoloom.formats import THICKNESS
from tomoloom.inversion import each_circle, slab_bytes
from tomoloom.operators import full_field, mean_of_groups

# Plain choices.
_FINE_STEP = 0.5
_SEARCHED_SHARE = 0.1  # of the detector's width, if nothing says where the axis is
_PICTURES = 21
_PICTURE_PIXELS = 256


class TryCenter(Stage):
    """Reconstruct one slice at many centers, to choose one by eye. Each slice of `image` has its center as its z."""

    name = "try_center"
    center: float | None = None
    """The middle of the centers to try. By default the scan's own, or else the detector's middle."""
    step: float | None = Field(None, ge=0.01)
    """The columns between two centers: 0.5 by default. If no center is known, they span a tenth of the detector."""
    count: int = Field(_PICTURES, ge=2, le=1000)
    """How many centers to try."""
    row: int | None = Field(None, ge=0)
    """The detector row to reconstruct. By default the middle one, or in a cone the one level with the source."""

    def phases(self, scene: Scene) -> list[Stage]:
        return [self, _Slices(trial=self), _Show()]

    def describe(self, scene: Scene) -> Outputs:
        scene.line_integrals()
        geometry = each_circle(scene)[0]["geometry"]
        if not geometry.is_circular:
            raise InputError("it needs an upright, circular scan")
        if self.row is not None and self.row >= geometry.rows:
            raise InputError(f"row is {self.row}, but the last is {geometry.rows - 1}")
        first, *_, last = self.centers(geometry)
        if first < -0.5 or last > geometry.columns - 0.5:
            raise InputError(f"the centers {first:g} to {last:g} leave the columns 0 to {geometry.columns - 1}")
        return {"sinogram": template({"view": geometry.shape[0], "column": geometry.columns})}

    def run(self, scene: Scene) -> Outputs:
        circle = each_circle(scene)[0]
        geometry = circle["geometry"]
        level = (geometry.rows - 1) / 2
        if geometry.beam == "cone":
            level = np.mean((geometry.source - geometry.corner)[:, 2] / geometry.v[:, 2])
        row = int(np.clip(round(level), 0, geometry.rows - 1)) if self.row is None else self.row
        return {"sinogram": np.asarray(circle["data"].variable[:, row].values, np.float32)}

    def centers(self, geometry: Geometry) -> Array:
        is_known = geometry.center_known or self.center is not None
        wide_step = _FINE_STEP * np.ceil(_SEARCHED_SHARE * geometry.columns / self.count / _FINE_STEP)
        step = self.step or (_FINE_STEP if is_known else wide_step)
        middle = round(geometry.center, 2) if self.center is None else self.center
        return middle + step * (np.arange(self.count) - (self.count - 1) / 2)


class _Slices(Stage):
    """The sinogram is moved once for each center, and the copies are reconstructed together as the rows of one scan."""

    name = "try_center"
    trial: TryCenter

    def access(self) -> Access:
        return Blocks("z", size=THICKNESS)

    def describe(self, scene: Scene) -> Outputs:
        geometry = each_circle(scene)[0]["geometry"]
        centers = self.trial.centers(geometry)
        _, *plane = _as_rows(geometry, centers.mean(), 1).grid.shape
        grid = Grid((len(centers), *plane), (centers[1] - centers[0], 1.0, 1.0), (centers.mean(), 0.0, 0.0))  # type: ignore[arg-type]
        return {"image": volume_template(grid, "pixel", units=f"1/{geometry.unit}")}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        geometry = each_circle(scene)[0]["geometry"]
        rows = _as_rows(geometry, self.trial.centers(geometry).mean(), thickness)
        return slab_bytes(rows, thickness) + (thickness + 12) * scene["sinogram"].nbytes

    def run(self, scene: Scene, sinogram: Array, block: slice) -> Outputs:
        from scipy import fft

        from tomoloom.operators import fbp

        geometry = each_circle(scene)[0]["geometry"]
        centers = self.trial.centers(geometry)
        shifts = centers.mean() - centers[block]
        # A shift in frequency is equally sharp for all centers, which interpolation is not.
        margin = int(np.ptp(centers)) + THICKNESS
        length = fft.next_fast_len(geometry.columns + 2 * margin, real=True)
        spectrum = fft.rfft(np.pad(sinogram, ((0, 0), (margin, length - geometry.columns - margin)), "edge"))
        rows = np.empty((len(sinogram), len(shifts), geometry.columns), np.float32)
        for number, shift in enumerate(shifts):
            turn = np.exp(-2j * np.pi * shift * fft.rfftfreq(length)).astype(np.complex64)
            rows[:, number] = fft.irfft(spectrum * turn, length)[:, margin : margin + geometry.columns]
        return {"image": fbp(rows, _as_rows(geometry, centers.mean(), len(shifts)), "shepp-logan")}


def _as_rows(geometry: Geometry, center: float, rows: int) -> Geometry:
    """So many level copies of the scan's central plane, with this center."""
    _, width = geometry.pixel_at_axis_mm
    level = np.array([1, 1, 0])
    planes = replace(
        geometry,
        beam="parallel" if geometry.beam == "parallel" else "fan",
        source=geometry.source * level,
        detector=geometry.detector * level,
        v=np.tile([0, 0, width], (geometry.shape[0], 1)),
        rows=rows,
        grid=Grid((rows, geometry.columns, geometry.columns), (width, width, width)),
        grid_known=False,
        whole_cone_slope=0.0,
    )
    return full_field(planes.with_center(center))


class _Show(Stage):
    name = "try_center"

    def describe(self, scene: Scene) -> Outputs:
        return {"centers_tried": Note("")}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return 2 * THICKNESS * scene["image"][0].nbytes

    def run(self, scene: Scene) -> Outputs:
        image = scene["image"]
        y, x = _richest_part(image[len(image) // 2].values)
        chosen = image[np.unique(np.linspace(0, len(image) - 1, _PICTURES).round().astype(int)), y, x]
        pictures = {f"{float(part.z):g}": part.values[::-1] for part in chosen}
        first, *_, last = image.z.values
        text = (
            f"The image holds one slice at the centers {first:g} to {last:g}, each as its z. In the report, find the"
            " picture without arcs or doubled edges, and give its center as `geometry.center`."
        )
        return {
            "center_pictures": Pictures.of("A detail at each center", pictures),
            "centers_tried": Note(text),
        }


def _richest_part(plane: Array) -> tuple[slice, slice]:
    """The square that has the strongest edges."""
    from scipy import ndimage

    cell = max(len(plane) // 64, 1)
    edges = ndimage.gaussian_gradient_magnitude(mean_of_groups(plane, cell, cell), 1) ** 2
    sums = ndimage.uniform_filter(edges, max(_PICTURE_PIXELS // cell, 1), mode="constant")
    middle = cell * np.array(np.unravel_index(sums.argmax(), sums.shape))
    y, x = np.clip(middle - _PICTURE_PIXELS // 2, 0, max(len(plane) - _PICTURE_PIXELS, 0)).tolist()
    return slice(y, y + _PICTURE_PIXELS), slice(x, x + _PICTURE_PIXELS)
