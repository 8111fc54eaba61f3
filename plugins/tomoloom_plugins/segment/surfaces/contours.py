"""The stage `contours`, which writes a CSV file."""

from itertools import islice

import numpy as np
from pydantic import Field

from tomoloom import Array, Destination, Outputs, Scene, Value, grid_of, spans, unit_of
from tomoloom_plugins.segment.surfaces.boundary import CELLS_AT_ONCE, Boundary

_DECIMALS_OF_A_VOXEL = 4
# Both are estimates, which a test holds against pure noise.
_BYTES_PER_PIXEL = 100
_BYTES_PER_WRITTEN_POINT = 200


class Contours(Boundary):
    """Write the closed outlines in each slice as a CSV file, with the inside on their left.

    The file is `contours.csv` by default, with rows of contour, z, y and x. The value is `contour_count`.
    """

    name = "contours"
    default_name = "contours.csv"
    every: int = Field(1, ge=1)
    """Take one slice in this many."""

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        for_points = _BYTES_PER_PIXEL * scene["labels"][0].size + _BYTES_PER_WRITTEN_POINT * CELLS_AT_ONCE
        return super().memory(scene, block_bytes, thickness) + for_points

    def describe(self, scene: Scene) -> Outputs:
        return super().describe(scene) | {"contour_count": Value()}

    def run(self, scene: Scene, destination: Destination) -> Outputs:
        from tomoloom_plugins.segment.surfaces.squares import march_squares

        grid = grid_of(scene["labels"])
        unit = unit_of(scene["labels"])
        crossing = self.crossing(scene)
        pixel = np.array(grid.voxel_mm[1:])
        origin = grid.corners[0, 1::-1] - pixel  # of the border, as y and x
        decimals = np.ceil(_DECIMALS_OF_A_VOXEL - np.log10(grid.voxel_mm)).clip(0).astype(int)
        slices = islice(zip(grid.axes[0], self.planes(scene), strict=True), 0, None, self.every)
        (target,) = self.targets(destination.out)
        count = 0
        with destination.writing(target) as draft, draft.open("w", encoding="ascii", newline="") as file:
            file.write(f"contour,z_{unit},y_{unit},x_{unit}\n")
            for z, plane in slices:
                numbers, points = march_squares(plane, crossing)
                for span in spans(len(points), CELLS_AT_ONCE):
                    file.write(_csv_lines(count + numbers[span], z, origin + pixel * points[span], decimals))
                count += int(numbers.max(initial=0))
        return {"contour_count": Value(count)}


def _csv_lines(numbers: Array, z: float, points: Array, decimals: Array) -> str:
    """One format for all lines is several times as fast as np.savetxt, which formats each on its own."""
    of_z, of_y, of_x = decimals
    line = f"%d,{z:z.{of_z}f},%.{of_y}f,%.{of_x}f\n"
    cells = np.column_stack([numbers, points]).ravel().tolist()
    return (line * len(points)) % tuple(cells)
