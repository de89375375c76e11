import numpy as np
import pytest

from service.model.monitoring.fingerprints import (
    Fingerprints,
    keys_of,
    row_hashes,
    take_fingerprints,
)


def rows(n_rows, seed, n_values=10**9):
    matrix = np.random.default_rng(seed).integers(n_values, size=(n_rows, 4)).astype(float)
    return matrix, matrix[:, 0] % 2


def test_a_hash_never_changes_and_ignores_layout_and_the_sign_of_nothing():
    matrix = np.array([[0.0, np.nan, 1.5], [-0.0, -np.nan, 1.5], [1.5, np.nan, 0.0]])
    for layout in (matrix, np.asfortranarray(matrix)):
        assert row_hashes(layout, 1).tolist() == [3548683313351735200] * 2 + [16251272302375583357]


@pytest.mark.parametrize("n_rows", [300, 300_000])
def test_seen_rows_are_counted_exactly_by_the_keys_and_roughly_by_the_sketch(n_rows):
    training = rows(n_rows, 0)
    keys, sketch = take_fingerprints(*training, 1)
    n_seen = n_rows // 2
    mixed = [
        np.concatenate([a[:n_seen], b]) for a, b in zip(training, rows(n_seen, 1), strict=True)
    ]
    found = Fingerprints.from_bytes(keys.to_bytes()).overlap(*mixed, 1)
    assert found.rows[:n_seen].all() and found.rows[n_seen:].mean() < 0.001
    assert sketch.overlap(*mixed, 1).n_seen == pytest.approx(n_seen, rel=0.25)
    assert len(sketch.buckets) < 14_000 and sketch.buckets.max() < 2**16


@pytest.mark.parametrize("n_values", [2, 5, 8, 20, 10**9])
def test_rows_that_match_by_chance_are_not_called_seen(n_values):
    for seed in range(20):
        for known in take_fingerprints(*rows(1000, seed, n_values), 1):
            for n_rows in (5, 100, 10_000):
                assert known.overlap(*rows(n_rows, 100 + seed, n_values), 1) is None


def test_the_sketch_does_not_give_away_a_cell_or_the_target():
    matrix, targets = rows(1000, 0)
    sketch = take_fingerprints(matrix, targets, 1)[1]
    assert np.array_equal(sketch.buckets, take_fingerprints(matrix, 1 - targets, 1)[1].buckets)
    guesses = np.tile(matrix[0], (10_000, 1))
    guesses[:, 3] += np.arange(10_000)
    assert (
        np.isin(keys_of(row_hashes(guesses, 1), None) // sketch.width, sketch.buckets).mean() > 0.35
    )
