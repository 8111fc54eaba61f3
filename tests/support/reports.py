"""A small part whose every voxel is known, and reports of any scene."""

from types import SimpleNamespace

import numpy as np

from tomoloom import Scene
from tomoloom.operators.geometry import Grid
from tomoloom.plugin.templates import volume_template
from tomoloom.report.page import render
from tomoloom.store.entry import Entry

MARKUP = """</script><img src=x onerror="alert(1)">'{{ 7*7 }}<!--"""
FILE_NAME = MARKUP.replace("/", "") + ".npy"
SHAPE = (37, 50, 62)
VOXEL = (0.5, 0.4, 0.4)
PORES = [((24, 14, 40), 3), ((9, 33, 13), 2), ((17, 38, 50), 0), ((30, 25, 22), 0)]
"""Centers and radii in voxels, the largest first."""

INDICES = np.indices(SHAPE)
TRUTH = np.pad(np.full(np.subtract(SHAPE, 6), 0.05, np.float32), 3)
for _center, _radius in PORES:
    TRUTH[_radius >= np.linalg.norm(INDICES.T - _center, axis=-1).T] = 0
_rng = np.random.default_rng(0)
IMAGE = TRUTH + _rng.uniform(-0.004, 0.004, SHAPE).astype(np.float32)
STD = _rng.uniform(0.001, 0.002, SHAPE).astype(np.float32)


def volume(values, voxel=(1.0, 1.0, 1.0), **attrs):
    return volume_template(Grid(values.shape, voxel), **attrs).copy(data=values)


def report_of(folder, variables, /, facts=(), memory=10**10, **summary):
    """It is also written to the folder."""
    outcome = SimpleNamespace(
        step=SimpleNamespace(id="step", parent=None),
        entry=Entry(folder, "step"),
        cached=False,
        scene=Scene().updated(variables),
        variables=list(variables),
        gives=list(variables),
        facts=dict(enumerate(facts)),
    )
    page = render({"name": "", "notes": [], "values": {}, "steps": []} | summary, [outcome], memory, folder)
    (folder / "report.html").write_text(page, "utf-8")
    return page


def parsed(page):
    """Takes a page's text or its path."""
    from bs4 import BeautifulSoup

    return BeautifulSoup(page if isinstance(page, str) else page.read_text("utf-8"), "html.parser")


def texts(page, selector):
    return [" ".join(element.text.split()) for element in page.select(selector)]
