"""A user's own operator as a forward model, for work in memory."""

from typing import Any

import numpy as np
import xarray as xr

from tomoloom.base.errors import InputError
from tomoloom.base.types import Array
from tomoloom.operators.base import Operator
from tomoloom.operators.grid import Grid
from tomoloom.plugin.model import ForwardModel, HeldModel, Unknowns
from tomoloom.plugin.scene import Outputs, Scene


class OwnOperator(ForwardModel):
    """Its unknowns lie on a grid of unit pixels, and are complex if the operator is."""

    name = "operator"
    given: Any

    def scene(self, data: Array) -> Scene:
        """The one that a solver starts from."""
        H: Operator = self.given
        if not 1 <= len(H.image_shape) <= 3:
            raise InputError(f"the operator's images have the shape {H.image_shape}, but may have at most three axes")
        if np.squeeze(data).shape != tuple(size for size in H.data_shape if size != 1):
            raise InputError(f"the data have the shape {data.shape}, but the operator gives {H.data_shape}")
        if np.iscomplexobj(data) and not self._is_complex:
            raise InputError("the data are complex, but the operator's `dtype` is real")
        grid = Grid((1, 1, *H.image_shape)[-3:], (1.0, 1.0, 1.0))  # type: ignore[arg-type]
        model = HeldModel(self.name, self.version, {}, grid, "pixel", "", model=self)
        return Scene().updated({"data": xr.DataArray(np.asarray(data, H.dtype).reshape(H.data_shape)), "model": model})

    def operator(self, scene: Scene) -> Operator:
        return self.given

    def unknowns(self, scene: Scene) -> Unknowns:
        return Unknowns(scene["model"].grid.shape, is_complex=self._is_complex)

    def results(self, f: Array, scene: Scene) -> Outputs:
        outputs = super().results(f, scene)
        if self._is_complex:
            outputs["complex_image"] = self.volume(scene).copy(data=f[0])
        return outputs

    @property
    def _is_complex(self) -> bool:
        return issubclass(self.given.dtype, np.complexfloating)
