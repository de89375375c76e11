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
    "binary": (lambda: signal_table(600), {}, "7b962d54d2f6553b"),
    "multiclass": (lambda: signal_table(600, 4), {}, "7da0b53694ba6102"),
    "regression": (lambda: signal_table(600, 0), {}, "a735c2d649ce6cec"),
    "levels": (table_with_levels, {}, "8c219f9de0798f84"),
    "weights": (table_with_weights, {"weight_column": "w"}, "de1070c9a1ea9bb1"),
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
