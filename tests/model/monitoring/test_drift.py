"""Drift and warnings where the truth is known."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from service.model.monitoring.drift import dataset_drift
from service.model.monitoring.shift import measure_shift
from tests.training.harness import fit, stored

NUMBERS = ["normal", "long_tail", "mostly_zero", "count"]
LEVELS = ["plan", "town"]


def table(n_rows, seed):
    """`town` has so many rare levels that new rows always bring new ones."""
    random = np.random.default_rng(seed)
    normal = random.normal(50, 10, n_rows)
    return pl.DataFrame(
        {
            "normal": normal,
            "long_tail": random.lognormal(0, 1, n_rows),
            "mostly_zero": random.exponential(500, n_rows) * (random.random(n_rows) < 0.1),
            "count": random.poisson(2, n_rows),
            "gappy": pl.Series(random.random(n_rows)).set(
                pl.Series(random.random(n_rows) < 0.2), None
            ),
            "plan": random.choice(["basic", "gold", "silver"], n_rows),
            "town": [f"t{code}" for code in random.zipf(1.3, n_rows) % 5000],
            "day": [date(2024, 1, 1) + timedelta(int(n)) for n in random.integers(0, 90, n_rows)],
            "y": normal + random.normal(0, 10, n_rows),
        }
    )


@pytest.fixture(scope="module")
def outcome():
    return fit(table(1500, 0), validation="oob")


def drifted(outcome, rows):
    drift = dataset_drift("", outcome.model, stored(rows), 1)
    return {each.column for each in [*drift.columns, drift.prediction] if each.drifted}


def counts_of(model, rows):
    matrix, _ = encoded = model.encoder.encode_rows(
        rows.with_columns(pl.col(pl.Date).cast(pl.String)).to_dicts()
    )
    return model.reference.counted(matrix, model.predict(matrix), encoded.unseen)


def warned(outcome, rows):
    reference = outcome.model.reference
    return {each.code: each.message for each in reference.warnings(counts_of(outcome.model, rows))}


def test_at_most_2_of_200_usual_batches_are_called_drifted(outcome):
    training = outcome.model.reference.training
    batches = (table([30, 100, 300, 1000][seed % 4], seed) for seed in range(1, 201))
    shifts = [measure_shift(training, counts_of(outcome.model, batch)) for batch in batches]
    assert sum(shift.drifted.any() for shift in shifts) <= 2


@pytest.mark.parametrize("params", [{}, {"n_estimators": 3}, {"bootstrap": False}])
@pytest.mark.parametrize("target", ["y", "plan", "high"])
def test_neither_the_training_rows_nor_very_many_like_them_drift(target, params):
    def rows(n_rows, seed):
        whole = table(n_rows, seed).with_columns(high=pl.col("y") > 65)
        return whole.drop({"y", "high"} - {target})

    outcome = fit(rows(1500, 0), target=target, validation="oob", **params)
    assert drifted(outcome, rows(1500, 0)) == drifted(outcome, rows(20_000, 1)) == set()


def test_each_kind_of_fault_is_found_within_500_rows_and_in_its_column_alone(outcome):
    rows, fifth = table(500, 1), pl.int_range(pl.len()) % 5 == 0
    faults = [pl.col(name) * factor for name in NUMBERS for factor in (0.001, 12)]
    faults += [pl.when(False).then(pl.col(name)) for name in [*NUMBERS, *LEVELS, "gappy", "day"]]
    faults += [pl.when(~fifth).then(pl.col(name)).otherwise(pl.lit("new")) for name in LEVELS]
    for fault in faults:
        assert drifted(outcome, rows.with_columns(fault)) - {"y"} == {fault.meta.output_name()}
    shifted = rows.with_columns(pl.col("normal") + 10)
    assert drifted(outcome, shifted) == {"normal", "y"}
    assert drifted(outcome, shifted[:99]) == set()


def test_a_column_whose_rare_levels_were_pooled_does_not_drift_by_meeting_more():
    def tickets(seed):
        random = np.random.default_rng(seed)
        codes = pl.Series([f"t{code}" for code in random.integers(3000, size=1500)])
        return pl.DataFrame(
            {"t": codes.set(pl.Series(random.random(1500) < 0.2), None), "y": random.random(1500)}
        )

    outcome = fit(tickets(0), features=["t"], kinds={"t": "categorical"})
    assert outcome.model.schema.columns[0].n_pooled
    assert drifted(outcome, tickets(0)) - {"y"} == drifted(outcome, tickets(1)) - {"y"} == set()
    assert "t" in drifted(outcome, tickets(1).with_columns(t=pl.lit("new")))


def test_later_dates_are_normal(outcome):
    later = table(500, 1).with_columns(pl.col("day").dt.offset_by("30y"))
    assert "day" not in drifted(outcome, later) and warned(outcome, later) == {}


def test_usual_rows_get_no_warning_and_one_wrong_cell_among_them_does(outcome):
    rows = table(50_000, 1)
    assert warned(outcome, rows[:1]) == warned(outcome, rows) == {}
    for name, value, code in [
        ("count", -900, "out_of_range"),
        ("normal", 1e300, "out_of_range"),
        ("day", date(1970, 1, 1), "out_of_range"),
        ("plan", None, "newly_missing"),
    ]:
        for batch in (rows[:1], rows[:20_000]):
            ((found, message),) = warned(
                outcome, batch.with_columns(batch[name].clone().scatter(0, value))
            ).items()
            assert found == code and f"'{name}'" in message


def test_the_fences_do_not_give_away_the_extreme_values():
    def fences(highest):
        rows = {"salary": [*range(30_000, 90_000, 100), highest], "y": np.arange(601) / 7}
        return (
            fit(rows, features=["salary"], n_estimators=2)
            .model.histograms.edges[0, [0, -1]]
            .tolist()
        )

    assert fences(91_000) == fences(91_234)


def test_extreme_and_constant_columns_do_not_drift_from_themselves():
    steps = np.arange(300)
    rows = {
        "huge": steps * 1e300,
        "tiny": steps * -1e-300,
        "close": 1e15 + steps % 50,
        "same": steps * 0,
    }
    rows |= {"empty": pl.Series([None] * 300, dtype=pl.Float64), "y": steps % 7 + 0.5}
    outcome = fit(rows, features=list(rows)[:-1])
    drift = dataset_drift("", outcome.model, stored(rows), 1)
    assert {(each.psi, each.out_of_range_share) for each in drift.columns} == {(0, 0)}
