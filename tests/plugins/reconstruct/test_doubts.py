"""A solve that did not converge is a doubt, and an ordinary one is not."""

import numpy as np
import pytest

import beads
import tomoloom
from modeled import after, doubts
from trajectories import posed

SCAN = posed(beads.scanner(angles=np.arange(0, 180, 9), rows=1, columns=32, pixel=1.5), noise=0.01)
GAUSSIAN = {"prior": "gauss_markov", "draws": 2}


@pytest.mark.parametrize("name", ["tv", "tikhonov", "regularized", "bayes", "potts"])
def test_the_defaults_raise_none(name):
    assert doubts(after(SCAN, name)) == set()


@pytest.mark.parametrize("name", ["tv", "tikhonov", "regularized", "bayes", "potts"])
def test_too_few_iterations_are_a_doubt(name):
    assert doubts(after(SCAN, name, iterations=4)) == {"unconverged"}


@pytest.mark.parametrize("name", ["landweber", "sirt", "sart", "cgls", "mlem"])
@pytest.mark.parametrize("iterations", [2, "auto"])
def test_stopping_early_on_purpose_is_none(name, iterations):
    assert doubts(after(SCAN, name, iterations=iterations)) == set()


@pytest.mark.parametrize(
    "options",
    [
        {"variances": "variational"},
        {"variances": "jmap"},
        {"variances": "gibbs", "rounds": 8},
        {"noise": 0.01, "spread": 0.01},
    ],
    ids=["variational", "jmap", "gibbs", "exact"],
)
def test_the_solves_after_the_mode_count_too(options):
    """A large weight makes the mode easy, while the posterior's solves take longer."""
    found = after(SCAN, "bayes", **GAUSSIAN, **options, weight=3, iterations=12)
    assert found["iterations"].value < 12
    assert "unconverged" in doubts(found)


def test_a_rehearsal_that_is_cut_short_counts_too():
    found = after(SCAN, "bayes", **GAUSSIAN, weight=3, iterations=12)
    assert found["iterations"].value < 12
    assert doubts(found) == {"unconverged"}


@pytest.mark.parametrize(("rounds", "expected"), [(1, {"unsettled"}), (None, set())])
def test_variances_have_to_settle(rounds, expected):
    assert doubts(after(SCAN, "bayes", **GAUSSIAN, variances="variational", rounds=rounds)) == expected


def test_chains_that_disagree_are_a_doubt():
    assert doubts(after(SCAN, "bayes", draws=2, variances="gibbs", rounds=8, weight=3)) == {"unmixed"}


def test_an_unconverged_solve_never_passes_unless_it_is_waived(tmp_path):
    def verdict(**waiver):
        accept = {"rules": [{"quantity": "iterations", "max": 10}], **waiver}
        steps = [{"phantom": {"size": 24, "slices": 1}}, "scan", "normalize", {"bayes": {"iterations": 3}}]
        return tomoloom.run({"steps": [*steps, {"accept": accept}]}, tmp_path).attrs["summary"]["verdict"]

    assert verdict() == "review"
    assert verdict(waive=["unconverged"]) == "pass"
