import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from fastfs._core.arrays import compact, stable_order
from fastfs._core.cells import read_cells
from fastfs._core.frames import series_cells
from fastfs._core.table import read_table
from fastfs._core.target import read_target, read_weights
from fastfs._core.threads import Workers
from fastfs._engines.columns import profile_columns

NAN = np.nan


@pytest.mark.parametrize(
    ("cells", "values", "nominal"),
    [
        ([1, "2.5", None, Decimal(4)], [1, 2.5, NAN, 4], False),
        ([" 1e3", "2 ", "", pd.NA], [1000, 2, NAN, NAN], False),
        (["b", "a ", " ", "a"], [1, 0, NAN, 0], True),
        (["01234", "20095", "01234", "99999"], [0, 1, 0, 2], True),
        ([True, None, False, True], [1, NAN, 0, 1], True),
        (
            [datetime.date(1970, 1, 2), pd.NaT, datetime.date(1970, 1, 1), None],
            [86400, NAN, 0, NAN],
            False,
        ),
    ],
)
def test_object_columns(cells, values, nominal):
    table = read_table(pd.DataFrame({"a": pd.Series(cells, dtype=object)}))
    np.testing.assert_array_equal(table.values[:, 0], values)
    assert table.nominal[0] == nominal


@pytest.mark.parametrize(
    "cells", [["1,5", "2,25", "3,0"], ["$3", "$4", "$5"], ["?", "?", "?", "1", "2"]]
)
def test_spelled_numbers_are_refused_unless_declared(cells):
    frame = pl.DataFrame({"price": cells})
    with pytest.raises(ValueError, match="'price'"):
        read_table(frame)
    assert read_table(frame, ["price"]).nominal[0]


def test_nulls_in_every_kind_of_column():
    frame = pl.DataFrame(
        {
            "flag": [True, None],
            "count": [1, None],
            "text": ["a", None],
            "day": [datetime.date(2020, 1, 1), None],
            "kind": pl.Series(["a", None], dtype=pl.Categorical),
            "stamp": [datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC), None],
            "time": [datetime.time(3), None],
            "money": [Decimal("1.5"), None],
        }
    )
    for given in (frame, frame.to_pandas(), frame.to_pandas(use_pyarrow_extension_array=True)):
        table = read_table(given)
        np.testing.assert_array_equal(np.isnan(table.values), [[False] * 8, [True] * 8])
        assert table.nominal.tolist() == [True, False, True, False, True, False, False, False]


TEXT_FORMS = {
    "str": lambda cells: pd.Series(cells, dtype="str"),
    "string": lambda cells: pd.Series(cells, dtype="string[python]"),
    "arrow string": lambda cells: pd.Series(cells, dtype=pd.ArrowDtype(pa.string())),
    "category": lambda cells: pd.Series(cells, dtype="category").cat.add_categories("unused"),
    "polars": pl.Series,
    "polars category": lambda cells: pl.Series(cells, dtype=pl.Categorical),
    "enum": lambda cells: pl.Series(cells, dtype=pl.Enum(["z", "c", " a", "b", "a", ""])),
    "pyarrow": lambda cells: pa.chunked_array([cells[:7], cells[7:]]),
    "view": lambda cells: pa.chunked_array([cells], pa.string_view()),
    "dictionary": lambda cells: pa.chunked_array([cells]).dictionary_encode(),
}


@pytest.mark.parametrize("n", [40, 5000])
@pytest.mark.parametrize("form", TEXT_FORMS)
def test_text_is_read_alike_however_it_is_stored(form, n, rng):
    picks = rng.permutation(n) % 6
    column = TEXT_FORMS[form](np.array(["c", "a", "b", " a", "", None])[picks].tolist())
    frame = column.to_frame("x") if hasattr(column, "to_frame") else pa.table({"x": column})
    table = read_table(frame)
    np.testing.assert_array_equal(table.values[:, 0], np.array([2, 0, 1, 0, NAN, NAN])[picks])
    assert table.text[0]
    blank = TEXT_FORMS[form](["a", *[None] * n])[1:]
    assert np.isnan(read_cells(series_cells(blank), "x").values).all()
    with pytest.raises(ValueError, match=f"missing value .* position {np.argmax(picks > 3)}\\."):
        read_target(column, n)
    labels = np.array(["c", "a", "b"])[picks % 3].tolist()
    target = read_target(TEXT_FORMS[form](labels), n)
    assert (target.classes.tolist(), target.labels.tolist()) == (["a", "b", "c"], labels)


@pytest.mark.parametrize("library", ["numpy", "nullable", "arrow", "polars", "sparse"])
def test_flags_among_numbers(library):
    frame = pd.DataFrame({"x": [0.1, 0, 3], "flag": [True, False, True], "count": [0, 7, 2**40]})
    given = {
        "numpy": frame,
        "nullable": frame.convert_dtypes(),
        "arrow": frame.convert_dtypes(dtype_backend="pyarrow"),
        "polars": pl.from_pandas(frame),
        "sparse": frame.astype(
            {name: pd.SparseDtype(t, t.type(0)) for name, t in frame.dtypes.items()}
        ),
    }[library]
    table = read_table(given)
    assert table.is_sparse == (library == "sparse")
    values = table.values.toarray() if table.is_sparse else table.values
    np.testing.assert_array_equal(values, frame.astype(float))
    assert table.nominal.tolist() == [False, True, False]


@pytest.mark.parametrize(
    "dtype", ["Int8", "Float32", "boolean", "bool[pyarrow]", "int64[pyarrow]", "Sparse[float]"]
)
def test_nulls_in_frames_of_numbers(dtype):
    frame = pd.DataFrame({"a": pd.Series([1, NAN, 0]).astype(dtype), "b": [1, 2, 3]})
    for given in (frame, frame[["a"]], frame.assign(c=["x", "y", "z"])):
        np.testing.assert_array_equal(read_table(given).values[:, 0], [1, NAN, 0])


@pytest.mark.parametrize("odd", [3, 0.5, NAN, -4, 1e300, np.inf, -(2**62)])
def test_compact(odd):
    values = np.array([1, 7, odd, 1, 2])
    np.testing.assert_array_equal(compact(values), np.unique(values, return_inverse=True)[1])


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("n", [3, 64, 131])
def test_arrays_of_objects(order, n):
    X = np.array([[0.5, True, 2**70, np.float32(2), True, 3.0, np.True_]] * n, object, order=order)
    X[-1] = None, NAN, np.int8(-3), NAN, 2, "4.5", False
    X.flags.writeable = False
    table = read_table(X)
    np.testing.assert_array_equal(table.values[:-1], [[0.5, 1, 2.0**70, 2, 1, 3, 1]] * (n - 1))
    np.testing.assert_array_equal(table.values[-1], [NAN, NAN, -3, NAN, 2, 4.5, 0])
    assert table.nominal.nonzero()[0].tolist() == [1, 6]


def test_numbers_are_not_copied():
    X = np.asfortranarray(np.ones((5, 3), np.int8))
    assert read_table(X).values is X
    assert np.shares_memory(read_table(pd.DataFrame(X, copy=False)).values, X)


def test_masked_cells_are_missing():
    assert np.isnan(read_table(np.ma.masked_equal([[1, -999]], -999)).values[0, 1])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_nominal_columns(form):
    columns = {
        "genotype": [0, 1, 2, 1, 0], "tenths": [0.1, 0.2, 0.3, 0.1, NAN], "signs": [-1, 0, 1, 0, 0],
        "flag": [5, 9, 5, 9, 5], "uneven": [0, 1, 3, 1, 0], "rating": [1, 2, 3, 4, 1],
    }  # fmt: skip
    X = form(np.array(list(columns.values())).T)

    def nominal(declared):
        return np.flatnonzero(profile_columns(read_table(X, declared), Workers()).nominal).tolist()

    assert nominal("auto") == [0, 1, 2, 3]
    assert nominal([-1]) == nominal([False] * 5 + [True]) == [5]
    assert (nominal(True), nominal(False)) == (list(range(6)), [])
    for wrong in ([True, False], [6], ["rating"]):
        with pytest.raises(ValueError, match="discrete_features"):
            nominal(wrong)


@pytest.mark.parametrize(
    ("y", "task"),
    [
        (["a", "b"], "classification"),
        ([True, False], "classification"),
        (pd.Series([0.5, 1.5], dtype="category"), "classification"),
        ([10.0, 30.0, 10.0], "classification"),
        (np.repeat(np.arange(1, 41), 2), "classification"),
        (np.repeat(np.arange(18, 60), 2), "regression"),
        (np.append(np.arange(30), 0), "regression"),
        ([1, 2, 3], "regression"),
        ([0.5, 0.5, 1.5], "regression"),
    ],
)
def test_task(y, task):
    assert read_target(y, len(y)).task == task


def test_a_quantity_read_as_text_is_refused():
    with pytest.raises(ValueError, match="y is text"):
        read_target([f"{i},5" for i in range(50)], 50)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_iso_dates_in_text_are_times(frame):
    cells = ["1970-01-02", None, "1970-01-01 00:01:00", "1970-01-01T02:00+01:00"]
    table = read_table(frame({"day": cells}))
    np.testing.assert_array_equal(table.values[:, 0], [86400, NAN, 60, 3600])
    assert read_table(frame({"day": cells}), ["day"]).values[0, 0] == 2


@pytest.mark.parametrize(
    "cells", [["01/02/2024", "1.3.2024"], ["soon", "2024-01-02", "2024-01-03"]]
)
def test_other_dates_in_text_are_named(cells):
    with pytest.raises(ValueError, match=f"'day' is dates, but '{cells[0]}'"):
        read_table(pd.DataFrame({"day": cells}))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("place", [(0, 0), (150, 40), (300, 76)])
def test_one_bad_cell_in_a_large_table_is_found_and_huge_ones_pass(place, order):
    X = np.full((301, 77), 1e30, np.float32, order)
    read_table(X).require_finite()
    X[place] = np.nan
    with pytest.raises(ValueError, match=f"column {place[1]}"):
        read_table(X).require_finite()


@pytest.mark.parametrize("n", [3, 5000])
def test_stable_order(n, rng):
    ties = rng.choice([-np.inf, -1.5, -0.0, 0.0, 1.5, np.inf], n)
    close = rng.choice([-1, 1], n) * (1 + rng.integers(0, 50, n) * 2.0**-52)
    for keys in rng.normal(size=n), ties, close, np.float32(ties), rng.integers(-9, 9, n) + 2**60:
        assert (stable_order(keys) == keys.argsort(kind="stable")).all()


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int64, np.uint64])
@pytest.mark.parametrize("ends", [(0, 1), (0, 0.001), (0.999, 1), (0.5, 0.5)])
def test_integer_labels_of_any_range(dtype, ends):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    first, last = (low + (high - low) * round(1000 * end) // 1000 for end in ends)
    y = np.array([last, first, first, min(first + 3, high), last], dtype)
    target = read_target(y, 5, "classes")
    assert target.classes.tolist() == sorted(set(y.tolist()))
    assert target.labels.tolist() == y.tolist()
    assert target.classes.dtype == dtype


def test_repeated_sparse_cells_add_up_without_wrapping():
    X = sparse.csr_array((np.array([100, 100, 1], np.int8), [0, 0, 1], [0, 2, 3]), (2, 2))
    assert read_table(X).values.toarray().tolist() == [[200, 0], [0, 1]]
    assert X.data.tolist() == [100, 100, 1]


@pytest.mark.parametrize("dtype", [pl.Int128, pl.UInt128])
def test_integers_too_wide_for_numpy(dtype):
    column = pl.Series([2**100, None, 3], dtype=dtype)
    for others in {}, {"b": [1.5, 2, 3]}, {"b": ["x", "y", "x"]}:
        table = read_table(pl.DataFrame({"a": column, **others}))
        np.testing.assert_array_equal(table.values[:, 0], [2.0**100, np.nan, 3])
    assert read_target(column.fill_null(3), 3, "classes").classes.tolist() == [3, 2**100]
    assert read_weights(column.fill_null(3), 3).tolist() == [2.0**100, 3, 3]


def test_text_that_pandas_holds_as_views():
    column = pd.Series(pd.arrays.ArrowExtensionArray(pa.array(["b", None, "a"], pa.string_view())))
    table = read_table(pd.DataFrame({"a": column, "b": [1.5, 2, 3]}))
    np.testing.assert_array_equal(table.values[:, 0], [1, np.nan, 0])
    assert read_target(column[2:], 1, must_vary=False).classes.tolist() == ["a"]
