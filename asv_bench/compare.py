"""Run the workloads beside their peers, check the answers and print the ratios as Markdown.

Usage: python asv_bench/compare.py [part of a workload's or family's name] ...
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings

from benchmarks.suite import COLD_START
from benchmarks.workloads import FAMILIES
from benchmarks.workloads.base import NoData, Timed

HEADER = "| Work | Peer | Peer's time | Our time | Ratio | Target | Answers |\n" + "|---" * 7 + "|"
PEER_COLD_START = COLD_START.replace("fastfs", "fast_select").replace("(5)", "(5, backend='cpu')")


def best_time(call):
    """The best of the calls that fit in two seconds: two at least, unless one takes 10 s."""
    time.sleep(0.3)  # BLAS and OpenMP threads of the last call spin for a while
    times = []
    # The first call may compile, so it does not count toward the two seconds.
    while not times or (sum(times[1:]) < 2 and len(times) < 200 and times[0] < 10):
        began = time.perf_counter()
        answer = call()
        times.append(time.perf_counter() - began)
        if isinstance(answer, Timed):
            times[-1], answer = answer
    return min(times), answer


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
    our_time, ours = best_time(lambda: workload.ours(*data))
    if workload.peer is None or (
        workload.peer_name.startswith("R's") and not shutil.which("Rscript")
    ):
        print(f"| {workload.name} | | | {duration(our_time)} | | | |", flush=True)
        return True
    their_time, theirs = best_time(lambda: workload.peer(*data))
    if workload.agree is not None:
        good = bool(workload.agree(ours, theirs, *data))
        verdict = "agree" if good else "DIFFER"
    else:
        our_figure, their_figure = workload.quality(ours, *data), workload.quality(theirs, *data)
        good = our_figure >= their_figure - 0.01 * abs(their_figure)
        verdict = f"{abs(our_figure):.4g} to {abs(their_figure):.4g}" + ("" if good else " WORSE")
    row(workload.name, workload.peer_name, their_time, our_time, workload.target, verdict)
    return good


def new_process(code, empty_cache=False):
    def run():
        with tempfile.TemporaryDirectory() as folder:
            cache = {"NUMBA_CACHE_DIR": folder} if empty_cache else {}
            subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | cache)

    return best_time(run)[0]


def cold_start():
    print(f"\n### New process: import and a small ReliefF fit\n\n{HEADER}")
    baseline = "import sklearn.feature_selection"
    row("cache warm", f"`{baseline}`", new_process(baseline), new_process(COLD_START), 1 / 1.7, "")
    times = new_process(PEER_COLD_START, True), new_process(COLD_START, True)
    row("cache empty", "fast-select", *times, 1, "")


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
