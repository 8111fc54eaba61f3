"""From several scans of one part to one."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from tomoloom import Array, Facts, Geometry, InputError, Scan, Value
from tomoloom.formats import reading
from tomoloom_plugins.read.joining.mosaic import has_same_views, mosaic, shift_between
from tomoloom_plugins.read.joining.overlap import NoOverlap
from tomoloom_plugins.read.joining.stack import Sketch, rise_between, stack
from tomoloom_plugins.read.joining.tiles import Tile

_SAME_SIZE = 1e-3  # relative; a plain choice
_LEAST_OFFSET = 0.2  # pixels, that are worth a value
_LEVEL_ROWS = 0.1  # of the detector's height: cone-beam scans whose given heights are nearer lie side by side

Groups = list[dict[int, Array]]
"""Each has the places of its members by their numbers."""


def joined(paths: Sequence[Path], scans: Sequence[Scan], offsets_mm: Array | None) -> Scan:
    """`offsets_mm` has the place of each along the axis and across it, if the user knows that."""
    tiles = []
    for path, scan in zip(paths, scans, strict=True):
        with reading(path):
            tiles.append(Tile.of(path, scan))
    _require_alike(tiles)
    pixel = np.array(tiles[0].geometry.pixel_at_axis_mm)
    is_cone = tiles[0].geometry.beam == "cone"
    if offsets_mm is None:
        groups, cause = _connected(len(tiles), lambda first, second: _shift_of(tiles[first], tiles[second]))
        if not is_cone:
            _require_one(groups, tiles, cause)
    else:
        level_mm = _LEVEL_ROWS * tiles[0].geometry.rows * pixel[0] if is_cone else np.inf
        groups = _given_groups(offsets_mm, pixel, level_mm)
    mosaics = [mosaic([tiles[number] for number in group], np.array(list(group.values()))) for group in groups]

    whole = mosaics[0]
    heights = np.zeros(len(groups))
    if len(groups) > 1:
        sketches = [Sketch.of(each, mosaics[0]) for each in mosaics]
        if offsets_mm is None:
            heights = _heights(sketches, mosaics)
        else:
            heights = np.array([offsets_mm[min(group), 0] - offsets_mm[0, 0] for group in groups])
        whole = stack(mosaics, sketches, heights)

    places = {
        number: place * pixel + [height, 0]
        for group, height in zip(groups, heights, strict=True)
        for number, place in group.items()
    }
    scan = whole.as_scan()
    facts = _merged([*(tile.as_scan().facts for tile in tiles[::-1]), _offsets(places, tiles[0].geometry)])
    if getattr(facts.get("scans_of_part"), "value", np.inf) <= len(tiles):
        del facts["partial_scan"]
    return replace(scan, facts=facts)


def _require_alike(tiles: list[Tile]) -> None:
    first, *others = tiles
    for tile in others:
        sizes = [(*each.geometry.pixel_at_axis_mm, np.hypot(*each.geometry.source[0, :2])) for each in (first, tile)]
        differences = {
            "beams": tile.geometry.beam != first.geometry.beam,
            "pixel sizes or distances": not np.allclose(sizes[0], sizes[1], rtol=_SAME_SIZE, atol=0),
            "kinds of values": tile.quantity != first.quantity,
            "calibrations: only one has flats": (tile.open_beam is None) != (first.open_beam is None),
        }
        for what, differs in differences.items():
            if differs:
                raise InputError(f"{first.name} and {tile.name} cannot be joined, since they have other {what}")


def _shift_of(first: Tile, second: Tile) -> Array:
    """In pixels. Pores that noise hides in single views still show in a reconstruction."""
    if not has_same_views(first, second):
        raise NoOverlap("they were not taken at the same angles")
    try:
        return shift_between(first, second)
    except NoOverlap:
        if first.geometry.beam == "cone" or first.frames.shape[1:] != second.frames.shape[1:]:
            raise
    rise = rise_between(Sketch.of(first, first), Sketch.of(second, first))
    return np.array([rise / first.geometry.pixel_at_axis_mm[0], 0])


def _connected(count: int, shift_of: Callable[[int, int], Array]) -> tuple[Groups, str]:
    """The groups whose members overlap, and why the last pair that was tried does not."""
    groups: Groups = []
    waiting = list(range(count))
    tried = set()
    cause = ""
    while waiting:
        group = groups[-1] if groups else {}
        untried = [pair for pair in product(waiting, reversed(group)) if pair not in tried]
        if not untried:
            groups.append({waiting.pop(0): np.zeros(2)})
            continue
        number, placed = untried[0]
        tried.add((number, placed))
        try:
            group[number] = group[placed] + shift_of(placed, number)
            waiting.remove(number)
        except NoOverlap as failure:
            cause = str(failure)
    return groups, cause


def _require_one(groups: Groups, tiles: list[Tile], cause: str) -> None:
    if len(groups) > 1:
        first, second = (" and ".join(tiles[number].name for number in group) for group in groups[:2])
        raise InputError(
            f"cannot join {second} to {first}: {cause}. Scan with more overlap, or give their places as `offsets_mm`"
        )


def _heights(sketches: list[Sketch], mosaics: list[Tile]) -> Array:
    def shift_of(first: int, second: int) -> Array:
        return np.array([rise_between(sketches[first], sketches[second]), 0])

    groups, cause = _connected(len(sketches), shift_of)
    _require_one(groups, mosaics, cause)
    return np.array([groups[0][number][0] for number in range(len(sketches))])


def _given_groups(offsets_mm: Array, pixel: Array, level_mm: float) -> Groups:
    """Those whose heights are within `level_mm` of each other."""
    groups: Groups = []
    for number, offset in enumerate(offsets_mm):
        for group in groups:
            if abs(offset[0] - offsets_mm[min(group), 0]) < level_mm:
                group[number] = ((offset - offsets_mm[min(group)]) / pixel).round(6)
                break
        else:
            groups.append({number: np.zeros(2)})
    return groups


def _offsets(places: dict[int, Array], geometry: Geometry) -> Facts:
    """From the first scan. They are numbered from 1, in the order in which they were given."""
    least = _LEAST_OFFSET * geometry.pixel_at_axis_mm[1]
    ending = "mm" if geometry.unit == "mm" else "px"
    facts: Facts = {}
    for number in range(1, len(places)):
        for direction, offset in zip(("along", "across"), places[number], strict=True):
            if abs(offset) > least:
                facts[f"scan_{number + 1}_{direction}_axis_{ending}"] = Value(float(offset))
    return facts


def _merged(parts: list[Facts]) -> Facts:
    return {name: fact for part in parts for name, fact in part.items()}
