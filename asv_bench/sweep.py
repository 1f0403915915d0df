"""Time every entry of every public name on every input, and rank the cases, slowest first.

A case is ranked by its ratio to the best peer. Where there is none, it is ranked by its share of
the speed that the machine's arithmetic and memory allow.

Usage: python asv_bench/sweep.py [regular expression for "name, input"] [seed]

A seed draws new shapes for the generated inputs, and leaves out the real sets and the fits that
have no peer.
"""

import multiprocessing
import os
import re
import signal
import sys
import time
import warnings
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import suppress
from functools import cache, partial
from itertools import islice
from subprocess import CalledProcessError
from typing import NamedTuple

import numpy as np
from compare import best_times, duration, timed
from limits import bytes_a_second, multiply_adds_a_second
from numba.core.event import install_recorder
from scipy import sparse
from scipy.sparse.linalg import ArpackError
from sklearn.feature_selection import SelectKBest
from sklearn.utils import check_array
from sweep_inputs import SHAPES, drawn_shapes, inputs, real_sets
from sweep_methods import METHODS

ENTRIES = ["transform", "inverse_transform", "predict", "predict_proba"]
REFUSALS = ValueError, TypeError, CalledProcessError
LONG = 0.15  # seconds; such a call is timed once
CLOSE = 1.15  # cases under this ratio are timed again, in turns with their peer


class Row(NamedTuple):
    ratio: float
    case: str
    seconds: float
    cores: float
    cut_off: bool = False  # the peer was stopped, so the true ratio is higher


def entries(model, X, y, new_rows=False):
    """Yield each entry's name and call. The fit comes first, and must be run before the rest.

    Methods that look their training rows up are given ``new_rows``.
    """
    if not hasattr(model, "fit"):
        yield "call", partial(model, X, y)
        return
    yield "fit", partial(model.fit, X, y)
    given = X[::-1] * np.float32(1.01) if new_rows else X
    for entry in ENTRIES:
        if hasattr(model, entry):
            rows = model.transform(given) if entry == "inverse_transform" else given
            yield entry, partial(getattr(model, entry), rows)


def our_calls(name, label):
    method = METHODS[name]
    X, y = inputs(method.growth)[label]
    calls = entries(method.ours(X, y), X, y, method.width is None)
    return islice(calls, 1 if "(" in name else None)  # the options swept change only the fit


def peer_calls(name, label, wanted, support):
    """The peer's calls for the ``wanted`` entries. A selector's columns are its ``support``."""
    method = METHODS[name]
    X, y = inputs(method.growth)[label]
    given = X.toarray() if method.dense_peer and sparse.issparse(X) else X
    if method.peer is not None and (peer := method.peer(given, y)) is not None:
        calls = entries(peer, given, y, method.width is None)
        yield wanted[0], next(calls)[1]  # a function may stand for a fit
        if support is None:
            yield from ((entry, call) for entry, call in calls if entry in wanted)
    if support is not None and len(wanted) > 1:
        masked = SelectKBest(lambda X, y: support, k=support.sum()).fit(X, y)
        masked.set_output(transform="pandas" if hasattr(X, "columns") else "default")  # as ours
        yield from islice(entries(masked, X, y), 1, None)


def screen(call):
    """The best time of a few quick calls, or of one long one, and the cores that it kept busy."""
    best, began = (np.inf, 0), time.perf_counter()
    for turn in range(12):
        used = time.process_time()
        seconds = timed(call).seconds
        best = min(best, (seconds, (time.process_time() - used) / seconds))
        if time.perf_counter() - began > (0.02 if turn else LONG):
            break
    return best


@cache
def warm_up(name):
    for _, call in peer_calls(name, "tiny", ["fit"], None):
        call()


def time_ours(name, label):
    """Per entry: the time, the cores and the limit. Also a selector's columns."""
    found, support = {}, None
    for entry, call in our_calls(name, label):
        with install_recorder("numba:compiler_lock") as compiling:
            best = screen(call)
        # A first call may load or compile kernels, or learn a pre-image.
        if best[0] > LONG and (compiling.buffer or entry == "inverse_transform"):
            best = screen(call)
        found[entry] = *best, limit(name, label, entry, call)
        support = getattr(getattr(call.func, "__self__", None), "support_", None)
    return found, support


def time_peer(name, label, wanted, support, patience):
    warm_up(name)
    times = {}
    with suppress(*REFUSALS, ArpackError):  # a peer's random start can fail
        for entry, call in peer_calls(name, label, wanted, support):
            # The alarm ends the process, even inside compiled code.
            signal.setitimer(signal.ITIMER_REAL, patience * (entry == wanted[0]))
            times[entry] = screen(call)[0]
            signal.setitimer(signal.ITIMER_REAL, 0)
    signal.setitimer(signal.ITIMER_REAL, 0)
    return times


def time_in_turns(name, label, wanted, support, close):
    def fitted(calls):
        first, fit = next(calls)
        fit()
        found = {first: fit}
        with suppress(*REFUSALS):
            found.update(calls)
        return found

    mine, theirs = fitted(our_calls(name, label)), fitted(peer_calls(name, label, wanted, support))
    quick = {"span": 0.01, "pause": 0.11}
    return {e: [t.seconds for t in best_times(mine[e], theirs[e], **quick)] for e in close}


@cache
def machine():
    """Multiply-adds and bytes a second, and the time of scikit-learn's check of a tiny array."""
    check = screen(partial(check_array, np.ones((2, 2))))[0]
    return multiply_adds_a_second("f8"), bytes_a_second(), check


def size_of(A):
    return A.data.nbytes if sparse.issparse(A) else np.asarray(A).nbytes


def limit(name, label, entry, call):
    method, (arithmetic, memory, check) = METHODS[name], machine()
    X, _ = inputs(method.growth)[label]
    n, p = X.shape[0], X.size / X.shape[0]
    if entry in ("fit", "call"):
        return check + method.terms(n, p) / arithmetic + size_of(X) / memory
    given, answer = call.args[0], call()
    terms = 0 if entry == "inverse_transform" else X.size * (method.width or n)
    return check + terms / arithmetic + (size_of(given) + size_of(answer)) / memory


class Child:
    """A process that runs the calls, and is replaced when a peer takes too long."""

    def __init__(self):
        self.pool = ProcessPoolExecutor(1, multiprocessing.get_context("fork"), os.setpgrp)
        self.group = self.pool.submit(os.getpid).result()

    def __call__(self, function, *arguments):
        try:
            return self.pool.submit(function, *arguments).result()
        except BrokenProcessPool:
            with suppress(ProcessLookupError):  # a peer's R process would go on taking a core
                os.killpg(self.group, signal.SIGKILL)
            self.pool.shutdown()  # or the next child may inherit a held lock, and never exit
            self.__init__()
            raise


def sweep(name, labels, run, run_peer):
    """Yield each case's row, with the table that it belongs in."""
    found = {}
    for label in labels:
        try:
            found[label] = run(time_ours, name, label)
        except REFUSALS as refusal:
            print(f"{name}, {label}: {refusal}", file=sys.stderr)
    time.sleep(0.1)
    for label, (ours, support) in found.items():
        first, asked = next(iter(ours)), (name, label, list(ours), support)
        patience, cut_off = max(5 * ours[first][0], 0.7), False
        try:
            theirs = run_peer(time_peer, *asked, patience)
        except BrokenProcessPool:
            theirs, cut_off = {first: patience}, True
        pairs = {entry: (ours[entry][0], seconds) for entry, seconds in theirs.items()}
        if close := [entry for entry, (mine, peers) in pairs.items() if peers < CLOSE * mine]:
            with suppress(ArpackError):
                again = run_peer(time_in_turns, *asked, close)
                pairs |= {entry: np.minimum(pairs[entry], again[entry]) for entry in close}
        for entry in ours:
            (seconds, cores, least), case = ours[entry], f"{name}, {label}, {entry}"
            if entry in pairs:
                seconds, peers = pairs[entry]
                yield "peer", Row(peers / seconds, case, seconds, cores, cut_off)
            else:
                yield "limit", Row(least / seconds, case, seconds, cores)


def print_table(rows, heading, shown):
    if rows:
        print(
            f"\n{len(rows):,} cases, with a median of {shown(np.median([r[0] for r in rows]))}.\n"
        )
        print(f"| Case | Our time | Cores busy | {heading} |\n" + "|---" * 4 + "|")
    for row in sorted(rows):
        ratio = "over " * row.cut_off + shown(row.ratio)
        print(f"| {row.case} | {duration(row.seconds)} | {row.cores:.1f} | {ratio} |")


def main(pattern="", seed=None):
    warnings.simplefilter("ignore")
    if seed:
        SHAPES.update(drawn_shapes(int(seed)))
        print(SHAPES, file=sys.stderr)
    for growth in SHAPES:  # once, for all the children
        inputs(growth)
    machine()
    tables, children = {"peer": [], "limit": []}, (Child(), Child())
    for name, method in METHODS.items():
        labels = [
            label
            for label, (X, _) in inputs(method.growth).items()
            if X.shape[1] <= method.most_columns
            and re.search(pattern, f"{name}, {label}")
            and not (seed and (label in real_sets() or method.peer is None))
        ]
        for table, row in sweep(name, labels, *children) if labels else ():
            tables[table].append(row)
            print(table, *row, sep="|", file=sys.stderr)
    for child in children:
        child.pool.shutdown()
    print_table(tables["peer"], "Ratio", "{:.2f}x".format)
    print_table(tables["limit"], "Share of the limit's speed", "{:.2%}".format)


if __name__ == "__main__":
    main(*sys.argv[1:])
