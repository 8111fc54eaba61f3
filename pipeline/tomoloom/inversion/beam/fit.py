"""Finds the beam that a coarse scan was taken with, or that the scan shows no hardening and no scatter."""

from dataclasses import replace
from math import ceil

import numpy as np

from tomoloom.base.types import Array
from tomoloom.inversion.beam.evidence import is_borne_out, is_worthwhile
from tomoloom.inversion.beam.layout import Layout
from tomoloom.inversion.beam.model import BeamModel
from tomoloom.inversion.beam.outlines import Box, Read, finer_inserts
from tomoloom.inversion.beam.search import Search
from tomoloom.inversion.beam.trial import EDGE, SCATTERS, STRENGTHS, Trial
from tomoloom.materials.roles import Materials
from tomoloom.operators.analytic.reconstruction import fbp
from tomoloom.operators.coverage import view_shares
from tomoloom.operators.geometry import Geometry
from tomoloom.operators.sampling import mean_of_groups

# Plain choices.
_ROUGH_ITERATIONS = 3
_ITERATIONS = 5
_MOST_WIDTH = 200  # voxels
_VIEWS_PER_VOXEL = 1  # across the grid, at least
_LEAST_SHARE = 1e-3  # keeps a divisor above zero
_LEAST_ARC = np.radians(170)
_CUT_OFF_FROM = 0.25  # of the highest line integral, at the detector's edge,
_CUT_OFF_SHARE = 0.05  # on so many of the rows that reach it anywhere


def fit_beam(
    data: Array, geometry: Geometry, whole: tuple[Read, Geometry] | None = None, materials: Materials | None = None
) -> BeamModel | None:
    """To the line integrals of a coarse scan, with about a voxel for each pixel.

    `whole` reads some views and rows at their full size, in which the inserts are then outlined more finely.
    `materials` say which is the part. By default it is found.
    """
    if not _shows_all(data, geometry):
        return None
    pixel_mm = (whole[1] if whole else geometry).pixel_at_axis_mm[1]
    data, geometry = _narrowed(data, geometry)
    image = fbp(data, geometry, "hann")
    layout = Layout.of(image, geometry, materials)
    if layout is None:
        return None
    search = Search.of(data, geometry, layout)
    trial = search.best(search.start, _ROUGH_ITERATIONS)
    if not is_worthwhile(search, trial):
        return None

    # Streaks and cupping spoil the first layout, and scatter the first guess of its own sources.
    rough = _model(trial, layout, geometry, pixel_mm)
    parameters = trial.parameters
    del search, trial  # before the next ones take their memory
    layout = layout.redrawn(fbp(rough.corrected(data, geometry), geometry, "hann"), image)
    if not layout.has_part:
        return None
    if whole and layout.dense.any() and not layout.light.any():
        fine = finer_inserts(Box.around(layout.dense, geometry), layout.materials.part, *whole)
        layout = replace(layout, fine_dense=fine)
    search = Search.of(data, geometry, layout, rough, pixel_mm)
    trial = search.sparing_flaws().best(parameters, _ITERATIONS)
    if not is_borne_out(search, trial):
        return None
    return _model(trial, layout, geometry, pixel_mm)


def _narrowed(data: Array, geometry: Geometry) -> tuple[Array, Geometry]:
    """A coarse scan of a few slices is wider than the fit needs."""
    factor = ceil(geometry.grid.shape[2] / _MOST_WIDTH)
    rows = min(factor, geometry.rows)
    views = slice(None, None, max(int(len(data) * factor / geometry.grid.shape[2] / _VIEWS_PER_VOXEL), 1))
    narrow = geometry.views(views).binned(rows, factor).coarsened(min(factor, geometry.grid.shape[0]), factor)
    return mean_of_groups(data[views], rows, factor), narrow


def _shows_all(data: Array, geometry: Geometry) -> bool:
    """Missing angles and a part that the detector cuts off shade an image too. An offset scan is cut on one side."""
    _, _, arc = view_shares(geometry.angles, np.pi)
    is_deep = data > _CUT_OFF_FROM * data.max()
    cut_off = min(is_deep[..., 0].sum(), is_deep[..., -1].sum())
    return bool(arc > _LEAST_ARC and cut_off < _CUT_OFF_SHARE * is_deep.any(axis=2).sum())


def _model(trial: Trial, layout: Layout, geometry: Geometry, pixel_mm: float) -> BeamModel:
    rays = trial.rays
    others = Box.around(trial.others(layout.dense, layout.light), geometry)
    if layout.fine_dense:
        others = replace(layout.fine_dense, values=trial.others(layout.fine_dense.values, None))
    return BeamModel(
        strengths=trial.parameters[STRENGTHS],
        knees=rays.knees,
        own_share=float(trial.own_share),
        mean_slope=trial.mean_slope,
        edge_mm2=float(trial.parameters[EDGE] * (pixel_mm / max(float(trial.dense_share), _LEAST_SHARE)) ** 2),
        others=others.values,
        others_voxel_mm=np.array(others.grid.voxel_mm),
        others_center_mm=np.array(others.grid.center_mm),
        scatter=trial.field,
        scatter_in_flat=trial.in_flat,
        air=float(np.median(trial.data[rays.is_open])) if rays.is_open.any() else 0.0,
        node_angles=rays.nodes.angles,
        node_heights=rays.nodes.heights,
        node_offsets=rays.nodes.offsets,
        highest=float(rays.data[rays.is_thickest].mean()),
        highest_corrected=float(trial.data[rays.is_thickest].mean()),
        scatter_share=min(float(trial.parameters[SCATTERS].sum()), 1),
        part_level=layout.materials.part,
    )
