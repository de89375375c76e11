"""Random small tables under random params: a job that is accepted ends in a usable model."""

import os

import numpy as np
import polars as pl
import pytest
from pydantic import ValidationError

from service.errors import InvalidInput
from service.model.explanation import explain
from service.model.params import count_members
from service.training.job import train
from service.training.planning import check_job
from tests.model.exercise import as_json, exercise
from tests.training.harness import SETTINGS, Outcome, job_for

# For a longer search: FOREST_TEST_SEEDS=500 pytest tests/training/test_any_job.py
N_SEEDS, JOBS_PER_SEED = int(os.environ.get("FOREST_TEST_SEEDS", "10")), 20

LAST_MOMENT = "9999-12-31T23:59:59.999999"
FEATURES = [
    lambda random, n: random.normal(size=n),
    lambda random, n: random.normal(size=n) * 10.0 ** random.choice([-320, -200, -9, 30, 307]),
    lambda random, n: 1e15 + random.integers(0, 4, n),
    lambda random, n: random.integers(-(2**62), 2**62, n),
    lambda random, n: random.integers(0, 3, n),
    lambda random, n: np.full(n, 7.5),
    lambda random, n: np.full(n, np.nan),
    lambda random, n: random.random(n) < 0.5,
    lambda random, n: random.choice(list("abcdefgh")[: random.integers(1, 9)], n),
    lambda random, n: np.datetime64("2020-01-01") + random.integers(-9, 9, n),
    lambda random, n: random.choice(np.array(["0001-01-01", LAST_MOMENT], "M8[us]"), n),
]
LABELS = [
    ["no", "yes"], [False, True], [0, 1], [-3, 10, 2], [0.5, 1.0, -0.0], ["01", "1"],
    list("abcdefg"), [2**53 - 1, -5], [2**60, 2**60 + 1], [1e300, 0.5],
]  # fmt: skip
WEIGHTS = [
    lambda random, n: random.lognormal(size=n),
    lambda random, n: random.integers(0, 3, n),
    lambda random, n: (random.random(n) < 0.15) * 1.0,
    lambda random, n: 10.0 ** random.integers(-60, 60, n),
    lambda random, n: random.random(n) * 10.0 ** random.choice([-320, 99, 308]),
]
PARAMS = {
    "n_estimators": [1, 2, 3, 7],
    "max_features": [1, 2, "all", "log2"],
    "feature_sampling": ["split", "tree"],
    "feature_replacement": [False, True],
    "bootstrap": [False, True],
    "max_samples": [1e-9, 0.3, 0.99, 1, 3.0],
    "max_depth": [1, 3, None],
    "min_samples_split": [2, 5, 2**31 - 1, "auto"],
    "min_samples_leaf": [1, 3, 2**31 - 1],
    "learners": [
        ["linear"],
        ["tree", "linear"],
        ["linear", "tree", "tree"],
        ["tree"],
        ["boosted"],
        ["boosted", "tree"],
    ],
    "random_cuts": [1, 7],
    "learning_rate": [1e-300, 1],
    "max_rounds": [1, 9],
    "degree": [1, 2, 30],
    "alpha": [0, 1e-300, 1e12],
    "random_state": [1, 2**53 - 1],
}
CLASS_PARAMS = {
    "criterion": ["gini", "entropy"],
    "stratify": [False, True],
    "voting": ["soft", "hard"],
    "class_weight": ["balanced", None],
    "calibration": ["auto", "none"],
}
STUDIES = {"holdout_fraction": [0.1, 0.5], "cv_folds": [2, 5], "variance_repeats": [2, 3]}
DAY_ONE = np.datetime64("2020-01-01")
TIMES = [
    lambda random, n: DAY_ONE + np.arange(n) * 5,
    lambda random, n: DAY_ONE - np.arange(n) // 3,
    lambda random, n: DAY_ONE + np.arange(n) % 7,
    lambda random, n: DAY_ONE + np.sort(random.geometric(0.6, n)),
    lambda random, n: DAY_ONE - np.sort(random.geometric(0.7, n)),
    lambda random, n: DAY_ONE.astype("M8[us]") + (random.pareto(1, n) * 1e9).astype(int).cumsum(),
    lambda random, n: pick(random, FEATURES)(random, n),
]
TIME_FIELDS = {
    "time_column": ["t"],
    "validation": ["time", "oob"],
    "backtest_folds": [1, 2, 50],
    "horizon_days": [1e-9, 1, 10, 30],
    "holdout_fraction": [0.05, 0.3, 0.9],
}
DECISIONS = {
    "decision": [
        *({"threshold": threshold} for threshold in (0, 0.3, 1)),
        *({"top": share} for share in (1e-9, 0.2, 0.999)),
        *({"cost_false_positive": 1, "cost_false_negative": cost} for cost in (1e-300, 9, 1e308)),
    ],
}


def pick(random, options):
    return options[random.integers(len(options))]


def some(random, choices, chance):
    return {name: values for name, values in choices.items() if random.random() < chance}


def with_gaps(random, values):
    gaps = np.flatnonzero(random.random(len(values)) < pick(random, [0, 0, 0, 0.2, 0.9]))
    return pl.Series(values).scatter(gaps, None)


def with_times(random, table, fields):
    """Most often the target follows the time, so that the backtest leads unasked."""
    times = pl.Series("t", pick(random, TIMES)(random, len(table)))
    if random.random() < 0.7:
        table = table.with_columns(table["y"].sort().gather(times.arg_sort().arg_sort()))
    if random.random() < 0.7:
        fields["features"].append("t")
    fields |= {
        name: pick(random, values) for name, values in some(random, TIME_FIELDS, 0.25).items()
    }
    return table.with_columns(t=with_gaps(random, times))


def random_job(random):
    dated = random.random() < 0.5
    n_rows = pick(random, [5, 30, 60, 60, 150] if dated else [2, 3, 5, 12, 30, 30, 80])
    n_features, n_all = random.integers(1, 5), 2 * n_rows
    columns = {
        f"x{index}": with_gaps(random, pick(random, FEATURES)(random, n_all))
        for index in range(n_features)
    }
    fields, choices = {"features": list(columns), "n_estimators": 4}, PARAMS
    if random.random() < 0.6:
        labels = pick(random, LABELS)
        y = random.choice(labels, n_all, p=random.dirichlet(np.ones(len(labels))))
        class_weights = [{str(labels[0]): weight} for weight in (0, 1e-300, 5, 1e308)]
        choices = PARAMS | CLASS_PARAMS | some(random, {"class_weight": class_weights}, 0.5)
        fields["task"] = "classification"
        if len(labels) == 2:
            for name, values in some(random, DECISIONS | {"positive_class": labels}, 0.5).items():
                fields[name] = pick(random, values)
    else:
        scale = 10.0 ** pick(random, [0, 0, 0, -200, -95, 95, 200])
        y = (
            random.normal(size=n_all).round(pick(random, [0, 3])) + pick(random, [0, 1e13])
        ) * scale
        fields["task"] = "regression"
    columns["y"] = with_gaps(random, y) if random.random() < 0.2 else y
    if random.random() < 0.4:
        columns["w"], fields["weight_column"] = pick(random, WEIGHTS)(random, n_all), "w"
    if random.random() < 0.25:
        columns["g"], fields["group_column"] = pick(random, FEATURES)(random, n_all), "g"
    for name, values in (some(random, choices, 0.25) | some(random, STUDIES, 0.2)).items():
        fields[name] = pick(random, values)
    if random.random() < 0.25:
        names = random.choice(list(choices), 2, replace=False).tolist()
        fields["grid"] = {name: [pick(random, choices[name]) for _ in "ab"] for name in names}
    if random.random() < 0.1:
        fields["preset"] = "best"
    table = pl.DataFrame(columns)
    if dated:
        table = with_times(random, table, fields)
    return table[::2], table[1::2], fields


def run_job(table, others, fields, with_holdout):
    """Whether the job was accepted."""
    try:
        job = job_for(table, others if with_holdout else None, fields)
        check_job(*job, SETTINGS)
    except (InvalidInput, ValidationError) as error:
        assert isinstance(error, InvalidInput) or error.title == "JobRequest"
        return False
    shares = []
    outcome = Outcome(train(*job, SETTINGS, shares.append))
    assert shares == sorted(shares) and 0 <= shares[0] <= shares[-1] < 1
    assert outcome.model.summary == outcome.summary
    assert (outcome.metrics.oob is None) == (outcome.metrics.oob_unavailable is not None)
    assert (outcome.metrics.holdout is None) != (with_holdout or "holdout_fraction" in fields)
    matrix = outcome.matrix(job[1])
    outputs = exercise(outcome.model, matrix)
    assert np.array_equal(outcome.model.predict(matrix[-1:]), outputs[-1:])
    if not count_members(outcome.params, "linear"):
        base, contributions = explain(outcome.model, matrix, 1)
        size = np.abs([*(outcome.model.output.limits or base), outputs.max(), outputs.min()]).max()
        assert np.abs(base + contributions.sum(axis=1) - outputs).max() <= 1e-9 * size
    try:
        as_json(outcome.evaluate(others))
    except InvalidInput:
        assert not with_holdout
    return True


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning:sklearn")
@pytest.mark.parametrize("seed", range(N_SEEDS))
def test_an_accepted_job_ends_in_a_usable_model(seed):
    n_accepted = 0
    for number in range(JOBS_PER_SEED):
        random = np.random.default_rng([seed, number])
        table, others, fields = random_job(random)
        try:
            n_accepted += run_job(table, others, fields, random.random() < 0.25)
        except Exception as error:
            error.add_note(f"job {number}: {fields}\n{table}")
            raise
    assert n_accepted >= 3
