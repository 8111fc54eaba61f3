"""Cuts a block of views into pieces that stay in the processor's cache while several passes go over them."""

from tomoloom import Array, spans

_PIXELS_IN_CACHE = 2**16  # 256 kB as float32, the size of a small second-level cache


def cache_sized(views: Array) -> list[slice]:
    """Runs of at least one view."""
    return spans(len(views), 1 + _PIXELS_IN_CACHE // views[0].size)
