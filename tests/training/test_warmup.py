"""After `warm_up`, no job or request compiles. Each check needs a process of its own."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
from numba.core.dispatcher import Dispatcher

from service.model.explanation import explain
from service.model.file.archive import load_model
from service.training.production.evaluation import Entrant, evaluate
from service.training.warmup import warm_up
from tests.model.exercise import exercise
from tests.training.harness import SETTINGS, fit, mixed_table, stored

JOBS = [
    {"preset": "best", "holdout_fraction": 0.2},
    {"learners": ["boosted"], "learning_rate": 1, "max_depth": 1},
    {},
    {"holdout_fraction": 0.2, "cv_folds": 2, "variance_repeats": 2},
    {"weight_column": "weight", "group_column": "group", "min_samples_leaf": 3},
    {"grid": {"max_features": [1, 2], "feature_sampling": ["split", "tree"]}},
    {"learners": ["tree", "linear"], "degree": 2, "holdout_fraction": 0.2},
    {"learners": ["linear"], "bootstrap": False, "features": ["amount"]},
]
FOR_CLASSES = {"voting": "hard", "criterion": "entropy", "class_weight": "balanced"}


def table_for(n_classes):
    rows = np.arange(90)
    return mixed_table(90, n_classes).with_columns(weight=rows % 3, group=pl.Series(rows // 4))


def signatures():
    return {
        f"{name}.{attribute}": len(value.signatures)
        for name, module in list(sys.modules.items())
        if name.startswith("service.forest.")
        for attribute, value in vars(module).items()
        if isinstance(value, Dispatcher)
    }


def train_everything(folder):
    for n_classes in (0, 2, 4):
        for index, job in enumerate(JOBS + [FOR_CLASSES | {"stratify": True}] * (n_classes > 0)):
            archive = fit(table_for(n_classes), n_estimators=4, **job).trained.archive
            (folder / f"{n_classes}-{index}").write_bytes(archive)


def serve_everything(folder):
    for path in folder.iterdir():
        model = load_model(path.read_bytes(), SETTINGS)
        dataset = stored(table_for(int(path.name[0])))
        evaluate(Entrant("", model), dataset, SETTINGS)
        matrix = model.encoder.encode_table(dataset.select()).matrix
        exercise(model, matrix[:1])
        frozen = np.asfortranarray(matrix.copy())
        frozen.flags.writeable = False
        for rows in (frozen, matrix[3:9], np.tile(matrix, (7, 1))):
            model.predict(rows, threads=2), model.member_predictions(rows)
            if len(model.ensemble.of_trees) == len(model.ensemble.parts):
                explain(model, rows, 2)


def check(role, folder):
    warm_up(training=role == "worker")
    before = signatures()
    assert any(before.values())
    (train_everything if role == "worker" else serve_everything)(Path(folder))
    assert not (new := signatures().items() - before.items()), new


def test_no_job_or_request_compiles_a_kernel(tmp_path):
    program = "import sys; from tests.training.test_warmup import check; check(*sys.argv[1:])"
    for role in ("worker", "api"):
        run = subprocess.run(
            [sys.executable, "-c", program, role, tmp_path],
            cwd=Path(__file__).parents[2],
            capture_output=True,
            text=True,
        )
        assert run.returncode == 0, run.stderr[-3_000:]
