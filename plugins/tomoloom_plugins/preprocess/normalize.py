from collections.abc import Callable

import numpy as np
from pydantic import PositiveFloat

from tomoloom import Access, Array, Blocks, InputError, Outputs, Scene, Stage, Tally, Value, like, spans, template

_PIXELS_IN_CACHE = 2**16


class Normalize(Stage):
    """Turn counts or transmission into line integrals, repairing dead pixels, zingers and beam drift."""

    name = "normalize"
    air_columns: tuple[int, int] | None = None
    """Columns, from the first to before the second, that see only air. They stand in for a missing flat."""
    white_level: PositiveFloat | None = None
    """The open beam's counts, in place of a missing flat."""
    zingers: bool = True
    """Replace single pixels that are far brighter than all of their neighbors."""
    drift: bool = True
    """Follow the beam's brightness from view to view, where air at the detector's edges shows it."""

    def phases(self, scene: Scene) -> list[Stage]:
        if scene.projections().attrs["quantity"] == "line_integrals":
            return [_RepairOnly()]
        return [self, _Views()]

    def describe(self, scene: Scene) -> Outputs:
        data = scene["data"]
        if data.attrs["quantity"] == "counts" and not ("flat" in scene or self.air_columns or self._white(scene)):
            source = f"`{data.attrs['source']}`" if "source" in data.attrs else "the scan"
            raise InputError(
                f"{source} has no flat (open-beam) image: give `read: {{flats: PATH}}`, "
                "`normalize: {air_columns: [FIRST, END]}` or `normalize: {white_level: COUNTS}`"
            )
        if self.air_columns and not 0 <= self.air_columns[0] < self.air_columns[1] <= data.sizes["column"]:
            raise InputError(f"air_columns must rise and lie within 0 to {data.sizes['column']}")
        image = template({"row": data.sizes["row"], "column": data.sizes["column"]})
        return {"gain": image, "offset": image, "beam": like(data[:, 0, 0]), "dead_pixels": Value()}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        views, _, columns = scene["data"].shape
        return 6 * block_bytes + 3 * 4 * views * 16 * columns

    def run(self, scene: Scene) -> Outputs:
        from tomoloom_plugins.preprocess.repair import dead_pixels

        data = scene["data"]
        is_counts, size = data.attrs["quantity"] == "counts", data.shape[1:]
        dark = scene["dark"].values if is_counts and "dark" in scene else np.zeros(size, np.float32)
        white = (scene["flat"].values if "flat" in scene else self._white(scene)) if is_counts else 1
        open_beam = np.broadcast_to(1 if white is None else white - dark, size).astype(np.float32)
        dead = dead_pixels(open_beam) | ~np.isfinite(dark)
        if dead.mean() > 0.9:
            raise InputError("the flat is no brighter than the dark in most pixels")
        gain, dark = np.where(dead, 0, 1 / np.where(dead, 1, open_beam)), np.where(dead, 0, dark)

        lit = np.flatnonzero(dead.mean(axis=1) <= np.median(dead.mean(axis=1)))
        rows = slice(start := lit[len(lit) // 2] // 16 * 16, start + 16)
        counts = data[:, rows].values

        def band(views: slice, columns: slice) -> Array:
            """Transmission in the working pixels of some central rows, as (view, pixel)."""
            with np.errstate(invalid="ignore"):
                values = (counts[views, :, columns] - dark[rows, columns]) * gain[rows, columns]
            return np.nan_to_num(values[:, ~dead[rows, columns]], posinf=0, neginf=0)

        beam = self._beam(band, data.shape, is_relative=white is not None)
        some = slice(None, None, 1 + len(beam) // 8)
        noise = np.median(np.abs(np.diff(band(some, slice(None)) / beam[some, None], append=1)))
        outputs: Outputs = {"gain": gain, "offset": dark, "dead_pixels": Value(int(dead.sum()))}
        if self.zingers:
            outputs["zinger_threshold"] = Value(max(0.1, 10 * float(noise)))
        if np.ptp(beam) > 0:
            outputs["beam_drift_percent"] = Value(float(100 * np.ptp(beam) / beam.mean()))
        return {**outputs, "beam": beam}

    def _white(self, scene: Scene) -> float | None:
        return self.white_level or (scene["white_level"].value if "white_level" in scene else None)

    def _beam(self, band: Callable[[slice, slice], Array], shape: tuple[int, ...], is_relative: bool) -> Array:
        """The beam's brightness in each view."""
        views, _, columns = shape
        steady = np.ones(views, np.float32)

        def air(start: int, stop: int) -> Array:
            values = band(slice(None), slice(start, stop))
            if not values.size:
                return np.nan * steady
            middle = np.sort(values)[:, values.shape[1] // 2, None]
            return np.where(np.abs(values - middle) < 0.2 * middle, values, middle).mean(axis=1)

        if self.air_columns:
            beam = air(*self.air_columns)
            if not (beam > 0).all():
                raise InputError("air_columns are dark in some views")
            return beam if self.drift else steady * (1 if is_relative else beam.mean())
        width = max(2, columns // 64)
        left, inner_left, inner_right, right = (
            air(i, i + width) for i in (0, width, columns - 2 * width, columns - width)
        )
        beam, noise = (left + right) / 2, np.std(left - right) / 2
        # Air is level and the same on both sides; an object that overhangs the detector is not.
        level = np.abs([np.mean(left - right), np.mean(left + right - inner_left - inner_right)]).max() < 0.005
        is_air = level and noise < 0.02 and (np.abs(beam - 1) < 0.35).all()
        drifts = np.std(beam) > 3 * noise + 5e-4
        return beam if self.drift and is_air and drifts else steady


class _Views(Stage):
    name = "normalize"

    def access(self) -> Access:
        return Blocks("angle")

    def describe(self, scene: Scene) -> Outputs:
        counts = dict.fromkeys(["pixels_repaired", "zingers_removed"], Tally())
        return {"data": like(scene["data"], quantity="line_integrals"), **counts}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return block_bytes * 5 // 4

    def run(
        self, data: Array, gain: Array, offset: Array, beam: Array, zinger_threshold: Value | None = None
    ) -> Outputs:
        from tomoloom_plugins.preprocess.repair import transmission

        out, excess = np.empty(data.shape, np.float32), zinger_threshold.value if zinger_threshold else np.inf

        repaired = zingers = 0
        for views in spans(len(data), 1 + _PIXELS_IN_CACHE // gain.size):
            unusable, struck = transmission(data[views], offset, gain, beam[views], excess, out[views])
            np.negative(np.log(out[views], out=out[views]), out=out[views])
            repaired, zingers = repaired + unusable, zingers + struck
        return {"data": out, "pixels_repaired": Tally(repaired), "zingers_removed": Tally(zingers)}


class _RepairOnly(Stage):
    """Line integrals pass as they are, unless some are not numbers."""

    name = "normalize"

    def access(self) -> Access:
        return Blocks("angle")

    def describe(self, scene: Scene) -> Outputs:
        if "values_not_finite" not in scene:
            return {}
        return {"data": like(scene["data"], quantity="line_integrals"), "pixels_repaired": Tally()}

    def run(self, data: Array) -> Outputs:
        lines, columns = data.reshape(-1, data.shape[2]).copy(), np.arange(data.shape[2])
        good = np.isfinite(lines)
        for number in np.flatnonzero(~good.all(axis=1)):
            known = columns[good[number]]
            lines[number] = np.interp(columns, known, lines[number, known]) if len(known) else 0
        return {"data": lines.reshape(data.shape), "pixels_repaired": Tally(int(np.sum(~good)))}
