import numpy as np

from service.forest.binning import TOP_RANK, bin_matrix, rank_rows


def binned_column(values, n_levels=0):
    return bin_matrix(np.asarray(values, float)[:, None], np.array([n_levels], np.int32), 1)


def test_ranks_keep_order_and_every_distinct_float64():
    one_up = np.nextafter(1.0, 2)
    values = [1.7e308, np.nan, 1.0, one_up, np.nextafter(one_up, 2), -1.7e308, 0.0, -0.0, 5e-324]
    binned, _ = binned_column(values)
    assert binned.by_row[:, 0].tolist() == [7, 0, 4, 5, 6, 1, 2, 2, 3]
    assert np.isfinite(binned.bins.thresholds).all()


def test_both_layouts_and_new_rows_agree_on_any_number_of_threads():
    random = np.random.default_rng(0)
    matrix = random.integers(0, 50, (300, 901)).astype(float)
    matrix[random.random(matrix.shape) < 0.2] = np.nan
    n_levels = np.array([0, 50] * 450 + [0], np.int32)
    binned, _ = bin_matrix(matrix, n_levels, 2)
    assert (binned.by_row == binned.ranks[: matrix.size].reshape(901, 300).T).all()
    assert (rank_rows(matrix, binned.bins) == binned.by_row).all()
    assert (binned.by_row[:, 1] == np.nan_to_num(matrix[:, 1] + 1)).all()
    assert ((binned.by_row == 0) == np.isnan(matrix)).all()


def test_more_values_than_ranks_share_them_evenly():
    binned, _ = binned_column(np.arange(70_000))
    ranks = binned.by_row[:, 0].astype(int)
    assert (ranks[0], ranks[-1]) == (1, TOP_RANK)
    assert set(np.diff(ranks)) == {0, 1}
    assert np.bincount(ranks).max() == 2


def test_a_code_beyond_the_levels_is_missing():
    binned, _ = binned_column([0, 1, 2], n_levels=3)
    assert rank_rows(np.array([[2.0], [3.0], [-1.0], [1e30]]), binned.bins).tolist() == [
        [3],
        [0],
        [0],
        [0],
    ]


def test_quantiles_give_a_typical_value_then_the_values_or_their_quantiles():
    (few,) = binned_column([0, 0, 1, 2, 2, 2, 3, 4, 5, 6, 7, np.nan], n_levels=8)[1]
    assert (few[0], sorted(set(few[1:]))) == (2, list(range(8)))
    (many,) = binned_column(np.arange(640))[1]
    assert (many[0], many[1:].tolist()) == (320, list(range(10, 640, 20)))


def test_the_typical_value_is_missing_where_most_values_are():
    matrix = np.array([[1, 1, 1], [1, np.nan, np.nan], [np.nan] * 3, [np.nan] * 3])
    _, quantiles = bin_matrix(matrix, np.array([0, 0, 2], np.int32), 1)
    np.testing.assert_array_equal(quantiles[:, :2], [[1, 1], [np.nan, 1], [np.nan, 1]])
