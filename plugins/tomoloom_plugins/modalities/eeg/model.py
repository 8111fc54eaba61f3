from pathlib import Path
from typing import Any, Literal

import numpy as np
import xarray as xr
from pydantic import Field, NonNegativeInt, PositiveFloat

from tomoloom import (
    Array,
    ForwardModel,
    Grid,
    InputError,
    Operator,
    Outputs,
    Scene,
    Unknowns,
    Value,
    model_of,
    template,
)
from tomoloom_plugins.modalities.eeg import spheres
from tomoloom_plugins.modalities.eeg.fif import read_fif
from tomoloom_plugins.modalities.files import read_array
from tomoloom_plugins.modalities.matrix import Product
from tomoloom_plugins.modalities.stages import Method

NANO = 1e-9


class Eeg(ForwardModel):
    """Dipoles at one instant of a recording: MNE's -ave.fif, or an array (sensor, time) in volts or teslas."""

    name = "eeg"
    units = "nA m"
    lead_field: Path | None = None
    """MNE's -fwd.fif, or an array (sensor, source) or (sensor, source, 3) in SI units."""
    sources: Path | None = None
    """For such an array: each source's x, y and z in mm. With them, `image` is a volume."""
    sensors: Path | None = None
    """Or, for a spherical head about the origin, each sensor's x, y and z in mm."""
    kind: Literal["eeg", "meg"] = "eeg"
    """Of an array. EEG is referred to its average. Around a sphere, MEG's sensors measure the radial field."""
    head_radius_mm: float = Field(90, ge=10, le=200)
    """Of the sphere."""
    voxel_mm: float = Field(10, ge=2)
    """Of `image`, and of the sources in a sphere."""
    noise_covariance: Path | None = None
    """MNE's -cov.fif, or an array (sensor, sensor)."""
    sample: NonNegativeInt | None = None
    """The instant, counted from 0. By default it is the strongest."""

    def read(self, path: Path) -> Outputs:
        if bool(self.lead_field) == bool(self.sensors):
            raise InputError("give either `lead_field`, or `sensors` for a spherical head")
        is_fif = [file is not None and ".fif" in file.suffixes for file in (path, self.lead_field)]
        if any(is_fif) and not (all(is_fif) and self.lead_field):
            raise InputError("the recording and the lead field have to be both .fif files, or both arrays")
        if self.lead_field and all(is_fif):
            return self.holding(*read_fif(path, self.lead_field, self.noise_covariance))
        if self.lead_field:
            lead_field = np.atleast_3d(read_array(self.lead_field)).swapaxes(1, 2)
            places = _places(self.sources) if self.sources else None
        else:
            places = self.sources_within(sensors := _places(self.sensors))
            lead_field = self.gains(sensors, places)
        if lead_field.ndim != 3 or lead_field.shape[1] > 3:
            raise InputError("the lead field has to be (sensor, source) or (sensor, source, 3)")
        if places is not None and 3 * len(places) == lead_field[0].size:
            lead_field = lead_field.swapaxes(1, 2).reshape(len(lead_field), -1, 3).swapaxes(1, 2)
        if places is not None and len(places) != lead_field.shape[2]:
            raise InputError(f"there are {len(places)} sources, but the lead field has {lead_field.shape[2]}")
        recording = read_array(path)
        recording = recording.reshape(-1, 1) if recording.size in recording.shape else recording
        if recording.ndim != 2 or len(recording) != len(lead_field):
            raise InputError(f"expected one row for each of {len(lead_field)} sensors, not the shape {recording.shape}")
        whitener = self.whitener(len(recording))
        return self.holding(whitener @ recording, np.tensordot(whitener, lead_field, 1), places)

    def sources_within(self, sensors_mm: Array) -> Array:
        """The places of a grid in the sphere's brain."""
        reach = 0.95 * spheres.RADII[0] * self.head_radius_mm
        if np.linalg.norm(sensors_mm, axis=1).min() < (reach if self.kind == "meg" else 1e-6):
            raise InputError("a sensor lies within the brain: give their places in mm from the head's center")
        axis = np.arange(-(reach // self.voxel_mm), reach / self.voxel_mm) * self.voxel_mm
        places = np.stack(np.meshgrid(axis, axis, axis), axis=-1).reshape(-1, 3)
        return places[np.linalg.norm(places, axis=1) <= reach]

    def gains(self, sensors_mm: Array, sources_mm: Array) -> Array:
        if self.kind == "meg":
            return spheres.magnetic(sensors_mm / 1000, sources_mm / 1000)
        return spheres.electric(sensors_mm, sources_mm / 1000, self.head_radius_mm / 1000)

    def whitener(self, count: int) -> Array:
        """Without a covariance, it only makes microvolts or femtoteslas."""
        reference = np.eye(count) - (self.kind == "eeg") / count
        if not self.noise_covariance:
            return reference * (1e6 if self.kind == "eeg" else 1e15)
        if (covariance := read_array(self.noise_covariance)).shape != (count, count) or np.trace(covariance) <= 0:
            raise InputError(f"{self.noise_covariance} is not a covariance of {count} sensors")
        powers, modes = np.linalg.eigh(reference @ covariance @ reference)
        kept = powers > 1e-9 * powers[-1]
        return modes[:, kept] / np.sqrt(powers[kept]) @ modes[:, kept].T

    def holding(self, recording: Array, lead_field: Array, places: Any, times: Array | None = None) -> dict[str, Any]:
        sample = int(np.sum(recording**2, axis=0).argmax()) if self.sample is None else self.sample
        if sample >= recording.shape[1]:
            raise InputError(f"`sample` is {sample}, but the recording has only {recording.shape[1]}")
        instant = f"sample {sample}" if times is None else f"{1000 * times[sample]:.1f} ms"
        caption = f"{len(recording)} sensors and {lead_field.shape[2]:,} sources, at {instant}."
        arrays = {
            "data": (("sensor",), recording[:, sample]),
            "recording": (("sensor", "time"), recording),
            "lead_field": (("sensor", "orientation", "source"), NANO * lead_field),
        }
        if places is None:
            model = self.on(Grid((1, 1, lead_field.shape[2]), (1.0,) * 3), "pixel", caption)
        else:
            low, high = places.min(axis=0)[::-1], places.max(axis=0)[::-1]
            shape = np.rint((high - low) / self.voxel_mm).astype(int) + 1
            if shape.max() > 512:
                raise InputError("the sources lie over 512 voxels apart: give their places in mm")
            grid = Grid(tuple(shape.tolist()), (self.voxel_mm,) * 3, tuple(((low + high) / 2).tolist()))
            model, arrays["places_mm"] = self.on(grid, "mm", caption), (("source", "xyz"), places)
        outputs = {name: xr.DataArray(values.astype(np.float32), dims=dims) for name, (dims, values) in arrays.items()}
        return {**outputs, "model": model, "sample": Value(sample)}

    def operator(self, scene: Scene) -> Operator:
        return Product(scene["lead_field"].values.reshape(scene["data"].size, -1))

    def unknowns(self, scene: Scene) -> Unknowns:
        _, orientations, count = scene["lead_field"].shape
        return Unknowns((1, 1, count), orientations, have_neighbors=False)

    def volume(self, scene: Scene, **attrs: Any) -> Any:
        return super().volume(scene, cut_at="peak", **attrs)

    def image(self, f: Array, scene: Scene) -> Array:
        """Each voxel shows its strongest source."""
        if scene["model"].unit != "mm":
            return super().image(f, scene)
        return on_grid(np.linalg.norm(f, axis=0).ravel(), scene["places_mm"].values, scene["model"].grid)

    def results(self, f: Array, scene: Scene) -> Outputs:
        outputs = {**super().results(f, scene), "moments": xr.DataArray(f[:, 0, 0], dims=("orientation", "source"))}
        if scene["model"].unit == "mm":
            peak = scene["places_mm"].values[np.linalg.norm(f, axis=0).argmax()].tolist()
            outputs |= {f"peak_{axis}_mm": Value(place) for axis, place in zip("xyz", peak, strict=True)}
        return outputs

    def noise(self, scene: Scene) -> float | None:
        return 1.0 if self.noise_covariance else None


def on_grid(strengths: Array, places: Array, grid: Grid) -> Array:
    index = np.rint((places[:, ::-1] - grid.corners[0, ::-1]) / grid.voxel_mm).astype(int)
    volume = np.zeros(grid.shape, np.float32)
    np.maximum.at(volume, tuple(np.clip(index, 0, np.subtract(grid.shape, 1)).T), strengths)
    return volume


def _places(path: Any) -> Array:
    if (places := read_array(path)).shape[1:] != (3,):
        raise InputError(f"{path}: expected rows of x, y and z, not the shape {places.shape}")
    return places.astype(float)


class MinimumNorm(Method):
    """The smallest currents that explain the recording. `courses` holds them for every instant."""

    name = "minimum_norm"
    suits = Eeg
    snr: PositiveFloat = 3
    """The whitened data's amplitude over their noise's. MNE's `lambda2` is its inverse square."""
    depth: float = Field(0, ge=0, le=1)
    """A source's prior variance is its squared gain to minus this power, which favors deep ones."""

    def describe(self, scene: Scene) -> Outputs:
        outputs = super().describe(scene)
        sizes = {**scene["lead_field"][0].sizes, "time": scene["recording"].shape[1]}
        return {**outputs, "courses": template(sizes, units=Eeg.units)}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return 12 * scene["lead_field"].nbytes + 2 * block_bytes

    def run(self, scene: Scene) -> Outputs:
        G = scene["lead_field"].values.astype(float)
        weighted = G * np.maximum(gains := np.sum(G**2, axis=(0, 1)), 1e-4 * gains.max()) ** -self.depth
        gram = np.tensordot(weighted, G, ((1, 2), (1, 2)))
        damping = np.trace(gram) / np.linalg.matrix_rank(gram, rtol=1e-11, hermitian=True) / self.snr**2
        dual = np.linalg.solve(gram + damping * np.eye(len(G)), scene["recording"].values)
        courses = np.tensordot(weighted.astype(np.float32), dual.astype(np.float32), (0, 0))
        f = courses[:, None, None, :, int(scene["sample"].value)]
        return {**model_of(scene).results(f, scene), "courses": courses}
