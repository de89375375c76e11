"""What training produces, to the bit. Change a fingerprint only with the method that it pins."""

import hashlib

import numpy as np
import polars as pl
import pytest

from tests.training.harness import fit, signal_table


def table_with_levels():
    random = np.random.default_rng(3)
    shop, table = random.integers(0, 12, 600), signal_table(600, 0)
    names = pl.Series("shop", [f"shop {code}" for code in shop])
    return table.with_columns(names, y=table["y"] + np.sin(5 * shop))


def table_with_weights():
    return signal_table(600).with_columns(w=np.random.default_rng(4).integers(0, 5, 600))


JOBS = {
    "binary": (lambda: signal_table(600), {}, "0fb18a7e76a3a5fb"),
    "multiclass": (lambda: signal_table(600, 4), {}, "b697ac722bf3a2f3"),
    "regression": (lambda: signal_table(600, 0), {}, "872deeea9beb0863"),
    "levels": (table_with_levels, {}, "d35cc8d65a292c06"),
    "weights": (table_with_weights, {"weight_column": "w"}, "7c848377a9773edd"),
}


def fingerprint(model):
    forest = model.ensemble.forest
    digest = hashlib.sha256()
    for array in (*forest.trees, *forest.bins):
        # Single precision hides the last bits of the table's own sines, which vary by processor.
        digest.update(array.astype(np.float32).tobytes())
    return digest.hexdigest()[:16]


@pytest.mark.parametrize("name", JOBS)
def test_training_grows_the_pinned_trees(name):
    table, fields, expected = JOBS[name]
    assert fingerprint(fit(table(), n_estimators=12, **fields).model) == expected
