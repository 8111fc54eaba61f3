from fractions import Fraction
from math import ceil

from hypothesis import given
from hypothesis import strategies as st

from tomoloom.base.arithmetic import ceil_div, round_up


@given(st.integers(), st.integers(min_value=1))
def test_whole_numbers_of_any_size_round_up_exactly(dividend, divisor):
    quotient = ceil(Fraction(dividend, divisor))
    assert ceil_div(dividend, divisor) == quotient
    assert round_up(dividend, divisor) == quotient * divisor
