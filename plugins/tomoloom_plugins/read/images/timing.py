"""When each flat was taken, as far as the names of the files say: as the number of views before it."""

from pathlib import Path

import numpy as np

from tomoloom import Array
from tomoloom.formats import Frames
from tomoloom_plugins.read.images import names
from tomoloom_plugins.read.images.frames import SUFFIXES, image_frames

_BEFORE = {"before", "pre", "start", "begin"}
_AFTER = {"after", "post", "end"}


def times_of(flats: Frames, images: list[Path], views: int) -> Array | None:
    by_words = times_by_words(flats, views)
    return _times_by_numbers(flats, images, views) if by_words is None else by_words


def times_by_words(flats: Frames, views: int) -> Array | None:
    """As in `flat_before_01.tif`, or `flats_after/01.tif`. Beside those from after, any others are from before."""
    files = list(flats.files)
    if not all(file.suffix.lower() in SUFFIXES for file in files):
        return None
    words = [names.words(f"{file.parent.name} {file.name}") for file in files]
    own = [of_file.difference(set.intersection(*words)) for of_file in words]
    is_after = np.array([bool(of_file & _AFTER) and not of_file & _BEFORE for of_file in own])
    if not is_after.any():
        return None
    counts = [1 if len(files) == len(flats) else len(image_frames([file])) for file in files]
    return np.repeat(np.where(is_after, views, 0), counts) if sum(counts) == len(flats) else None


def _times_by_numbers(flats: Frames, images: list[Path], views: int) -> Array | None:
    """If one counter runs through both, as in `flat_009`, `tomo_010` to `tomo_189`, `flat_190`."""
    if len(flats.files) != len(flats) or len(images) != views:
        return None
    numbers = [names.numbers(file)[-1:] for file in (*images, *flats.files)]
    if not all(numbers):
        return None
    of_views, of_flats = np.split(np.ravel(numbers), [views])
    is_shared = not np.isin(of_flats, of_views).any() and (np.diff(of_views) > 0).all()
    return np.digitize(of_flats, of_views) if is_shared else None
