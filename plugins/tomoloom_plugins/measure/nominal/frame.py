"""The last phase, which gives each defect's position in its part's coordinates."""

import numpy as np

from tomoloom import Outputs, Scene, Stage, grid_of, like
from tomoloom.meshes import Nominal


class IntoPartCoordinates(Stage):
    """The positions in the scan stay, as `defect_scan_x_mm` and so on."""

    name = "measure"

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return 16 * scene["defect_x_mm"].nbytes

    def describe(self, scene: Scene) -> Outputs:
        column = like(scene["defect_x_mm"], float)
        return {f"defect_{frame}{axis}_mm": column for frame in ("", "scan_") for axis in "xyz"}

    def run(self, scene: Scene) -> Outputs:
        nominal = Nominal.of(scene)
        assert nominal
        grid = grid_of(scene["labels"])
        in_scan = np.column_stack([scene[f"defect_{axis}_mm"].values for axis in "xyz"])
        indices = np.rint((in_scan - grid.corners[0])[:, ::-1] / grid.voxel_mm).astype(int)
        parts = scene["defect_body"].values - 1 if "defect_body" in scene else nominal.owners_at(*indices.T)
        inverses = np.linalg.inv(nominal.poses())[parts]
        in_part = np.einsum("nij,nj->ni", inverses[:, :3, :3], in_scan) + inverses[:, :3, 3]
        return {
            f"defect_{frame}{axis}_mm": column
            for frame, points in (("", in_part), ("scan_", in_scan))
            for axis, column in zip("xyz", points.T, strict=True)
        }
