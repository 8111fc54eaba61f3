"""The stage `normalize`: from what the detector read to line integrals."""

from dataclasses import replace
from math import ceil

import numpy as np
import xarray as xr
from pydantic import PositiveFloat

from tomoloom import Array, Geometry, InputError, Outputs, Scene, Stage, Value, template
from tomoloom.formats import THICKNESS
from tomoloom_plugins.preprocess.detector.air import air_level
from tomoloom_plugins.preprocess.detector.drift import Band, drift_at_edges
from tomoloom_plugins.preprocess.detector.passes import KeptViews, Views, flat_times
from tomoloom_plugins.preprocess.detector.survey import Saturation, Survey, SurveyLineIntegrals
from tomoloom_plugins.preprocess.gaps import WIDEST_SPOT

# Plain choices.
_MOST_DEAD_SHARE = 0.9
_LEAST_ZINGER = 0.1  # of the open beam, by which a zinger exceeds its neighbors
_ZINGER_OVER_NOISE = 10
_SPOT_OVER_NOISE = 5  # it is held against the brightest of many pixels
_MOST_OVER_USUAL = 1.5  # of the steps from view to view
_BEAM_OFF = 0.1  # of the usual beam


class Normalize(Stage):
    """Turn counts or transmission into line integrals, repairing dead pixels, spots and beam drift.

    It leaves out dark and blank views, and doubts a scan with too many of those, with repeated views, a saturated
    detector or a starved beam.

    Counts become `-log((counts - dark) / (flat - dark))`. Line integrals pass unchanged, except that NaN and infinity
    are interpolated. Without a flat it takes `air_columns`, `white_level` or the scanner's own white level. Each repair
    gives a value:

    - `dead_pixels` respond to the flat under a quarter or over four times as much as their neighbors. They are
      interpolated, as are `pixels_repaired`, which read no more than the dark among bright pixels.
    - `pixels_starved` read that little in a patch or in deep shadow. They are not repaired, and get the scan's
      `highest_line_integral`, that of half a photon or count.
    - `zingers_removed` are pixels, or spots of up to 4 x 4, that are far brighter than their neighbors. A spot must
      also be brighter than all nearby in the next views.
    - `views_left_out` are suddenly a quarter dimmer, or show no object. A note names them.
    - `flat_change_percent` tells that flats from several times differ by more than their noise. They are interpolated
      linearly.
    - `air_level` tells that level air beside the object reads over 2% away from the flat, as with another exposure. All
      views are rescaled. A bath or a slab that covers the whole detector evenly looks like air, so give `air_level:
      false` for one.
    - `beam_drift_percent` comes from level air at both edges of the detector, or in `air_columns`. Each view is
      rescaled.
    """

    name = "normalize"
    air_columns: tuple[int, int] | None = None
    """Columns, from the first to before the second, that see only air. They stand in for a missing flat."""
    white_level: PositiveFloat | None = None
    """The open beam's counts, in place of a missing flat."""
    zingers: bool = True
    """Replace the pixels that a stray photon struck, alone or in a spot."""
    air_level: bool = True
    """Where level air lies beside the object, rescale the views so that it matches the flat."""
    drift: bool = True
    """Follow the beam's brightness from view to view, where air at the detector's edges shows it."""
    leave_out: bool = True
    """Leave out the views in which the beam was off, or no object shows. Otherwise any such view is a doubt."""

    def phases(self, scene: Scene) -> list[Stage]:
        if scene.projections().attrs["quantity"] == "line_integrals":
            return [Saturation(), SurveyLineIntegrals(leave_out=self.leave_out), KeptViews()]
        return [self, Saturation(), Survey(leave_out=self.leave_out), Views(streamed=True), Views(streamed=False)]

    def describe(self, scene: Scene) -> Outputs:
        data = scene["data"]
        has_reference = "flat" in scene or self.air_columns or self._white_level(scene)
        if data.attrs["quantity"] == "counts" and not has_reference:
            source = f"`{data.attrs['source']}`" if "source" in data.attrs else "the scan"
            raise InputError(
                f"{source} has no flat (open-beam) image: give `read: {{flats: PATH}}`, "
                "`normalize: {air_columns: [FIRST, END]}` or `normalize: {white_level: COUNTS}`"
            )
        if self.air_columns and not 0 <= self.air_columns[0] < self.air_columns[1] <= data.sizes["column"]:
            raise InputError(f"air_columns must rise and lie within 0 to {data.sizes['column']}")
        image = template({"row": data.sizes["row"], "column": data.sizes["column"]})
        values = dict.fromkeys(("dead_pixels", "photons", "highest_line_integral"), Value())
        return {"gain": image, "offset": image, "beam": template({"frame": len(data)}), **values}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        views, _, columns = scene["data"].shape
        band_bytes = 4 * views * THICKNESS * columns
        changes_bytes = 2 * scene["flat_sets"].nbytes if "flat_sets" in scene else 0
        return 6 * block_bytes + 3 * band_bytes + changes_bytes

    def run(self, scene: Scene) -> Outputs:
        flat, dark = self._flat_and_dark(scene)
        gain, offset = _gain_and_offset(flat, dark)
        band = Band.central(scene["data"], offset, gain)
        about_flats, band = _following_flats(scene, band, offset, gain)
        level, about_air = air_level(band) if self.air_level and not self.air_columns else (1, {})
        gain = gain / level
        band = replace(band, gain=band.gain / level)
        beam = self._beam(band, has_flat=flat is not None)
        photons = band.photons(beam)
        one_count = np.median(band.gain) / np.median(beam) if scene["data"].dtype.kind in "iu" else 0

        outputs: Outputs = {
            "gain": gain,
            "offset": offset,
            "dead_pixels": Value(int(np.sum(gain == 0))),
            "photons": Value(round(photons)),
            "highest_line_integral": Value(float(-np.log(max(1 / photons, one_count) / 2))),
        }
        if self.zingers:
            outputs["zinger_threshold"] = Value(max(_LEAST_ZINGER, _ZINGER_OVER_NOISE * band.noise(beam)))
            spots = {"spot": max(_LEAST_ZINGER, _SPOT_OVER_NOISE / photons**0.5), "travel": _travel(scene["geometry"])}
            outputs["gain"] = xr.DataArray(gain, dims=("row", "column"), attrs=spots)
        if np.ptp(beam) > 0:
            outputs["beam_drift_percent"] = Value(float(100 * np.ptp(beam) / beam.mean()))
        return {**outputs, **about_air, **about_flats, "beam": beam}

    def _white_level(self, scene: Scene) -> float | None:
        if self.white_level:
            return self.white_level
        return scene["white_level"].value if "white_level" in scene else None

    def _flat_and_dark(self, scene: Scene) -> tuple[Array | float | None, Array]:
        """What the detector reads in the open beam, if that is known, and without a beam."""
        data = scene["data"]
        dark = np.zeros(data.shape[1:], np.float32)
        if data.attrs["quantity"] == "transmission":
            return 1, dark
        if "dark" in scene:
            dark = scene["dark"].values
        if "flat" not in scene:
            return self._white_level(scene), dark
        if self.zingers and "flat_frames" in scene and scene["flat_frames"].value == 1:
            from tomoloom_plugins.preprocess.detector.flats import without_hits

            return without_hits(scene["flat"].values, dark, data), dark
        return scene["flat"].values, dark

    def _beam(self, band: Band, has_flat: bool) -> Array:
        """The beam's brightness in each view: as a share of the flat, or without one in counts."""
        steady = np.ones(len(band.counts), np.float32)
        if not self.air_columns:
            drifting = drift_at_edges(band) if self.drift else None
            return steady if drifting is None else drifting
        beam = band.brightness(*self.air_columns)
        usual = np.median(beam)
        if not usual > 0:
            raise InputError("air_columns are dark in most views")
        beam = np.where(beam > _BEAM_OFF * usual, beam, usual)  # such views stay dark, and are found so
        if self.drift:
            return beam
        return steady if has_flat else steady * beam.mean()


def _gain_and_offset(flat: Array | float | None, dark: Array) -> tuple[Array, Array]:
    """Such that (counts - offset) * gain is the transmission. Both are 0 for a dead pixel."""
    from tomoloom_plugins.preprocess.detector.repair import dead_pixels

    open_beam = np.ones_like(dark) if flat is None else flat - dark
    open_beam = open_beam.astype(np.float32)
    dead = dead_pixels(open_beam) | ~np.isfinite(dark)
    if dead.mean() > _MOST_DEAD_SHARE:
        raise InputError("the flat is no brighter than the dark in most pixels")
    gain = np.divide(1, open_beam, out=np.zeros_like(open_beam), where=~dead)
    return gain, np.where(dead, 0, dark)


def _following_flats(scene: Scene, band: Band, dark: Array, gain: Array) -> tuple[Outputs, Band]:
    """How the flat changes in time, if it does, and the band as it would be if it did not."""
    if "flat_sets" not in scene or scene["data"].attrs["quantity"] != "counts":
        return {}, band
    from tomoloom_plugins.preprocess.detector.flats import changes_of

    sets = scene["flat_sets"]
    changes = changes_of(sets, dark, gain, band.photons(np.ones(len(band.counts))))
    if changes is None:
        return {}, band
    counts = band.counts.astype(np.float32) - band.dark
    for view, time in zip(counts, flat_times(sets, np.arange(len(counts))), strict=True):
        earlier = min(int(time), len(changes) - 2)
        first, second = changes[earlier : earlier + 2, band.rows]
        view /= first + (time - earlier) * (second - first)
    counts += band.dark
    percent = 100 * np.sqrt(np.mean(np.ptp(changes, axis=0) ** 2))
    outputs: Outputs = {
        "flat_changes": xr.DataArray(changes, sets.coords, sets.dims),
        "flat_change_percent": Value(float(percent)),
    }
    return outputs, replace(band, counts=counts)


def _travel(geometry: Geometry) -> int:
    """The most columns that a point moves from one view to the next. All, if it also moves by many rows."""
    if geometry.shape[0] < 2:
        return geometry.columns
    radius = geometry.columns * geometry.pixel_at_axis_mm[1] / 2
    rows, columns = geometry.project(radius * np.array([[1, 0, 0], [0, 1, 0], [-1, 0, 0], [0, -1, 0]]))
    rise, travel = (np.median(np.abs(np.diff(places, axis=0)).max(axis=1)) for places in (rows, columns))
    return geometry.columns if rise > WIDEST_SPOT / 2 else min(ceil(_MOST_OVER_USUAL * travel), geometry.columns)
