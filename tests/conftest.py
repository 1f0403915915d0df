import gc
import os
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import threadpoolctl
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")
gc.set_threshold(100_000)  # Numba's compiler sets off many collections, each over the whole heap


class RealData:
    """Other people's data sets, which are not part of the project."""

    def __init__(self, folder):
        self.folder = folder

    def table(self, name, **options):
        return pd.read_csv(self.folder / f"{name}.csv", **options)

    def arrays(self, name, keys=("X", "y")):
        with np.load(self.folder / f"{name}.npz") as file:
            return [file[key] for key in keys]


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("FASTFS_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("set FASTFS_DATA to the folder of real data sets")
    return RealData(folder)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def two_blas_threads():
    """So that a limit left at 1 would show. A passing thread sets it, and so holds no claim."""

    def set_to(limit):
        thread = threading.Thread(target=threadpoolctl.threadpool_limits, args=(limit, "blas"))
        thread.start()
        thread.join()

    before = max(blas_threads())
    set_to(2)
    yield blas_threads
    set_to(before)


def blas_threads():
    pools = threadpoolctl.threadpool_info()
    return {pool["num_threads"] for pool in pools if pool["user_api"] == "blas"}
