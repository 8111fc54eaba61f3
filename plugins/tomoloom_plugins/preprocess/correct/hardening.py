"""The correction of beam hardening, scatter and the streaks between inserts."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import xarray as xr

from tomoloom import Array, Chart, Geometry, Outputs, Pictures, Value
from tomoloom.inversion import BeamModel, fit_beam
from tomoloom_plugins.preprocess.correct.coarse import CoarseScan
from tomoloom_plugins.preprocess.correct.correction import Correction
from tomoloom_plugins.preprocess.correct.pictures import before_and_after

_POWERS = np.array([2, 3])
_WINDOW = (0, 1.5)  # of the part's level


@dataclass(frozen=True, eq=False)
class Hardening(BeamModel, Correction):
    name = "hardening"
    title = "Beam hardening and scatter"

    @classmethod
    def fitted(cls, scan: CoarseScan) -> Self | None:
        model = fit_beam(scan.data, scan.geometry, (scan.whole.read, scan.whole.geometry))
        return cls(**vars(model)) if model else None

    def applied(self, views: Array, geometry: Geometry, numbers: Array) -> Array:
        return self.corrected(views, geometry)

    def improves(self, before: CoarseScan, after: CoarseScan) -> bool:
        """The fit has judged that. The plain residual cannot, since a round part's hardened data are consistent."""
        return True

    def findings(self) -> Outputs:
        measured = np.linspace(0, self.highest)
        corrected = self.curve(measured)
        coefficients = np.linalg.lstsq(measured[:, None] ** _POWERS, corrected - measured)[0]
        labels = ("Beam hardening correction", "measured line integral", "corrected")
        return {
            "hardening_polynomial": xr.DataArray(np.r_[0, 1, coefficients], dims="power"),
            "cupping_percent": Value(100 * (1 - self.highest / self.highest_corrected)),
            "scatter_percent": Value(100 * self.scatter_share),
            "hardening_curve": Chart.line(*labels, measured.tolist(), corrected.tolist()),
            **self.doubts(),
        }

    def pictures(self, before: CoarseScan, after: CoarseScan) -> Pictures:
        """The part is equally bright in both, so that its cupping and its streaks can be compared."""
        in_part = np.abs(before.image - self.part_level) < self.part_level / 2
        first, second = (scan.image / np.median(scan.image[in_part]) for scan in (before, after))
        return before_and_after(self.title, first, second, _WINDOW)
