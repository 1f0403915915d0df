"""Time, peak memory and a quality figure for every workload, and the cold start."""

from asv_runner.benchmarks.mark import SkipNotImplemented

from .workloads import WORKLOADS
from .workloads.base import NoData

COLD_START = """
import numpy as np
from fastfs import ReliefF
X = np.random.default_rng(0).random((100, 20))
ReliefF(5).fit(X, X[:, 0] > 0.5)
"""


class Workloads:
    params = list(WORKLOADS)
    param_names = ["workload"]
    timeout = 600
    repeat = (3, 10, 5.0)
    rounds = 1

    def setup(self, name):
        self.workload = WORKLOADS[name]
        try:
            self.data = self.workload.data()
        except NoData as error:
            raise SkipNotImplemented from error
        self.answer = self.workload.ours(*self.data)  # also compiles

    def time_run(self, name):
        self.workload.ours(*self.data)

    def peakmem_run(self, name):
        self.workload.ours(*self.data)

    def track_quality(self, name):
        return self.workload.quality(self.answer, *self.data)


def timeraw_cold_start():
    return COLD_START
