"""What the stages that take labels have in common."""

import numpy as np
import xarray as xr

from tomoloom import like


def edited(labels: xr.DataArray) -> xr.DataArray:
    """The template of labels that say what the user wants to count, so that `measure` keeps to them."""
    return like(labels, np.uint8, **{**labels.attrs, "edited": 1})
