"""Jobs at the stated limits: their results, and the memory that they take."""

import tracemalloc

import numpy as np
import pytest
from pytest import approx

from service.training.assessment import importances
from tests.training.harness import fit


def test_the_top_rank_and_a_missing_value_part_ways():
    x = np.append(np.arange(65_535.0), [np.nan] * 100)
    y = np.where(np.isnan(x) | (x == 0), "low", np.where(x == 65_534, "top", "other"))
    outcome = fit({"x": x, "y": y}, features=["x"], n_estimators=1, bootstrap=False)
    rows = [{"x": value} for value in (None, 0, 1, 65_533, 65_534, 1e300)]
    assert outcome.labels(rows) == ["low", "low", "other", "other", "top", "top"]


def test_the_most_levels_are_each_told_apart():
    codes = np.tile(np.arange(65_534), 3)
    table = {"level": [f"v{code}" for code in codes] + [None] * 3, "y": [*codes % 2, 1, 1, 1]}
    outcome = fit(table, features=["level"], n_estimators=1, bootstrap=False)
    rows = [{"level": level} for level in ("v0", "v1", "v9998", "v9999", "v65533", None)]
    assert outcome.labels(rows) == [0, 1, 0, 1, 1, 1]


def test_memory_does_not_grow_with_members_times_columns(monkeypatch):
    monkeypatch.setattr(importances, "VALUES_PER_BLOCK", 10_000)
    random = np.random.default_rng(0)
    table = {f"x{index}": random.normal(size=12) for index in range(2_000)} | {"y": [0, 1] * 6}

    def peak(n_members):
        tracemalloc.start()
        try:
            fit(table, n_estimators=n_members, min_samples_split=2)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(1_010) - peak(10) < 1_000 * 2_000 * 8 / 4


@pytest.mark.parametrize("scale", [1, 1e200])
def test_importances_summed_in_blocks_equal_those_of_the_whole(monkeypatch, scale):
    monkeypatch.setattr(importances, "VALUES_PER_BLOCK", 12)
    rows = np.random.default_rng(0).normal(5, 2, size=(23, 3))
    means, errors = importances.means_and_errors(iter(rows * scale), 3)
    assert means == approx(rows.mean(axis=0) * scale)
    assert errors == approx(rows.std(axis=0, ddof=1) / 23**0.5 * scale)
