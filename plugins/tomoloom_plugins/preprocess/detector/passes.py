"""The last phase of `normalize`, which gives the line integrals of the views that are kept."""

from itertools import pairwise

import numpy as np
import xarray as xr

from tomoloom import Access, Array, Blocks, Outputs, Scene, Stage, Streamed, data_template, like
from tomoloom_plugins.preprocess.detector.readings import Limits, Readings
from tomoloom_plugins.preprocess.gaps import SPOT_ROWS, has_dead_patch


def flat_times(sets: xr.DataArray, frames: Array) -> Array:
    """Where these frames lie among the sets of flats. Before the first set or after the last, that one holds."""
    return np.interp(frames, sets.coords["flat_set"].values, np.arange(len(sets))).astype(np.float32)


def readings_of(
    scene: Scene, counts: Array, frames: slice, rows: slice, dark: Array, gain: Array, beam: Array
) -> Readings:
    """`beam` is that of all frames, and the other arrays are of these frames and rows."""
    changes = np.empty((0, 0, 0), np.float32)
    times = np.empty(0, np.float32)
    if "flat_changes" in scene:
        sets = scene["flat_changes"]
        times = flat_times(sets, np.arange(frames.start, frames.stop))
        first = min(int(times[0]), len(sets) - 2)
        changes = np.ascontiguousarray(sets.variable[first : int(times[-1]) + 2, rows].values)
        times -= first
    return Readings(np.ascontiguousarray(counts), dark, gain, beam[frames], changes, times)


def limits_of(scene: Scene) -> Limits:
    least = float(np.exp(-scene["highest_line_integral"].value))
    if not scene.came_with("zinger_threshold", "gain"):
        return Limits(least, np.inf, np.inf, 0)
    spots = scene["gain"].attrs
    return Limits(least, float(scene["zinger_threshold"].value), float(spots["spot"]), int(spots["travel"]))


def interpolated(data: Array) -> Array:
    """With what is not finite interpolated along each row. A row without any number becomes air."""
    is_missing = ~np.isfinite(data)
    repaired = data.copy()
    columns = np.arange(data.shape[2])
    for view, row in np.argwhere(is_missing.any(axis=2)):
        known = columns[~is_missing[view, row]]
        repaired[view, row] = np.interp(columns, known, data[view, row, known]) if len(known) else 0
    return repaired


def _runs(frames: Array) -> list[slice]:
    """The stretches of this rising list that have no frame missing."""
    ends = [0, *(np.flatnonzero(np.diff(frames) > 1) + 1), len(frames)]
    return [slice(start, stop) for start, stop in pairwise(ends)]


def _of_kept_views(scene: Scene) -> xr.DataArray:
    if len(scene["kept_frames"]) == len(scene["data"]):
        return like(scene["data"], quantity="line_integrals")
    return data_template(scene["geometry"], "line_integrals")


class Views(Stage):
    """Corrects and repairs each view, and takes the logarithm. It searches only where the survey found something."""

    name = "normalize"
    streamed: bool
    """Of the two phases, the one that suits the detector's dead pixels runs."""

    def access(self) -> Access:
        return Streamed(row_halo=SPOT_ROWS, reports=False) if self.streamed else Blocks("angle")

    def describe(self, scene: Scene) -> Outputs:
        can_stream = not has_dead_patch(scene["gain"].values)
        return {"data": _of_kept_views(scene)} if self.streamed == can_stream else {}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        view_bytes = 4 * scene["gain"].size
        return block_bytes + (thickness + 6) * view_bytes

    def run(
        self, scene: Scene, kept_frames: Array, repair_rows: Array, gain: Array, offset: Array, beam: Array, rows: slice
    ) -> Outputs:
        from tomoloom_plugins.preprocess.detector.repair import line_integrals

        data = scene["data"].variable
        count, height, columns = data.shape
        first, end, _ = rows.indices(height)
        # Of the halo, only what the repairs of the other rows depend on is read, and none of it is given.
        own = slice(first + SPOT_ROWS if first > 0 else 0, end - SPOT_ROWS if end < height else height)
        reach = int(repair_rows[:, own].max())
        read = slice(max(own.start - reach, first), min(own.stop + reach, end))
        beside = 1 if reach == SPOT_ROWS else 0
        in_given = slice(read.start - first, read.stop - first)
        allowed = np.minimum(repair_rows[:, read], reach)
        wanted = np.arange(own.start, own.stop) - read.start

        out = np.empty((len(kept_frames), end - first, columns), np.float32)
        for run in _runs(kept_frames):
            numbers = kept_frames[run]
            frames = slice(max(numbers[0] - beside, 0), min(numbers[-1] + 1 + beside, count))
            counts = data[frames, read].values
            readings = readings_of(scene, counts, frames, read, offset[in_given], gain[in_given], beam)
            views = numbers - frames.start
            line_integrals(readings, views, limits_of(scene), allowed[run], wanted, out[run], own.start - first)
        return {"data": out}


class KeptViews(Stage):
    """Line integrals pass as they are, unless some are not numbers or some views are left out."""

    name = "normalize"

    def access(self) -> Access:
        return Blocks("angle")

    def describe(self, scene: Scene) -> Outputs:
        is_whole = len(scene["kept_frames"]) == len(scene["data"])
        return {} if is_whole and not scene.came_with("values_not_finite", "data") else {"data": _of_kept_views(scene)}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return 4 * block_bytes

    def run(self, scene: Scene, kept_frames: Array) -> Outputs:
        data = scene["data"].variable
        runs = [kept_frames[run] for run in _runs(kept_frames)]
        views = np.concatenate([data[run[0] : run[-1] + 1].values for run in runs], dtype=np.float32)
        return {"data": interpolated(views)}
