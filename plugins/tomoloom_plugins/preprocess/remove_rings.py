"""The stage `remove_rings`."""

from math import ceil

import numpy as np
import xarray as xr
from pydantic import Field

from tomoloom import (
    Access,
    Array,
    Blocks,
    InputError,
    Outputs,
    Scene,
    Stage,
    Streamed,
    Tally,
    in_parallel,
    like,
    spans,
    template,
)
from tomoloom.formats import THICKNESS

# All are plain choices. benchmarks/corrections.py measures the accuracy that they give.
_LEAST_SIZE = 8  # views and columns
_MOST_SAMPLED_VIEWS = 256  # that are searched for broken columns
_MOST_MEANS = 512  # more views are averaged in groups, which unlike skipping some adds no noise
_COPIES = 4  # of a block's means: they, the sample, what is being read, and the work on single rows


class RemoveRings(Stage):
    """Remove rings, which come from pixels that respond unevenly, stick or flicker."""

    name = "remove_rings"
    width: int = Field(10, ge=1, le=200)
    """The widest ring to remove, in pixels."""

    def phases(self, scene: Scene) -> list[Stage]:
        return [self, _Subtract()]

    def access(self) -> Access:
        return Blocks("row", size=THICKNESS, threaded=True)

    def describe(self, scene: Scene) -> Outputs:
        views, rows, columns = scene.line_integrals().shape
        if min(views, columns) < _LEAST_SIZE:
            raise InputError(f"it takes at least {_LEAST_SIZE} views and {_LEAST_SIZE} columns")
        sizes = {"row": rows, "column": columns}
        return {"stripes": template(sizes), "stuck": template(sizes, bool), "stuck_pixels": Tally()}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return _COPIES * scene["data"][:_MOST_MEANS, :thickness].nbytes

    def run(self, scene: Scene, block: slice) -> Outputs:
        from tomoloom_plugins.preprocess.stripes import broken_columns, stripes_in

        sample, means = _sample_and_means(scene["data"].variable[:, block])
        stripes = np.empty((len(means), means.shape[2]), np.float32)
        stuck = np.empty(stripes.shape, bool)

        def survey(row: int) -> None:
            stuck[row] = broken_columns(sample[row])
            stripes[row] = stripes_in(means[row], stuck[row], 2 * self.width + 1)

        in_parallel(survey, range(len(stripes)))
        return {"stripes": stripes, "stuck": stuck, "stuck_pixels": Tally(int(stuck.sum()))}


def _sample_and_means(data: xr.Variable) -> tuple[Array, Array]:
    """Some single views, and the means of groups of views, from one pass. Both are (row, view, column)."""
    views, rows, columns = data.shape
    stride = 1 + views // _MOST_SAMPLED_VIEWS
    group = ceil(views / _MOST_MEANS)
    sample = np.empty((rows, ceil(views / stride), columns), np.float32)
    means = np.empty((rows, views // group, columns), np.float32)

    def gather(part: slice) -> None:
        values = np.asarray(data[part].values, np.float32)
        first = ceil(part.start / stride)
        chosen = values[first * stride - part.start :: stride]
        sample[:, first : first + len(chosen)] = chosen.swapaxes(0, 1)
        count = len(values) // group
        groups = values[: count * group].reshape(count, group, rows, columns)
        means[:, part.start // group :][:, :count] = groups.mean(axis=1).swapaxes(0, 1)

    in_parallel(gather, spans(views, group * THICKNESS))
    return sample, means


class _Subtract(Stage):
    name = "remove_rings"

    def access(self) -> Access:
        return Streamed(reports=False)

    def describe(self, scene: Scene) -> Outputs:
        return {"data": like(scene["data"], **scene["data"].attrs)}

    def run(self, data: Array, stripes: Array, stuck: Array) -> Outputs:
        from tomoloom_plugins.preprocess.stripes import remove_stripes

        views = np.require(data, np.float32, ["C_CONTIGUOUS", "WRITEABLE"])
        remove_stripes(views, stripes, stuck)
        return {"data": views}
