"""Choosing genes before cross-validating flatters a panel. Here the labels are pure noise."""

import numpy as np
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import cross_val_score

from fastfs import LDA, dimension_curve, fisher_score

X, y = np.random.default_rng(0).normal(size=(80, 5000)), np.arange(80) % 2

panel = SelectKBest(fisher_score, k=20).fit_transform(X, y)
print(f"Chosen on all rows, then validated: {cross_val_score(LDA(), panel, y).mean():.2f}")
curve = dimension_curve(SelectKBest(fisher_score), X, y, sizes=[2, 5, 10, 20], estimator=LDA())
print(f"Chosen inside each fold: {curve.nested_score:.2f}")
