import numpy as np
import pytest

from service.forest.sampling import (
    draw_sample,
    leaves_units_out,
    population_of,
    sample_sizes,
    sample_space,
)


def draw(weights, ratio=1.0, replace=True, labels=None, groups=None, stratify=False, seed=0):
    population = population_of(weights, labels, groups, stratify)
    n_rows, sizes = len(weights), sample_sizes(population, ratio)
    space, counts = sample_space(n_rows, np.empty(n_rows, np.int32), *np.empty((2, n_rows)))
    targets = np.arange(float(n_rows))
    return draw_sample(population, weights, targets, sizes, replace, seed, 0, counts, space)[0]


def test_a_bootstrap_draws_as_many_rows_as_there_are_and_leaves_out_one_in_e():
    sample = draw(np.ones(20_000))
    assert sample.weights.sum() == 20_000
    assert len(sample.left_out) / 20_000 == pytest.approx(np.exp(-1), abs=0.007)
    assert sorted([*sample.rows, *sample.left_out]) == list(range(20_000))


def test_the_probe_is_distinct_left_out_rows_from_all_over_and_in_random_order():
    sample = draw(np.ones(8_000))
    assert sample.targets.tolist() == sample.rows.tolist()
    assert len(set(sample.probe) & set(sample.left_out)) == len(sample.probe) == 1_000
    assert sample.probe.mean() == pytest.approx(4_000, abs=100)
    assert abs(np.corrcoef(sample.probe[1:], sample.probe[:-1])[0, 1]) < 0.1


def test_without_replacement_every_row_has_the_same_chance():
    samples = [draw(np.ones(10), 0.3, replace=False, seed=seed) for seed in range(1_000)]
    assert {tuple(sample.weights) for sample in samples} == {(1, 1, 1)}
    times = np.bincount(np.concatenate([sample.rows for sample in samples]))
    assert times == pytest.approx(np.full(10, 300), abs=45)


def test_weights_scale_the_rows_but_not_the_draw():
    weights = np.random.default_rng(0).random(200)
    plain, weighted = draw(np.ones(200)), draw(weights)
    assert plain.rows.tolist() == weighted.rows.tolist()
    assert weighted.weights.tolist() == (plain.weights * weights[plain.rows]).tolist()


def test_strata_keep_their_shares_and_rows_come_sorted_by_class():
    labels = (np.arange(200) % 20 == 3) * 1.0
    sample = draw(np.ones(200), 0.5, labels=labels, stratify=True)
    assert np.bincount(labels[sample.rows].astype(int), sample.weights).tolist() == [95, 5]
    assert (np.diff(labels[sample.rows]) >= 0).all()


def test_a_group_is_drawn_whole():
    groups = np.arange(120) % 30
    sample = draw(np.ones(120), groups=groups)
    assert not set(groups[sample.rows]) & set(groups[sample.left_out])
    assert sample.weights.sum() == 120


@pytest.mark.parametrize(
    ("ratio", "replace", "expected"), [(1, True, True), (1, False, False), (0.9, False, True)]
)
def test_it_is_known_beforehand_whether_rows_are_left_out(ratio, replace, expected):
    assert (
        leaves_units_out(population_of(np.ones(10), None, None, False), ratio, replace) == expected
    )
