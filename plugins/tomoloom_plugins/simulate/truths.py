"""What is known of a phantom's defects."""

import xarray as xr

from tomoloom import Array, Outputs


def true_defects(centers: Array, diameters: Array) -> Outputs:
    """The table that a detection study compares with: each defect's z, y, x and equivalent diameter."""
    z, y, x = centers.T
    columns = {"z": z, "y": y, "x": x, "diameter": diameters}
    return {f"true_defect_{name}_mm": xr.DataArray(column, dims="true_defect") for name, column in columns.items()}
