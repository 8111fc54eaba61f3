"""What a correction of the line integrals has to offer, and how it gets from the fit to the pass over all views."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from typing import ClassVar, Self

import numpy as np
import xarray as xr

from tomoloom import Array, Geometry, Outputs, Scene
from tomoloom_plugins.preprocess.correct.coarse import CoarseScan
from tomoloom_plugins.preprocess.correct.projections import Projections


@dataclass(frozen=True, eq=False)
class Correction(ABC):
    """A subclass is a frozen dataclass, whose fields are floats and arrays. They are stored with the step."""

    name: ClassVar[str]
    """The names of its stored fields and of its pictures start with this."""
    title: ClassVar[str]
    """For the pictures from before and after."""

    @classmethod
    @abstractmethod
    def fitted(cls, scan: CoarseScan) -> Self | None:
        """None if the scan does not need it. Corrections before it have been applied."""

    @abstractmethod
    def applied(self, views: Array, geometry: Geometry, numbers: Array) -> Array:
        """New values for some rows of some views, coarse or at full size. It leaves `views` as they are.

        `geometry` is that of just these pixels, and `numbers` are those of the views in the whole scan.
        """

    @abstractmethod
    def findings(self) -> Outputs:
        """Its size as values, and any charts or doubts."""

    def improves(self, before: CoarseScan, after: CoarseScan) -> bool:
        """It is kept only if the data then agree better with their reconstruction."""
        return after.disagreement < before.disagreement

    def on_whole(self, whole: Projections) -> Projections:
        def read(views: slice, rows: slice) -> Array:
            part = whole.geometry.views(views).window(rows)
            return self.applied(whole.read(views, rows), part, np.arange(views.start, views.stop))

        return replace(whole, read=read)

    def on_coarse(self, scan: CoarseScan) -> CoarseScan:
        return replace(scan, data=self.applied(scan.data, scan.geometry, scan.numbers), whole=self.on_whole(scan.whole))

    def stored(self) -> dict[str, xr.DataArray]:
        arrays = {}
        for field in fields(self):
            name = f"{self.name}_{field.name}"
            value = np.asarray(getattr(self, field.name))
            dims = [f"{name}_axis_{axis}" for axis in range(max(value.ndim, 1))]
            arrays[name] = xr.DataArray(np.atleast_1d(value), dims=dims, attrs={"axes": value.ndim})
        return arrays

    @classmethod
    def stored_names(cls) -> list[str]:
        return [f"{cls.name}_{field.name}" for field in fields(cls)]

    @classmethod
    def restored(cls, scene: Scene) -> Self:
        arrays = [scene[name] for name in cls.stored_names()]
        return cls(*(array.values if array.attrs["axes"] else array.values.item() for array in arrays))
