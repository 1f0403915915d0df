import os
import tracemalloc

import dask
import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.tree import DecisionTreeClassifier

import fastfs as ff
from fastfs._core import chunks
from fastfs.selection import _relief_nearest
from tests.estimators import assert_close, make, over, result, table

X, Y = table(600, 7)
ORDER = np.argsort(Y, kind="stable")  # so that most chunks have one class
X, Y = X[ORDER], Y[ORDER]
CHUNKS = ((250, 0, 1, *[29] * 12, 1), (4, 3))
FITS = [
    ff.ClassStats(),
    ff.PCA(3),
    ff.LDA(),
    ff.LDA(n_pca=4),
    ff.KarhunenLoeve(2, matrix="within"),
    ff.KarhunenLoeve(matrix="class_means"),
    ff.ClusteringTransform(rotate=True),
    ff.Ridge(),
    ff.Lasso(0.1),
    ff.SubsetSelector(),
    ff.SubsetSelector(3, criterion="chernoff", search="floating_forward"),
    ff.SubsetSelector(2, criterion="r2", search="branch_and_bound"),
    ff.ReliefF(2),
    ff.Relief(2, n_targets=50, random_state=0),
]


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=2, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(params=["threads", "cluster"])
def scheduler(request):
    with (
        request.getfixturevalue("client").as_current()
        if request.param == "cluster"
        else dask.config.set(scheduler="threads")
    ):
        yield


@pytest.mark.parametrize("estimator", FITS, ids=repr)
def test_dask_gives_the_in_memory_answer(estimator, scheduler):
    assert_close(
        result(clone(estimator), da.from_array(X, CHUNKS), da.from_array(Y, 77)),
        result(clone(estimator), X, Y),
    )


def test_dask_frames_and_functions():
    frame = pd.DataFrame(X, columns=list("abcdefg")).astype({"a": int})
    lazy = dd.from_pandas(frame.assign(y=Y), 5)
    features = lazy.drop(columns="y")
    kept = ff.ReliefF(2).fit(features, lazy["y"]).transform(features)
    assert kept.compute().equals(frame[["b", "e"]])
    assert_allclose(
        ff.PCA(2).fit(features).transform(features).compute(), ff.PCA(2).fit_transform(frame)
    )
    for function in (ff.fisher_score, ff.separability, ff.scatter_matrices):
        assert_allclose(function(features, lazy["y"]), function(X, Y))
    with pytest.raises(ValueError, match=r"missing values.*'c'"):
        ff.PCA().fit(features.assign(c=np.nan))
    with pytest.raises(ValueError, match="'c'"):
        ff.PCA().fit(features.assign(c="text"))


@over()
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_transforms_stay_lazy_and_fits_never_collect(cls):
    def refuse(block):
        raise AssertionError("computed")

    unreadable = da.from_array(X, CHUNKS).map_blocks(refuse, meta=X[:0, :0])
    fitted = make(cls).fit(X[::4], Y[::4])
    for name in {"transform", "predict"} & set(dir(fitted)):
        assert isinstance(getattr(fitted, name)(unreadable), da.Array)
        assert_close(
            getattr(fitted, name)(da.from_array(X, CHUNKS)).compute(), getattr(fitted, name)(X)
        )
    if not cls._takes_chunks:
        with pytest.raises(TypeError, match="collect the whole"):
            make(cls).fit(unreadable, Y)


def test_wide_tables_and_wrappers_are_not_collected():
    for estimator, lazy in [
        (ff.PCA(2), X[:4]),
        (ff.SubsetSelector(2, criterion="shannon"), X),
        (ff.SubsetSelector(2, criterion=ff.LDA()), X),
    ]:
        with pytest.raises(TypeError, match="collect the whole"):
            estimator.fit(da.from_array(lazy), Y[: len(lazy)])


def test_a_worker_may_die_during_a_fit(client, tmp_path):
    def die_once(block, block_id=None):
        if block_id == (5, 0) and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return block

    with client.as_current():
        found = ff.LDA().fit(da.from_array(X, CHUNKS).map_blocks(die_once, meta=X[:0, :0]), Y)
    assert (tmp_path / "died").exists()
    assert_allclose(found.coef_, ff.LDA().fit(X, Y).coef_)


def test_tasks_run_on_one_thread(two_blas_threads):
    # When one task hands the limit to the next there is a moment without it, so they go in turn.
    with dask.config.set(scheduler="threads", num_workers=1):
        assert chunks.reduce_rows(
            da.from_array(X, (100, -1)), lambda chunk: two_blas_threads(), set.union
        ) == {1}
    assert two_blas_threads() == {2}


def test_joblib_spreads_calls_over_the_cluster(client, tmp_path):
    def noted(X, y):
        (tmp_path / str(os.getpid())).touch()
        return ff.fisher_score(X, y)

    def run():
        wrapper = ff.SubsetSelector(2, criterion=DecisionTreeClassifier(random_state=0), cv=2)
        stable = ff.StabilitySelector(ff.SubsetSelector(2), n_subsamples=4, random_state=0)
        return [
            wrapper.fit(X, Y).score_,
            *stable.fit(X, Y).frequencies_,
            *ff.permutation_test(noted, X, Y, 5).pvalues,
        ]

    client.wait_for_workers(2)
    with joblib.parallel_config("dask", client=client):
        spread = run()
    assert {path.name for path in tmp_path.iterdir()} - {str(os.getpid())}
    assert_allclose(spread, run())


@pytest.mark.parametrize("quantity", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_streamed_relieff_equals_the_packed_search(dtype, quantity, rng, monkeypatch):
    cells = np.column_stack([rng.integers(0, 9, (1500, 3)), rng.integers(0, 3, (1500, 4))]).astype(
        dtype
    )
    if dtype == np.float32:
        cells[rng.random(cells.shape) < 0.05] = np.nan
    y = rng.normal(size=1500) if quantity else np.sort(rng.integers(0, 3, 1500))
    expected = result(ff.ReliefF(n_targets=150, random_state=0), cells, y)
    monkeypatch.setattr(_relief_nearest, "_STREAMED_CELLS", 0)
    for module in (chunks, _relief_nearest):
        monkeypatch.setattr(module, "CHUNK_CELLS", 1)
    assert_allclose(
        result(ff.ReliefF(n_targets=150, random_state=0), cells, y), expected, atol=1e-7
    )


@pytest.mark.parametrize(
    "estimator",
    [*FITS[:3], *FITS[6:9], ff.SubsetSelector(2), ff.SOM(n_epochs=1), ff.GTM((5, 5), max_iter=1)],
    ids=repr,
)
def test_a_mapped_file_is_never_converted_whole(estimator, tmp_path, rng):
    np.save(tmp_path / "X.npy", rng.integers(0, 3, (260_000, 100), np.int8))
    mapped, y = np.load(tmp_path / "X.npy", mmap_mode="r"), np.arange(260_000) % 2
    clone(estimator).fit(mapped[:500], y[:500])
    tracemalloc.start()
    clone(estimator).fit(mapped, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < mapped.nbytes


def test_a_chunk_of_few_long_rows_may_lack_a_class(rng):
    X, y = rng.normal(size=(200, 400)), np.repeat([0, 1], 100)
    found = ff.ClassStats().fit(da.from_array(X, chunks=(50, 400)), y)
    assert_allclose(found.covariances_, [np.cov(X[:100].T), np.cov(X[100:].T)], atol=1e-12)


def test_masked_cells_of_a_dask_array_are_missing():
    cells = X.copy()
    cells[5, 2] = -999
    masked = da.ma.masked_equal(da.from_array(cells, CHUNKS), -999)
    expected = ff.ReliefF().fit(np.ma.masked_equal(cells, -999), Y).feature_importances_
    assert_allclose(ff.ReliefF().fit(masked, Y).feature_importances_, expected, atol=1e-6)
    with pytest.raises(ValueError, match="missing values"):
        ff.PCA(2).fit(X).transform(masked).compute()


@pytest.mark.parametrize("model", [ff.PCA(2), ff.KernelPCA(2), ff.SOM((4, 4)), ff.GTM((4, 4))])
def test_inverse_transform_is_lazy(model):
    Z = model.fit_transform(X)
    assert_allclose(
        model.inverse_transform(da.from_array(Z, (250, 1))).compute(),
        model.inverse_transform(Z),
        atol=1e-9,
    )
