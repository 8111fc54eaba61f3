"""Ring removal for `correct`, which applies it only to a scan that has rings, and before any pixel is moved."""

from dataclasses import replace

import numpy as np
import xarray as xr

from tomoloom import Array, Outputs, Pictures, Scene, Value, spans
from tomoloom.arrays import spread_about_zero
from tomoloom.formats import THICKNESS
from tomoloom_plugins.preprocess.projections import Projections
from tomoloom_plugins.preprocess.rings.survey import LEAST_SIZE, USUAL_WIDTH, Rings

# Plain choices, which benchmarks/detector.py tries on scans with and without rings.
_STRONG_STRIPES = 0.6  # of one view's noise in air; the noise of four flats leaves 0.5
_STRONG_STRIPE = 3  # of the same, for a few columns among sound ones,
_LEAST_STRIPED_SHARE = 0.002  # which are this share of all
_FAINTEST_STRIPES = 0.001  # in line integral
_FAINTEST_STRIPE = 0.004
_NOISE_VIEWS = 8
_QUIET_PERCENTILE = 25  # of the columns' noise, which is least in air
_PICTURE_PIXELS = 256


def rings_found(whole: Projections) -> Outputs:
    """`stripes` and `stuck` as `remove_rings` gives them, with their sizes. Nothing, if the middle rows have none."""
    views, rows, columns = whole.shape
    if min(views, columns) < LEAST_SIZE:
        return {}
    angles = whole.geometry.angles
    bands = spans(rows, THICKNESS)
    middle = bands[len(bands) // 2 if rows >= 2 * THICKNESS else 0]
    tried = Rings.in_rows(whole, middle, angles, USUAL_WIDTH)
    stripes, _ = tried.sparing_the_axis(whole.geometry, USUAL_WIDTH)
    is_off_axis = np.abs(np.arange(columns) - whole.geometry.center) > USUAL_WIDTH / 2  # nearer, it may be a pin
    if not _are_strong(stripes * is_off_axis, tried.stuck, _noise_in(whole, middle)):
        return {}

    rings = Rings.joined(
        [tried if band == middle else Rings.in_rows(whole, band, angles, USUAL_WIDTH) for band in bands]
    )
    stripes, _ = rings.sparing_the_axis(whole.geometry, USUAL_WIDTH)
    return {
        "stripes": xr.DataArray(stripes, dims=("row", "column")),
        "stuck": xr.DataArray(rings.stuck, dims=("row", "column")),
        "stripes_percent": Value(100 * float(np.sqrt(np.mean(np.square(stripes, dtype=float))))),
        "stuck_pixels": Value(int(rings.stuck.sum())),
        "rings_pictures": _pictures(whole, _cleaned(whole, stripes, rings.stuck), np.std(stripes, axis=1).argmax()),
    }


def without_rings(whole: Projections, scene: Scene) -> Projections:
    """The scene has what `rings_found` gave."""
    return _cleaned(whole, scene["stripes"].values, scene["stuck"].values)


def _cleaned(whole: Projections, stripes: Array, stuck: Array) -> Projections:
    from tomoloom_plugins.preprocess.rings.stripes import remove_stripes

    def read(views: slice, rows: slice) -> Array:
        values = np.array(whole.read(views, rows), np.float32, order="C")
        remove_stripes(values, stripes[rows], stuck[rows])
        return values

    return replace(whole, read=read)


def _noise_in(whole: Projections, rows: slice) -> float:
    """The standard deviation of one view's line integrals, in air."""
    values = whole[:_NOISE_VIEWS, rows]
    squares = np.diff(values, 2, axis=0) ** 2 / 6
    return float(np.sqrt(np.percentile(squares.mean(axis=(0, 1)), _QUIET_PERCENTILE)))


def _are_strong(stripes: Array, stuck: Array, noise: float) -> bool:
    """Whether they exceed what the noise of the flats leaves in any scan."""
    sizes = np.abs(stripes)
    are_everywhere = spread_about_zero(stripes) > max(_STRONG_STRIPES * noise, _FAINTEST_STRIPES)
    is_striped = stuck | (sizes > max(_STRONG_STRIPE * noise, _FAINTEST_STRIPE))
    return bool(are_everywhere or is_striped.mean() > _LEAST_STRIPED_SHARE)


def _pictures(before: Projections, after: Projections, row: np.intp) -> Pictures:
    """Of one row's sinogram, with its contrast along the row alone, since stripes are faint beside the object."""
    from scipy.ndimage import median_filter

    views, _, columns = before.shape
    start = max((columns - _PICTURE_PIXELS) // 2, 0)
    pictures = {}
    for caption, scan in ("Before", before), ("After", after):
        sinogram = scan[:, int(row) : int(row) + 1][:: 1 + views // _PICTURE_PIXELS, 0, start : start + _PICTURE_PIXELS]
        pictures[caption] = sinogram - median_filter(sinogram, (1, 2 * USUAL_WIDTH + 1), mode="nearest")
    return Pictures.of(f"Rings: the detail of row {row}, with the views downward", pictures)
