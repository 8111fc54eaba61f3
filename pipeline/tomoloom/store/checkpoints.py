"""What a long step saves now and then, so that it can resume. It is JSON and chunks, all checksummed."""

import json
import logging
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

from tomoloom.arrays.disk import Disk, DiskArray
from tomoloom.store.chunks import ChunkedArray, Damaged
from tomoloom.store.sealed import read_sealed, write_sealed

_INTERVAL_S = 60.0
_WORK_PER_SAVE = 20  # where saving is slow, it still takes no more than a twentieth of the time


class Checkpoints:
    def __init__(self, folder: Path, disk: Disk | None = None) -> None:
        """With a `disk`, volumes are loaded to there."""
        self.folder, self.disk = folder, disk
        self._interval = float(os.environ.get("TOMOLOOM_CHECKPOINT_S") or _INTERVAL_S)
        self._due = time.time() + self._interval

    def is_due(self) -> bool:
        return time.time() >= self._due

    def save(self, name: str, content: Any) -> None:
        """The last one stays until this one is whole. A step that cannot save still goes on."""
        start, home = time.time(), self.folder / name
        arrays = home / uuid4().hex
        try:
            home.mkdir(parents=True, exist_ok=True)
            text = json.dumps(content, default=lambda item: _stored(item, arrays))
            write_sealed(home / "content.json", {"text": text})
            outdated = [path for path in home.iterdir() if path.is_dir() and path != arrays]
        except ConnectionError:
            raise
        except OSError as failure:
            logging.getLogger("tomoloom").warning(f"Going on without a new checkpoint: {failure}")
            outdated = [arrays]
        for path in outdated:
            shutil.rmtree(path, ignore_errors=True)
        self._due = time.time() + max(self._interval, _WORK_PER_SAVE * (time.time() - start) * (self._interval > 0))

    def load(self, name: str) -> Any:
        """None if there is no checkpoint, or it is damaged."""
        home = self.folder / name
        if saved := read_sealed(home / "content.json"):
            with suppress(Damaged):
                return json.loads(saved["text"], object_hook=lambda item: self._loaded(item, home))
        return None

    def _loaded(self, item: dict[str, Any], home: Path) -> Any:
        if "stored_at" not in item:
            return item
        stored = _chunked(home / item["stored_at"], tuple(item["shape"]), np.dtype(item["dtype"]))
        if not self.disk or len(stored.shape) < 3:
            return stored.read((slice(None),) * len(stored.shape))
        return self.disk.assemble(stored.shape, stored.dtype, lambda span: stored.read(_region(stored, span)))


def _stored(item: Any, folder: Path) -> Any:
    if isinstance(item, np.generic):
        return item.item()
    stored = _chunked(folder / uuid4().hex, item.shape, item.dtype)
    if isinstance(item, DiskArray):
        item.piecewise(lambda index: stored.write(_region(stored, index[1]), item[index]))
    else:
        stored.write((slice(None),) * item.ndim, item)
    return {"stored_at": str(stored.folder.relative_to(folder.parent)), "shape": item.shape, "dtype": item.dtype.name}


def _chunked(folder: Path, shape: tuple[int, ...], dtype: np.dtype) -> ChunkedArray:
    """A chunk is one plane."""
    return ChunkedArray(folder, shape, (*[1] * len(shape[:-2]), *shape[-2:]), dtype)


def _region(array: ChunkedArray, span: slice) -> tuple[slice, ...]:
    return *[slice(None)] * (len(array.shape) - 3), span, slice(None), slice(None)
