"""Each ruled quantity from scan to scan."""

import numpy as np
import pytest

from tomoloom.report.drawing import Axis
from tomoloom.report.trends import trends


def test_the_scans_lie_in_their_order_against_the_limit_that_each_was_held_to(listing):
    (trend,), undrawn = trends(listing.rows)
    assert undrawn == 0
    assert [dot.row.scan for dot in trend.dots] == ["part 1", "part 2", "part 4"]
    assert [dot.verdict for dot in trend.dots] == ["pass", "pass", "fail"]
    old, new = trend.limits
    assert trend.dots[0].x < old.right == new.left < trend.dots[1].x
    low, middle, high = (dot.y for dot in trend.dots)  # of 0.5, 1 and 2
    assert old.y == middle
    assert (low - new.y) / (low - high) == pytest.approx(0.7 / 1.5, abs=0.002)


def test_one_scan_makes_no_trend(listing):
    assert trends(listing.rows[:1]) == ([], 0)


def test_a_count_that_never_changes_has_whole_ticks():
    assert [text for _, text in Axis.around(np.array([3.0, 3.0]), 100).ticks()] == list("0123456")
