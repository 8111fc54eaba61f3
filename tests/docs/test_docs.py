"""The examples in the docs run, and their links and the reference are current."""

import re
import shlex
from pathlib import Path

import h5py
import numpy as np
import pytest
from ruamel.yaml import YAML

import beads
import tomoloom
from tomoloom.experiment import reference
from tomoloom.experiment.recipe import Recipe

PAGES = {page.stem: page.read_text("utf-8") for page in [Path("README.md"), *sorted(Path("docs").glob("*.md"))]}
WITH_OWN_TESTS = {"first-run", "inspection", "research", "plugins"}


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", PAGES[page], re.S | re.M)


def examples(language, containing=""):
    return [
        pytest.param(code, id=page)
        for page in PAGES
        for kind, code in blocks(page)
        if kind == language and containing in code and page not in WITH_OWN_TESTS
    ]


@pytest.mark.slow
def test_the_first_run(cli, tmp_path):
    geometry = beads.scanner(center=30.2)
    with h5py.File(tmp_path / "scan.h5", "w") as file:
        file["exchange/data"] = 1e4 * np.exp(-beads.project(geometry))
        file["exchange/data_white"] = np.full((2, 40, 64), 1e4)
        file["exchange/theta"] = geometry["angles_deg"]
    for kind, code in blocks("first-run"):
        if kind == "yaml":
            (tmp_path / "part.yaml").write_text(code)
        elif kind == "python":
            exec(code, {})
        elif kind == "sh":
            for _, *arguments in (shlex.split(line, comments=True) for line in code.splitlines()):
                status, printed = cli(*arguments)
                assert status == 0, printed
    assert tomoloom.open_result("results/demo").attrs["summary"]["verdict"] == "pass"
    assert beads.value(tomoloom.open_result("results/scan"), "center") == pytest.approx(30.2, abs=0.2)
    steps = tomoloom.open_result("results/part").attrs["summary"]["steps"]
    assert [step["cached"] for step in steps] == [True] * 3 + [False] * 4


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


def test_the_stage_reference_is_current():
    assert PAGES["stages"].strip() == reference.markdown().strip(), "run: tomoloom stages --markdown > docs/stages.md"


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    links = [
        (page.parent / target if target else page, anchor)
        for page in [Path("README.md"), Path("configs/README.md"), *Path("docs").glob("*.md")]
        for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))
    ]
    assert [
        (path, anchor) for path, anchor in links if not path.exists() or (anchor and anchor not in anchors(path))
    ] == []
