"""Run the workloads beside their peers, check the answers and print the ratios as Markdown.

Usage: python asv_bench/compare.py [part of a workload's or family's name] ...
"""

import compileall
import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial

from benchmarks.suite import COLD_START
from benchmarks.workloads import FAMILIES
from benchmarks.workloads.base import NoData, Timed

import fastfs

HEADER = "| Work | Peer | Peer's time | Our time | Ratio | Target | Answers |\n" + "|---" * 7 + "|"
PEER_COLD_START = COLD_START.replace("fastfs", "fast_select").replace("(5)", "(5, backend='cpu')")


def timed(call):
    began = time.perf_counter()
    answer = call()
    return answer if isinstance(answer, Timed) else Timed(time.perf_counter() - began, answer)


def best_times(*calls, span=0.5, pause=0.15):
    """Each call's best time, with its answer.

    The calls take turns for three rounds, so that a slow spell of the machine meets them all.
    A first call may compile, so it is repeated unless it takes ten seconds.
    """
    best = [timed(call) for call in calls]
    for turn in range(3):
        for place, call in enumerate(calls):
            if best[place].seconds > (3 if turn else 10):
                continue
            time.sleep(pause)  # BLAS and OpenMP threads of the last call spin for a while
            end = time.perf_counter() + span
            while time.perf_counter() < end:
                best[place] = min(best[place], timed(call), key=lambda run: run.seconds)
    return best


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.1 else f"{1000 * seconds:.3g} ms"


def row(name, peer_name, theirs, ours, target, verdict):
    ratio = theirs / ours
    goal = "" if target is None else f"{target:.3g}x" + (" (missed)" if ratio < target else "")
    shown = f"{ratio:,.0f}" if ratio >= 20 else f"{ratio:.1f}" if ratio >= 2 else f"{ratio:.2f}"
    cells = [name, peer_name, duration(theirs), duration(ours), f"**{shown}x**", goal, verdict]
    print("|", " | ".join(cells), "|", flush=True)


def compare(workload):
    """Print one row. Return whether our answer is as good as the peer's."""
    try:
        data = workload.data()
    except NoData:
        return True
    our_call = partial(workload.ours, *data)
    if workload.peer is None or (
        workload.peer_name.startswith("R's") and not shutil.which("Rscript")
    ):
        print(
            f"| {workload.name} | | | {duration(best_times(our_call)[0].seconds)} | | | |",
            flush=True,
        )
        return True
    (our_time, ours), (their_time, theirs) = best_times(our_call, partial(workload.peer, *data))
    if workload.agree is not None:
        good = bool(workload.agree(ours, theirs, *data))
        verdict = "agree" if good else "DIFFER"
    else:
        our_figure, their_figure = workload.quality(ours, *data), workload.quality(theirs, *data)
        good = our_figure >= their_figure - 0.01 * abs(their_figure)
        verdict = f"{abs(our_figure):.4g} to {abs(their_figure):.4g}" + ("" if good else " WORSE")
    row(workload.name, workload.peer_name, their_time, our_time, workload.target, verdict)
    return good


def new_process(code, empty_cache):
    with tempfile.TemporaryDirectory() as folder:
        cache = {"NUMBA_CACHE_DIR": folder} if empty_cache else {}
        subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | cache)


def cold_start():
    print(f"\n### New process: import and a small ReliefF fit\n\n{HEADER}")
    compileall.compile_dir(fastfs.__path__[0], quiet=1)  # as pip does, and did for the peers
    baseline = "import sklearn.feature_selection"
    for name, peer_name, peer, empty_cache, target in [
        ("cache warm", f"`{baseline}`", baseline, False, 1 / 1.7),
        ("cache empty", "fast-select", PEER_COLD_START, True, 1),
    ]:
        times = best_times(
            *(partial(new_process, code, empty_cache) for code in (peer, COLD_START))
        )
        row(name, peer_name, times[0].seconds, times[1].seconds, target, "")


def main(patterns):
    def wanted(name):
        return not patterns or any(pattern.lower() in name.lower() for pattern in patterns)

    warnings.simplefilter("ignore")
    results = []
    for family, workloads in FAMILIES.items():
        chosen = [workload for workload in workloads if wanted(f"{family}: {workload.name}")]
        if chosen:
            print(f"\n### {family}\n\n{HEADER}")
            results += map(compare, chosen)
    if wanted("new process"):
        cold_start()
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
