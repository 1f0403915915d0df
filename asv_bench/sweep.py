"""Time every entry of every public name on every input, and rank the cases, slowest first.

A case is ranked by its ratio to the best peer. Where there is none, it is ranked by its share of
the speed that the machine's arithmetic and memory allow.

Usage: python asv_bench/sweep.py [regular expression for "name, input"]
"""

import multiprocessing
import re
import signal
import sys
import time
import warnings
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from compare import best_times, duration, timed
from limits import bytes_a_second, multiply_adds_a_second
from scipy import sparse
from sklearn.feature_selection import SelectKBest
from sklearn.utils import check_array
from sweep_inputs import SHAPES, inputs
from sweep_methods import METHODS

ENTRIES = ["transform", "inverse_transform", "predict", "predict_proba"]
REFUSALS = ValueError, TypeError
CLOSE = 1.5  # cases under this ratio are timed again, in turns with their peer


class Row(NamedTuple):
    ratio: float
    case: str
    seconds: float
    cores: float
    cut_off: bool = False  # the peer was stopped, so the true ratio is higher


def entries(model, X, y):
    """Fit, and return a call for each entry."""
    if not hasattr(model, "fit"):
        return {"call": partial(model, X, y)}
    model.fit(X, y)
    calls = {"fit": partial(model.fit, X, y)}
    calls |= {name: partial(getattr(model, name), X) for name in ENTRIES if hasattr(model, name)}
    if "inverse_transform" in calls:
        calls["inverse_transform"] = partial(model.inverse_transform, model.transform(X))
    return calls


def our_calls(name, label):
    X, y = inputs(METHODS[name].growth)[label]
    calls = entries(METHODS[name].ours(X, y), X, y)
    # A selector's options change only its fit.
    return dict(list(calls.items())[: 1 if "(" in name else None])


def peer_calls(name, label, ours):
    """The peer's calls, for those of our entries that it has."""
    method, calls = METHODS[name], {}
    X, y = inputs(method.growth)[label]
    if method.peer is not None:
        given = X.toarray() if method.dense_peer and sparse.issparse(X) else X
        with suppress(*REFUSALS):
            calls = entries(method.peer(given, y), given, y)
            calls[next(iter(ours))] = next(iter(calls.values()))  # a function may stand for a fit
    if "support" in ours:
        kept = ours["support"]
        with suppress(*REFUSALS):
            masked = entries(SelectKBest(lambda X, y: kept, k=kept.sum()), X, y)
            calls |= {entry: call for entry, call in masked.items() if entry != "fit"}
    return {entry: call for entry, call in calls.items() if entry in ours}


def screen(call):
    """The best time of a few quick calls, and the cores that it kept busy."""
    best, end = (np.inf, 0), time.perf_counter() + 0.03
    for _ in range(20):
        used = time.process_time()
        seconds = timed(call).seconds
        best = min(best, (seconds, (time.process_time() - used) / seconds))
        if time.perf_counter() > end:
            break
    return best


@cache
def warm_up(name):
    for call in peer_calls(name, "tiny", {"fit": None}).values():
        call()


def time_ours(name, label):
    calls = our_calls(name, label)
    if "call" in calls:
        calls["call"]()
    found = {entry: (*screen(call), limit(name, label, entry, call)) for entry, call in calls.items()}
    model = getattr(calls.get("fit", calls.get("call")).func, "__self__", None)
    return found | ({"support": model.support_} if len(found) > 1 and hasattr(model, "support_") else {})


def time_peer(name, label, ours, patience):
    warm_up(name)
    signal.setitimer(signal.ITIMER_REAL, patience)  # this ends the process, even in compiled code
    calls, times = peer_calls(name, label, ours), {}
    for entry, call in calls.items():
        with suppress(*REFUSALS):
            times[entry] = screen(call)[0]
        signal.setitimer(signal.ITIMER_REAL, 0)
    signal.setitimer(signal.ITIMER_REAL, 0)
    return times


def time_in_turns(name, label, ours, close):
    mine, theirs = our_calls(name, label), peer_calls(name, label, ours)
    quick = {"span": 0.01, "pause": 0.03}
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
        self.pool = ProcessPoolExecutor(1, multiprocessing.get_context("fork"))

    def __call__(self, function, *arguments):
        try:
            return self.pool.submit(function, *arguments).result()
        except BrokenProcessPool:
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
    for label, ours in found.items():
        first = next(iter(ours))
        patience, cut_off = max(min(40 * ours[first][0], 2), 8 * ours[first][0], 0.5), False
        try:
            theirs = run_peer(time_peer, name, label, ours, patience)
        except BrokenProcessPool:
            theirs, cut_off = {first: patience / 2}, True  # it had to run twice
        pairs = {entry: (ours[entry][0], seconds) for entry, seconds in theirs.items()}
        if close := [entry for entry, (mine, peers) in pairs.items() if peers < CLOSE * mine]:
            pairs |= run_peer(time_in_turns, name, label, ours, close)
        for entry in ours.keys() - {"support"}:
            (seconds, cores, least), case = ours[entry], f"{name}, {label}, {entry}"
            if entry in pairs:
                seconds, peers = pairs[entry]
                yield "peer", Row(peers / seconds, case, seconds, cores, cut_off)
            else:
                yield "limit", Row(least / seconds, case, seconds, cores)


def print_table(rows, heading, shown):
    if rows:
        print(f"\n{len(rows):,} cases, with a median of {shown(np.median([r[0] for r in rows]))}.\n")
        print(f"| Case | Our time | Cores busy | {heading} |\n" + "|---" * 4 + "|")
    for row in sorted(rows):
        ratio = "over " * row.cut_off + shown(row.ratio)
        print(f"| {row.case} | {duration(row.seconds)} | {row.cores:.1f} | {ratio} |")


def main(pattern=""):
    warnings.simplefilter("ignore")
    for growth in SHAPES:  # once, for all the children
        inputs(growth)
    machine()
    tables, children = {"peer": [], "limit": []}, (Child(), Child())
    for name, method in METHODS.items():
        labels = [
            label
            for label, (X, _) in inputs(method.growth).items()
            if X.shape[1] <= method.most_columns and re.search(pattern, f"{name}, {label}")
        ]
        for table, row in sweep(name, labels, *children) if labels else ():
            tables[table].append(row)
            print(table, *row, sep="|", file=sys.stderr)
    print_table(tables["peer"], "Ratio", "{:.2f}x".format)
    print_table(tables["limit"], "Share of the limit's speed", "{:.2%}".format)


if __name__ == "__main__":
    main(*sys.argv[1:])
