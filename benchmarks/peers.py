"""The peers' forests, at the settings that ours is compared at."""

import math
from typing import Any

import numpy as np
from sklearn import ensemble, metrics

from benchmarks.tables import Problem

# 100 full trees, with OOB scores.
FULL_TREES = {"n_estimators": 100, "min_samples_split": 2}


def features_per_split(problem: Problem) -> int:
    n_features = len(problem.features)
    return math.isqrt(n_features) if problem.task == "classification" else max(n_features // 3, 1)


def equal_job(problem: Problem, dataset_id: str, **params: object) -> dict:
    return problem.job(dataset_id, **FULL_TREES, max_features=features_per_split(problem), **params)


def equal_forest(library: str, problem: Problem, threads: int, seed: int = 0) -> Any:
    """`library` is "intelex" or "scikit-learn"."""
    forests = ensemble
    if library == "intelex":
        from sklearnex import ensemble as forests
    settings = FULL_TREES | {"max_features": features_per_split(problem)}
    settings |= {"oob_score": True, "n_jobs": threads, "random_state": seed}
    if problem.task == "regression":
        return forests.RandomForestRegressor(**settings)
    return forests.RandomForestClassifier(criterion=problem.criterion or "gini", **settings)


class Arrays:
    """A problem as the peers take it."""

    def __init__(self, problem: Problem) -> None:
        matrix, targets = problem.arrays()
        test, name = problem.is_test, problem.weight_column
        weights = None if name is None else problem.frame[name].to_numpy()
        self.train = matrix[~test], targets[~test], None if name is None else weights[~test]
        self.test = matrix[test], targets[test], None if name is None else weights[test]
        n_classes = len(np.unique(targets)) if problem.task == "classification" else 0
        self.metric = {0: "r2", 2: "roc_auc"}.get(n_classes, "accuracy")

    def test_score(self, forest: Any) -> float:
        matrix, targets, weights = self.test
        if self.metric != "roc_auc":
            return forest.score(matrix, targets, weights)
        chances = forest.predict_proba(matrix)[:, 1]
        return metrics.roc_auc_score(targets, chances, sample_weight=weights)
