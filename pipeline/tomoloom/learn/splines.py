"""Fits a linear spline with few knots to samples of a function of one variable (Unser 2019).

A spline is its nodes, which are its two ends and the knots between them, and its values there. `np.interp` gives the
function.
"""

import numpy as np

from tomoloom.base.types import Array

_NO_BEND = 1e-9  # what rounding leaves of a coefficient that the lasso has dropped
_PARAMETERS_PER_KNOT = 3  # its place and its bend, and once more for the search for its place
_LEAST_ERROR = 1e-12  # as a share of the samples' variance, so that an exact fit has a finite score
# Both are plain limits on the work.
_STEPS_PER_SAMPLE = 20
_MOST_MOVES = 10


def fit_spline(x: Array, y: Array, weight: float) -> tuple[Array, Array]:
    """Minimize half the mean squared error plus `weight` times the second-order total variation.

    Returns the nodes and the values.
    """
    from sklearn.linear_model import LassoLars

    # Some solution has its knots at the samples, so this is a lasso, once the free straight line is projected out.
    places = np.unique(x)
    line = np.c_[np.ones_like(x), x]
    hinges = np.maximum(x[:, None] - places[1:-1], 0)
    basis, _ = np.linalg.qr(line)

    def without_line(values: Array) -> Array:
        return values - basis @ (basis.T @ values)

    lasso = LassoLars(weight, fit_intercept=False, max_iter=_STEPS_PER_SAMPLE * len(x))
    bends = lasso.fit(without_line(hinges), without_line(y)).coef_
    offset, slope = np.linalg.lstsq(line, y - hinges @ bends)[0]

    knots = _merged_knots(places, bends)
    nodes = np.r_[places[0], [place for place, _ in knots], places[-1]]
    values = offset + slope * nodes + sum(bend * np.maximum(nodes - place, 0) for place, bend in knots)
    return nodes, values


def _merged_knots(places: Array, bends: Array) -> list[tuple[float, float]]:
    """Pairs of a place and a bend. Two neighbors that bend the same way stand for one knot between them."""
    knots: list[tuple[float, float]] = []
    for index in np.flatnonzero(np.abs(bends) > _NO_BEND):
        place = places[index + 1]
        bend = bends[index]
        if knots:
            last_place, last_bend = knots[-1]
            if last_place == places[index] and last_bend * bend > 0:
                knots.pop()
                place = (place * bend + last_place * last_bend) / (bend + last_bend)
                bend += last_bend
        knots.append((place, bend))
    return knots


def prune_spline(x: Array, y: Array, nodes: Array) -> tuple[Array, Array]:
    """Remove those knots of a fit that the data do not call for, by Schwarz's criterion, and refit the rest freely."""

    def schwarz_criterion(nodes: Array) -> float:
        error = np.mean(_residual(x, y, nodes) ** 2) + _LEAST_ERROR * y.var()
        return len(x) * np.log(error) + _PARAMETERS_PER_KNOT * len(nodes) * np.log(len(x))

    nodes = _with_knots_moved(x, y, nodes)
    trials = [nodes]
    while len(nodes) > 2:
        candidates = [np.delete(nodes, inner) for inner in range(1, len(nodes) - 1)]
        nodes = _with_knots_moved(x, y, min(candidates, key=schwarz_criterion))
        trials.append(nodes)
    best = min(trials, key=schwarz_criterion)
    return best, np.linalg.lstsq(_hats(x, best), y)[0]


def _hats(x: Array, nodes: Array) -> Array:
    """Each column is the spline that is 1 at one node and 0 at the others."""
    return np.stack([np.interp(x, nodes, unit) for unit in np.eye(len(nodes))], axis=1)


def _residual(x: Array, y: Array, nodes: Array) -> Array:
    """Of the best spline with these nodes."""
    hats = _hats(x, nodes)
    return hats @ np.linalg.lstsq(hats, y)[0] - y


def _with_knots_moved(x: Array, y: Array, nodes: Array) -> Array:
    """To where they fit best. The ends stay."""
    from scipy.optimize import least_squares

    if len(nodes) == 2:
        return nodes

    def with_ends(knots: Array) -> Array:
        return np.r_[nodes[0], np.sort(knots).clip(nodes[0], nodes[-1]), nodes[-1]]

    best = least_squares(lambda knots: _residual(x, y, with_ends(knots)), nodes[1:-1], max_nfev=_MOST_MOVES)
    return with_ends(best.x)
