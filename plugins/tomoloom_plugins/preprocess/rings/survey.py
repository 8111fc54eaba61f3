"""The stripes and the broken pixels of a detector, from one pass over each band of its rows."""

from dataclasses import dataclass
from math import ceil
from typing import Any, Self

import numpy as np

from tomoloom import Array, Geometry, in_parallel, spans

# All are plain choices. benchmarks/corrections.py measures the accuracy that they give.
LEAST_SIZE = 8  # views and columns
USUAL_WIDTH = 10  # of the widest ring, in pixels
_MOST_SAMPLED_VIEWS = 256  # that are searched for broken columns
_MOST_MEANS = 256  # more views are averaged in groups, which unlike skipping some adds no noise
_VIEWS_AT_ONCE = 64
_COPIES = 4  # of a block's means: they, the sample, what is being read, and the work on single rows
_IMAGES = 4  # of the detector's size, while the bands are joined


@dataclass(frozen=True)
class Rings:
    """Each array has a line for each row."""

    stripes: Array
    stuck: Array
    axes: Array
    """The axis' column, or NaN."""

    @classmethod
    def in_rows(cls, data: Any, rows: slice, angles: Array, width: int) -> Self:
        """Of lazy line integrals."""
        from tomoloom_plugins.preprocess.rings.broken import broken_columns
        from tomoloom_plugins.preprocess.rings.stripes import stripes_in

        sample, means = _sample_and_means(data, rows)
        count, groups, columns = means.shape
        group = len(angles) // groups
        mean_angles = np.unwrap(angles)[: groups * group].reshape(groups, group).mean(axis=1)
        found = cls(np.empty((count, columns), np.float32), np.empty((count, columns), bool), np.empty(count))

        def survey(row: int) -> None:
            found.stuck[row] = broken_columns(sample[row])
            found.stripes[row], found.axes[row] = stripes_in(means[row], mean_angles, found.stuck[row], 2 * width + 1)

        in_parallel(survey, range(count))
        return found

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(
            np.concatenate([part.stripes for part in parts]),
            np.concatenate([part.stuck for part in parts]),
            np.concatenate([part.axes for part in parts]),
        )

    def sparing_the_axis(self, geometry: Geometry, width: int) -> tuple[Array, Array]:
        """The stripes without what may be a cavity or a core on the axis, and a mask of the rows that have one."""
        from tomoloom_plugins.preprocess.rings.concentric import on_axis

        stated = geometry.center if geometry.center_known else None
        is_object = on_axis(self.stripes, self.axes, stated, width)
        return np.where(is_object, 0, self.stripes), is_object.max(axis=1)


def survey_bytes(shape: tuple[int, ...], thickness: int) -> int:
    views, rows, columns = shape
    return 4 * columns * (_COPIES * min(views, _MOST_MEANS) * min(thickness, rows) + _IMAGES * rows)


def _sample_and_means(data: Any, rows: slice) -> tuple[Array, Array]:
    """Some single views, and the means of groups of views, from one pass. Both are (row, view, column)."""
    from tomoloom_plugins.preprocess.rings.sums import gather_views

    views, _, columns = data.shape
    height = rows.stop - rows.start
    stride = 1 + views // _MOST_SAMPLED_VIEWS
    group = ceil(views / _MOST_MEANS)
    sample = np.empty((height, ceil(views / stride), columns), np.float32)
    means = np.empty((height, views // group, columns), np.float32)

    def gather(part: slice) -> None:
        values = np.require(data[part, rows], np.float32, ["C_CONTIGUOUS", "WRITEABLE", "ENSUREARRAY"])
        gather_views(values, part.start, stride, group, sample, means)

    in_parallel(gather, spans(views, group * ceil(_VIEWS_AT_ONCE / group)))
    return sample, means
