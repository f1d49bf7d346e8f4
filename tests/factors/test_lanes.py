"""Arrays that start on a boundary."""

import pytest

from sigfactor.factors.lanes import aligned, on_huge_pages


@pytest.mark.parametrize(("make", "boundary"), [(aligned, 64), (on_huge_pages, 2**21)])
def test_a_large_array_starts_on_its_boundary_and_is_whole(make, boundary):
    values = make(1201, 1001)
    values[:] = 1.0
    assert values.ctypes.data % boundary == 0
    assert values.flags.c_contiguous
    assert values.sum() == 1201 * 1001


def test_a_small_array_takes_no_more_memory_than_its_own():
    assert on_huge_pages(12, 100).base is None
