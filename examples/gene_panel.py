"""Choosing genes before cross-validating flatters a panel. Here the labels are pure noise."""

import numpy as np
from sklearn.model_selection import cross_val_score

from fastfs import LDA, MRMR, dimension_curve

X, y = np.random.default_rng(0).normal(size=(80, 5000)), np.arange(80) % 2

panel = MRMR(20).fit_transform(X, y)
print(f"Chosen on all rows, then validated: {cross_val_score(LDA(), panel, y).mean():.2f}")
curve = dimension_curve(MRMR(), X, y, sizes=[2, 5, 10, 20], estimator=LDA())
print(f"Chosen inside each fold: {curve.nested_score:.2f}")
