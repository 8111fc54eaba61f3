"""What a correction of the line integrals has to offer, and how it gets from the fit to the pass over all views."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from tomoloom import Array, Geometry, Outputs, Pictures
from tomoloom.inversion import Stored
from tomoloom_plugins.preprocess.correct.coarse import CoarseScan
from tomoloom_plugins.preprocess.correct.pictures import before_and_after
from tomoloom_plugins.preprocess.projections import Projections


@dataclass(frozen=True, eq=False)
class Correction(Stored, ABC):
    """A subclass is a frozen dataclass, whose fields are floats and arrays. They are stored with the step.

    The names of those, and of its pictures, start with its `name`.
    """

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

    def pictures(self, before: CoarseScan, after: CoarseScan) -> Pictures:
        return before_and_after(self.title, before.image, after.image)

    def on_whole(self, whole: Projections) -> Projections:
        def read(views: slice, rows: slice) -> Array:
            part = whole.geometry.views(views).window(rows)
            return self.applied(whole.read(views, rows), part, np.arange(views.start, views.stop))

        return replace(whole, read=read)

    def on_coarse(self, scan: CoarseScan) -> CoarseScan:
        return replace(scan, data=self.applied(scan.data, scan.geometry, scan.numbers), whole=self.on_whole(scan.whole))
