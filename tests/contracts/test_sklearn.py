"""scikit-learn's own checks, over every estimator."""

import inspect
import re

import pytest
from sklearn.utils import estimator_checks

import fastfs
from tests.estimators import CLASSES, make, over

EXPECTED_FAILURES = {
    "GTM": dict.fromkeys(
        ["check_estimator_sparse_array", "check_estimator_sparse_matrix"],
        "the check takes anything with predict_proba for a classifier",
    ),
    "RidgeCV": dict.fromkeys(
        [f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")],
        "leaving a weighted row out leaves out all its copies",
    ),
}

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def small(cls):
    return make(cls, n_features_to_select=1)


@estimator_checks.parametrize_with_checks(
    [small(cls) for cls in CLASSES],
    expected_failed_checks=lambda estimator: EXPECTED_FAILURES.get(type(estimator).__name__, {}),
)
def test_estimator_checks(estimator, check):
    check(estimator)


@over()
def test_column_names_are_checked(cls):
    estimator_checks.check_dataframe_column_names_consistency(cls.__name__, small(cls))


@over(lambda cls: hasattr(cls, "transform"))
@pytest.mark.parametrize(
    "check",
    [
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_global_set_output_transform_polars",
    ],
)
def test_output_checks(cls, check):
    getattr(estimator_checks, check)(cls.__name__, small(cls))


@pytest.mark.parametrize("name", fastfs.__all__)
def test_docstring_names_every_parameter_and_has_an_example(name):
    public = getattr(fastfs, name)
    text = inspect.getdoc(public)
    documented = {
        word for line in re.findall(r"^([\w, ]+) : ", text, re.M) for word in line.split(", ")
    }
    assert set(inspect.signature(public).parameters) <= documented
    assert ">>>" in text


def test_the_stub_lists_the_public_names():
    with open(fastfs.__file__ + "i") as stub:
        assert sorted(re.findall(r" as (\w+)", stub.read())) == fastfs.__all__
