"""How the decisions and the doubts of a run come to its verdict."""

from functools import partial

import pytest
from scipy.ndimage import median_filter

import tomoloom

CASTING = [{"phantom": {"size": 48, "voxel_mm": 0.5, "defect_size": [0.06, 0.12]}}, "scan", "normalize", "fbp"]
FAILS = {"accept": {"rules": [{"quantity": "porosity_percent", "max": 2}]}}  # the casting has 2.78%
PASSES = {"accept": {"rules": [{"quantity": "defect_count", "max": 1000}]}}


def summary_of(out, *steps):
    return tomoloom.run({"steps": list(steps)}, out).attrs["summary"]


@pytest.mark.parametrize("decisions", [(FAILS, PASSES), (PASSES, FAILS)])
def test_the_worst_of_two_decisions_counts(decisions, tmp_path):
    summary = summary_of(tmp_path, *CASTING, "threshold", "measure", *decisions)
    assert summary["verdict"] == "fail"
    assert [rule["quantity"] for rule in summary["rules"]] == ["porosity_percent", "defect_count"]
    assert "at most 1000" in (tmp_path / "report.html").read_text()


def test_a_filter_between_the_reconstruction_and_measure_hides_no_pores(tmp_path, register):
    class Median(tomoloom.Stage):
        name = "median"

        def access(self):
            return tomoloom.Blocks("z", halo=1)

        def run(self, image):
            return {"image": median_filter(image, 3)}

    register(Median)
    summary = summary_of(tmp_path, *CASTING, "median", "threshold", "measure", FAILS)
    porosity = summary["values"]["porosity_percent"]
    assert summary["verdict"] == "fail"
    assert porosity["low"] <= summary["values"]["true_porosity_percent"]["value"] <= porosity["high"]


@pytest.fixture
def judged(register, tmp_path):
    """The summary of a run whose step `gauge` gives the value `size` of 1, and perhaps the doubt `wobble`."""

    @register
    class Gauge(tomoloom.Stage):
        name = "gauge"
        about: str | None = None

        def run(self):
            doubts = {"wobble": tomoloom.Doubt("The <table> wobbled.", self.about)} if self.about else {}
            return {"size": tomoloom.Value(1), **doubts}

    return partial(summary_of, tmp_path)


def at_most(limit, **more):
    return {"accept": {"rules": [{"quantity": "size", "max": limit}], **more}}


@pytest.mark.parametrize(
    ("about", "limit", "verdict"),
    [(None, 2, "pass"), ("result", 2, "review"), ("scan", 2, "review"), ("result", 0, "fail"), ("scan", 0, "review")],
)
def test_what_a_doubt_does_to_the_verdict(about, limit, verdict, judged):
    assert judged({"gauge": {"about": about}}, at_most(limit))["verdict"] == verdict


def test_a_doubt_is_named_and_stands_first(judged, tmp_path):
    summary = judged({"gauge": {"about": "result"}}, at_most(2))
    assert summary["doubts"] == [{"name": "wobble", "step": "gauge", "text": "The <table> wobbled.", "about": "result"}]
    assert summary["notes"] == ["The <table> wobbled."]
    assert summary["reason"] == "The <table> wobbled"
    page = (tmp_path / "report.html").read_text()
    assert page.index("The &lt;table&gt; wobbled.") < page.index("at most 2")


def test_the_reason_has_every_rule_that_is_not_met(judged):
    rules = [{"quantity": "size", "max": 0.5}, {"quantity": "size", "max": 9}, {"quantity": "size", "min": 1.25}]
    summary = judged("gauge", {"accept": {"rules": rules}})
    assert summary["reason"] == "Size is 1, over the limit of 0.5. Size is 1, under the limit of 1.25"


def test_a_doubt_that_stays_a_failure_does_not_hide_it(judged):
    summary = judged({"gauge": {"about": "scan"}}, at_most(0))
    assert summary["reason"] == "The <table> wobbled. Size is 1, over the limit of 0"


def test_a_waived_doubt_is_still_shown(judged):
    summary = judged({"gauge": {"about": "scan"}}, at_most(2, waive=["wobble"]))
    assert summary["verdict"] == "pass"
    assert summary["doubts"] == []
    assert [doubt["name"] for doubt in summary["waived"]] == ["wobble"]
    assert summary["notes"] == ["Waived: The <table> wobbled."]


@pytest.mark.parametrize(
    "steps",
    [
        [{"gauge": {"about": "result"}}, at_most(2, waive=["wobbel"])],
        [{"gauge": {"about": "result"}}, "gauge", at_most(2)],
        ["gauge", at_most(2, waive=["wobble"]), {"gauge": {"about": "result"}}],
        ["gauge", {"gauge": {"about": "result"}}, at_most(2, waive=["wobble"], **{"from": "gauge"})],
    ],
    ids=["another name", "replaced", "raised later", "on another branch"],
)
def test_nothing_but_its_own_waiver_lifts_a_doubt(steps, judged):
    assert judged(*steps)["verdict"] == "review"


def test_a_decision_on_another_branch_counts(judged):
    assert judged("gauge", at_most(0), at_most(2, **{"from": "gauge"}))["verdict"] == "fail"


def test_a_blank_limit_is_refused(judged):
    with pytest.raises(tomoloom.InputError, match=r"max`: it is blank"):
        judged("gauge", {"accept": {"rules": [{"quantity": "size", "min": 0, "max": None}]}})


def test_a_preview_never_passes(tmp_path):
    result = tomoloom.run({"steps": [*CASTING, "threshold", "measure", PASSES]}, tmp_path, preview=True)
    assert result.attrs["summary"]["verdict"] == "review"
    assert result.attrs["summary"]["doubts"][0]["name"] == "preview"
