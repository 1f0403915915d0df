import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numba
import pytest

from fastfs._core import jit, limits
from fastfs._core.threads import Workers, count_threads, serial_blas


def test_thread_count_follows_omp_num_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert (count_threads(None), count_threads(3), count_threads(-1000)) == (1, 3, 1)


def test_small_jobs_stay_on_the_calling_thread():
    assert set(Workers(4).map(lambda _: threading.get_ident(), range(50), cost=10)) == {
        threading.get_ident()
    }


def test_large_jobs_use_threads_and_fold_in_order():
    together = threading.Barrier(3, timeout=20)
    assert Workers(3).map(lambda i: (together.wait(), i)[1], range(30), cost=1e9) == list(range(30))


def test_an_error_in_any_block_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        Workers(3).run(lambda i: 1 / (i - 17), range(100), cost=1e9)


def test_kernels_work_where_no_cache_can_be_written(monkeypatch):
    real = numba.njit

    def no_cache(cache=False, **options):
        if cache:
            raise RuntimeError("cannot cache function: no locator available")
        return real(**options)

    def double(x):
        return 2 * x

    double.__module__ = jit.__name__
    # Not Numba's own name, which its modules use when they are first imported.
    monkeypatch.setattr(jit, "numba", SimpleNamespace(njit=no_cache))
    assert jit.kernel(double)(4) == 8


def test_a_job_too_large_is_refused_with_its_size():
    with pytest.raises(MemoryError, match=r"needs 1,000,000\.0 GB.*Sample"):
        limits.require_memory(1e15, "It", "Sample the rows.")


def test_blas_stays_serial_until_the_last_overlapping_fit_ends(two_blas_threads):
    first, second = serial_blas(), serial_blas()
    with ThreadPoolExecutor(1) as other:
        first.__enter__()
        other.submit(second.__enter__).result()
        first.__exit__(None, None, None)
        assert two_blas_threads() == {1}
        other.submit(second.__exit__, None, None, None).result()
    assert two_blas_threads() == {2}


@pytest.mark.parametrize("on_caller", [True, False])
def test_an_error_ends_the_jobs_nested_in_other_blocks(on_caller):
    caller, started, steps = threading.get_ident(), threading.Event(), []

    def step(number):
        started.set()
        while number == 0 and not Workers.stopping():
            time.sleep(0.001)
        steps.append(number)

    def block(_):
        if (threading.get_ident() == caller) == on_caller:
            assert started.wait(20)
            raise ZeroDivisionError
        Workers(2).run(step, range(100), cost=1e9)

    with pytest.raises(ZeroDivisionError):
        Workers(2).run(block, range(2), cost=1e9)
    assert steps == [0]
