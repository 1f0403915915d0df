"""The one thread pool, which drives serial kernels over blocks of work."""

import functools
import importlib
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import joblib
import threadpoolctl

from fastfs._core.progress import progress_bar

# Costs are rough nanoseconds on one core. Below this, waking a thread costs more than it saves.
_SMALL_JOB = 400_000
_MAX_THREADS = 256


class _Shared:
    """What the fits of one process share. A forked child starts afresh."""

    def __init__(self) -> None:
        self.blas_users = 0
        self.blas_limit: Any = None
        self.reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self.reset)

    def reset(self) -> None:
        if self.blas_users:
            self.blas_limit.restore_original_limits()
        self.blas_users = 0
        self.lock = threading.Lock()
        self.pool = ThreadPoolExecutor(_MAX_THREADS, thread_name_prefix="fastfs")
        self.keeper = ThreadPoolExecutor(1, thread_name_prefix="fastfs-blas")


_instances: list[_Shared] = []
_inside = threading.local()


def _shared() -> _Shared:
    if not _instances:  # racing threads may each append one, but all of them use the first
        _instances.append(_Shared())
    return _instances[0]


@functools.cache
def _blas_libraries() -> threadpoolctl.ThreadpoolController:
    importlib.import_module("scipy.linalg")  # it brings a BLAS of its own
    return threadpoolctl.ThreadpoolController().select(user_api="blas")


@functools.cache
def _allowed_cores(pid: int) -> int:
    """Cores left by affinity and cgroups. Reading them is slow, so it is done once a process."""
    return joblib.cpu_count()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread until the last of any overlapping fits is done.

    threadpoolctl lets only the thread that set a limit lift it. So if the first fit ends before
    the others, it hands the limit over to a thread that is kept for that.
    """
    shared = _shared()

    def hold() -> None:
        shared.blas_limit = _blas_libraries().limit(limits=1).__enter__()

    def release() -> None:  # only leaving the context gives up this thread's claim on BLAS
        shared.blas_limit.__exit__(None, None, None)

    with shared.lock:
        first = shared.blas_users == 0
        if first:
            hold()
        shared.blas_users += 1
    try:
        yield
    finally:
        with shared.lock:
            shared.blas_users -= 1
            if first:
                release()
                if shared.blas_users:
                    shared.keeper.submit(hold).result()
            elif shared.blas_users == 0:
                shared.keeper.submit(release).result()


def threads_to_factorise(size: int) -> AbstractContextManager[None]:
    """A middling matrix is not worth waking BLAS's threads for: they spin on, and hold a core."""
    return serial_blas() if 50 < size < 1000 else nullcontext()


def count_threads(n_jobs: int | None) -> int:
    """Resolve ``n_jobs``: None is every allowed core, and negatives count back as in joblib."""
    if n_jobs is not None and n_jobs > 0:
        return min(n_jobs, _MAX_THREADS)
    cores = _allowed_cores(os.getpid())
    if hasattr(os, "sched_getaffinity"):
        cores = min(cores, len(os.sched_getaffinity(0)))
    if n_jobs is not None:
        return max(cores + 1 + n_jobs, 1)
    limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return max(min(cores, int(limit)), 1) if limit.isdigit() else cores


def spans(total: int, size: float) -> list[slice]:
    """Cut ``range(total)`` into slices of ``size``. No cut may depend on the thread count."""
    if 0 < total <= size:
        return [slice(0, total)]
    step = max(int(size), 1)
    return [slice(start, min(start + step, total)) for start in range(0, total, step)]


def even_spans(total: int, size: float) -> list[slice]:
    """Equal slices of at most ``size``: a count that two or four threads share evenly."""
    count = -(-total // max(int(size), 1))
    return spans(total, -(-total // (count if count < 3 else count + -count % 4)))


def shared_spans(total: int, size: float) -> list[slice]:
    """As ``even_spans``, but two or more, for a job that one span would leave to one thread."""
    return even_spans(total, min(size, total // 2 + 1))


@dataclass(frozen=True)
class Workers:
    """The threads and the progress bar that one fit may use."""

    n_jobs: int | None = None
    verbose: bool = False

    def run(
        self,
        work: Callable[[Any], Any],
        blocks: Sequence[Any],
        cost: float,
        *,
        fold: Callable[[Any], Any] | None = None,
        blas: bool = False,
        label: str | None = None,
    ) -> None:
        """Call ``work`` on each block, and ``fold`` on the results in the blocks' order.

        ``cost`` is the whole job's, in nanoseconds. ``blas`` says that the work calls BLAS.
        A job with a ``label`` gets a bar. Blocks start in order, so one may wait for an earlier.
        """
        if cost < _SMALL_JOB and not self.verbose:  # small fits run many, so spare them the set-up
            for block in blocks:
                result = work(block)
                if fold is not None:
                    fold(result)
            return
        shared = len(blocks) > 1 and self.would_share(cost)
        n_threads = min(count_threads(self.n_jobs), len(blocks)) if shared else 1
        with (
            progress_bar(self.verbose and label is not None, len(blocks), label) as advance,
            serial_blas() if blas and cost >= _SMALL_JOB else nullcontext(),
        ):
            job = _Job(work, blocks, fold, advance)
            if n_threads == 1:
                job.drain()
            else:
                job.share(n_threads)

    def map(
        self, work: Callable[[Any], Any], blocks: Sequence[Any], cost: float, **options: Any
    ) -> list[Any]:
        """Like ``run``, returning the results in order."""
        results: list[Any] = []
        self.run(work, blocks, cost, fold=results.append, **options)
        return results

    def split(self, work: Callable[[slice], Any], total: int, cost: float) -> list[Any]:
        """``map`` over even spans of ``range(total)``, for work that no cut can change."""
        n_spans = 2 + cost / 2e6 if self.would_share(cost) else 1
        return self.map(work, even_spans(total, total / n_spans + 1), cost)

    def would_share(self, cost: float) -> bool:
        """Whether a job of this cost, started here, would get more than one thread."""
        if cost < _SMALL_JOB:
            return False
        return not getattr(_inside, "job", None) and count_threads(self.n_jobs) > 1

    @staticmethod
    def stopping() -> bool:
        """True inside a block whose job has failed or been interrupted."""
        job = getattr(_inside, "job", None)
        return job is not None and job.stopped


class _Abandoned(BaseException):
    """Ends a job that runs inside a block of one that has stopped."""


class _Job:
    """Blocks that several threads claim one by one."""

    def __init__(
        self,
        work: Callable[[Any], Any],
        blocks: Sequence[Any],
        fold: Callable[[Any], Any] | None,
        advance: Callable[[], Any],
    ) -> None:
        self.work, self.blocks, self.fold, self.advance = work, blocks, fold, advance
        self.unclaimed = iter(range(len(blocks)))
        self.finished: dict[int, Any] = {}
        self.n_folded = 0
        self.stopped = False
        self.lock = threading.Lock()

    def drain(self) -> None:
        while not self.stopped and (index := next(self.unclaimed, None)) is not None:
            if Workers.stopping() and _inside.job is not self:
                raise _Abandoned
            result = self.work(self.blocks[index])
            with self.lock:
                self.finished[index] = result
                while self.n_folded in self.finished:
                    result = self.finished.pop(self.n_folded)
                    if self.fold is not None:
                        self.fold(result)
                    self.n_folded += 1
                self.advance()

    def take_part(self) -> None:
        _inside.job = self  # jobs started from inside this one stay on their thread
        try:
            self.drain()
        except _Abandoned:
            pass  # the thread that stopped the job raises the cause
        except BaseException:
            self.stopped = True  # the other threads end with their current block
            raise
        finally:
            _inside.job = None

    def share(self, n_threads: int) -> None:
        helpers = [_shared().pool.submit(self.take_part) for _ in range(n_threads - 1)]
        try:
            self.take_part()
        finally:
            started = [helper for helper in helpers if not helper.cancel()]
            wait(started)
        for helper in started:
            helper.result()
