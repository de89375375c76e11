import numpy as np
import polars as pl
import pytest
from pytest import approx

from service.model.curves import partial_dependence
from service.model.explanation import explain
from service.model.readable import readable_tree
from tests.training.harness import fit, refusal, signal_table

START = np.datetime64("2023-01-02")


def sales(n_days=400, n_shops=3, trend=8.0, week=0.0, seed=0):
    random = np.random.default_rng(seed)
    day = np.repeat(np.arange(n_days), n_shops)
    x = random.normal(size=len(day))
    y = x + trend * day / n_days + week * (day % 7 == 5) + 0.3 * random.normal(size=len(day))
    return pl.DataFrame({"day": START + day, "x": x, "y": y})


def with_classes(table):
    return table.with_columns(y=pl.col("y") > pl.col("y").quantile(0.8))


def test_a_trend_makes_the_backtest_lead_and_its_error_holds():
    table = sales(457)
    past, future = table[:1200], table[1200:]
    outcome = fit(past, n_estimators=40)
    found = outcome.metrics
    assert (found.headline.source, outcome.summary.time_column) == ("backtest", "day")
    assert found.headline.value == found.backtest.r2 < found.oob.r2 - 0.2
    assert "`validation`" in outcome.warnings["time_ordered"]
    assert "target_leak" not in outcome.warnings
    real = outcome.evaluate(future)
    assert real.rmse == approx(found.backtest.rmse, rel=0.25) and real.rmse > 1.5 * found.oob.rmse
    low, high = outcome.intervals(future, 0.9).T
    assert ((low <= future["y"].to_numpy()) & (future["y"].to_numpy() <= high)).mean() > 0.82


def test_each_period_is_predicted_from_earlier_rows_alone_and_equal_times_stay_together():
    # Each day has a level of its own, which any row of that day would give away.
    levels = np.random.default_rng(0).normal(size=50).repeat(21)
    table = sales(50, 21, trend=0).with_columns(y=levels).sample(fraction=1, shuffle=True, seed=0)
    outcome = fit(table, n_estimators=20, backtest_folds=4)
    backtest = outcome.metrics.backtest
    assert fit(table, n_estimators=20, validation="oob").metrics.oob.r2 > 0.8
    assert backtest.r2 < 0 and len(backtest.folds) == 4
    for fold in backtest.folds:
        start, end = (np.datetime64(each).item() for each in (fold.start, fold.end))
        assert fold.n_training_rows == (table["day"] < start).sum()
        assert fold.n_rows == table["day"].is_between(start, end).sum()
    assert backtest.n_rows == sum(fold.n_rows for fold in backtest.folds)
    assert backtest.folds[-1].end == str(START + 49)


def test_horizon_days_sets_each_periods_length():
    folds = fit(sales(), n_estimators=5, horizon_days=14, backtest_folds=2).metrics.backtest.folds
    assert [(fold.start, fold.n_rows) for fold in folds] == [
        (str(START + 372), 42),
        (str(START + 386), 42),
    ]


@pytest.mark.parametrize("change", [lambda table: table, with_classes])
@pytest.mark.parametrize("seed", range(3))
def test_oob_goes_on_leading_where_the_date_is_irrelevant(change, seed):
    outcome = fit(change(sales(trend=0, seed=seed)), n_estimators=20)
    assert outcome.metrics.headline.source == "oob" and outcome.metrics.backtest
    assert "time_ordered" not in outcome.warnings and outcome.summary.features == ["day", "x"]


def test_a_date_that_is_no_feature_still_orders_the_backtest():
    table = sales().with_columns(proxy=pl.int_range(pl.len()) / 7)
    outcome = fit(table, exclude=["day"], n_estimators=10)
    assert outcome.metrics.headline.source == "backtest" and "day" not in outcome.summary.features


@pytest.mark.parametrize("name", ["date_of_birth", "DOB", "customerBirthday", "Geburtsdatum"])
def test_a_date_of_birth_is_no_order(name):
    outcome = fit(sales().rename({"day": name}), n_estimators=5)
    assert outcome.summary.time_column is outcome.metrics.backtest is None


def test_nor_is_an_unsorted_date_that_spans_a_lifetime():
    table = sales(20_000, 1).sample(600, shuffle=True, seed=0)
    assert fit(table, n_estimators=5).summary.time_column is None


def test_of_several_dates_the_sorted_one_is_taken_or_else_the_latest():
    offsets = np.random.default_rng(0).integers(1, 900, 1200)
    days = sales()["day"].to_numpy()
    table = sales().with_columns(joined=days - offsets, expires=days + offsets)
    assert fit(table, n_estimators=5).summary.time_column == "day"
    shuffled = table.drop("expires").sample(fraction=1, shuffle=True, seed=0)
    assert fit(shuffled, n_estimators=5).summary.time_column == "day"


def test_validation_says_which_estimate_leads():
    off = fit(sales(), n_estimators=5, validation="oob")
    assert off.metrics.headline.source == "oob" and off.metrics.backtest is None
    shown = fit(sales(), n_estimators=5, validation="oob", time_column="day")
    assert shown.metrics.headline.source == "oob" and shown.metrics.backtest
    numbered = sales(trend=0).with_columns(pl.col("day").cast(pl.Int32))
    named = fit(numbered, n_estimators=5, time_column="day")
    assert named.metrics.headline.source == "backtest" and "time_ordered" not in named.warnings


def test_when_time_leads_the_holdout_is_the_latest_rows():
    outcome = fit(sales(), n_estimators=10, holdout_fraction=0.2)
    assert outcome.oob["row"].to_list() == list(range(960))
    at_random = fit(sales(trend=0), n_estimators=10, holdout_fraction=0.2)
    assert at_random.oob["row"].max() > 1100


def test_a_holdout_that_contradicts_the_leading_estimate_takes_the_headline():
    table, alike = signal_table(800, 0), signal_table(400, 0, seed=1)
    outcome = fit(table, alike.with_columns(y=pl.col("y") + 2), n_estimators=20)
    headline = outcome.metrics.headline
    assert (headline.source, headline.value) == ("holdout", outcome.metrics.holdout.r2)
    assert "holdout_disagrees" in outcome.warnings
    assert fit(table, alike, n_estimators=20).metrics.headline.source == "oob"


def test_a_grid_and_a_decision_go_by_the_backtest_when_it_leads():
    table = with_classes(sales(trend=3))
    outcome = fit(table, n_estimators=10, grid={"max_depth": [1, 3, None]}, decision={"top": 0.3})
    sweep, confusion = outcome.details.sweep, np.array(outcome.metrics.backtest.confusion_matrix)
    assert sweep.source == outcome.details.source == "backtest"
    assert sweep.best == np.argmax([trial.backtest.roc_auc for trial in sweep.trials])
    assert confusion[:, 1].sum() / confusion.sum() == approx(0.3, abs=0.03)


def test_resolved_params_train_the_same_dated_model():
    table = sales(week=2)
    first = fit(table, n_estimators=10)
    assert np.array_equal(
        fit(table, **first.params.model_dump()).outputs(table), first.outputs(table)
    )


def test_the_weekday_is_learnt_explained_and_shown():
    table = sales(trend=0, week=3)
    outcome = fit(table[:900], n_estimators=30)
    model, future = outcome.model, table[900:]
    assert outcome.summary.features == ["day", "x"] and outcome.evaluate(future).r2 > 0.9
    day = next(each for each in outcome.details.permutation.importances if each.feature == "day")
    assert day.parts[0].name == "weekday"
    curve = partial_dependence(model, "day", "weekday")
    assert curve.grid[np.argmax(curve.values)] == "Saturday"
    assert np.ptp(partial_dependence(model, "day").values) < 0.3
    assert "weekday of day <= Friday" in readable_tree(model, 0, 6).text
    base, contributions = explain(model, outcome.matrix(future), 1)
    assert contributions.shape[1] == 2
    assert base + contributions.sum(axis=1) == approx(outcome.outputs(future))


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        (
            {"validation": "time", "exclude": ["day"], "kinds": {"day": "categorical"}},
            "time_column",
        ),
        ({"time_column": "nope"}, "time_column"),
        ({"time_column": "y"}, "time_column"),
        ({"time_column": "same"}, "time_column"),
        ({"time_column": "x", "horizon_days": 3}, "horizon_days"),
        ({"horizon_days": 200}, "horizon_days"),
    ],
)
def test_a_backtest_that_cannot_be_run_is_refused_at_once(fields, field):
    assert refusal(sales().with_columns(same=1), **fields).fields[0] == field


def test_intervals_keep_to_a_floor_of_zero():
    random = np.random.default_rng(0)
    claims = random.exponential(1000, 1500) * (random.random(1500) < 0.1)
    table = signal_table(1500, 0).with_columns(y=claims)
    assert fit(table, n_estimators=20).intervals(table, 0.9).min() == 0
    assert fit(signal_table(500, 0), n_estimators=20).intervals(table, 0.9).min() < -1


def with_stray_days(table):
    strays = pl.int_range(pl.len()) % 30 == 0
    return table.with_columns(day=pl.when(strays).then(pl.date(1970, 1, 1)).otherwise("day"))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("change", "fields"),
    [
        (lambda table: table, {"holdout_fraction": 0.2}),
        (lambda table: table.with_columns(w=pl.int_range(1200) // 960 ^ 1), {"weight_column": "w"}),
        (lambda table: with_stray_days(table[:960]).sample(960, shuffle=True, seed=0), {}),
    ],
    ids=["holdout", "weights", "strays"],
)
def test_the_day_of_the_year_needs_a_year_of_rows_that_are_trained_on(change, fields, seed):
    table = sales(seed=seed)
    outcome = fit(change(table), n_estimators=10, **fields)
    assert outcome.metrics.headline.source != "oob"
    assert "day_of_year" not in outcome.model.features.parts.values()
    assert outcome.evaluate(table[-90:]).rmse < 2.5


def test_rows_of_no_weight_neither_hide_a_trend_nor_fill_the_holdout():
    table = pl.concat([sales(), sales(1600)[1200:]]).with_columns(w=(pl.int_range(4800) < 1200) * 1)
    outcome = fit(table, n_estimators=10, weight_column="w", holdout_fraction=0.2)
    assert "time_ordered" in outcome.warnings and outcome.metrics.holdout.n_rows == 240
    assert outcome.oob.height == 960


def test_the_holdout_stays_random_if_the_rows_before_the_latest_allow_no_backtest():
    outcome = fit(sales(), n_estimators=10, horizon_days=90, holdout_fraction=0.4)
    assert outcome.metrics.headline.source == "backtest" and outcome.oob["row"].max() > 1100
    assert "`horizon_days`" in outcome.warnings["random_holdout"]


def test_a_class_that_the_later_periods_lack_is_named_and_a_share_does_not_flag_every_row():
    table = sales().with_columns(y=(pl.int_range(1200) < 400) & (pl.col("x") > 0.5))
    outcome = fit(table, n_estimators=10, time_column="day", decision={"top": 0.1})
    assert "backtest" in outcome.warnings["class_not_scored"]
    assert np.mean(outcome.labels(table[-300:])) <= 0.1


@pytest.mark.parametrize("seed", range(8))
def test_a_modest_effect_of_the_hour_outlasts_doubts_about_the_time(seed):
    random = np.random.default_rng(seed)
    hours, x = np.sort(random.integers(0, 500 * 24, 2000)), random.normal(size=2000)
    y = random.logistic(size=2000) < 1.2 * x + 1.5 * (hours % 24 < 6) - 2.5
    table = {"at": (START + hours.astype("m8[h]")).astype("M8[us]"), "x": x, "y": y}
    assert "time_of_day" in fit(table, n_estimators=5).model.features.parts.values()


def test_the_margin_is_wide_where_the_periods_disagree():
    steady = sales(trend=0)
    jump = steady.with_columns(y=pl.col("y") + 1.2 * (pl.int_range(pl.len()) >= 1050))
    metrics = fit(jump, n_estimators=20, validation="time").metrics
    scores = [fold.r2 for fold in metrics.backtest.folds]
    assert metrics.headline.std_error == approx(np.std(scores, ddof=1) / 3**0.5, rel=0.2)
