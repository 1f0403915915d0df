"""How near whole fits come to what this machine can do, as Markdown.

The limit is the time that BLAS, at its best rate, needs for as many multiply-adds as the method has
terms, or for reading its input as often.
"""

import numpy as np
from benchmarks.workloads import WORKLOADS
from compare import best_times, duration


def multiply_adds_a_second(dtype):
    A = np.ones((3000, 3000), dtype)
    return 3000**3 / best_times(lambda: A @ A)[0].seconds


def bytes_a_second():
    a = np.ones(50_000_000)
    return a.nbytes / best_times(lambda: a @ a)[0].seconds


if __name__ == "__main__":
    single, double, memory = (
        multiply_adds_a_second("f4"),
        multiply_adds_a_second("f8"),
        bytes_a_second(),
    )
    limits = {
        "ReliefF, 10,000 x 200": ("n²p / 2 terms, in 16 bits", 1e10 / (2 * single)),
        "MultiSURF, 10,000 x 200": ("0.81 n²p terms, in float32", 1.62e10 / single),
        "mean Euclidean pair distance, 20,000 x 50": ("n²p / 2 terms, in float32", 1e10 / single),
        "scatter matrices, 500,000 x 100": (
            "np² / 2 terms, and one read",
            2.525e9 / double + 4e8 / memory,
        ),
        "LASSO path, 100,000 x 300": (
            "np terms for each of the 51 columns that enter, and one read",
            1.53e9 / double + 2.4e8 / memory,
        ),
    }
    print(
        f"BLAS reached {2e-9 * single:.0f} GFLOP/s in float32 and {2e-9 * double:.0f} in float64,"
    )
    print(f"and read {memory / 1e9:.0f} GB/s.")
    print(
        "\n| Work | Counted | Limit | Our time | Share of the limit's speed |\n" + "|---" * 5 + "|"
    )
    for name, (counted, limit) in limits.items():
        data = WORKLOADS[name].data()
        seconds = best_times(lambda: WORKLOADS[name].ours(*data))[0].seconds
        cells = [name, counted, duration(limit), duration(seconds), f"{limit / seconds:.0%}"]
        print("|", " | ".join(cells), "|")
