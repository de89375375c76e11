import numpy as np
import polars as pl
import pytest
from pytest import approx

from service.errors import InvalidInput
from service.model.explanation import explain, reasons_for
from service.model.file.onnx_export import to_onnx
from service.model.readable import readable_tree
from service.settings import Settings
from tests.model.exercise import exercise
from tests.training.harness import fit, signal_table

SYLLABLES = [one + other for one in "bdfgklmnprst" for other in "aeiou"]
WORDS = np.array([one + other for one in SYLLABLES[:20] for other in SYLLABLES[20:40]])


def notes(n_rows, seed):
    random = np.random.default_rng(seed)
    return [" ".join(random.choice(WORDS, random.integers(6, 14))) for _ in range(n_rows)]


def complaints(n_rows, seed=0):
    """`y` follows the word refund, and x0."""
    table, says = (
        signal_table(n_rows, 0, seed),
        np.random.default_rng(seed + 9).random(n_rows) < 0.3,
    )
    texts = [
        text + " Refund!" * int(said) for text, said in zip(notes(n_rows, seed), says, strict=True)
    ]
    return table.select(
        "x0", "x3", note=pl.Series(texts), y=pl.col("x0") + 3 * pl.Series(says * 1) > 1.5
    )


def test_words_and_other_columns_are_learnt_together_and_reported_by_column():
    test = complaints(500, 1)
    outcome = fit(complaints(1500), test, n_estimators=40)
    assert outcome.summary.features == ["x0", "x3", "note"]
    assert outcome.metrics.holdout.roc_auc > 0.99
    assert outcome.metrics.oob.roc_auc == approx(outcome.metrics.holdout.roc_auc, abs=0.01)
    note = outcome.details.permutation.importances[0]
    assert note.feature == "note" and {"refund", "!"} == {part.name for part in note.parts[:2]}
    assert 'note lacks "' in readable_tree(outcome.model, 0, 8).text

    matrix = outcome.matrix([{"x0": 0, "x3": 0, "note": "I want a REFUND"}])
    outputs = exercise(outcome.model, matrix)
    base, contributions = explain(outcome.model, matrix, 1)
    assert contributions.shape[1] == 3 and base + contributions.sum(axis=1) == approx(outputs)
    matrix = outcome.matrix([{"x0": 0, "x3": 0, "note": "I want a REFUND!"}])
    reasons = reasons_for(outcome.model, matrix, outcome.model.predict(matrix), 1, 1)
    ((reason,),) = reasons.rows(outcome.summary.features)
    assert reason["column"] == "note" and "refund" in reason["words"]
    with pytest.raises(InvalidInput, match="'note'"):
        to_onnx(outcome.model)


def test_text_that_adds_nothing_is_left_out_unless_it_is_named():
    table = complaints(1500).select(pl.Series("chatter", notes(1500, 5)), pl.all())
    outcome = fit(table, table, n_estimators=10)
    assert "chatter" in outcome.warnings["text_excluded"]
    without = fit(table.drop("chatter"), n_estimators=10)
    assert np.array_equal(outcome.outputs(table.drop("chatter")), without.outputs(table))
    assert "chatter" in fit(table, features=["chatter", "x0"], n_estimators=3).summary.features


def test_kinds_changes_how_a_job_reads_a_column():
    amounts = np.random.default_rng(0).integers(10, 300, 400)
    lines = [f"{amount},{amount + 0.5}" for amount in amounts]
    table = "\n".join(["quantity,y", "05,5.5", *lines])
    outcome = fit(table, kinds={"quantity": "numeric"}, n_estimators=20)
    assert outcome.metrics.oob.r2 > 0.99
    assert outcome.labels([{"quantity": 155.5}]) == approx([156], abs=4)


def test_the_rarest_words_give_way_to_the_limit_on_memory():
    settings = Settings(threads=1, max_decoded_bytes=4 * 600 * 50)
    outcome = fit(complaints(600), settings=settings, n_estimators=20)
    assert len(outcome.model.features) == 50 and outcome.metrics.oob.roc_auc > 0.95
