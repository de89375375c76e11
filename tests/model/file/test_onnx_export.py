import numpy as np
import onnx
import onnxruntime
import polars as pl
import pytest
from pytest import approx

from service.errors import InvalidInput
from service.model.file.onnx_export import to_onnx
from tests.training.harness import fit, mixed_table, repeated, signal_table, stored


def onnx_input(column):
    """As `docs/model-file.md` describes it, with no help from the service."""
    if column.dtype.is_temporal():
        column = column.cast(pl.Datetime("us")).cast(pl.Int64) / 1e6
    if column.dtype.is_numeric():
        return column.cast(pl.Float64).to_numpy().reshape(-1, 1)
    return column.cast(pl.String).fill_null("").to_numpy().reshape(-1, 1)


def assert_agreement(outcome, rows):
    rows, graph = pl.DataFrame(rows), to_onnx(outcome.model)
    onnx.checker.check_model(graph, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph, options)
    names = outcome.summary.features
    assert [(each.name, each.shape) for each in session.get_inputs()] == [
        (name, ["n", 1]) for name in names
    ]
    for batch in (rows, rows[:1]):
        inputs = {name: onnx_input(batch[name]) for name in names}
        predictions = session.run(["predictions"], inputs)[0].tolist()
        if outcome.summary.classes is None:
            assert predictions == approx(outcome.labels(batch), abs=1e-5)
        else:
            assert repr(predictions) == repr(outcome.labels(batch))
            chances = session.run(["probabilities"], inputs)[0]
            assert chances == approx(outcome.outputs(batch), abs=1e-5)


@pytest.mark.parametrize(
    "params", [{}, {"min_samples_split": 2}, {"max_depth": 1}, {"min_samples_leaf": 1000}]
)
@pytest.mark.parametrize("n_classes", [0, 2, 5])
def test_every_kind_of_column_with_gaps_and_unseen_levels(n_classes, params):
    outcome = fit(mixed_table(400, n_classes), n_estimators=8, **params)
    test = mixed_table(400, n_classes, seed=1).with_columns(
        pl.col("city").replace({"Oslo": "Pune", "Rome": "ROME"}),
        pl.col("side").shift(20, fill_value="middle"),
    )
    assert_agreement(outcome, test)


@pytest.mark.parametrize("labels", [[False, True], [10, -3, 2], [0.5, 2.0], ["é", "01", "1"]])
def test_labels_keep_their_type_and_ties_go_the_same_way(labels):
    random = np.random.default_rng(0)
    table = {"x": random.random(200), "y": random.choice(labels, 200)}
    outcome = fit(table, task="classification", n_estimators=6, voting="hard")
    assert_agreement(outcome, {"x": random.random(200)})


@pytest.mark.parametrize("blank_label", ["a", "b", "c"])
def test_a_blank_takes_its_own_side(blank_label):
    outcome = fit(repeated(f"x,y / 1,a / ,{blank_label} / 9,b"))
    assert_agreement(outcome, {"x": [None, 1.0, 5.0, 9.0, -1e308]})


def test_large_timestamps_stay_apart():
    seconds = [1700000001, 1700000002, 1700000030, 1700000031]
    outcome = fit({"ts": seconds * 20, "y": list("aabb") * 20})
    assert_agreement(outcome, {"ts": range(1700000000, 1700000032)})


def test_trees_of_one_leaf_among_others():
    outcome = fit({"x": range(20), "y": ["a"] * 19 + ["b"]}, features=["x"], n_estimators=20)
    assert set(outcome.model.ensemble.forest.depths) == {0, 1}
    assert_agreement(outcome, {"x": [None, *range(20)]})


def test_levels_that_some_trees_never_saw():
    random = np.random.default_rng(0)
    levels = [f"n{code}" for code in random.integers(0, 150, 300)]
    table = {"level": levels, "y": random.normal(size=300)}
    outcome = fit(table, features=["level"], n_estimators=10, min_samples_split=2)
    assert_agreement(outcome, {"level": [None, *(f"n{code}" for code in range(160))]})


def test_a_number_declared_missing_at_upload_is_missing_in_the_graph_too():
    table = stored(repeated("x,y / 1,a / -200,b / 9,c"), missing=["-200"])
    outcome = fit(table, n_estimators=10)
    assert outcome.labels([{"x": -200}, {"x": -199}]) == ["b", "a"]
    assert_agreement(outcome, {"x": [-200, -199, None]})


def test_columns_may_be_empty_or_named_like_the_graphs_own_values():
    table = pl.DataFrame({"_0": [1, 2] * 9, "__1": ["p", "q"] * 9, "y": ["a", "b"] * 9})
    table = table.with_columns(pl.lit(None, pl.Float64).alias("a b/ü"))
    assert_agreement(fit(table, n_estimators=5), table)
    with pytest.raises(InvalidInput, match="Rename 'predictions'"):
        to_onnx(fit(table.rename({"_0": "predictions"}), n_estimators=1).model)


def test_calendar_parts_are_computed_in_the_graph():
    hours = np.random.default_rng(0).integers(-20_000, 40_000, 4_000)
    moment = pl.Series("moment", np.datetime64("1970-01-01", "us") + hours * 3_600_000_000)
    parts = (
        moment.dt.hour() > 11,
        moment.dt.weekday() > 5,
        moment.dt.day() > 20,
        moment.dt.month() > 9,
    )
    table = pl.DataFrame(
        [moment.scatter([0, 5], None), (sum(part.cast(int) for part in parts) + 0.5).alias("y")]
    )
    outcome = fit(table, task="regression", n_estimators=8)
    assert len(outcome.model.features.parts) == 4
    assert_agreement(outcome, table.with_columns(pl.col("moment").dt.offset_by("131y")))
    assert_agreement(outcome, table)


@pytest.mark.parametrize(
    ("n_classes", "fields"),
    [
        (4, {}),
        (2, {"decision": {"top": 0.2}}),
        (2, {"decision": {"threshold": 0.3}, "positive_class": "class 0"}),
        (2, {"decision": {"threshold": 0.1}, "positive_class": "class 0", "voting": "hard"}),
    ],
)
def test_the_calibration_and_the_threshold_are_in_the_graph(n_classes, fields):
    table, test = (signal_table(1500, n_classes, seed, noise=0.05) for seed in (0, 1))
    outcome = fit(table, n_estimators=30, max_features=1, **fields)
    assert outcome.summary.calibrated == ("voting" not in fields)
    assert_agreement(outcome, test)
