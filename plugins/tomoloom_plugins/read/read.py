"""The stage `read`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field, PlainSerializer, PlainValidator, model_validator

from tomoloom import (
    PREVIEW_SLICES,
    ForwardModel,
    GeometrySpec,
    InputError,
    NamedModel,
    Outputs,
    Quantity,
    Scan,
    Scene,
    Stage,
    Volume,
    by_name,
    data_template,
    volume_template,
)
from tomoloom.formats import Address, Download, Location, open_path, reading
from tomoloom_plugins.read import completing
from tomoloom_plugins.read.copying import AverageCalibration, CopyFrames, KeepModeled
from tomoloom_plugins.read.quantity import quantity_of
from tomoloom_plugins.read.volumes.placement import to_ras
from tomoloom_plugins.read.volumes.raw import RawLayout

_Blur = Annotated[
    ForwardModel,
    PlainValidator(lambda given, info: by_name(ForwardModel, "model", "", {"blur": given}, info.context)),
    PlainSerializer(lambda model: model.model_dump(mode="json")),
]
_MOST_SCANS = 64  # that are joined; a plain choice
_FOR_CT = ("values", "geometry", "flats", "darks", "dataset", "time_index", "views_per_scan", "axis", "raw")


class Read(Stage):
    """Bring in a scan, or a volume that is already reconstructed. The path decides the reader.

    ```yaml
    steps:
      - read:
          path: scans/bracket
          flats: scans/open_beam       # optional, as is `darks`
          geometry: {center: 31.5}     # optional: completes or overrides the file's geometry
    ```

    For a series in time, write `sweep: {read.time_index: {count: 20}}` beside `steps:`. If one recording holds many
    turns, also give `views_per_scan`. The angles may then be those of the whole recording, or those of one scan.

    With `axis: horizontal`, the images are turned a quarter turn clockwise, so that their left edge becomes row 0. If
    yours need the opposite turn, negate the angles.

    If `path` is a list, those scans of one part are joined, in any order. Between two scans, the part may have been
    raised, or the detector moved sideways. The overlap must show some detail that fits at only one shift. Otherwise the
    scans are refused, and you can give `offsets_mm`. Stacked cone-beam scans are also refused if a band of the part's
    rim lies in neither cone. Each scan's flats are averaged.

    Bright spots are removed from the flats and darks. A dark frame among the flats, or a bright one among the darks, is
    left out. To follow a changing beam, `normalize` needs to know when each flat was taken. NXtomo tells that by the
    order of its frames, and DXchange by `theta_white` or `flat_field_mode`. Image files tell it by words such as
    `before` and `after` in their names, or by one counter that runs through both flats and views.

    | Doubt | Raised when |
    |---|---|
    | `partial_scan` | Not all connected SkyScan scans are listed, or a Waygate scan has `[Multiscan]` |
    | `extra_images` | A scanner's folder has at least two images more than its metadata count |
    | `drift_not_applied` | A SkyScan scan has a `_2DTransform.csv`, whose form is not published |
    | `shifts_unsure` | A SkyScan log says "TS modified", and the views do not tell whether they were shifted |
    | `angles_assumed` | A DXchange file has no angles, and none are given |
    | `uneven_exposure` | NXtomo's `count_time` differs by over 5% among the views |
    | `unfinished_file` | An HDF5 file is still open for writing |
    | `missing_chunks` | A Zarr store lacks chunks, which may be blank or lost. For tomoloom's own it is an error |
    """

    model_config = ConfigDict(coerce_numbers_to_str=True)  # a series or an entry may be named by a number

    name = "read"
    reads_scans = True
    path: Location | Annotated[list[Location], Field(min_length=1, max_length=_MOST_SCANS)]
    """A file or a folder, or its s3:// or https:// address. Several scans of one part, as a list, are joined."""
    offsets_mm: list[float | tuple[float, float]] | None = None
    """The place of each listed scan on the part: its height along the axis, or [along, across]. By default the places
    are found from the overlaps."""
    values: Quantity | Literal["image"] | None = None
    """What the numbers in the file are. `image` is a reconstructed volume. By default this is taken from the file, or
    else guessed from the numbers."""
    geometry: GeometrySpec = Field(default_factory=GeometrySpec)
    """Completes or overrides the file's geometry."""
    flats: Location | None = None
    """A file or folder of open-beam images, in place of the scan's own."""
    darks: Location | None = None
    """A file or folder of images without beam, in place of the scan's own."""
    dataset: str | None = None
    """What to read from a file that holds several things: the name of an array or of an NXtomo entry, or the number of
    a DICOM series."""
    time_index: int | None = Field(None, ge=0)
    """Which scan or volume of a series in time to read, counted from 0. Sweep it to get them all."""
    views_per_scan: int | None = Field(None, ge=1)
    """How many views make one scan, in a recording of many turns."""
    axis: Literal["vertical", "horizontal"] = "vertical"
    """The direction of the rotation axis in the stored images. A horizontal one is turned upright."""
    raw: RawLayout | None = None
    """The layout of the values in a file that has no header."""
    central_slices: int | None = Field(None, ge=1)
    """Read only what is needed for this many central slices. `--preview` sets it."""
    central_z_mm: float | None = None
    """The height of the middle of those slices, in a scan. `--preview` sets it to the middle of `crop.rows`."""
    blur: _Blur | None = None
    """The parameters of the model `blur`, for a blurred or noisy picture. It takes the place of `geometry`."""
    model: NamedModel | None = None
    """The name of a forward model, with its parameters, for other data that are not CT."""

    @model_validator(mode="after")
    def _one_model(self) -> Self:
        fields = type(self).model_fields
        is_ct = any(getattr(self, name) != fields[name].get_default(call_default_factory=True) for name in _FOR_CT)
        if len([choice for choice in (self.blur, self.model, is_ct) if choice]) > 1:
            raise ValueError("give only one of `blur`, `model`, and the parameters of CT, such as `geometry`")
        if self.views_per_scan and self.time_index is None:
            raise ValueError("`views_per_scan` needs a `time_index`, or `sweep: {read.time_index: {count: SCANS}}`")
        if len(self._paths) > 1 and (self.blur or self.model or self.values == "image"):
            raise ValueError("only CT scans can be joined: give one `path`")
        if self.offsets_mm is not None and not len(self.offsets_mm) == len(self._paths) > 1:
            raise ValueError("`offsets_mm` takes one place for each scan in a list of `path`s")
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
            with self._downloaded():
                return [self._path, *model.files()]
        files = []
        for source in self._sources:
            stacks = (source.flats, source.darks) if isinstance(source, Scan) else ()
            files += [*source.files, *(file for stack in stacks if stack for file in stack.files)]
        return list(dict.fromkeys(files))

    def phases(self, scene: Scene) -> list[Stage]:
        if model := self.blur or self.model:
            return [KeepModeled(read=self), *model.preparation()]
        return self._copies

    @cached_property
    def modeled(self) -> Outputs:
        model: ForwardModel = self.blur or self.model  # type: ignore[assignment]
        for path in model.files():
            with reading(path):  # refuses one that is missing or empty
                pass
        with self._downloaded(), reading(self._path):
            return model.read(self._path)

    @property
    def _paths(self) -> list[Location]:
        return self.path if isinstance(self.path, list) else [self.path]

    @cached_property
    def _downloads(self) -> dict[tuple[str, str], Download]:
        """By each address and its query, which may be what chooses the file."""
        addresses = [location for location in (self.flats, self.darks, *self._paths) if isinstance(location, Address)]
        return {(address, address.query): Download(address) for address in addresses}

    @contextmanager
    def _downloaded(self) -> Iterator[None]:
        with ExitStack() as stack:
            for download in self._downloads.values():
                stack.enter_context(download.current())
            yield

    def _local(self, location: Location) -> Path:
        """For an address, the path of its copy."""
        return self._downloads[location, location.query].path if isinstance(location, Address) else location

    @property
    def _path(self) -> Path:
        return self._local(self._paths[0])

    @cached_property
    def _sources(self) -> list[Scan | Volume]:
        with self._downloaded():
            return [self._opened(self._local(path)) for path in self._paths]

    def _opened(self, path: Path) -> Scan | Volume:
        time_index = None if self.views_per_scan else self.time_index
        source = open_path(path, dataset=self.dataset, time_index=time_index, raw=self.raw)
        with reading(path):
            if not self._is_volume(source):
                return self._as_scan(source)
            if len(self._paths) > 1:
                raise InputError("it is a volume, and only scans can be joined")
            return self._as_volume(source)

    def _joined(self) -> Scan:
        from tomoloom_plugins.read.joining.join import joined

        paths = [self._local(path) for path in self._paths]
        places = [(place, 0) if isinstance(place, float) else place for place in self.offsets_mm or ()]
        return joined(paths, self._sources, np.array(places) if places else None)  # type: ignore[arg-type]

    def _is_volume(self, source: Scan | Volume) -> bool:
        if self.values:
            return self.values == "image"
        if isinstance(source, Volume):
            return not self.geometry.has_angles
        is_bare = not (source.geometry.has_angles or source.flats or self.flats)
        only_grid = GeometrySpec(grid=self.geometry.grid)
        return is_bare and self.geometry.grid.voxel_mm is not None and self.geometry == only_grid

    def _as_volume(self, source: Scan | Volume) -> Volume:
        if self.flats or self.darks or self.views_per_scan or self.axis != "vertical":
            raise InputError("it is read as a volume, which takes no `flats`, `darks`, `views_per_scan` or `axis`")
        return source if isinstance(source, Volume) else source.as_volume()

    def _as_scan(self, source: Scan | Volume) -> Scan:
        if isinstance(source, Volume):
            if source.units:
                raise InputError(f"it is a volume in {source.units}, not a scan: give it no angles and no `values`")
            source = Scan(source.frames, source.files, facts=source.facts)
        flats = self._local(self.flats) if self.flats else None
        darks = self._local(self.darks) if self.darks else None
        scan = completing.with_calibration(source, {"flats": flats, "darks": darks})
        scan = completing.upright(scan, self.axis == "horizontal")
        scan = completing.with_geometry(scan, self.geometry)
        if self.views_per_scan:
            scan = completing.one_of_series(scan, self.time_index or 0, self.views_per_scan)
        return replace(scan, quantity=self.values or scan.quantity)  # type: ignore[arg-type]

    @cached_property
    def _copies(self) -> list[Stage]:
        source = self._joined() if len(self._paths) > 1 else self._sources[0]
        with reading(self._path):
            return [self._copy_volume(source)] if isinstance(source, Volume) else self._copy_scan(source)

    def _central(self, depth: int, offset: float = 0) -> slice:
        """The slices to keep, which lie so many above the middle."""
        count = min(self.central_slices or depth, depth)
        start = int((depth - count) / 2 + offset + 0.25)  # rounds a half down, and is not upset by rounding errors
        start = min(max(start, 0), depth - count)
        return slice(start, start + count)

    def _copy_volume(self, volume: Volume) -> Stage:
        given = self.geometry.grid
        in_file = volume.grid(given.voxel_mm)
        grid = replace(in_file, center_mm=given.center_mm or in_file.center_mm)
        slices = self._central(len(volume.frames))
        unit = "mm" if volume.voxel_mm or given.voxel_mm else "pixel"
        image = volume_template(grid.slab(slices), unit, units=volume.units)
        world = to_ras(volume, in_file, grid)
        if not np.array_equal(world, np.eye(4)):
            image["z"].attrs["to_ras"] = world.tolist()
        stack = volume.frames.pick(np.arange(slices.start, slices.stop))
        return CopyFrames(path=self._path, stack=stack, outputs={"image": image, **volume.facts})

    def _copy_scan(self, scan: Scan) -> list[Stage]:
        geometry = scan.geometry.build(scan.frames.shape)
        if scan.refine:  # before the cut, because shifted views need more rows
            geometry = scan.refine(geometry)
        rows = slice(None)
        if self.central_slices:
            grid = geometry.grid
            offset = 0 if self.central_z_mm is None else (self.central_z_mm - grid.center_mm[0]) / grid.voxel_mm[0]
            geometry, rows = geometry.slab(self._central(grid.shape[0], offset))

        quantity, facts = quantity_of(scan)
        stored = scan.frames.dtype
        stays_whole = stored.kind in "iu" and stored.itemsize <= 2  # which halves the copy
        data = data_template(geometry, quantity, stored.newbyteorder("=") if stays_whole else np.float32)
        outputs = {"data": data.assign_attrs(source=self._paths[0].name), "geometry": geometry, **scan.facts, **facts}
        copy = CopyFrames(path=self._path, stack=scan.frames, rows=rows, outputs=outputs)

        stacks = {name: stack for name, stack in (("flat", scan.flats), ("dark", scan.darks)) if stack}
        if quantity != "counts" or not stacks:
            return [copy]
        average = AverageCalibration(
            path=self._path,
            stacks=stacks,
            rows=rows,
            geometry=geometry,
            flat_scale=scan.flat_scale,
            flat_times=scan.flat_times,
        )
        return [average, copy]
