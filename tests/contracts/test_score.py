"""Scoring takes every y that ``fit`` takes."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, r2_score

from fastfs import (
    LDA,
    PCA,
    Lasso,
    LassoCV,
    LogisticLasso,
    Ridge,
    RidgeCV,
    SubsetSelector,
    dimension_curve,
)

RNG = np.random.default_rng(0)
X, WEIGHTS = RNG.normal(size=(90, 4)), RNG.random(90)
AMOUNTS = np.rint(100 * (X[:, 0] + RNG.normal(size=90))).astype(int)
CODES = np.digitize(AMOUNTS, [-50, 50])
TEXT = np.array(["a", "b", "c"])[CODES]
LABELS = {
    "wide integers": pl.Series(CODES).cast(pl.Int128),
    "objects": CODES.astype(object),
    "string views": pd.Series(
        pd.arrays.ArrowExtensionArray(pa.array(TEXT.tolist(), pa.string_view()))
    ),
    "NumPy strings": TEXT.astype("T"),
    "bytes": TEXT.astype("S"),
    "dates": np.datetime64("2020-01-01") + CODES,
    "fractions as categories": pd.Series(CODES + 0.5).astype("category"),
    "intervals": pd.cut(pd.Series(CODES), 3),
}


@pytest.mark.parametrize("model", [LDA, LogisticLasso])
@pytest.mark.parametrize("form", LABELS)
def test_accuracy(model, form):
    predicted, y = model().fit(X, CODES).predict(X), LABELS[form]
    fitted = model().fit(X, y)
    assert fitted.score(X, y) == accuracy_score(CODES, predicted)
    assert fitted.score(X, fitted.predict(X)) == 1
    assert fitted.score(X, y, WEIGHTS) == pytest.approx(
        accuracy_score(CODES, predicted, sample_weight=WEIGHTS)
    )


@pytest.mark.parametrize("form", LABELS)
def test_scoring_by_another_estimator(form):
    def run(y):
        selector = SubsetSelector(2, criterion=LogisticRegression()).fit(X, y)
        curve = dimension_curve(PCA(), X, y, sizes=[1, 3], estimator=LogisticRegression())
        return selector.score_, curve.mean_scores.tolist()

    assert run(LABELS[form]) == run(CODES)


def test_accuracy_on_other_labels():
    model = LDA().fit(X, TEXT)
    assert model.score(X, ["b"] * 90) == np.mean(model.predict(X) == "b")
    assert model.score(X, ["unseen"] * 90) == 0
    with pytest.raises(ValueError, match="such as 0, but the fit had 'a'"):
        model.score(X, CODES)


@pytest.mark.parametrize("y", [AMOUNTS, AMOUNTS.astype(str), pl.Series(AMOUNTS).cast(pl.Int128)])
def test_r2(y):
    model = Ridge().fit(X, y)
    assert model.score(X, y, WEIGHTS) == r2_score(AMOUNTS, model.predict(X), sample_weight=WEIGHTS)


@pytest.mark.parametrize("model", [Lasso, LassoCV, Ridge, RidgeCV])
def test_y_past_the_range_of_float32_results(model):
    with pytest.raises(ValueError, match="too large for float32"):
        model().fit(X.astype(np.float32), 1e60 * AMOUNTS)
