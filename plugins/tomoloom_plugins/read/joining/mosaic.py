"""Scans that show parts of the same views, as on a larger detector. They are blended into those views."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil

import numpy as np

from tomoloom import Array, InputError
from tomoloom.formats import Frames
from tomoloom.operators import mean_of_groups
from tomoloom_plugins.read.joining.blend import Blend
from tomoloom_plugins.read.joining.overlap import Images, overlapping, refined_shift, rough_shift
from tomoloom_plugins.read.joining.tiles import Tile

# Plain choices.
_VIEWS = 12  # that are compared
_COARSE_PIXELS = 256
_FINE_PIXELS = 2**22  # of the overlap in all those views; a wider one is compared in fewer
_SAME_ANGLE_RAD = 1e-3
_WHOLE_PIXEL = 0.08  # a shift that is nearer to a whole number is taken as that, and then nothing is resampled
_MOST_CUT = 0.1  # of a tile, at each side of the mosaic


def shift_between(first: Tile, second: Tile) -> Array:
    """The (row, column) of the first at which the second begins."""
    sizes = first.frames.shape[1:]
    factors = np.array([ceil(size / _COARSE_PIXELS) for size in sizes])
    one, other = (_coarse(tile, first.unit, tuple(factors.tolist())) for tile in (first, second))
    axes = (1,) if first.geometry.beam == "cone" else (0, 1)  # a cone sees a part that was raised from another side
    shift = refined_shift(one, other, rough_shift(one, other, axes)) * factors
    if factors.max() > 1:
        whole = np.round(shift).astype(int)
        one, other = map(_images, _in_overlap(first, second, whole))
        shift = whole + refined_shift(one, other, shift - whole)
    return shift


def has_same_views(first: Tile, second: Tile) -> bool:
    own = first.geometry.angles
    other = second.geometry.angles
    return len(own) == len(other) and bool(np.abs(np.angle(np.exp(1j * (own - other)))).max() < _SAME_ANGLE_RAD)


def mosaic(tiles: Sequence[Tile], places: Array) -> Tile:
    """`places` has the (row, column) at which each begins. The mosaic lies on the pixels of the first."""
    first = tiles[0]
    if len(tiles) == 1:
        return first
    for tile in tiles:
        if not has_same_views(first, tile):
            raise InputError(f"{first.name} and {tile.name} were not taken at the same angles")
        if tile.scan.refine or not tile.geometry.is_circular:
            raise InputError(f"{tile.name} has shifted views or is no plain circle, and cannot be joined in this way")
    places = places - places[0]
    places = np.where(np.abs(places - np.round(places)) < _WHOLE_PIXEL, np.round(places), places)
    start, shape = _covered(tiles, places)
    places = places - start
    blend = Blend(places, [tile.frames.shape[1:] for tile in tiles], shape)
    exposures = [_mean_beam(first) / _mean_beam(tile) for tile in tiles]
    gains = np.multiply(_gains(tiles, places), exposures).tolist()
    stacks = [_brightened(tile, gain, first.unit) for tile, gain in zip(tiles, gains, strict=True)]
    open_beam = None
    if first.open_beam is not None:
        flats = [Frames.of(tile.open_beam[None] * scale) for tile, scale in zip(tiles, exposures, strict=True)]  # type: ignore[index]
        open_beam = blend.frames(flats).read()[0]

    spec = first.scan.geometry
    changes = {"detector": spec.detector.model_copy(update={"rows": None, "columns": None})}
    for name, offset in (("center_row", start[0]), ("center", start[1])):
        if getattr(spec, name) is not None:
            changes[name] = getattr(spec, name) - float(offset)
    scan = replace(first.scan, frames=blend.frames(stacks), geometry=spec.model_copy(update=changes))
    return Tile(" and ".join(tile.name for tile in tiles), scan, first.quantity, open_beam)


def _brightened(tile: Tile, gain: float, unit: float) -> Frames:
    if tile.quantity == "line_integrals":
        return tile.frames.scaled(1, -np.log(gain) * unit)
    return tile.frames.scaled(gain, 0)


def _images(transmission: Array) -> Images:
    """The square root has the same noise in air and in shadow."""
    return Images(np.sqrt(transmission), np.ones((1, *transmission.shape[1:]), bool))


def _chosen_views(tile: Tile, count: int) -> list[int]:
    return np.unique(np.linspace(0, len(tile.frames), count, endpoint=False).astype(int)).tolist()


def _coarse(tile: Tile, unit: float, factors: tuple[int, int]) -> Images:
    views = (_without_hits(tile.transmission(view, unit)) for view in _chosen_views(tile, _VIEWS))
    return _images(np.array([mean_of_groups(view, *factors) for view in views]))


def _without_hits(transmission: Array) -> Array:
    """The median of three along each row."""
    left = transmission[:, :-2]
    right = transmission[:, 2:]
    transmission[:, 1:-1] = np.clip(transmission[:, 1:-1], np.minimum(left, right), np.maximum(left, right))
    return transmission


def _in_overlap(first: Tile, second: Tile, shift: Array) -> list[Array]:
    """The transmission that each shows there, in some views."""
    regions = overlapping(first.frames.shape[1:], second.frames.shape[1:], shift)
    pixels = max(np.prod([part.stop - part.start for part in regions[0]]), 1)
    views = _chosen_views(first, int(np.clip(_FINE_PIXELS // pixels, 2, _VIEWS)))
    return [
        np.array([_without_hits(tile.transmission(view, first.unit, rows))[:, columns] for view in views])
        for tile, (rows, columns) in zip((first, second), regions, strict=True)
    ]


def _mean_beam(tile: Tile) -> float:
    return 1 if tile.open_beam is None else float(np.nanmedian(tile.open_beam))


def _gains(tiles: Sequence[Tile], places: Array) -> list[float]:
    """For each one's transmission, so that it matches the one before with which it shares the most."""
    gains = [1.0]
    for tile, place in zip(tiles[1:], places[1:], strict=True):
        shifts = np.round(place - places[: len(gains)]).astype(int)
        shared = [_shared_pixels(other, tile, shift) for other, shift in zip(tiles, shifts, strict=False)]
        best = int(np.argmax(shared))
        gain = 1.0
        if shared[best]:
            known, own = _in_overlap(tiles[best], tile, shifts[best])
            is_lit = (own > 0) & (known > 0)
            gain = gains[best] * float(np.median(known[is_lit] / own[is_lit])) if is_lit.any() else 1
        gains.append(gain)
    return gains


def _shared_pixels(first: Tile, second: Tile, shift: Array) -> int:
    (rows, columns), _ = overlapping(first.frames.shape[1:], second.frames.shape[1:], shift)
    return (rows.stop - rows.start) * (columns.stop - columns.start)


def _covered(tiles: Sequence[Tile], places: Array) -> tuple[Array, tuple[int, int]]:
    """The start and the shape of the rectangle that they fill. What juts out where they are out of line is cut off."""
    starts = np.round(places).astype(int)
    stops = starts + [tile.frames.shape[1:] for tile in tiles]
    corner = starts.min(axis=0)
    is_covered = np.zeros(stops.max(axis=0) - corner, bool)
    for start, stop in zip(starts - corner, stops - corner, strict=True):
        is_covered[start[0] : stop[0], start[1] : stop[1]] = True
    most_cut = np.ceil(_MOST_CUT * (stops - starts).min(axis=0))
    cuts = np.zeros((2, 2), int)
    while not is_covered.all():
        borders = np.array([is_covered[[0, -1]].mean(axis=1), is_covered[:, [0, -1]].mean(axis=0)])
        axis, end = np.unravel_index(borders.argmin(), (2, 2))
        cuts[axis, end] += 1
        if borders.min() == 1 or cuts[axis, end] > most_cut[axis]:
            raise InputError("the scans leave a gap between them, or do not fill a rectangle")
        is_covered = np.delete(is_covered, -end, axis)
    return corner + cuts[:, 0], is_covered.shape
