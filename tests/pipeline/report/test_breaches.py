"""Which defects are the cause that a rule is not met."""

import numpy as np
import pytest

from tomoloom import Ruling, Value
from tomoloom.report.breaches import breaches

COLUMNS = {
    "kind": np.array(["pore", "crack", "inclusion", "crack", "pore"]),
    "largest_diameter": np.array([1.0, 3, 4, 2.5, 1.9]),
    "open": np.array([0, 1, 0, 0, 0]),
    "unsure": np.array([0, 0, 0, 1, 0]),
    "body": np.array([1, 1, 1, 1, 2]),
    "region": np.array(["rim", "", "", "", ""]),
}


def words(*rulings):
    return {row: breach.words for row, breach in breaches(COLUMNS, rulings).items()}


def at_most(quantity, limit, verdict, **more):
    return Ruling(quantity, Value(), None, limit, verdict, **more)


@pytest.mark.parametrize(
    ("ruling", "expected"),
    [
        (at_most("largest_diameter_mm", 2, "fail"), {1: "too long", 3: "may be too long"}),
        (at_most("largest_diameter_mm", 3.1, "review"), {1: "nearest the limit"}),
        (at_most("largest_diameter_mm", 9, "pass"), {}),
        (at_most("largest_inclusion_mm", 2, "fail"), {2: "too long"}),
        (at_most("rim_largest_diameter_mm", 0.5, "fail"), {0: "too long"}),
        (at_most("open_count", 0, "fail"), {1: "none allowed"}),
        (at_most("defect_count", 2, "fail"), {}),
        (at_most("porosity_percent", 1, "fail"), {}),
    ],
)
def test_only_the_rows_that_a_rule_counts_are_marked(ruling, expected):
    assert words(ruling) == expected


def test_each_part_is_marked_by_its_own_verdict():
    ruling = at_most("largest_diameter_mm", 1.8, "fail", of_bodies=["fail", "review"])
    assert words(ruling) == {1: "too long", 3: "may be too long", 4: "may be too long"}


def test_a_broken_rule_outweighs_one_that_is_too_close_to_call():
    assert words(at_most("largest_diameter_mm", 2.9, "review"), at_most("open_count", 0, "fail")) == {1: "none allowed"}
