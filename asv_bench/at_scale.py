"""Time and peak heap of large jobs, at a tenth of their rows and at all of them, as Markdown.

The file jobs read a 4 GB float32 file under a 600 MB limit on the data segment, beyond what the
imports and the JIT hold. It needs Linux, and room for the file in the temporary folder.
"""

import resource
import sys
import tempfile
import time
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.datasets import make_swiss_roll

import fastfs as ff

HEAP = 600e6
FROM_A_FILE = {
    "ClassStats": lambda X, y: ff.ClassStats().fit(X, y),
    "fisher_score": ff.fisher_score,
    "information_gain": ff.information_gain,
    "forward Bhattacharyya": lambda X, y: ff.SubsetSelector(5, criterion="bhattacharyya").fit(X, y),
    "PCA, and transform": lambda X, y: ff.PCA(10).fit_transform(X),
    "LDA": lambda X, y: ff.LDA().fit(X, y),
    "KarhunenLoeve": lambda X, y: ff.KarhunenLoeve(10, matrix="within").fit(X, y),
    "ClusteringTransform": lambda X, y: ff.ClusteringTransform(10, rotate=True).fit(X, y),
    "Ridge": lambda X, y: ff.Ridge().fit(X, y),
    "Lasso": lambda X, y: ff.Lasso(0.01).fit(X, y),
    "ReliefF, 200 targets": lambda X, y: ff.ReliefF(n_targets=200).fit(X, y),
    "SOM, 1 epoch": lambda X, y: ff.SOM(n_epochs=1).fit(X),
    "GTM, 1 step": lambda X, y: ff.GTM((10, 10), max_iter=1).fit(X),
    "KernelPCA transform": lambda X, y: ff.KernelPCA(2, kernel="rbf").fit(X[:200]).transform(X),
}
FROM_TEXT = {
    "fisher_score": ff.fisher_score,
    "information_gain": ff.information_gain,
    "MRMR": lambda X, y: ff.MRMR(10).fit(X, y),
    "forward Fisher": lambda X, y: ff.SubsetSelector(10).fit(X, y),
    "LassoSelector": lambda X, y: ff.LassoSelector(10).fit(X, y),
    "PCA": lambda X, y: ff.PCA(5).fit(X),
    "ReliefF, 200 targets": lambda X, y: ff.ReliefF(n_targets=200).fit(X, y),
}
IN_MEMORY = {
    "ReliefF, 200,000 x 50": (200_000, 50, lambda X, y: ff.ReliefF().fit(X, y)),
    "Isomap, swiss roll of 500,000": (500_000, 3, lambda X, y: ff.Isomap().fit(X)),
    "SOM, 1,000,000 x 3": (1_000_000, 3, lambda X, y: ff.SOM().fit(X)),
    "GTM, 5 steps, 1,000,000 x 3": (1_000_000, 3, lambda X, y: ff.GTM(max_iter=5).fit(X)),
    "PrincipalCurve, 1,000,000 x 3": (1_000_000, 3, lambda X, y: ff.PrincipalCurve().fit(X)),
}


def measure(name, job, X, y, capped=False):
    job(X[:3000], y[:3000])  # compiles
    if capped:
        held = int(Path("/proc/self/status").read_text().split("VmData:")[1].split()[0]) * 1024
        resource.setrlimit(resource.RLIMIT_DATA, (int(held + HEAP), resource.RLIM_INFINITY))
    cells = []
    for n in (len(y) // 10, len(y)):
        part = X[:n], y[:n]
        tracemalloc.start()
        began = time.perf_counter()
        job(*part)
        cells += [
            f"{float(f'{time.perf_counter() - began:.2g}'):g} s",
            f"{tracemalloc.get_traced_memory()[1] / 1e6:,.0f} MB",
        ]
        tracemalloc.stop()
    resource.setrlimit(resource.RLIMIT_DATA, (resource.RLIM_INFINITY,) * 2)
    print("|", " | ".join([name, *cells]), "|", flush=True)


def header(title):
    print(f"\n| {title} | Time, n / 10 | Heap, n / 10 | Time, n | Heap, n |\n" + "|---" * 5 + "|")


def from_a_file(rng):
    n, p = 2_000_000, 500
    y = rng.integers(0, 2, n)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "X"
        with path.open("wb") as file:
            for labels in np.split(y, 100):
                block = rng.random((len(labels), p), np.float32)
                block[:, :5] += 0.3 * labels[:, None]
                block.tofile(file)
        header("4 GB file, 2,000,000 x 500")
        for name, job in FROM_A_FILE.items():
            measure(name, job, np.memmap(path, np.float32, "r", shape=(n, p)), y, capped=True)


def from_text(rng):
    n, p, length = 100_000, 1_000_000, 124
    words = (p ** rng.random(n * length)).astype(np.int32) - 1  # Zipf's law
    X = sparse.csr_array((np.ones(len(words)), words, np.arange(0, len(words) + 1, length)), (n, p))
    X.sum_duplicates()
    header(f"Sparse, 100,000 x 1,000,000, {X.nnz / 1e6:.0f} million non-zeros")
    for name, job in FROM_TEXT.items():
        measure(name, job, X, (X[:, 20:40].sum(axis=1) + rng.normal(size=n) > 5).astype(int))


def in_memory(rng):
    header("In memory")
    for name, (n, p, job) in IN_MEMORY.items():
        X = make_swiss_roll(n, random_state=0)[0] if p == 3 else rng.normal(size=(n, p))
        measure(name, job, X, X[:, 0] > 0)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in (from_a_file, from_text, in_memory):
        if not sys.argv[1:] or part.__name__ in sys.argv:
            part(np.random.default_rng(0))
