"""Six maps of handwritten digits. Give a file name to save the picture."""

import sys

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits

import fastfs

X, y = load_digits(n_class=6, return_X_y=True)
methods = [
    fastfs.PCA(2),
    fastfs.LDA(2),
    fastfs.MDS(),
    fastfs.Isomap(),
    fastfs.LaplacianEigenmaps(n_neighbors=30),
    fastfs.GTM(),
]

figure, axes = plt.subplots(2, 3, figsize=(11, 6), layout="constrained")
for method, ax in zip(methods, axes.flat, strict=True):
    Z = method.fit_transform(X, y)
    trust = fastfs.embedding_quality(X, Z).trustworthiness
    title = f"{type(method).__name__}: trustworthiness {trust:.2f}"
    fastfs.plot.embedding(Z, y, ax=ax).set(xticks=[], yticks=[], xlabel="", ylabel="")
    ax.set_title(title, fontsize=10)
    print(title)
if sys.argv[1:]:
    figure.savefig(sys.argv[1], dpi=80)
