from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

import numpy as np
from pydantic import Field, PlainSerializer, PlainValidator, model_validator

from tomoloom import (
    PREVIEW_SLICES,
    Access,
    Blocks,
    ForwardModel,
    GeometrySpec,
    InputError,
    NamedModel,
    Note,
    Outputs,
    Quantity,
    Scan,
    Scene,
    Stage,
    Tally,
    Value,
    Volume,
    by_name,
    data_template,
    template,
    volume_template,
)
from tomoloom.formats import (
    THICKNESS,
    Calibration,
    Frames,
    open_calibration,
    open_path,
    read_column,
    reading,
    require_present,
)
from tomoloom_plugins.read.calibration import mean_frames

_Blur = Annotated[
    ForwardModel,
    PlainValidator(lambda given, info: by_name(ForwardModel, "model", "", {"blur": given}, info.context)),
    PlainSerializer(lambda model: model.model_dump(mode="json")),
]


class Read(Stage):
    """Bring in a scan, or a volume that is already reconstructed. The path decides the reader."""

    name = "read"
    reads_scans = True
    path: Path
    """A file or a folder."""
    values: Quantity | Literal["image"] | None = None
    """What the numbers are; `image` is a reconstructed volume. By default the file says, or its values do."""
    geometry: GeometrySpec = Field(default_factory=GeometrySpec)
    """Completes or overrides the file's geometry."""
    flats: Path | None = None
    """A file or folder of open-beam images, in place of the scan's own."""
    darks: Path | None = None
    """A file or folder of images without beam, in place of the scan's own."""
    central_slices: int | None = Field(None, ge=1)
    """Only what is needed for this many central slices. `--preview` sets it."""
    central_z_mm: float | None = None
    """The height that those slices lie about, in a scan. `--preview` sets it to the middle of `crop.rows`."""
    blur: _Blur | None = None
    """For a blurred or noisy picture, in place of `geometry`: the parameters of the model `blur`."""
    model: NamedModel | None = None
    """For other data that are not CT: a forward model's name, with its parameters."""

    @model_validator(mode="after")
    def _one_model(self) -> Self:
        is_ct = self.values or self.flats or self.darks or self.geometry != GeometrySpec()
        if sum(map(bool, (self.blur, self.model, is_ct))) > 1:
            raise ValueError("give `blur`, or `model`, or what is for CT (`geometry`, `values`, `flats` and `darks`)")
        return self

    def previewed(self) -> Stage:
        return self.model_copy(update={"central_slices": PREVIEW_SLICES})

    def centered_on(self, z_mm: float) -> Stage:
        return self.model_copy(update={"central_z_mm": z_mm})

    def model_copy(self, **options: Any) -> Self:
        """It shares the opened source, but not what was worked out from the parameters."""
        copy = super().model_copy(**options)
        vars(copy).pop("_copies", None)
        return copy

    def files(self) -> list[Path]:
        if model := self.blur or self.model:
            return [self.path, *model.files()]
        return [*self._source.files, *self.geometry.files()]

    def phases(self, scene: Scene) -> list[Stage]:
        if model := self.blur or self.model:
            return [_Modeled(read=self), *model.preparation()]
        return self._copies

    @cached_property
    def _copies(self) -> list[Stage]:
        with reading(self.path):
            source = self._source
            return [self._copy_volume(source)] if isinstance(source, Volume) else self._copy_scan(source)

    @cached_property
    def modeled(self) -> Outputs:
        model: ForwardModel = self.blur or self.model  # type: ignore[assignment]
        for path in (self.path, *model.files()):
            with reading(path):
                require_present(path)
        with reading(self.path):
            return model.read(self.path)

    @cached_property
    def _source(self) -> Scan | Volume:
        source = open_path(self.path)
        has_angles = self.geometry.angles_deg is not None or self.geometry.angles_rad is not None
        with reading(self.path):
            if isinstance(source, Scan):
                return source.as_volume() if self.values == "image" else self._completed(source)
            if self.values == "image" or not (self.values or has_angles):
                return source
            if source.units:
                raise InputError(f"it is a volume in {source.units}, not a scan: give it no angles and no `values`")
            return self._completed(Scan(source.frames, source.files))

    def _completed(self, scan: Scan) -> Scan:
        """With all that this step gives, and with rows and columns in the geometry's order."""
        stacks: dict[str, Any] = {"frames": scan.frames}
        files = list(scan.files)
        for kind in get_args(Calibration):
            if path := getattr(self, kind):
                stacks[kind], more = open_calibration(path, kind, scan.frames)
                files += more
            elif own := getattr(scan, kind):
                stacks[kind] = own.as_images_of(scan.frames, kind)
        stacks = {name: stack.flipped(scan.top_row_first, scan.seen_from_detector) for name, stack in stacks.items()}
        return _with_angles_listed(replace(scan, files=files, geometry=self.geometry.over(scan.geometry), **stacks))

    def _central(self, depth: int, offset: float = 0) -> slice:
        count = min(self.central_slices or depth, depth)
        start = min(max(int((depth - count) / 2 + offset + 0.25), 0), depth - count)
        return slice(start, start + count)

    def _copy_volume(self, volume: Volume) -> Stage:
        grid, slices = volume.grid(self.geometry.grid.voxel_mm), self._central(len(volume.frames))
        unit = "mm" if volume.voxel_mm or self.geometry.grid.voxel_mm else "pixel"
        image = volume_template(grid.slab(slices), unit, units=volume.units)
        return _Copy(
            path=self.path, stack=volume.frames.pick(np.arange(slices.start, slices.stop)), outputs={"image": image}
        )

    def _copy_scan(self, scan: Scan) -> list[Stage]:
        frames, rows = scan.frames, slice(None)
        geometry = scan.geometry.build(frames.shape)
        if scan.refine:  # before the cut, because shifted views need more rows
            geometry = scan.refine(geometry)
        if self.central_slices:
            grid, z_mm = geometry.grid, self.central_z_mm
            offset = 0 if z_mm is None else (z_mm - grid.center_mm[0]) / grid.voxel_mm[0]
            geometry, rows = geometry.slab(self._central(grid.shape[0], offset))
        quantity, facts = self._quantity(scan)
        # Counts stay whole numbers, which halves the copy.
        dtype = (
            frames.dtype.newbyteorder("=") if frames.dtype.kind in "iu" and frames.dtype.itemsize <= 2 else np.float32
        )
        outputs = {
            "data": data_template(geometry, quantity, dtype).assign_attrs(source=self.path.name),
            "geometry": geometry,
            **scan.facts,
            **facts,
        }
        copy = _Copy(path=self.path, stack=frames, rows=rows, outputs=outputs)
        if quantity != "counts" or not (scan.flats or scan.darks):
            return [copy]
        stacks = {name: stack for name, stack in (("flat", scan.flats), ("dark", scan.darks)) if stack}
        return [_Calibration(path=self.path, stacks=stacks, rows=rows, geometry=geometry), copy]

    def _quantity(self, scan: Scan) -> tuple[Quantity, dict[str, Note]]:
        if self.values not in (None, "image") or scan.quantity:
            return self.values or scan.quantity, {}  # type: ignore[return-value]
        if scan.flats or "white_level" in scan.facts or scan.frames.dtype.kind in "iu":
            return "counts", {}
        quantity = _guess_quantity(scan.frames)
        return quantity, {"values_guessed": Note(f"The values were taken as {quantity}; `values:` says otherwise.")}


def _with_angles_listed(scan: Scan) -> Scan:
    """An angle file read, and held against the number of views."""
    unit = "angles_deg" if scan.geometry.angles_rad is None else "angles_rad"
    given, views, facts = getattr(scan.geometry, unit), len(scan.frames), dict(scan.facts)
    angles = read_column(given) if isinstance(given, Path) else given
    if scan.gaps and not (isinstance(given, Path | list) and len(angles) == views):
        raise InputError(f"{scan.gaps}. To do without, list the angles of the {views} images that are there")
    if not isinstance(given, Path):
        return scan
    if (listed := len(angles)) > views:
        # Beamlines log an angle for flats and darks too, while the stage stands still.
        steps = np.abs(np.diff(angles))
        angles = angles[np.r_[True, steps > 0.01 * steps.mean()]]
        facts["angles_unused"] = Note(f"{listed - views} rows of {given.name} repeat an angle, and are not used.")
    if len(angles) != views:
        raise InputError(f"{given} lists {listed} angles, but there are {views} views")
    return replace(scan, geometry=scan.geometry.model_copy(update={unit: angles.tolist()}), facts=facts)


def _guess_quantity(frames: Frames) -> Quantity:
    """At the detector's edges there is most air: bright in counts and transmission, near zero after the log."""
    views = frames.read(slice(None, None, max(1, len(frames) // 3))).astype(np.float32)
    views = views[:, np.nanstd(views, axis=(0, 2)) >= np.nanmedian(np.nanstd(views, axis=(0, 2)))]
    edge, (low, high) = np.nanmedian(views[:, :, [0, -1]]), np.nanpercentile(views, [0.01, 99.99])
    if edge - low < 0.5 * (high - edge) and abs(edge) < 0.25 * high:
        return "line_integrals"
    if high - edge < 0.5 * (edge - low) and (edge > 20 or 0.8 < edge < 1.2):
        return "counts" if edge > 20 else "transmission"
    raise InputError("cannot tell what its numbers are: give `values:` as counts, transmission or line_integrals")


class _Modeled(Stage):
    """Such data are small, and are read whole."""

    name = "read"
    read: Any

    def describe(self, scene: Scene) -> Outputs:
        return self.read.modeled

    def run(self) -> Outputs:
        return self.read.modeled


class _Copy(Stage):
    name = "read"
    path: Path
    stack: Any
    rows: Any = slice(None)
    outputs: dict[str, Any]
    """The template first, then facts."""

    def access(self) -> Access:
        together = len(self.stack) if self.stack.is_stream else self.stack.together
        return Blocks("angle" if "data" in self.outputs else "z", size=together if together > THICKNESS else None)

    def describe(self, scene: Scene) -> Outputs:
        return self.outputs

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        copies = 5 if self.stack.is_stream else 2  # as decoded, as scaled in double precision, and as stored
        return copies * block_bytes * max(1, self.stack.dtype.itemsize // 4)

    def run(self, block: slice) -> Outputs:
        name, *facts = self.outputs
        with reading(self.path):
            values = self.stack.read(block, self.rows)
        outputs = {name: values} | ({fact: self.outputs[fact] for fact in facts} if block.start == 0 else {})
        if values.dtype.kind == "f" and not np.isfinite([values.min(), values.max()]).all():
            outputs["values_not_finite"] = Tally(int(np.sum(~np.isfinite(values))))
        return outputs


class _Calibration(Stage):
    name = "read"
    path: Path
    stacks: dict[str, Any]
    rows: Any
    geometry: Any

    def describe(self, scene: Scene) -> Outputs:
        image = template({"row": self.geometry.rows, "column": self.geometry.columns})
        return {**dict.fromkeys(self.stacks, image), **{f"{name}_frames": Value() for name in self.stacks}}

    def run(self) -> Outputs:
        with reading(self.path):
            return mean_frames(self.stacks, self.rows)
