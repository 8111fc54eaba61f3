from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from tomoloom.base import threads


@given(st.integers(1, 500), st.integers(1, 40), st.integers(1, 16))
def test_shares_are_even_and_cover_everything_once(length, at_most, thread_count):
    with patch.object(threads, "thread_count", lambda: thread_count):
        parts = [range(length)[part] for part in threads.shares(length, at_most)]
    sizes = [len(part) for part in parts]
    assert [index for part in parts for index in part] == list(range(length))
    assert max(sizes) <= at_most
    assert max(sizes) - min(sizes) <= 1


def test_brief_work_is_not_shared():
    assert threads.shares(100, at_most=3, nanoseconds=10) == [slice(0, 100)]


def test_nested_calls_do_not_wait_for_each_other():
    def row(i):
        return threads.in_parallel(lambda j: i * j, range(3))

    assert threads.in_parallel(row, range(40)) == [[0, i, 2 * i] for i in range(40)]
