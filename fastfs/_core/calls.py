"""Many calls of a Python function, spread by joblib once that pays."""

import time
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import joblib
from sklearn.base import clone

from fastfs._core.progress import progress_bar
from fastfs._core.threads import Workers, count_threads

_PROCESS_START = 3.0  # seconds of serial work after which worker processes pay for their start


@dataclass
class Caller:
    """With ``n_jobs=None`` and no joblib backend chosen, short jobs stay in this process.

    Calls that spend ``kernel_cost`` nanoseconds each outside the GIL share the pool's threads.
    """

    n_jobs: int | None
    verbose: bool = False
    kernel_cost: float = 0.0
    seconds: float = 0.0

    def map(
        self, function: Callable[..., Any], jobs: Sequence[tuple[Any, ...]], label: str = "fits"
    ) -> list[Any]:
        results: list[Any] = []
        backend, configured = joblib.parallel.get_active_backend()
        cluster = type(backend).__module__ != joblib.parallel.LokyBackend.__module__
        n_jobs = self.n_jobs or configured or (-1 if cluster else None)
        if self.kernel_cost and not cluster:
            workers, cost = Workers(n_jobs, self.verbose), self.kernel_cost * len(jobs)
            return workers.map(lambda job: function(*job), jobs, cost, label=label)
        with progress_bar(self.verbose, len(jobs), label) as advance:
            # The first call may compile, so it alone never starts the workers.
            while len(results) < len(jobs) and (
                n_jobs == 1 or (n_jobs is None and self.seconds < _PROCESS_START)
            ):
                began = time.perf_counter()
                results.append(function(*jobs[len(results)]))
                self.seconds += min(time.perf_counter() - began, _PROCESS_START / 2)
                advance()
            if rest := jobs[len(results) :]:
                parallel = joblib.Parallel(
                    n_jobs or count_threads(None), return_as="generator" if self.verbose else "list"
                )
                for result in parallel(joblib.delayed(function)(*job) for job in rest):
                    results.append(result)
                    advance()
        return results


def seeded_clones(selector: Any, seeds: Sequence[int], task: str) -> list[Any]:
    """Copies whose draws are fixed, and whose task does not depend on which rows they are shown."""
    blank = clone(selector)
    params = blank.get_params()
    if params.get("task") == "auto" and not {"criterion", "estimator"} & set(params):
        blank.set_params(task=task)
    unseeded = [name for name in params if name.endswith("random_state") and params[name] is None]
    copies = [blank, *(deepcopy(blank) for _ in seeds[1:])]
    for copy, seed in zip(copies, seeds, strict=True):
        if unseeded:
            copy.set_params(**dict.fromkeys(unseeded, seed))
    return copies
