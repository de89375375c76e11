"""Writes the golden model files and what they answer: `python -m tests.golden.make_models`.

Users keep their model files, so a later release must read these and give the same answers. Run this
only to add a variant or a format version; it leaves the files that exist as they are.
"""

import json
from pathlib import Path

import polars as pl

from service.model.explanation import explain
from service.model.file.upgrades import FORMAT_VERSION
from tests.training.harness import fit, mixed_table, stored

FOLDER = Path(__file__).parent / "models"
# The number of classes, and the job's fields.
VARIANTS = {
    "two_classes": (2, {"holdout_fraction": 0.2, "grid": {"max_depth": [2, 6]}}),
    "many_classes": (4, {"cv_folds": 2, "min_samples_split": 8}),
    "regression": (0, {"variance_repeats": 2}),
    "mixed_classes": (3, {"learners": ["linear", "tree"], "degree": 2, "voting": "hard"}),
    "linear_regression": (0, {"learners": ["linear"], "degree": 3}),
    "boosted_regression": (0, {"learners": ["boosted"], "max_rounds": 5}),
    "blended_classes": (3, {"preset": "best"}),
    "decision": (2, {"decision": {"top": 0.2}, "positive_class": "class 0", "max_depth": 2}),
    "calendar_and_words": (0, {"features": ["day", "note", "amount"], "kinds": {"note": "text"}}),
}


def table_for(n_rows, n_classes, seed=0):
    """Its number also depends on the weekday and on a word."""
    table, urgent = mixed_table(n_rows, n_classes, seed), pl.int_range(pl.len()) % 3 == 0
    note = pl.when(urgent).then(pl.lit("call back at once")).otherwise(pl.lit("call some time"))
    table = table.with_columns(note=note)
    weekend = (pl.col("day").dt.weekday() > 5).fill_null(False)
    return table if n_classes else table.with_columns(y=pl.col("y") + 4 * weekend + 2 * urgent)


def answers_of(model, rows):
    matrix = model.encoder.encode_rows(rows).matrix
    outputs = model.predict(matrix)
    answers = {"predictions": model.labels(outputs), "outputs": outputs.tolist()}
    if model.classes is None:
        answers["intervals"] = model.intervals(matrix, outputs, 0.8).tolist()
    if model.ensemble.forest is not None:
        answers["contributions"] = explain(model, matrix[:2], 1)[1].tolist()
    return answers


def main():
    rows = stored(table_for(12, 0, seed=1).drop("y")).rows(0, 12)
    rows += [dict.fromkeys(rows[0]), rows[0] | {"city": "Pune", "amount": 100}]
    for name, (n_classes, fields) in VARIANTS.items():
        path = FOLDER / f"v{FORMAT_VERSION}_{name}.forest"
        if not path.exists():
            size = {} if "preset" in fields else {"n_estimators": 6}
            outcome = fit(table_for(120, n_classes), **size, **fields)
            path.write_bytes(outcome.trained.archive)
            expected = {"rows": rows, "answers": answers_of(outcome.model, rows)}
            path.with_suffix(".json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
