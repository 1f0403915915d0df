"""Input as users bring it, over every estimator."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.naive_bayes import GaussianNB
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency

import fastfs
from tests.estimators import assert_close, is_selector, make, over, result, table, tags

NAMES = ["größe", "色泽", "a b", "$x$", "<b>", "имя"]

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def scores_columns_alone(cls):
    return cls.__name__ != "PairSelector"  # which by design ignores what one column tells


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


FORMS = {
    "float32": lambda X: X.astype(np.float32),
    "float16": lambda X: X.astype(np.float16),
    "longdouble": lambda X: X.astype(np.longdouble),
    "int8": lambda X: X.astype(np.int8),
    "uint64": lambda X: X.astype(np.uint64),
    "big-endian": lambda X: X.astype(">f8"),
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(np.repeat(X[::-1], 2, 0), 2, 1)[::-2, ::2],
    "read-only": read_only,
    "list": lambda X: X.tolist(),
    "object": lambda X: X.astype(object),
    "pandas": lambda X: pd.DataFrame(X, columns=NAMES, index=np.arange(len(X))[::-1]),
    "nullable": lambda X: pd.DataFrame(X, columns=NAMES).astype("Int64"),
    "arrow": lambda X: pd.DataFrame(X, columns=NAMES).astype("double[pyarrow]"),
    "sparse frame": lambda X: pd.DataFrame(X, columns=NAMES).astype(pd.SparseDtype(float, 0)),
    "object frame": lambda X: pd.DataFrame(X, columns=NAMES).astype(object),
    "polars": lambda X: pl.DataFrame(X, schema=NAMES),
}


def mixed_table():
    X, y = table()
    frame = pd.DataFrame(X, columns=NAMES)
    rng = np.random.default_rng(1)
    frame["colour"] = np.where(y, rng.choice(["red", "pink"], len(y)), "blue")
    frame.loc[:3, "colour"] = "red"
    frame["kind"] = pd.Categorical(rng.choice([3, 10, 20, 77], len(y)))
    frame["flag"] = rng.random(len(y)) < 0.5
    frame["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 99, len(y)), "D")
    frame["wait"] = pd.to_timedelta(rng.integers(0, 99, len(y)), "s")
    frame["id"] = [f"row {i}" for i in rng.permutation(len(y))]
    return frame.drop(columns=NAMES[1]), y


@over()
def test_every_form_gives_the_same_result_and_is_left_alone(cls, tmp_path):
    X, y = table()
    expected = result(make(cls), X, y)
    np.save(tmp_path / "X.npy", X)
    forms = {**FORMS, "mapped": lambda X: np.load(tmp_path / "X.npy", mmap_mode="r")}
    for name, form in forms.items():
        given = form(X.copy())
        found = result(make(cls), given, y)
        np.testing.assert_allclose(found, expected, atol=2e-5 * abs(expected).max(), err_msg=name)
        np.testing.assert_array_equal(np.asarray(given, dtype=float), X, err_msg=name)


SQUARE_USES = {
    "wrapper": lambda X, y: fastfs.SubsetSelector(2, criterion=GaussianNB()).fit(X, y).support_,
    "inverse": lambda X, y: fastfs.PCA().fit(np.eye(len(y))).inverse_transform(X),
    "distances": lambda X, y: fastfs.ClassicalMDS(1, metric="precomputed").fit_transform(X),
    "kernel": lambda X, y: fastfs.KernelPCA(1, kernel="precomputed").fit_transform(X),
    "start": lambda X, y: fastfs.PrincipalCurve(init=X[:5]).fit_transform(np.asarray(X)),
}


@pytest.mark.parametrize("use", SQUARE_USES)
def test_a_sparse_frame_serves_where_a_sparse_matrix_does_not(use):
    X, y = abs(np.subtract.outer(*[np.arange(20.0) ** 1.5] * 2)), np.arange(20) // 10
    frame = pd.DataFrame(X).astype(pd.SparseDtype(float, 0))
    np.testing.assert_allclose(SQUARE_USES[use](frame, y), SQUARE_USES[use](X, y), atol=1e-7)


@over(lambda cls: hasattr(cls, "transform"))
def test_float32_stays_float32(cls):
    X, y = table()
    assert make(cls).fit_transform(X.astype(np.float32), y).dtype == np.float32


@over(lambda cls: tags(cls).target_tags.required and not is_regressor(make(cls)))
def test_every_form_of_labels(cls):
    X, y = table()
    expected, words = result(make(cls), X, y), np.array(["no", "yes"])[y]
    forms = [y > 0, 2.0 * y - 1, words, list(words), pd.Series(words), pl.Series(words)]
    for labels in [*forms, pd.Series(words, dtype="category"), pd.DataFrame({"y": y})]:
        assert_close(result(make(cls), X, labels), expected)


@over(is_selector)
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_selectors_take_mixed_frames_and_return_the_original_columns(cls, library):
    frame, y = mixed_table()
    if library == "polars":
        frame = pl.from_pandas(frame.assign(kind=frame["kind"].astype(str).astype("category")))
    selector = make(cls).fit(frame, y)
    names = selector.get_feature_names_out().tolist()
    assert "colour" in names or not scores_columns_alone(cls)
    assert "id" not in names
    assert selector.transform(frame).equals(frame[names])
    nominal = set(selector.feature_names_in_[selector.discrete_features_])
    assert nominal == {"colour", "kind", "flag", "id"}
    summary = selector.summary()
    assert set(summary["feature"][: len(names)]) == set(names)
    assert "<b>" not in summary._repr_html_()
    assert len(pd.DataFrame(summary)) == frame.shape[1]


@over(lambda cls: not is_selector(cls))
def test_other_estimators_refuse_text_by_name(cls):
    with pytest.raises(ValueError, match="colour"):
        make(cls).fit(*mixed_table())


@over(lambda cls: is_selector(cls) and scores_columns_alone(cls))
def test_a_selected_row_counter_is_named(cls):
    X, y = table()
    order = np.argsort(y, kind="stable")
    frame = pd.DataFrame(X[order], columns=NAMES).assign(number=np.arange(1, len(y) + 1))
    with pytest.warns(UserWarning, match="'number', which counts the rows"):
        make(cls, n_features_to_select=3).fit(frame.drop(columns=NAMES[1]), y[order])


@over()
@pytest.mark.parametrize("bad", ["1,5", "n/a"])
def test_a_spoiled_number_is_named(cls, bad):
    X, y = table()
    frame = pd.DataFrame(X, columns=NAMES).astype({"a b": str})
    frame.loc[7, "a b"] = bad
    with pytest.raises(ValueError, match=f"'a b'.*'{bad}'"):
        make(cls).fit(frame, y)


@over()
def test_missing_values_are_native_or_named(cls):
    X, y = table()
    X[[3, 9], 2] = np.nan
    frame = pd.DataFrame(X, columns=NAMES)
    forms = [
        frame,
        frame.astype("Int64"),
        pl.from_pandas(frame),
        frame.astype(object).replace({np.nan: None}),
    ]
    for given in forms:
        if tags(cls).input_tags.allow_nan:
            assert_close(result(make(cls), given, y), result(make(cls), X, y))
        else:
            with pytest.raises(ValueError, match=r"missing.*'a b'"):
                make(cls).fit(given, y)


@over()
@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_sparse_equals_dense_or_is_refused(cls, form):
    X, y = table()
    X[X < 48] = 0
    if tags(cls).input_tags.sparse:
        given = form(X)
        assert_close(result(make(cls), given, y), result(make(cls), X, y), 1e-5)
        np.testing.assert_array_equal(given.toarray(), X)
    else:
        with pytest.raises(TypeError, match="sparse"):
            make(cls).fit(form(X), y)


@over(lambda cls: tags(cls).input_tags.sparse)
@pytest.mark.parametrize("p", [6, 150])
def test_sparse_equals_dense_beside_a_column_of_timestamps(cls, p):
    X, y = table(p=p)
    X[X < 52] = 0
    X[:, 0] = table(seed=1)[0][:, 0] + 1.7e9
    # At its default tol, the solver's two routes stop 1e-4 apart with or without the offset.
    model = make(cls, tol=1e-10) if cls.__name__ == "LogisticLasso" else make(cls)
    assert_close(result(model, sparse.csr_array(X), y), result(model, X, y), 1e-5)


@over()
def test_column_names_are_checked_as_scikit_learn_does(cls):
    check_dataframe_column_names_consistency(cls.__name__, make(cls))


@over()
def test_bad_input_is_named(cls):
    X, y = table()
    infinite = pd.DataFrame(X.copy(), columns=NAMES)
    infinite.iloc[5, 2] = -np.inf
    cases = [(infinite, y, "infinity.*'a b'"), (X[:0], y[:0], "0 sample"), (X[:, 0], y, "2D")]
    if tags(cls).target_tags.required:
        cases += [(X, np.where(np.arange(len(y)) == 2, np.nan, y), "y has a missing")]
        cases += [(X, y[:-1], "inconsistent numbers"), (X, None, "y is None")]
        if not is_regressor(make(cls)) and cls.__name__ != "ClassStats":
            cases += [(X, 0 * y, "one class"), (X, ["a", None] + ["b"] * 88, "y has a missing")]
    for X_bad, y_bad, cause in cases:
        estimator = make(cls)
        with pytest.raises(ValueError, match=cause):
            estimator.fit(X_bad, y_bad)
        if hasattr(estimator, "transform"):
            with pytest.raises(NotFittedError):
                estimator.transform(X)


@over()
def test_every_parameter_is_checked(cls):
    for name in make(cls).get_params(deep=False):
        with pytest.raises((ValueError, TypeError), match=name):
            make(cls, **{name: object()}).fit(*table())


@over()
def test_degenerate_tables_give_finite_results(cls):
    X, y = table()
    wide, few = table(24, 200)
    cases = [
        (np.column_stack([X, np.full(len(X), 0.1), X[:, 1], X[:, 0] + X[:, 2]]), y),
        (np.repeat(X, 3, axis=0), np.repeat(y, 3)),
        (wide, few),
        (X * 1e-8, y),
        (X + 1e9, y),
    ]
    if cls.__name__ != "Relief":  # which takes two classes only
        cases.append((X, np.append(y[:-1], 2)))
    for X_odd, y_odd in cases:
        assert np.isfinite(result(make(cls), X_odd, y_odd)).all()


@over(is_selector)
def test_selection_ignores_offsets_units_and_constants(cls):
    X, y = table()
    expected = make(cls).fit(X, y).get_support(indices=True)
    for changed in (X + 1e9, X * 1e-8, np.column_stack([X, np.ones(len(X))])):
        np.testing.assert_array_equal(make(cls).fit(changed, y).get_support(indices=True), expected)


@over()
def test_fitted_state_pickles_as_plain_data(cls):
    X, y = table()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        estimator = make(cls).fit(X, y)
    stored = pickle.dumps(estimator)
    assert b"numba" not in stored
    assert b"_kernels" not in stored
    assert vars(pickle.loads(stored)).keys() == vars(estimator).keys()
