import matplotlib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_wine

import fastfs
from fastfs import plot

matplotlib.use("agg")

X, LABELS = load_wine(return_X_y=True, as_frame=True)
X = ((X - X.mean()) / X.std()).rename(
    columns={"proline": "$\\oops{ in $", "flavanoids": "_a very long name " * 5}
)
Y = np.array(["$a^$", "_b", "c"])[LABELS]

PICTURES = {
    "scores": lambda: [fastfs.ReliefF(5).fit(X, Y)],
    "stability": lambda: [fastfs.StabilitySelector(n_subsamples=8, random_state=0).fit(X, Y)],
    "search_history": lambda: [fastfs.SubsetSelector().fit(X, Y)],
    "dimension_curve": lambda: [fastfs.dimension_curve(fastfs.MRMR(), X, Y, cv=3)],
    "lasso_path": lambda: [fastfs.lasso_path(X, LABELS), X.columns],
    "cv_curve": lambda: [fastfs.LassoCV().fit(X, LABELS)],
    "explained_variance": lambda: [fastfs.PCA().fit(X)],
    "class_densities": lambda: [X, Y, "$\\oops{ in $"],
    "embedding": lambda: [fastfs.LDA().fit_transform(X, Y), Y],
    "som_u_matrix": lambda: [fastfs.SOM((7, 9), topology="hexagonal").fit(X)],
    "som_hits": lambda: [fastfs.SOM((7, 9)).fit(X)],
    "gtm_map": lambda: [fastfs.GTM((12, 12), basis_shape=(3, 3)).fit(X), X, Y],
    "principal_curve": lambda: [fastfs.PrincipalCurve().fit(X), X],
}


@pytest.fixture
def ax():
    return matplotlib.figure.Figure(layout="constrained").subplots()


@pytest.mark.parametrize("name", plot.__all__)
def test_every_picture_draws_on_the_given_axes(name, ax, tmp_path):
    assert getattr(plot, name)(*PICTURES[name](), ax=ax) is ax
    assert ax.has_data()
    ax.figure.savefig(tmp_path / "picture.png")  # a name read as a formula would fail here


def test_many_columns_show_the_best_few(ax, rng):
    wide = pd.DataFrame(rng.normal(size=(40, 10_000))).add_prefix("gene ")
    plot.scores(fastfs.ReliefF().fit(wide, wide["gene 77"] > 0), ax=ax)
    assert [len(ax.patches), ax.get_yticklabels()[0].get_text()] == [25, "gene 77"]


def test_the_overlap_is_the_bayes_error(ax, rng):
    y = np.arange(40_000) % 2
    assert float(
        plot.class_densities(rng.normal(2 * y), y, ax=ax).get_title()[8:-1]
    ) == pytest.approx(15.9, abs=0.7)


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_array])
def test_densities_of_a_sparse_column_equal_those_of_a_dense_one(form, rng):
    X, y = rng.normal(size=(100, 6)), np.arange(100) % 2
    found, expected = (plot.class_densities(A, y, 2).lines[0].get_xydata() for A in (form(X), X))
    assert np.allclose(found, expected)


@pytest.mark.parametrize(
    "spoil", [np.exp, lambda x: np.append(9999, x[1:]), lambda x: (x > 1) * np.exp(x + 4)]
)
def test_the_overlap_survives_skew_an_outlier_and_zeros(spoil, ax, rng):
    y = np.arange(40_000) % 2
    title = plot.class_densities(spoil(rng.normal(2 * y)), y, ax=ax).get_title()
    assert float(title[8:12]) == pytest.approx(15.9, abs=0.7)


def test_a_rare_class_lies_on_top(ax, rng):
    rare, common = plot.embedding(rng.normal(size=(100, 2)), np.arange(100) > 4, ax=ax).collections
    assert rare.zorder > common.zorder


def test_long_names_stay_distinct(ax):
    names = [f"customer_survey_question_{j}_of_the_final_score_normalised" for j in range(13)]
    plot.scores(fastfs.ReliefF().fit(X.set_axis(names, axis=1), LABELS), ax=ax)
    assert len({label.get_text() for label in ax.get_yticklabels()}) == 13
