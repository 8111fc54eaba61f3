"""What a long step saves now and then, so that it can resume. It is JSON and chunks, all checksummed."""

import json
import logging
import os
import shutil
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

from tomoloom.arrays.disk import Disk, DiskArray
from tomoloom.store.chunks import ChunkedArray, Damaged
from tomoloom.store.sealed import read_sealed, write_sealed

# Both are plain choices.
_INTERVAL_S = 60.0
_WORK_PER_SAVE = 20  # where saving is slow, it still takes no more than a twentieth of the time

_CONTENT = "content.json"


class Checkpoints:
    def __init__(self, folder: Path, disk: Disk | None = None) -> None:
        """With a `disk`, volumes are loaded onto it."""
        self.folder = folder
        self.disk = disk
        self._interval_s = float(os.environ.get("TOMOLOOM_CHECKPOINT_S") or _INTERVAL_S)
        self._due = time.time() + self._interval_s

    def is_due(self) -> bool:
        return self._interval_s == 0 or time.time() >= self._due

    def save(self, name: str, content: Any) -> None:
        """The last one stays until this one is whole. A step that cannot save still goes on."""
        start = time.time()
        home = self.folder / name
        arrays = home / uuid4().hex
        try:
            home.mkdir(parents=True, exist_ok=True)
            text = json.dumps(content, default=partial(_stored, arrays))
            write_sealed(home / _CONTENT, {"text": text})
            outdated = [path for path in home.iterdir() if path.is_dir() and path != arrays]
        except ConnectionError:  # a lost worker, which is no fault of the disk
            raise
        except OSError as failure:
            logging.getLogger("tomoloom").warning(f"Going on without a new checkpoint: {failure}")
            outdated = [arrays]
        for path in outdated:
            shutil.rmtree(path, ignore_errors=True)
        end = time.time()
        self._due = end + max(self._interval_s, _WORK_PER_SAVE * (end - start))

    def load(self, name: str) -> Any:
        """None if there is no checkpoint, or it is damaged."""
        home = self.folder / name
        if saved := read_sealed(home / _CONTENT):
            with suppress(Damaged):
                return json.loads(saved["text"], object_hook=partial(self._loaded, home))
        return None

    def _loaded(self, home: Path, item: dict[str, Any]) -> Any:
        """The array that a JSON object stands for, or else the object itself."""
        if "stored_at" not in item:
            return item
        stored = _in_planes(home / item["stored_at"], tuple(item["shape"]), np.dtype(item["dtype"]))
        if not self.disk or len(stored.shape) < 3:
            return stored.read(stored.everything)
        return self.disk.assemble(stored.shape, stored.dtype, lambda span: stored.read(_planes(stored, span)))


def _stored(folder: Path, item: Any) -> Any:
    """What stands in the JSON for one of numpy's numbers, or for an array, which this writes into the folder."""
    if isinstance(item, np.generic):
        return item.item()
    stored = _in_planes(folder / uuid4().hex, item.shape, item.dtype)

    def write_piece(index: tuple[Any, ...]) -> None:
        span = index[-3]
        stored.write(_planes(stored, span), item[index])

    if isinstance(item, DiskArray):
        item.piecewise(write_piece)
    else:
        stored.write(stored.everything, item)
    return {"stored_at": str(stored.folder.relative_to(folder.parent)), "shape": item.shape, "dtype": item.dtype.name}


def _in_planes(folder: Path, shape: tuple[int, ...], dtype: np.dtype) -> ChunkedArray:
    """An array whose chunks are single planes."""
    outer = [1 for _ in shape[:-2]]
    return ChunkedArray(folder, shape, (*outer, *shape[-2:]), dtype)


def _planes(array: ChunkedArray, span: slice) -> tuple[slice, ...]:
    """The region of some planes, in each volume of the array."""
    return *array.everything[:-3], span, slice(None), slice(None)
