"""What the stages that take labels have in common."""

import numpy as np
import xarray as xr

from tomoloom import InputError
from tomoloom.engine.scene import like


def require_label(labels: xr.DataArray, label: int) -> None:
    if label >= labels.attrs.get("classes", 256):
        raise InputError(f"there is no label {label}: the classes are 0 to {labels.attrs['classes'] - 1}")


def edited(labels: xr.DataArray) -> xr.DataArray:
    """The template of labels that say what the user wants to count, so that `measure` keeps to them."""
    return like(labels, np.uint8, **{**labels.attrs, "edited": 1})


def unit_of(volume: xr.DataArray) -> str:
    return "mm" if volume.z.attrs["units"] == "mm" else "px"
