"""Large arrays use the same memory again, but never while a view of one is alive."""

import numpy as np

from tomoloom.base.allocator import recycled, recycling

SHAPE = (4, 2**22)


def test_memory_is_used_again_only_when_the_last_view_has_gone():
    with recycling():
        view = recycled(SHAPE)[1:].T
        other = recycled(SHAPE)
        assert not np.shares_memory(view, other)
        view[0] = 7
        del view
        assert recycled(SHAPE)[1, 0] == 7
