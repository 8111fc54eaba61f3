"""A key covers all that a step reads."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from pydantic import BaseModel

import tomoloom
from tomoloom import Reduce, Stage, Value
from tomoloom.experiment.recipe import Recipe
from tomoloom.runner import prepare


def value_of(name, out, *steps, **more):
    return tomoloom.run({"steps": list(steps), **more}, out).attrs["summary"]["values"][name]["value"]


@pytest.fixture
def volume(tmp_path):
    np.save(tmp_path / "volume.npy", np.ones((8, 8, 8), np.float32))
    return {"read": {"path": tmp_path / "volume.npy", "values": "image"}}


def test_a_seed_that_only_combine_takes(register, volume, tmp_path):
    @register
    class Drawn(Stage):
        name = "drawn"

        def access(self):
            return Reduce("z")

        def run(self, image):
            return 0

        def combine(self, parts, seed):
            return {"drawn": Value(seed)}

    assert [value_of("drawn", tmp_path / "out", volume, "drawn", seed=seed) for seed in (1, 2)] == [1, 2]


@pytest.mark.parametrize("lists_others", [False, True])
def test_files_anywhere_among_the_parameters(lists_others, register, tmp_path):
    @register
    class Listed(Stage):
        name = "listed"
        groups: dict[str, list[Path]]

        def files(self):
            return [] if lists_others else super().files()

        def run(self):
            return {"listed": Value(int(self.groups["a"][0].read_text()))}

    (tmp_path / "e.yaml").write_text("steps: [listed: {groups: {a: [n.txt]}}]")
    for number in (1, 2):
        (tmp_path / "n.txt").write_text(str(number))
        assert (
            tomoloom.run(tmp_path / "e.yaml", tmp_path / "out").attrs["summary"]["values"]["listed"]["value"] == number
        )


@pytest.mark.parametrize("when", ["after the check", "while it is read"])
def test_a_source_that_changes_is_noticed_and_never_stored(when, volume, tmp_path):
    def overwrite(level):
        np.save(tmp_path / "volume.npy", np.full((8, 8, 8), level, np.float32))
        os.utime(tmp_path / "volume.npy", (level, level))

    class Other:
        @tomoloom.hookimpl
        def tomoloom_progress(self, done):
            if done == 0:
                overwrite(2)

    run = prepare(Recipe({"steps": [volume]}), tmp_path / "out")
    if when == "after the check":
        overwrite(2)
    with pytest.raises(tomoloom.InputError, match=r"volume\.npy changed while it was being read"):
        run.execute([Other()])
    overwrite(1)
    assert tomoloom.run({"steps": [volume]}, tmp_path / "out").image.mean() == 1


def test_a_source_that_changes_before_its_case_begins_is_not_read_with_its_old_header(tmp_path, register):
    @register
    class Overwrite(Stage):
        name = "overwrite"

        def run(self):
            np.save(tmp_path / "b.npy", np.full((8, 8, 8), 2, np.int32))
            os.utime(tmp_path / "b.npy", (1, 1))
            return {}

    for name in ("a.npy", "b.npy"):
        np.save(tmp_path / name, np.ones((8, 8, 8), np.float32))
    reading = {"steps": [{"read": {"values": "image"}}], "sweep": {"read.path": tmp_path / "*.npy"}}
    with pytest.raises(tomoloom.InputError, match=r"1 of 2 cases failed.*b\.npy changed"):
        tomoloom.run(reading | {"steps": [*reading["steps"], "overwrite"], "parallel_cases": 1}, tmp_path / "out")
    assert tomoloom.run(reading, tmp_path / "out").image.mean(("z", "y", "x")).values.tolist() == [1, 2]


class Total(Stage):
    """Adds up the numbers under `folder/counted`."""

    name = "total"
    folder: Path

    def run(self):
        return {"total": Value(sum(int(path.read_text()) for path in self.folder.glob("counted/*.txt")))}


def test_a_subfolder_that_is_renamed(register, tmp_path):
    register(Total)
    step = {"total": {"folder": tmp_path / "in"}}
    (tmp_path / "in/spare").mkdir(parents=True)
    (tmp_path / "in/spare/a.txt").write_text("5")
    assert value_of("total", tmp_path / "out", step) == 0
    (tmp_path / "in/spare").rename(tmp_path / "in/counted")
    assert value_of("total", tmp_path / "out", step) == 5


@pytest.mark.skipif(os.name == "nt", reason="links need a privilege")
def test_a_subfolder_that_is_a_link(register, tmp_path):
    register(Total)
    for folder in ("in", "elsewhere"):
        (tmp_path / folder).mkdir()
    (tmp_path / "in/counted").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/back").symlink_to(tmp_path / "in")
    (tmp_path / "elsewhere/broken").symlink_to(tmp_path / "nowhere")
    for number in (1, 22):
        (tmp_path / "elsewhere/a.txt").write_text(str(number))
        assert value_of("total", tmp_path / "out", {"total": {"folder": tmp_path / "in"}}) == number


def test_a_file_in_a_plain_pydantic_model(register, tmp_path):
    class Source(BaseModel):
        paths: set[Path]

    @register
    class Nested(Stage):
        name = "nested"
        source: Source

        def run(self):
            return {"nested": Value(int(min(self.source.paths).read_text()))}

    for number in (1, 22):
        (tmp_path / "n.txt").write_text(str(number))
        assert value_of("nested", tmp_path / "out", {"nested": {"source": {"paths": [tmp_path / "n.txt"]}}}) == number


PLUGIN = """
from tomoloom import Stage, Value, hookimpl
import numpy
{}

class Mine(Stage):
    name = "mine"

    def run(self):
        {}
        return {{"level": Value(LEVEL)}}

@hookimpl
def tomoloom_components():
    return [Mine]
"""
RUN = "import tomoloom; print(tomoloom.run({'steps': ['mine']}, 'out').attrs['summary']['values']['level']['value'])"


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["code", "site-packages"])
@pytest.mark.parametrize("lines", [("from helper import LEVEL", ""), ("", "from helper import LEVEL")])
def test_an_edit_of_a_plugins_helper(lines, folder, tmp_path):
    site = tmp_path / folder
    (site / "mine-1.dist-info").mkdir(parents=True)
    (site / "mine-1.dist-info/METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1\n")
    (site / "mine-1.dist-info/entry_points.txt").write_text("[tomoloom]\nmine = mine\n")
    (site / "mine-1.dist-info/RECORD").write_text("mine.py,,\nhelper.py,,\nconstants.py,,\n")
    (site / "mine.py").write_text(PLUGIN.format(*lines))
    (site / "helper.py").write_text("from constants import LEVEL")
    environment = os.environ | {"PYTHONPATH": str(site)}
    for level in (1, 22):
        (site / "constants.py").write_text(f"LEVEL = {level}")
        for file in site.glob("*.py"):
            os.utime(file, (level, level))
        printed = subprocess.check_output([sys.executable, "-c", RUN], cwd=tmp_path, env=environment, text=True)
        assert float(printed) == level
