"""An algorithm as a plugin: the guide's example, and what can go wrong with one."""

import json
import re
from functools import partial
from pathlib import Path

import jsonschema
import numpy as np
import pytest

import beads
import tomoloom
from tomoloom.execution.job import Job
from tomoloom.experiment.schema import experiment_schema
from tomoloom.solvers import State
from tomoloom.store.checkpoints import Checkpoints
from tomoloom_plugins.reconstruct.regularized import Tv
from trajectories import posed

EXAMPLES = re.findall("```python\n(.*?)```", Path("docs/plugins.md").read_text("utf-8"), re.S)
(EXAMPLE,) = (code for code in EXAMPLES if "(Algorithm)" in code)
SLICE = [{"phantom": {"size": 16, "slices": 1}}, {"scan": {"photons": 1e4}}, "normalize"]


def typed(code):
    """As in a notebook."""
    names = {"__name__": "__main__"}
    exec(code, names)
    return names["HeavyBall"]


def run(folder, algorithm, **options):
    return tomoloom.run({"steps": [*SLICE, {"tv": {"algorithm": algorithm, "weight": 0.3, **options}}]}, folder)


def is_cached(result):
    return result.attrs["summary"]["steps"][-1]["cached"]


def test_the_example_finds_the_same_minimum_as_the_default(register, tmp_path):
    register(typed(EXAMPLE))
    expected = run(tmp_path, "auto", tolerance=1e-5).image.values
    found = run(tmp_path, {"heavy_ball": {"inertia": 0.8}}, tolerance=1e-5)
    assert beads.error(found.image, expected) < 1e-3
    assert found.attrs["summary"]["doubts"] == []


@pytest.mark.slow
def test_the_example_chooses_its_weight(register, tmp_path):
    register(typed(EXAMPLE))
    expected = beads.value(run(tmp_path, "auto", weight="auto"), "weight")
    assert beads.value(run(tmp_path, "heavy_ball", weight="auto"), "weight") == pytest.approx(expected, rel=0.3)


def test_the_example_resumes_to_the_same_bits(tmp_path, monkeypatch):
    def stop(done, total):
        if done == 3:
            raise KeyboardInterrupt

    monkeypatch.setenv("TOMOLOOM_CHECKPOINT_S", "0")
    stage = Tv(algorithm=typed(EXAMPLE)(), weight=0.3, iterations=5)
    job = partial(Job, stage, posed(beads.scanner(rows=1, columns=24, pixel=2), noise=0.01))
    with pytest.raises(KeyboardInterrupt):
        job(checkpoint=Checkpoints(tmp_path), progress=stop).whole()
    assert np.array_equal(job(checkpoint=Checkpoints(tmp_path)).whole()["image"], job().whole()["image"])


def test_its_parameters_and_its_code_are_part_of_the_key(register, tmp_path):
    register(typed(EXAMPLE))
    run(tmp_path, "heavy_ball", iterations=3)
    assert is_cached(run(tmp_path, "heavy_ball", iterations=3))
    assert not is_cached(run(tmp_path, {"heavy_ball": {"inertia": 0.1}}, iterations=3))
    register(typed(EXAMPLE.replace("step = (1 -", "step = (0.9 -")))
    assert not is_cached(run(tmp_path, {"heavy_ball": {"inertia": 0.1}}, iterations=3))


def test_a_result_that_was_given_one_in_python_can_be_repeated(register, tmp_path):
    run(tmp_path, register(typed(EXAMPLE))(inertia=0.5), iterations=3)
    assert is_cached(tomoloom.run(tmp_path, tmp_path))


def test_a_sweep_compares_algorithms(tmp_path):
    steps = [*SLICE, {"tv": {"weight": 0.3}}]
    result = tomoloom.run({"steps": steps, "sweep": {"tv.algorithm": ["pdhg", "ista"]}}, tmp_path)
    assert result.iterations.sel({"tv.algorithm": "pdhg"}) < result.iterations.sel({"tv.algorithm": "ista"})


def test_a_sweep_tells_priors_with_the_same_parameters_apart(tmp_path):
    steps = [*SLICE, {"regularized": {"weight": 0.3, "iterations": 3}}]
    result = tomoloom.run({"steps": steps, "sweep": {"regularized.priors": [["l1"], ["l2"]]}}, tmp_path)
    assert beads.error(*result.image.values) > 0.01


def test_the_summary_names_it(tmp_path):
    step = run(tmp_path, "fista", iterations=3).attrs["summary"]["steps"][-1]
    assert step["parameters"]["algorithm"] == {"fista": {}}


def test_the_schema_knows_the_registered_ones(register):
    register(typed(EXAMPLE))
    validator = jsonschema.Draft202012Validator(experiment_schema())

    def is_valid(algorithm):
        return validator.is_valid({"steps": [{"tv": {"algorithm": algorithm}}]})

    assert is_valid("fista")
    assert is_valid({"heavy_ball": {"inertia": 0.5}})
    assert not is_valid({"heavy_ball": {"inertia": 2}})
    assert not is_valid("newton")


def test_the_command_lists_them(cli):
    assert "algorithm.fista" in cli("stages")[1]
    assert "alternating direction" in cli("stages", "admm")[1]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"algorithm": "fsita"}, "Did you mean `fista`"),
        ({"algorithm": {"fista": {"inertia": 1}}}, "`inertia` is not a parameter"),
        ({"algorithm": "cg"}, "cg needs least squares"),
        ({"algorithm": "gradient_descent", "corner": 0}, "needs smooth priors"),
        ({"algorithm": "admm", "data_term": "kullback_leibler"}, "use the algorithm pdhg"),
    ],
)
def test_a_wrong_choice_is_refused_before_any_work(options, words, cli, tmp_path):
    (tmp_path / "wrong.yaml").write_text(json.dumps({"steps": [*SLICE, {"tv": options}]}))
    status, printed = cli("check", "wrong.yaml")
    assert status == 2
    assert words in " ".join(printed.split())


def returns_a_state(self, problem, start):
    return start


def yields_images(self, problem, start):
    while True:
        yield start.f


def ends(self, problem, start):
    yield State(start.f)


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ({}, "`mine` needs a method `iterate"),
        ({"iterate": returns_a_state}, "has to yield a `State`"),
        ({"iterate": yields_images}, "has to yield a `State`"),
        ({"iterate": ends}, "in an endless loop"),
    ],
)
def test_a_faulty_algorithm_is_explained(members, words, register, tmp_path):
    register(type("Mine", (tomoloom.Algorithm,), {"__module__": __name__, "name": "mine", **members}))
    with pytest.raises(tomoloom.InputError, match=words):
        run(tmp_path, "mine")
