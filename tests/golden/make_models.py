"""Writes the golden model files and what they answer: `python -m tests.golden.make_models`.

Users keep their model files, so a later release must read these and give the same answers. Run this
only to add a variant or a format version; it leaves the files that exist as they are.
"""

import json
from pathlib import Path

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
}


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
    rows = stored(mixed_table(12, seed=1).drop("y")).rows(0, 12)
    rows += [dict.fromkeys(rows[0]), rows[0] | {"city": "Pune", "amount": 100}]
    for name, (n_classes, fields) in VARIANTS.items():
        path = FOLDER / f"v{FORMAT_VERSION}_{name}.forest"
        if not path.exists():
            outcome = fit(mixed_table(120, n_classes), n_estimators=6, **fields)
            path.write_bytes(outcome.trained.archive)
            expected = {"rows": rows, "answers": answers_of(outcome.model, rows)}
            path.with_suffix(".json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
