import json

import numpy as np
import polars as pl
import pytest

from tests.training.harness import fit, mixed_table, signal_table


def warnings_of(table, **fields):
    return fit(table, **{"n_estimators": 25, "min_samples_split": 2} | fields).warnings


@pytest.mark.parametrize("learner", ["tree", "linear"])
@pytest.mark.parametrize(
    ("n_classes", "leak"),
    [
        (2, pl.col("y").replace({"class 0": "open", "class 1": "closed"})),
        (4, pl.col("y").rank("dense") + pl.col("x4") / 20),
        (2, pl.when(pl.col("y") == "class 1").then("x4")),
        (0, pl.col("y") * 1.19 + pl.col("x4") / 100),
    ],
)
def test_a_column_that_gives_the_target_away_is_named(n_classes, leak, learner):
    table = signal_table(400, n_classes).with_columns(outcome=leak)
    assert "'outcome'" in warnings_of(table, learners=[learner])["target_leak"]


def test_copies_of_rows_are_counted():
    table = signal_table(300)
    assert warnings_of(pl.concat([table, table]))["duplicate_rows"].startswith("300 of 600 ")


def test_facts_about_a_group_are_not_taken_for_a_leak():
    shops = signal_table(30, noise=5).with_row_index("shop")
    assert not warnings_of(pl.concat([shops] * 60), group_column="shop")


def coarse_table():
    """Few distinct rows are possible, so most repeat by chance."""
    a, b, noise = np.random.default_rng(0).integers(0, 4, (3, 1000))
    return {"a": a, "b": b, "y": a + b + noise > 4}


@pytest.mark.parametrize(
    "table",
    [
        signal_table(500), signal_table(500, 0), signal_table(30), signal_table(500, noise=0),
        mixed_table(500, 4), coarse_table(),
        signal_table(500).with_columns(y=pl.col("x0") + pl.col("x1") > 2.8),
    ],
)  # fmt: skip
def test_ordinary_tables_get_no_warning(table):
    assert not warnings_of(table)


@pytest.mark.parametrize("name", ["adult", "bank", "california", "diamonds", "letter", "magic"])
def test_real_tables_get_no_warning(real_data, name):
    facts = json.loads((real_data / "bench" / "sets.json").read_text())[name]
    table = pl.read_parquet(real_data / "bench" / f"{name}.parquet").sample(5000, seed=0)
    assert not fit(table, **facts).warnings


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"degree": 3}, "unused_param"),
        ({"alpha": 3}, "unused_param"),
        ({"learners": ["linear"], "max_depth": 3}, "unused_param"),
        ({"learners": ["linear"], "criterion": "entropy"}, "unused_param"),
        ({"learners": ["linear"], "min_samples_leaf": 3}, "unused_param"),
        ({"learners": ["linear"], "min_samples_split": 9}, "unused_param"),
        ({"learners": ["linear"], "max_features": 2}, "unused_param"),
    ],
)
def test_settings_that_cannot_do_what_was_meant_get_a_warning(fields, code):
    assert list(warnings_of(signal_table(100), **fields)) == [code]


def test_a_holdout_that_is_the_training_dataset_gets_a_warning():
    table = signal_table(100)
    found = warnings_of(table, holdout=table, holdout_dataset_id="training")
    assert list(found) == ["holdout_is_training_data", "seen_in_training"]


def test_trees_that_cannot_split_get_a_warning():
    assert "no_splits" in warnings_of(signal_table(100), min_samples_leaf=500)


@pytest.mark.parametrize("learner", ["tree", "linear"])
def test_a_models_own_params_are_not_called_unused(learner):
    params = fit(signal_table(100), learners=[learner], n_estimators=25).params
    assert not fit(signal_table(100), **params.model_dump()).warnings


def test_a_class_that_is_never_left_out_is_named():
    table = signal_table(200).with_columns(pl.col("y").shift(1, fill_value="lone"))
    assert "'lone'" in warnings_of(table, stratify=True)["class_not_scored"]


def test_resolved_params_of_linear_members_can_be_sent_back():
    params = fit(signal_table(100), learners=["linear"], n_estimators=25).params
    assert params.max_features == 5
    assert warnings_of(signal_table(100), **params.model_dump()) == {}
