"""The experiments of Breiman's papers on bagging (1996) and random forests (2001).

The published errors, in percent, come from second-hand transcriptions. Other replications differ
from them by 2 or 3 points on the small sets.
"""

import argparse
from collections.abc import Iterator

import numpy as np
import polars as pl

from benchmarks.live import Client
from benchmarks.report import Table

# As the papers have them: no pruning, and plain votes.
FULL_TREES = {"min_samples_split": 2, "calibration": "none"}
ONE_TREE = FULL_TREES | {"n_estimators": 1, "bootstrap": False, "max_features": "all"}

FOREST_ERRORS = {
    "glass": 20.6, "breast_cancer": 2.9, "diabetes": 24.2, "sonar": 15.9, "vowel": 3.4,
    "ionosphere": 7.1, "vehicle": 25.8, "german_credit": 24.4, "image": 2.1, "ecoli": 12.8,
    "votes": 4.1, "liver": 25.1, "letters": 3.5, "sat_images": 8.6,
}  # fmt: skip
# One pruned tree, and 50 bagged trees.
BAGGING_ERRORS = {
    "glass": (30.4, 23.6), "breast_cancer": (5.9, 3.7), "diabetes": (25.3, 23.9),
    "ionosphere": (11.2, 7.9), "letters": (12.6, 6.4), "sat_images": (14.8, 10.3),
}  # fmt: skip
# The large sets have one fixed split, after this many rows.
TRAINING_ROWS = {"letters": 15_000, "sat_images": 4_435}
# From one run of J. Brownlee's tutorial on writing a forest from scratch.
SONAR_ACCURACIES = {1: 62.4, 5: 70.7, 10: 78.5}


def read_set(name: str, options: argparse.Namespace) -> pl.DataFrame:
    return pl.read_csv(options.data / "papers" / f"{name}.csv", infer_schema_length=None)


def splits(client: Client, name: str, options: argparse.Namespace) -> Iterator[tuple[dict, int]]:
    """A job without params, and a seed, for each holdout of a tenth or for the fixed split."""
    frame = read_set(name, options)
    job = {"target": "class", "task": "classification", "features": frame.drop("class").columns}
    if n_rows := TRAINING_ROWS.get(name):
        training, test = client.upload(frame[:n_rows]), client.upload(frame[n_rows:])
        yield job | {"dataset_id": training, "holdout_dataset_id": test}, 0
    else:
        job |= {"dataset_id": client.upload(frame), "holdout_fraction": 0.1}
        yield from ((job, seed) for seed in range(options.repeats))


def error_of(scores: dict) -> float:
    return 100 * (1 - scores["accuracy"])


def forests(client: Client, options: argparse.Namespace) -> None:
    """Test error in % of 100 full trees with 1 or log2(p) + 1 features, chosen by OOB error."""
    table, gaps = Table("set", "ours", "standard error", "Breiman 2001", "difference"), []
    for name, published in FOREST_ERRORS.items():
        errors = []
        for job, seed in splits(client, name, options):
            grid = {"max_features": [1, len(job["features"]).bit_length()]}
            model = client.train(**job, grid=grid, params=FULL_TREES | {"random_state": seed})
            # The paper chooses by the error rate, where a job would by AUC or Brier score.
            trials = client.get(f"/v1/models/{model['id']}/sweep").json()["trials"]
            errors.append(error_of(min(trials, key=lambda each: error_of(each["oob"]))["holdout"]))
        gaps.append(np.mean(errors) - published)
        spread = f"{np.std(errors, ddof=1) / len(errors) ** 0.5:.1f}" if errors[1:] else None
        table.row(name, f"{np.mean(errors):.1f}", spread, published, f"{gaps[-1]:+.1f}")
    table.row("mean difference (target: within 1)", None, None, None, f"{np.mean(gaps):+.2f}")
    table.row("mean absolute difference", None, None, None, f"{np.abs(gaps).mean():.2f}")


def bagging(client: Client, options: argparse.Namespace) -> None:
    """Test error in % of single trees and of 50 bagged ones."""
    variants = {
        "one full tree": ONE_TREE,
        "one tree, leaves of 5": ONE_TREE | {"min_samples_leaf": 5},
        "bagged": FULL_TREES | {"n_estimators": 50, "max_features": "all", "voting": "hard"},
    }
    table = Table("set", *variants, "Breiman 1996: one pruned tree", "bagged")
    for name, published in BAGGING_ERRORS.items():
        errors = [
            [
                error_of(
                    client.train(**job, params=params | {"random_state": seed})["metrics"][
                        "holdout"
                    ]
                )
                for params in variants.values()
            ]
            for job, seed in splits(client, name, options)
        ]
        table.row(name, *(f"{error:.1f}" for error in np.mean(errors, axis=0)), *published)


def sonar(client: Client, options: argparse.Namespace) -> None:
    """Accuracy in % over 5 folds, with depth 10, 7 features and hard votes, averaged over seeds."""
    job = {
        "dataset_id": client.upload(read_set("sonar", options)),
        "target": "class",
        "cv_folds": 5,
    }
    params = FULL_TREES | {"max_depth": 10, "max_features": 7, "voting": "hard"}
    table = Table("trees", "ours", "Brownlee, one run")
    for size, published in SONAR_ACCURACIES.items():
        models = [
            client.train(**job, params=params | {"n_estimators": size, "random_state": seed})
            for seed in range(options.repeats)
        ]
        table.row(
            size, np.mean([100 * each["metrics"]["cv"]["accuracy"] for each in models]), published
        )
