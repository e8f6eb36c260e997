import threading

import pytest
from threadpoolctl import threadpool_info

from recblend.errors import SettingError
from recblend.kernels import pool


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_blocks_cover_the_range_in_order_also_when_nested():
    found = pool.run_blocks(lambda start, stop: pool.run_each(abs, range(start, stop)), 10, 4)
    assert found == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]


def test_threads_are_capped_at_run_time():
    with pool.threads(96):
        assert pool.thread_count() == min(96, pool.usable_cores())
    with pool.at_most(1):
        assert set(pool.run_each(lambda _: threading.get_ident(), range(50))) == {threading.get_ident()}
        assert pool.run_each(lambda _: blas_threads(), range(2)) == [{1}, {1}]


def test_an_error_reaches_the_caller_and_blas_is_let_go():
    pool.run_each(abs, range(2))
    before = blas_threads()
    with pytest.raises(ZeroDivisionError):
        pool.run_each(lambda number: 1 / number, range(-20, 20))
    assert blas_threads() == before


@pytest.mark.parametrize("count", [0, -1, 1.5, "2"])
def test_a_bad_thread_count_is_refused(count):
    with pytest.raises(SettingError, match="threads"), pool.threads(count):
        pass
