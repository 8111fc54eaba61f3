"""The examples in the docs run, and their links and the reference are current."""

import re
import runpy
import shlex
from pathlib import Path

import h5py
import numpy as np
import pytest
from ruamel.yaml import YAML
from scipy.ndimage import gaussian_filter

import beads
import tomoloom
from tomoloom.experiment.recipe import Recipe

PAGES = {page.stem: page.read_text("utf-8") for page in [Path("README.md"), *sorted(Path("docs").glob("*.md"))]}
WITH_OWN_TESTS = {"beamline", "samples", "inspection", "research", "plugins"}


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", PAGES[page], re.S | re.M)


def examples(language, containing=""):
    return [
        pytest.param(code, id=page)
        for page in PAGES
        for kind, code in blocks(page)
        if kind == language and containing in code and page not in WITH_OWN_TESTS
    ]


def follow(page, file_name, cli):
    """Save the page's experiment under this name, and run its commands and its code."""
    for kind, code in blocks(page):
        if kind == "yaml":
            Path(file_name).write_text(code)
        elif kind == "python":
            exec(code, {})
        elif kind == "sh":
            for _, *arguments in (shlex.split(line, comments=True) for line in code.splitlines()):
                status, printed = cli(*arguments)
                assert status == 0, printed


@pytest.mark.slow
def test_the_beamline_guide(cli, tmp_path):
    geometry = beads.scanner(center=30.2)
    with h5py.File(tmp_path / "scan.h5", "w") as file:
        file["exchange/data"] = 1e4 * np.exp(-beads.project(geometry))
        file["exchange/data_white"] = np.full((2, 40, 64), 1e4)
        file["exchange/theta"] = geometry["angles_deg"]
    follow("beamline", "part.yaml", cli)
    assert beads.value(tomoloom.open_result("results/part"), "center") == pytest.approx(30.2, abs=0.2)
    steps = tomoloom.open_result("results/part").attrs["summary"]["steps"]
    assert [step["cached"] for step in steps] == [True] * 4 + [False] * 2


@pytest.mark.slow
def test_the_guide_to_samples(cli, tmp_path):
    field = gaussian_filter(np.random.default_rng(0).standard_normal((64, 64, 64)), 2.5)
    is_solid = field > np.quantile(field, 0.4)
    np.uint16(5000 + 20000 * gaussian_filter(np.float32(is_solid), 0.6)).tofile(tmp_path / "sample.raw")
    follow("samples", "sample.yaml", cli)
    result = tomoloom.open_result("results/sample")
    assert beads.value(result, "total_porosity_percent") == pytest.approx(40, abs=2)
    assert result.attrs["summary"]["verdict"] == "pass"


@pytest.mark.parametrize("code", examples("python"))
@pytest.mark.slow
def test_python_examples_run(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    exec(code, names)
    assert names.keys() & {"result", "back", "Median", "Boxcar", "HeavyBall", "SmallCnn", "RunningSum", "BenchReader"}


@pytest.mark.slow
@pytest.mark.parametrize("code", examples("yaml", "phantom:"))
def test_simulated_examples_run(code, tmp_path):
    (tmp_path / "example.yaml").write_text(code)
    assert beads.value(tomoloom.run(tmp_path / "example.yaml", tmp_path / "out"), "psnr_db") > 20


@pytest.mark.parametrize("code", examples("yaml"))
def test_examples_that_need_a_users_files_are_valid(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    content = YAML(typ="safe").load(code)
    recipe = Recipe({"steps": content} if isinstance(content, list) else {"steps": ["phantom"]} | content)
    lacks_path = "read" in recipe.drafts and "path" not in recipe.drafts["read"].params
    assert (recipe.reading(tmp_path) if lacks_path else recipe).experiment().steps


def test_the_reference_is_current():
    generated = runpy.run_path("docs/generate.py")["pages"]()
    assert [name for name, text in generated.items() if PAGES[name] != text] == [], "run: make docs"


def test_the_manual_stays_short():
    written = [text for page, text in PAGES.items() if page not in ("api", "commands", "stages")]
    assert sum(len(text.split()) for text in written) <= 20_000


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    links = [
        (page.parent / target if target else page, anchor)
        for page in [Path("README.md"), Path("CHANGELOG.md"), Path("configs/README.md"), *Path("docs").glob("*.md")]
        for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))
    ]
    assert [
        (path, anchor) for path, anchor in links if not path.exists() or (anchor and anchor not in anchors(path))
    ] == []
