import pytest
from threadpoolctl import threadpool_info

from gpusel.core.threads import single_threaded_blas, spread


def test_nested_work_keeps_its_order():
    assert spread(lambda a: spread(lambda b: (a, b), range(3)), range(50)) == [
        [(a, b) for b in range(3)] for a in range(50)
    ]


def test_the_earliest_error_is_the_one_raised():
    def fail_from_seven(item):
        if item >= 7:
            raise ValueError(f"item {item}.")

    with pytest.raises(ValueError, match=r"item 7\."):
        spread(fail_from_seven, range(100))


def test_overlapping_limits_restore_blas():
    before = threadpool_info()
    first, second = single_threaded_blas(), single_threaded_blas()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert min(pool["num_threads"] for pool in threadpool_info()) == 1
    second.__exit__(None, None, None)
    assert threadpool_info() == before
