"""This process as a worker."""

from functools import partial

from tomoloom.cluster.workers import Workers


def test_tasks_start_in_their_order():
    started = []
    Workers()([partial(started.append, number) for number in range(25)])
    assert started == list(range(25))
