"""Makes the large scans that a result does not keep again from its scan, as they are read. Nothing is written."""

import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from tomoloom.arrays.lazy import Key, LazyArray
from tomoloom.base.errors import InputError
from tomoloom.base.types import THICKNESS, Array
from tomoloom.execution.job import Job
from tomoloom.execution.keeping import stage_from
from tomoloom.execution.phases import Product
from tomoloom.execution.streaming import backed_by, replayed
from tomoloom.plugin.scene import Scene
from tomoloom.plugin.stage import Stage
from tomoloom.store.chunks import Dropped
from tomoloom.store.entry import Entry, Manifest
from tomoloom.store.keys import code_of, files_read
from tomoloom.store.sources import Digests, Snapshot


def remade(store: Path, summary: dict[str, Any], branch: list[dict[str, Any]]) -> dict[str, xr.DataArray]:
    """Those that the last step of this branch gave. The scan is looked for only when one is read."""
    entry = Entry(store, branch[-1]["entry"])
    replay = _Replay(store, summary, branch)
    arrays = {}
    for name, model in entry.absent_variables().items():
        if dim := entry.manifest().repeatable.get(name):
            arrays[name] = backed_by(_Remade(replay, name, model.shape, model.dtype), model)
            arrays[name].encoding["preferred_chunks"] = {**model.sizes, dim: THICKNESS}
    return arrays


@dataclass(eq=False)
class _Replay:
    """The steps of a branch, set up as they were in their run."""

    store: Path
    summary: dict[str, Any]
    branch: list[dict[str, Any]]
    _scene: Scene | None = None
    _files: list[Snapshot] = field(default_factory=list)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def __reduce__(self) -> Any:
        return _Replay, (self.store, self.summary, self.branch)

    def read(self, name: str, key: Key) -> Array:
        with self._lock:
            if self._scene is None or not self._is_current():
                self._scene = None
                self._scene = self._set_up()
            variable = self._scene[name].variable
            files_used = self._files
        values = variable[key].values
        for files in files_used:
            files.require_unwritten()
        return values

    def _is_current(self) -> bool:
        return all(Snapshot.of(files.paths).stamp == files.stamp for files in self._files)

    def _set_up(self) -> Scene:
        self._files = []
        scene = Scene()
        for step in self.branch:
            if step["gives"]:
                scene = self._after(step, scene)
        return scene

    def _after(self, step: dict[str, Any], scene: Scene) -> Scene:
        stage = stage_from(step["stage"], step["parameters"])
        entry = Entry(self.store, step["entry"])
        manifest = entry.manifest()
        absent = entry.absent_variables()
        names = [name for name in absent if name in manifest.repeatable]
        job = Job(stage, scene, self.summary["seed"], step["backend"] or "cpu")
        if names:
            self._require_as_it_ran(stage, manifest)
        variables = replayed(step["id"], job, manifest, entry.variables() | absent, names)
        product = Product(variables | manifest.facts, manifest.sources, manifest.sees_all)
        return product.scene_after(step["id"], stage, scene)

    def _require_as_it_ran(self, stage: Stage, manifest: Manifest) -> None:
        files = Snapshot.of(files_read(stage))
        if Digests(self.store / "digests", may_write=False).of(files) != manifest.file_digest:
            raise InputError(f"{getattr(stage, 'path', 'a file that it read')} has changed since the run")
        if code_of(stage, manifest.file_digest) != manifest.code_digest:
            raise InputError(f"the code of `{stage.name}` has changed since the run: run `tomoloom run FOLDER`")
        self._files.append(files)


@dataclass(frozen=True, eq=False)
class _Remade(LazyArray):
    replay: _Replay
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype

    def read(self, key: Key) -> Array:
        fault = f"the result does not keep `{self.name}`, and cannot make it again"
        try:
            return self.replay.read(self.name, key)
        except InputError as cause:
            raise InputError(f"{fault}: {cause}") from None
        except Dropped:
            raise InputError(f"{fault} from what it does keep: run it with `keep: all`") from None
