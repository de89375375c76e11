"""What is refused before training, and how other datasets are read for scoring."""

import numpy as np
import polars as pl
import pytest

from service.errors import InvalidInput
from service.settings import Settings
from service.training.request import JobRequest, Params
from tests.training.harness import fit, mixed_table, refusal, repeated, signal_table, stored

TABLE = signal_table(40).with_columns(
    amount=np.linspace(0, 1, 40),
    count=np.resize([1, 2, 3], 40),
    day=np.datetime64("2024-01-01") + np.arange(40),
    same=pl.lit(1),
    tiny=np.arange(40) * 1e-200,
    huge=np.arange(40) * 1e200,
    lone=np.arange(40) // 39,
)
THIRD = {"features": ["x0", "x1", "x2"]}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"target": "amuont"}, "Did you mean 'amount'"),
        ({"target": "count"}, "classes or amounts"),
        ({"target": "day"}, "dates"),
        ({"target": "same"}, "only one value"),
        ({"target": "tiny"}, "Rescale"),
        ({"target": "huge", "task": "regression"}, "Rescale"),
        ({"target": "amount", "task": "classification"}, "Did you mean `task` 'regression'"),
        ({"task": "regression"}, "holds levels"),
        ({"features": ["y"]}, "is the `target`"),
        ({"exclude": ["x0", "x1", "x2"]}, "`exclude` names every feature"),
        ({"weight_column": "count", "group_column": "count"}, "cannot be both"),
        ({"group_column": "same"}, "at least 2 groups"),
        ({"group_column": "count", "cv_folds": 4}, "at least 4 groups"),
        ({"variance_repeats": 9}, "at least 44 rows"),
        ({"variance_repeats": 2, "learners": ["tree", "linear"]}, "members of one kind"),
        ({"holdout_fraction": 0.001}, "sets aside 0 of 40"),
        ({"weight_column": "lone", "holdout_fraction": 0.5}, "One side of the holdout"),
        ({"weight_column": "lone", "cv_folds": 2}, "more than 0 for `cv_folds`"),
        ({"weight_column": "lone", "variance_repeats": 2}, "more than 0 for `variance_repeats`"),
        ({"criterion": "squared_error"}, "'gini' or 'entropy'"),
        ({"target": "amount", "stratify": True}, "`stratify` applies to classes"),
        ({"max_features": 4}, "has 3 features"),
        ({"n_estimators": 10_001}, "FOREST_MAX_MEMBERS"),
        ({"class_weight": {"class 7": 2}}, "not a class"),
        ({"class_weight": {"class 0": 0, "class 1": 0}}, "weighs 0"),
        ({"learners": ["linear"], "degree": 30}, "FOREST_MAX_POLYNOMIAL_TERMS"),
        ({"settings": Settings(max_decoded_bytes=500)}, "FOREST_MAX_DECODED_BYTES"),
        ({"grid": {}}, "needs a param"),
        ({"grid": {"max_depth": []}}, "needs a param"),
        ({"grid": {"max_dept": [1]}}, "Did you mean 'max_depth'"),
        ({"grid": {"foo": [1]}}, "The params are n_estimators, criterion"),
        ({"grid": {"max_samples": [200]}}, "ratio of the rows"),
        ({"grid": {"max_features": [1, 0.5]}}, "max_features_fraction"),
        ({"grid": {"max_features": ["most"]}}, "'sqrt'"),
        ({"grid": {"bootstrap": [True, False]}}, "leave none out"),
        ({"grid": {"random_state": list(range(501))}}, "FOREST_MAX_GRID_TRIALS"),
        ({"holdout": TABLE.drop("x1")}, "holdout rows have no column 'x1'"),
        ({"holdout": TABLE.drop("y")}, "holdout rows have no column 'y'"),
        ({"holdout": TABLE.with_columns(y=pl.lit("other"))}, "never saw"),
        ({"holdout": TABLE.with_columns(x1=pl.lit("high"))}, "needs a number"),
        ({"holdout": TABLE.with_columns(x1="day")}, "is datetime in this dataset"),
    ],
)
def test_a_job_that_cannot_work_is_refused_with_the_cause(fields, cause):
    assert cause in refusal(TABLE, **THIRD | fields).detail


def test_thousands_of_prices_are_not_classes():
    table = {"x": np.zeros(5000), "y": np.arange(5000) * 1.01}
    detail = refusal(table, task="classification").detail
    assert "FOREST_MAX_CLASSES" in detail and "regression" in detail


@pytest.mark.parametrize(
    ("values", "task"),
    [
        (["a", "b", "c"], "classification"),
        ([0.5, 1.5], "classification"),
        ([0.5, 1.0, 2.0], "regression"),
        (list(range(21)), "regression"),
    ],
)
def test_the_task_is_inferred_where_it_is_clear(values, task):
    table = {"x": [0] * len(values) * 3, "y": values * 3}
    assert fit(table, n_estimators=1).summary.task == task


@pytest.mark.parametrize(
    ("params", "count"),
    [
        ({}, 10),
        ({"max_features": "log2"}, 6),
        ({"max_features": "third"}, 33),
        ({"max_features": "all"}, 100),
        ({"max_features_fraction": 0.29}, 29),
        ({"max_features_fraction": 1}, 100),
    ],
)
def test_max_features_is_resolved_to_a_count(params, count):
    table = {f"x{index}": [0, 1] * 3 for index in range(100)} | {"y": ["a", "b"] * 3}
    assert fit(table, n_estimators=1, **params).params.max_features == count


@pytest.mark.parametrize("n_classes", [0, 3])
@pytest.mark.parametrize("role", ["y", "w", "g", "city", "amount"])
@pytest.mark.parametrize("name", ["^x$", "*", "actual"])
def test_a_columns_name_is_never_taken_for_a_pattern(name, role, n_classes):
    table = mixed_table(80, n_classes).with_columns(w=np.arange(80) % 3, g=np.arange(80) // 2)
    table = table.with_columns(pl.col("y").shift(1))
    other = table.with_columns(pl.col("y").replace("class 0", "new")) if n_classes else table

    def scores(names):
        def renamed(frame):
            return {names.get(column.name, column.name): column.alias("") for column in frame}

        y, w, g = (names.get(each, each) for each in "ywg")
        job = {"target": y, "weight_column": w, "group_column": g, "n_estimators": 3}
        return fit(renamed(table), renamed(other), **job).metrics

    assert scores({role: name}) == scores({})


def test_identifiers_are_left_out_unless_named():
    table = signal_table(200).sort("y").with_columns(customer_id=np.arange(200))
    plain = fit(table, n_estimators=10)
    assert "customer_id" in plain.warnings["identifier_excluded"]
    assert "customer_id" not in plain.summary.features
    named = fit(table, n_estimators=10, features=["x0", "customer_id"])
    assert named.summary.features == ["x0", "customer_id"] and "target_leak" in named.warnings


@pytest.mark.parametrize(
    ("training", "other"),
    [
        (("x,y / 1,0 / 2,1", []), ("Y,extra,X / 0,p,1.0 / 1,q,2.0", [])),
        (("x,y / 1,0 / 2,1", []), ("x,y / 1,0 / 2,1", ["x", "y"])),
        (("x,y / 1,0 / 2,1", ["x", "y"]), ("x,y / 1,0 / 2,1", [])),
        (("x,y / 1,false / 2,true", []), ("x,y / 1,0 / 2,1", [])),
        (("x,y / a,Low / b,Mid / c,Top", []), ("x,y / c,TOP / b,MID", [])),
    ],
)
def test_a_dataset_typed_on_its_own_is_converted_where_that_is_exact(training, other):
    training, other = (stored(repeated(text), categorical=c) for text, c in (training, other))
    outcome = fit(training, other, n_estimators=10)
    for scores in (outcome.metrics.holdout, outcome.evaluate(other)):
        assert (scores.accuracy, scores.n_rows, scores.coverage) == (1, 40, 1)


def test_numbers_are_refused_where_their_spelling_may_have_mattered():
    outcome = fit(repeated("x,y / 7,a / NA,b / many,c"), n_estimators=3)
    with pytest.raises(InvalidInput, match="`categorical`"):
        outcome.evaluate(repeated("x,y / 7,a / NA,b"))


def test_rows_that_cannot_be_scored_are_counted_in_warnings():
    outcome = fit(repeated("x,y,w / 1,a,1 / 2,b,3"), weight_column="w", n_estimators=5)
    scores = outcome.evaluate(repeated("x,y / 1,a / 1,z / 1,"))
    codes = {notice.code for notice in scores.warnings}
    assert codes == {"unknown_class", "missing_target", "unweighted_scores"}
    assert (scores.n_rows, scores.coverage, scores.accuracy, scores.roc_auc) == (20, 0.5, 1, None)


def test_rows_to_be_scored_need_room_for_their_votes_too():
    small, large = signal_table(40, 3), signal_table(400, 3)
    settings = Settings(max_decoded_bytes=5_000)
    assert "votes of 400 rows" in refusal(small, large, settings).detail
    with pytest.raises(InvalidInput, match="votes of 400 rows"):
        fit(small, settings=settings, n_estimators=2).evaluate(large, settings)


def test_null_params_are_the_defaults_and_a_bad_alias_is_explained():
    job = {"dataset_id": "", "target": "y"}
    assert JobRequest.model_validate(job | {"params": None}).params == Params()
    with pytest.raises(ValueError, match="letters, digits"):
        JobRequest.model_validate(job | {"alias": "my model"})


def test_a_job_that_clearly_cannot_finish_is_refused():
    table, grid = signal_table(2000), {"random_state": list(range(500))}
    error = refusal(table, n_estimators=10_000, grid=grid, cv_folds=100)
    assert (error.code, error.fields) == (
        "job_too_long",
        ("params.n_estimators", "grid", "cv_folds"),
    )
    boosted = {"learners": ["boosted"], "n_estimators": 10_000, "cv_folds": 90}
    assert refusal(table, **boosted).code == "job_too_long"
    hasty = Settings(threads=1, max_job_seconds=0.1)
    assert "FOREST_MAX_JOB_SECONDS" in refusal(table, settings=hasty, n_estimators=10_000).detail
    assert fit(table, settings=hasty, n_estimators=10).metrics.oob
