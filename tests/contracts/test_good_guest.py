"""How estimators behave in someone else's process."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl

from fastfs._core import threads
from tests.estimators import CLASSES, assert_close, make, over, result, table


@pytest.fixture(autouse=True)
def threads_for_any_job(monkeypatch, two_blas_threads):
    monkeypatch.setattr(threads, "_SMALL_JOB", 0)


def run(cls, **params):
    return result(make(cls, **params), *table(400, 12))


def python(code, **env):
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | env,
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert done.returncode == 0, done.stderr
    return done


@over()
def test_same_result_at_any_n_jobs(cls):
    assert_close(run(cls, n_jobs=3), run(cls, n_jobs=1), 1e-9)


@over()
def test_overlapping_fits_agree_and_restore_blas(cls):
    expected, before = run(cls), threadpoolctl.threadpool_info()
    with ThreadPoolExecutor(3) as pool:
        for found in pool.map(lambda _: run(cls, n_jobs=2), range(3)):
            assert_close(found, expected, 1e-9)
    assert threadpoolctl.threadpool_info() == before


@over()
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_fit_in_a_forked_child(cls):
    expected = run(cls, n_jobs=2)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_close(run(cls, n_jobs=2), expected, 1e-9), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


@over()
def test_silent_unless_verbose_and_leaves_the_global_seed_alone(cls, capfd):
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    run(cls)
    assert capfd.readouterr() == ("", "")
    np.testing.assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002
    if "verbose" in make(cls).get_params():
        run(cls, verbose=True)
        assert "it/s" in capfd.readouterr().err


def test_import_is_silent_and_compiles_nothing():
    done = python("""
import os, threading, warnings, sys, numba, sklearn.feature_selection, threadpoolctl
from numba.core import event
def state():
    return dict(os.environ), threading.active_count(), threadpoolctl.threadpool_info()
before = state()
with event.install_recorder("numba:compile") as compiles:
    from fastfs import *
assert state() == before and not compiles.buffer
assert "dask" not in sys.modules and "matplotlib" not in sys.modules
""")
    assert done.stdout == done.stderr == ""


def test_a_second_process_neither_compiles_nor_loads_the_compiler():
    for cls in CLASSES:
        result(make(cls), *table())
    python("""
import sys
from numba.core import event
from tests.estimators import CLASSES, make, result, table
with event.install_recorder("numba:compile") as compiles:
    for cls in CLASSES:
        result(make(cls), *table())
assert not compiles.buffer
assert "numba.np.linalg" not in sys.modules
""")


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
def test_ctrl_c_stops_a_long_fit_and_leaves_the_pool_usable():
    python("""
import os, signal, threading, numpy as np, fastfs
signal.signal(signal.SIGINT, signal.default_int_handler)
X = np.random.default_rng(0).random((400_000, 50))
for cls in (fastfs.ReliefF, fastfs.MultiSURF):
    # Enough rows to compile the long fit's kernels: LLVM's callbacks can swallow the signal.
    before = cls().fit(X[:5000], X[:5000, 0] > 0.5).feature_importances_
    threading.Timer(0.7, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        cls().fit(X, X[:, 0] > 0.5)
        raise AssertionError("the fit ran to its end")
    except KeyboardInterrupt:
        assert (cls().fit(X[:5000], X[:5000, 0] > 0.5).feature_importances_ == before).all()
""")
