"""Dipoles that explain one instant of a recording."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
import xarray as xr
from pydantic import Field, NonNegativeInt

from tomoloom import Array, ForwardModel, Grid, InputError, Operator, Outputs, Scene, Unknowns, Value
from tomoloom_plugins.modalities.eeg import spheres
from tomoloom_plugins.modalities.eeg.fif import read_fif
from tomoloom_plugins.modalities.eeg.recording import MM_PER_M, Recording
from tomoloom_plugins.modalities.files import read_array
from tomoloom_plugins.modalities.matrix.product import Product

NANO = 1e-9
_PER_SI_UNIT = {"eeg": 1e6, "meg": 1e15}  # microvolts and femtoteslas

# Plain choices.
_SOURCE_REACH = 0.95  # of the brain's radius
_LEAST_DISTANCE_MM = 1e-6  # of an electrode from the center; only its direction counts
_LEAST_NOISE_POWER = 1e-9  # of the highest; a direction with less is one that the reference has removed
_MOST_VOXELS_ACROSS = 512


class Eeg(ForwardModel):
    """Dipoles at one instant of a recording: MNE's -ave.fif, or an array (sensor, time) in volts or teslas.

    ```yaml
    steps:
      - read:
          path: audio-ave.fif
          model:
            eeg: {lead_field: head-fwd.fif, noise_covariance: noise-cov.fif}
      - minimum_norm
    ```

    MNE's files need the extra `eeg`, and the first response is read. The spherical head has four shells, with 0.33,
    1.0, 0.004 and 0.33 S/m. Data and lead field are whitened by `noise_covariance`.

    `moments` holds each source's dipole in nA m. `image` shows the strongest source in each voxel, and `peak_x_mm`,
    `peak_y_mm` and `peak_z_mm` the strongest of all. Without the sources' places, `image` is a line with one entry for
    each.

    `tikhonov` gives the minimum norm with its weight from held-out sensors, and `tv` and `bayes` give sparse estimates.
    All favor shallow sources, which `minimum_norm: {depth: 0.8}` counters.
    """

    name = "eeg"
    units = "nA m"
    lead_field: Path | None = None
    """MNE's -fwd.fif, or an array (sensor, source) or (sensor, source, 3) in SI units."""
    sources: Path | None = None
    """For such an array: each source's x, y and z in mm. With them, `image` is a volume."""
    sensors: Path | None = None
    """In place of `lead_field`, for a spherical head about the origin: each sensor's x, y and z in mm."""
    kind: Literal["eeg", "meg"] = "eeg"
    """What an array holds. EEG is referred to its average. Around a sphere, MEG's sensors measure the radial field."""
    head_radius_mm: float = Field(90, ge=10, le=200)
    """The radius of the spherical head."""
    voxel_mm: float = Field(10, ge=2)
    """The spacing of `image`, and of the sources in a spherical head."""
    noise_covariance: Path | None = None
    """MNE's -cov.fif, or an array (sensor, sensor)."""
    sample: NonNegativeInt | None = None
    """The instant, counted from 0. By default it is the strongest."""

    def read(self, path: Path) -> Outputs:
        if bool(self.lead_field) == bool(self.sensors):
            raise InputError("give either `lead_field`, or `sensors` for a spherical head")
        if _is_fif(path) != _is_fif(self.lead_field):
            raise InputError("the recording and the lead field have to be both .fif files, or both arrays")
        if self.lead_field and _is_fif(path):
            return self.outputs_for(read_fif(path, self.lead_field, self.noise_covariance))
        return self.outputs_for(self._read_arrays(path))

    def outputs_for(self, recording: Recording) -> dict[str, Any]:
        """Those of `read`."""
        signals, lead_field, places, seconds = recording
        sensors, samples = signals.shape
        sources = lead_field.shape[2]
        sample = int(np.sum(signals**2, axis=0).argmax()) if self.sample is None else self.sample
        if sample >= samples:
            raise InputError(f"`sample` is {sample}, but the recording has only {samples}")
        instant = f"sample {sample}" if seconds is None else f"{1000 * seconds[sample]:.1f} ms"
        caption = f"{sensors} sensors and {sources:,} sources, at {instant}."
        outputs: dict[str, Any] = {
            "data": _variable(signals[:, sample], "sensor"),
            "recording": _variable(signals, "sensor", "time"),
            "lead_field": _variable(NANO * lead_field, "sensor", "orientation", "source"),
            "sample": Value(sample),
        }
        if places is None:
            outputs["model"] = self.on(Grid((1, 1, sources), (1.0, 1.0, 1.0)), "pixel", caption)
        else:
            outputs["model"] = self.on(self._grid_around(places), "mm", caption)
            outputs["places_mm"] = _variable(places, "source", "xyz")
        return outputs

    def sources_within(self, sensors_mm: Array) -> Array:
        """The places of a grid in the spherical head's brain."""
        reach = _SOURCE_REACH * spheres.RADII[0] * self.head_radius_mm
        least_distance = reach if self.kind == "meg" else _LEAST_DISTANCE_MM
        if np.linalg.norm(sensors_mm, axis=1).min() < least_distance:
            raise InputError("a sensor lies within the brain: give their places in mm from the head's center")
        axis = np.arange(-(reach // self.voxel_mm), reach / self.voxel_mm) * self.voxel_mm
        places = np.stack(np.meshgrid(axis, axis, axis), axis=-1).reshape(-1, 3)
        return places[np.linalg.norm(places, axis=1) <= reach]

    def spherical_lead_field(self, sensors_mm: Array, sources_mm: Array) -> Array:
        if self.kind == "meg":
            return spheres.magnetic(sensors_mm / MM_PER_M, sources_mm / MM_PER_M)
        return spheres.electric(sensors_mm, sources_mm / MM_PER_M, self.head_radius_mm / MM_PER_M)

    def whitener(self, sensors: int) -> Array:
        """It includes the reference. Without a covariance, it only makes microvolts or femtoteslas."""
        reference = np.eye(sensors)
        if self.kind == "eeg":
            reference -= 1 / sensors
        if not self.noise_covariance:
            return reference * _PER_SI_UNIT[self.kind]
        covariance = read_array(self.noise_covariance)
        if covariance.shape != (sensors, sensors) or np.trace(covariance) <= 0:
            raise InputError(f"{self.noise_covariance} is not a covariance of {sensors} sensors")
        powers, modes = np.linalg.eigh(reference @ covariance @ reference)
        kept = powers > _LEAST_NOISE_POWER * powers[-1]
        return modes[:, kept] / np.sqrt(powers[kept]) @ modes[:, kept].T

    def operator(self, scene: Scene) -> Operator:
        return Product(scene["lead_field"].values.reshape(scene["data"].size, -1))

    def unknowns(self, scene: Scene) -> Unknowns:
        _, orientations, sources = scene["lead_field"].shape
        return Unknowns((1, 1, sources), orientations, have_neighbors=False)

    def volume(self, scene: Scene, **attrs: Any) -> Any:
        return super().volume(scene, cut_at="peak", **attrs)

    def image(self, f: Array, scene: Scene) -> Array:
        if not _has_places(scene):
            return super().image(f, scene)
        return on_grid(np.linalg.norm(f, axis=0).ravel(), scene["places_mm"].values, scene["model"].grid)

    def results(self, f: Array, scene: Scene) -> Outputs:
        outputs = super().results(f, scene)
        outputs["moments"] = xr.DataArray(f[:, 0, 0], dims=("orientation", "source"))
        if _has_places(scene):
            peak = scene["places_mm"].values[np.linalg.norm(f, axis=0).argmax()].tolist()
            outputs |= {f"peak_{axis}_mm": Value(place) for axis, place in zip("xyz", peak, strict=True)}
        return outputs

    def noise(self, scene: Scene) -> float | None:
        return 1.0 if self.noise_covariance else None

    def _read_arrays(self, path: Path) -> Recording:
        if self.lead_field:
            places = _read_places(self.sources) if self.sources else None
            lead_field = _read_lead_field(self.lead_field, places)
        else:
            sensors = _read_places(self.sensors)
            places = self.sources_within(sensors)
            lead_field = self.spherical_lead_field(sensors, places)
        signals = read_array(path)
        if signals.size in signals.shape:  # one instant, as a row or a column
            signals = signals.reshape(-1, 1)
        if signals.ndim != 2 or len(signals) != len(lead_field):
            raise InputError(f"expected one row for each of {len(lead_field)} sensors, not the shape {signals.shape}")
        whitener = self.whitener(len(signals))
        return Recording(whitener @ signals, np.tensordot(whitener, lead_field, 1), places)

    def _grid_around(self, places: Array) -> Grid:
        low = places.min(axis=0)[::-1]
        high = places.max(axis=0)[::-1]
        shape = np.rint((high - low) / self.voxel_mm).astype(int) + 1
        if shape.max() > _MOST_VOXELS_ACROSS:
            raise InputError(f"the sources lie over {_MOST_VOXELS_ACROSS} voxels apart: give their places in mm")
        return Grid(tuple(shape.tolist()), (self.voxel_mm,) * 3, tuple(((low + high) / 2).tolist()))


def on_grid(strengths: Array, places: Array, grid: Grid) -> Array:
    """A volume in which each voxel shows its strongest source."""
    index = np.rint((places[:, ::-1] - grid.corners[0, ::-1]) / grid.voxel_mm).astype(int)
    index = np.clip(index, 0, np.subtract(grid.shape, 1))
    volume = np.zeros(grid.shape, np.float32)
    np.maximum.at(volume, tuple(index.T), strengths)
    return volume


def _has_places(scene: Scene) -> bool:
    return scene["model"].unit == "mm"


def _is_fif(path: Path | None) -> bool:
    return path is not None and ".fif" in path.suffixes


def _variable(values: Array, *dims: str) -> xr.DataArray:
    return xr.DataArray(values.astype(np.float32), dims=dims)


def _read_places(path: Any) -> Array:
    places = read_array(path)
    if places.shape[1:] != (3,):
        raise InputError(f"{path}: expected rows of x, y and z, not the shape {places.shape}")
    return places.astype(float)


def _read_lead_field(path: Path, places: Array | None) -> Array:
    """As (sensor, orientation, source)."""
    gains = np.atleast_3d(read_array(path))
    if gains.ndim != 3 or gains.shape[2] > 3:
        raise InputError("the lead field has to be (sensor, source) or (sensor, source, 3)")
    if places is not None:
        if gains[0].size == 3 * len(places):  # perhaps with three columns for each source, as MNE has them
            gains = gains.reshape(len(gains), -1, 3)
        if gains.shape[1] != len(places):
            raise InputError(f"there are {len(places)} sources, but the lead field has {gains.shape[1]}")
    return gains.swapaxes(1, 2)
