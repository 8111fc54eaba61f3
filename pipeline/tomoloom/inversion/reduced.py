"""A small copy of a scan, for estimates that would take too long on all of it."""

from math import ceil
from typing import Any

import numpy as np

from tomoloom.base.threads import spans
from tomoloom.base.types import THICKNESS, Array
from tomoloom.operators.geometry import Geometry
from tomoloom.operators.sampling import mean_of_groups

_AT_ONCE = THICKNESS  # views, and binned rows


def reduced_scan(data: Any, geometry: Geometry, factor: int, most_views: int) -> tuple[Array, Geometry]:
    """Evenly spread views of lazy data, binned by `factor`, and their geometry. Its grid is left as it is."""
    row_factor = min(factor, geometry.rows)
    column_factor = min(factor, geometry.columns)
    step = ceil(len(data) / most_views)
    reduced = geometry.views(slice(0, len(data), step)).binned(row_factor, column_factor)
    values = np.empty(reduced.shape, np.float32)
    for rows in spans(reduced.rows, _AT_ONCE):  # a band of rows at a time, which bounds the memory
        for views in spans(len(values), _AT_ONCE):
            band = data[views.start * step : views.stop * step : step, rows.start * row_factor : rows.stop * row_factor]
            values[views, rows] = mean_of_groups(np.asarray(band, np.float32), row_factor, column_factor)
    return values, reduced
