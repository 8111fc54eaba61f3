"""Rulings in words."""

import re
from math import inf, nan

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tomoloom import Value
from tomoloom.results.wording import all_met, headline, interval, sentence
from tomoloom_plugins.decide.accept import Rule


def ruling(quantity, value, **limits):
    return Rule(quantity=quantity, **limits).judge(Value(*value))


@pytest.mark.parametrize(
    ("quantity", "value", "limits", "words"),
    [
        ("porosity_percent", (1.8123, 1.7, 1.9), {"max": 1}, "Porosity is 1.81%, over the limit of 1%"),
        ("porosity_percent", (0.41, 0.3, 0.5), {"max": 1}, "Porosity is 0.41%; it must be at most 1%"),
        ("porosity_percent", (1.0004,), {"max": 1}, "Porosity is 1.0004%, over the limit of 1%"),
        ("porosity_percent", (nan,), {"max": 1}, "Porosity could not be measured"),
        ("body_count", (3,), {"min": 4, "max": 4}, "Number of parts is 3, under the limit of 4"),
        ("body_count", (4,), {"min": 4, "max": 4}, "Number of parts is 4; it must be exactly 4"),
        ("part_volume_mm3", (28431.4,), {"max": 2e4}, "Part volume is 28431 mm³, over the limit of 20000 mm³"),
        (
            "largest_diameter_mm",
            (0.78, 0.7, 0.86),
            {"max": 0.8},
            "Longest defect is 0.78 mm, too close to call: it may be up to 0.86 mm, and the limit is 0.8 mm",
        ),
        (
            "largest_diameter_mm",
            (0.82, 0.7, 0.86),
            {"max": 0.8},
            "Longest defect is 0.82 mm, too close to call: it may be as low as 0.7 mm, and the limit is 0.8 mm",
        ),
        (
            "largest_diameter_mm",
            (0, 0, 0.33),
            {"max": 0.2},
            "Longest defect: no defects found, too close to call: it may be up to 0.33 mm, and the limit is 0.2 mm",
        ),
        (
            "smallest_depth_mm",
            (inf, inf, inf),
            {"min": 0.5},
            "Depth of the shallowest defect: no defects found near a surface; it must be at least 0.5 mm",
        ),
    ],
)
def test_a_ruling_is_a_sentence(quantity, value, limits, words):
    assert sentence(ruling(quantity, value, **limits)) == words


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ((1, 0, 3), "A value is too close to its limit."),
        ((3,), "The scan is in doubt, so what breaks a rule may not be real."),
        ((1,), "No rule is broken, but the result is in doubt."),
        ((nan,), "A value could not be measured."),
    ],
)
def test_a_review_says_why_it_is_one(value, cause):
    assert headline("review", [ruling("size", value, max=2)]).startswith(cause)


def test_rules_that_are_all_met_are_counted():
    assert all_met([ruling("size", (1,), max=2)] * 3) == "All 3 rules are met"


@pytest.mark.parametrize(
    ("low", "high", "words"), [(1.2, 1.27, "1.2 to 1.27 mm"), (1.2, None, "1.2 mm or more"), (None, None, "")]
)
def test_an_interval_has_its_unit(low, high, words):
    assert interval("smallest_gap_mm", low, high) == words


@given(st.floats(0.001, 1e6), st.floats(1e-12, 1))
def test_a_value_over_its_limit_reads_as_over_it(limit, excess):
    limit = float(f"{limit:.6g}")
    words = sentence(ruling("size", (limit * (1 + excess),), max=limit))
    value, shown_limit = re.fullmatch(r"Size is (\S+), over the limit of (\S+)", words).groups()
    assert float(value) > float(shown_limit)


@given(st.lists(st.floats(allow_nan=False), min_size=3, max_size=3), st.sampled_from(["min", "max"]))
def test_no_sentence_says_inf_or_nan(numbers, side):
    low, value, high = sorted(numbers)
    assert not re.search(r"\b(inf|nan)\b", sentence(ruling("size_mm", (value, low, high), **{side: 1})))
