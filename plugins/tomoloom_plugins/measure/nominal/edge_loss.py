"""The phase that back-projects what the scanner's blur takes from the line integrals. `recession` says why."""

from dataclasses import replace

import numpy as np

from tomoloom import Array, Outputs, Scene, grid_of, like
from tomoloom.meshes import Nominal, mapped
from tomoloom.operators import Backend
from tomoloom_plugins.measure.prepare.maps import Maps
from tomoloom_plugins.measure.prepare.restore import BackProjection

STEPS_PER_LEVEL = 127  # in which it is stored, as one byte
_MARGIN = 8  # voxels around the parts; a plain choice


class EdgeLoss(BackProjection):
    """Gives what the image lacks, as a share of the material's level, if that blur's variance is one pixel squared."""

    def describe(self, scene: Scene) -> Outputs:
        return {"edge_loss": like(scene["image"], np.int8)} if self.finds_part else {}

    def run(self, scene: Scene, block: slice, backend: Backend) -> Outputs:
        from tomoloom.operators import fbp
        from tomoloom_plugins.measure.nominal.recession import half_squared_gradient
        from tomoloom_plugins.measure.prepare.flatten import flattened

        data = scene["data"].variable
        is_straightened_here = "misfit" in scene and scene.origins["image"].stage == "fbp"

        def read(views: slice, rows: slice) -> Array:
            start, stop, _ = rows.indices(data.shape[1])
            first = max(start - 1, 0)
            values = np.asarray(data[views, first : stop + 1].values, np.float32)
            if is_straightened_here:  # the misfit of FBP's own image is what straightens the data
                values = values + scene["misfit"].variable[views, first : stop + 1].values
            result = np.empty((len(values), stop - start, values.shape[2]), np.float32)
            half_squared_gradient(values, start - first, result)
            return result

        maps = replace(Maps.of(scene, self.cells(scene)), air=0)
        geometry = scene["geometry"]
        loss = np.zeros(scene["image"].variable[block].shape, np.float32)
        slices, rows, columns = _box_of_parts(scene)
        wanted = slice(max(block.start, slices.start), min(block.stop, slices.stop))
        if wanted.start < wanted.stop:
            z, y, x = geometry.grid.axes
            y, x = y[rows], x[columns]
            center = (geometry.grid.center_mm[0], float(y.mean()), float(x.mean()))
            narrow = replace(geometry, grid=replace(geometry.grid, shape=(len(z), len(y), len(x)), center_mm=center))
            own = slice(wanted.start - block.start, wanted.stop - block.start)
            loss[own, rows, columns] = fbp(read, narrow, backend=backend, slices=wanted)
        steps = flattened(loss, block.start, maps, scale=STEPS_PER_LEVEL)
        return {
            "edge_loss": np.rint(steps, out=steps).clip(-STEPS_PER_LEVEL, STEPS_PER_LEVEL, out=steps).astype(np.int8)
        }


def _box_of_parts(scene: Scene) -> list[slice]:
    """Along z, y and x."""
    nominal = Nominal(scene)
    grid = grid_of(scene["labels"])
    points = nominal.probes().points
    ends = np.concatenate([np.percentile(mapped(pose, points), (0, 100), axis=0) for pose in nominal.poses()])
    indices = (ends - grid.corners[0])[:, ::-1] / grid.voxel_mm
    starts = (indices.min(axis=0) - _MARGIN).clip(0, np.array(grid.shape) - 1).astype(int)
    stops = (indices.max(axis=0) + _MARGIN + 1).clip(starts + 1, grid.shape).astype(int)
    return [slice(start, stop) for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)]
