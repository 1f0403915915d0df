"""How long each family's first call takes in a new process, with Numba's cache empty and warm."""

import os
import subprocess
import sys
import tempfile

CALLS = {
    "ReliefF": "ReliefF(5).fit(X, y)",
    "MultiSURF": "MultiSURF(5).fit(X, y)",
    "forward search": "SubsetSelector(5).fit(X, y)",
    "k-NN wrapper": "LasVegasWrapper(random_state=0).fit(X, y)",
    "mRMR": "MRMR(5).fit(X, y)",
    "LASSO": "LassoSelector(5).fit(X, y)",
    "PCA": "PCA(2).fit_transform(X)",
    "LDA": "LDA().fit_transform(X, y)",
    "kernel PCA": "KernelPCA(2, kernel='rbf').fit(X)",
    "MDS": "MDS().fit(X)",
    "Isomap": "Isomap().fit(X)",
    "LLE": "LLE().fit(X)",
    "SOM": "SOM().fit(X)",
    "GTM": "GTM().fit(X)",
    "principal curve": "PrincipalCurve().fit(X)",
}
PROGRAM = """
import time, numpy as np
from fastfs import *
X = np.random.default_rng(0).random((600, 20))
y = X[:, :5].sum(axis=1) > 2.5
began = time.perf_counter()
{}
print(time.perf_counter() - began)
"""


def seconds(call, cache):
    command = [sys.executable, "-W", "ignore", "-c", PROGRAM.format(call)]
    return float(subprocess.check_output(command, env=os.environ | {"NUMBA_CACHE_DIR": cache}))


if __name__ == "__main__":
    print("| Family | Cache empty | Cache warm |\n|---|---|---|")
    for family, call in CALLS.items():
        with tempfile.TemporaryDirectory() as cache:
            print(f"| {family} | {seconds(call, cache):.1f} s | {seconds(call, cache):.2f} s |")
