"""A researcher's own prior: typed in a notebook, installed as a plugin, edited, and got wrong."""

import importlib
import os
import re
import sys
import threading
import tomllib
from functools import cache
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

import beads
import tomoloom
from tomoloom.plugin import registry
from tomoloom.prior import Huber, Penalty, Potential, Power, Prior, Transform
from tomoloom.store.fingerprint import fingerprint
from tomoloom.testing import apply, scene_of
from tomoloom_plugins.reconstruct.regularized import Regularized

PAGE = Path("docs/research.md").read_text("utf-8")
_, SWEEP, PLOTS, GREEN, WITH_GREEN, HOOK = re.findall("```python\n(.*?)```", PAGE, re.S)
SLICE = [{"phantom": {"size": 24, "slices": 1}}, "scan", "normalize"]
STATE = """
for case in result.case.values.ravel():
    print(sum(not step["cached"] for step in tomoloom.open_result(f"results/doses/cases/{case}").summary["steps"]))
"""


@pytest.fixture(autouse=True)
def forgotten(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})


@pytest.mark.slow
@pytest.mark.slow
def test_the_page_runs_in_a_notebook(tmp_path):
    edited = GREEN.replace("isotropic=True", "isotropic=False")
    scores = "print(*result.psnr_db.values.ravel())"
    again = [GREEN, WITH_GREEN, STATE, edited, WITH_GREEN, STATE, scores]
    cells = [SWEEP.replace("300, 3000, 30000", "3000,"), PLOTS, GREEN, WITH_GREEN, scores, *again]
    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, cells)])
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    table, plots = (notebook.cells[number].outputs for number in (0, 1))
    assert {"pass", "fail", "review"} & set(table[-1].data["text/plain"].split())
    assert sum("image/png" in output.get("data", ()) for output in plots) == 2
    first, unchanged, changed, second = (
        "".join(output.text for output in cell.outputs).split()
        for cell in notebook.cells
        if cell.source in (scores, STATE)
    )
    assert float(first[1]) == pytest.approx(float(first[0]), abs=1)  # log cosh is much like Huber's function
    assert unchanged == ["0", "0"]
    assert changed == ["0", "5"]
    assert second[0] == first[0]
    assert second[1] != first[1]


LOCK = threading.Lock()
TYPED = """
import functools, threading, numpy as np
from dataclasses import dataclass
from tomoloom import Prior
LOCK, SIZE, TAPS, terms = lock, 3, np.zeros(5000), 1

@dataclass
class Window:
    shape: str = "box"

@functools.cache
def helper():
    return [SIZE * tap for tap in TAPS], LOCK, Window()

class Base(Prior):
    _hidden: float = 0.25
    @property
    def factor(self):
        return 2

class Mine(Base):
    name = "mine"
    def terms(self, domain, power=1.5):
        return lambda: helper() if domain in {"a", "b"} else super().terms(domain)
"""


def typed(code):
    exec(code, names := {"__name__": "__main__", "lock": LOCK})
    return fingerprint([names["Mine"]])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("lock, 3", "lock, 4"),
        ("lock, 3", "threading.Lock(), 3"),
        ("np.zeros(5000)", "np.eye(1, 5000, 2500)[0]"),
        ('"box"', '"hann"'),
        ("SIZE * tap", "SIZE + tap"),
        ("0.25", "0.5"),
        ("return 2", "return 3"),
        ("1.5", "1.6"),
        ('"b"', '"c"'),
    ],
)
def test_typed_code_counts_with_all_that_it_names(old, new):
    assert typed(TYPED.replace(old, new)) != typed(TYPED) == typed("\n# moved\n" + TYPED.replace("), 1", "), 2"))


def test_typed_code_counts_with_the_users_modules_that_it_imports(tmp_path, monkeypatch):
    (helper := tmp_path / "lab_folder/helper.py").parent.mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    prints = []
    for size in (3, 3, 50):
        helper.write_text(f"SIZE = {size}")
        os.utime(helper, (0, 0))  # as if each were a new process
        prints.append(typed("class Mine:\n def terms(self):\n  import lab_folder.helper, json, absent"))

    assert prints[0] == prints[1] != prints[2]


def test_an_installed_prior_is_never_stale(tmp_path, monkeypatch, request):
    project = tomllib.loads(re.findall("```toml\n(.*?)```", PAGE, re.S)[0])["project"]
    ((entry, module),) = project["entry-points"]["tomoloom"].items()
    (info := tmp_path / f"{module}-0.1.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: 0.1\n")
    (info / "entry_points.txt").write_text(f"[tomoloom]\n{entry} = {module}\n")
    source = f"import green_helper, tomoloom\n{GREEN}\n{HOOK}".replace("@tomoloom.register\n", "")
    (plugin := tmp_path / f"{module}.py").write_text(source.replace("True", "True, weight=green_helper.WEIGHT"))
    (helper := tmp_path / "green_helper.py").write_text("WEIGHT = 1")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for name in ("_entry_points", "installed"):  # as in a new process
        monkeypatch.setattr(registry, name, cache(getattr(registry, name).__wrapped__))
    request.addfinalizer(lambda: [sys.modules.pop(name) for name in (module, "green_helper")])

    def run():
        result = tomoloom.run(
            {"steps": [*SLICE, {"regularized": {"priors": ["green"], "weight": 0.1}}]}, tmp_path / "o"
        )
        return result.attrs["summary"]["steps"][-1]["cached"], result.image.values.tobytes()

    images = [run()[1]]
    assert run() == (True, images[0])
    for file, old, new in ((plugin, "isotropic=True", "isotropic=False"), (helper, "1", "5")):
        file.write_text(file.read_text().replace(old, new))
        assert run()[1] == images[-1]  # the process still holds the old code
        importlib.reload(sys.modules[file.stem])
        images.append(run()[1])
    assert len(set(images)) == 3


class WrongSlope(Huber):
    def slope_over_t(self, t):
        return super().slope_over_t(t) / 2


class Singular(Power):
    def slope_over_t(self, t):
        return 1 / t


class Shifted(Transform):
    def forward(self, f):
        return np.roll(f, 1)[None]


class Doubled(Transform):
    def forward(self, f):
        return 2 * f[None]

    def backward(self, parts):
        return 2 * parts[0]


@pytest.mark.parametrize(
    ("terms", "words"),
    [
        (None, "prior `mine`: `terms` has to return a list"),
        ([Power(1)], "a list of Penalty"),
        ([Penalty(Power)], "as in Penalty"),
        ([Penalty(Potential())], "needs a method `value"),
        ([Penalty(WrongSlope(0.1))], "not the derivative"),
        ([Penalty(Singular(1))], "not finite at 0"),
        ([Penalty(Power(1), Shifted())], "not the adjoint"),
        ([Penalty(Power(1), Doubled())], "has to be over 4"),
        ([Penalty(Power(2), denoiser=lambda f: f[0])], "returned one of shape"),
    ],
)
def test_a_faulty_prior_is_named(terms, words, tmp_path):
    @tomoloom.register
    class Mine(Prior):
        name = "mine"

        def terms(self, domain):
            return terms

    with pytest.raises(tomoloom.InputError, match=words):
        tomoloom.run({"steps": [*SLICE, {"regularized": {"priors": ["mine"]}}]}, tmp_path)


def test_faulty_registrations_leave_nothing_behind(tmp_path):
    for members, words in (({}, "needs a line such as"), ({"name": "tv"}, "has a `tv` already")):
        with pytest.raises(tomoloom.InputError, match=words):
            tomoloom.register(type("Mine", (Prior,), {"__module__": __name__, **members}))
    with pytest.raises(tomoloom.InputError, match="takes a subclass"):
        tomoloom.register(Power)
    with pytest.raises(tomoloom.InputError, match=r"tomoloom\.register"):
        tomoloom.run({"steps": [*SLICE, {"regularized": {"priors": ["mine"]}}]}, tmp_path)


def test_a_priors_own_file_is_part_of_its_key(tmp_path):
    @tomoloom.register
    class Tabled(Prior):
        name = "tabled"
        table: Path

        def terms(self, domain):
            return [Penalty(Huber(float(self.table.read_text())), domain.gradient)]

    step = {"regularized": {"priors": [{"tabled": {"table": tmp_path / "corner.txt"}}], "weight": 1}}
    scores = []
    for corner in ("0.1", "0.9"):
        (tmp_path / "corner.txt").write_text(corner)
        scores.append(beads.value(tomoloom.run({"steps": [*SLICE, step, "compare"]}, tmp_path / "out"), "psnr_db"))
    assert scores[0] != scores[1]


def test_a_denoiser_may_return_doubles():
    class Flat(Prior):
        name = "flat"

        def terms(self, domain):
            return [Penalty(Power(2), denoiser=lambda f: np.zeros(f.shape))]

    geometry = beads.scanner(rows=1)
    scene = scene_of(data=beads.project(geometry), geometry=tomoloom.projector(geometry).geometry)
    found, expected = (apply(Regularized(priors=[prior], weight=1), scene)["image"] for prior in (Flat(), "l2"))
    assert beads.error(found, expected) < 1e-4
