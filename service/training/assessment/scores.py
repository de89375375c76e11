"""Scores of predictions against targets, weighted by the rows' own weights.

They equal scikit-learn's, which the tests check. Its functions take longer than a small job does.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from service.forest.metric_kernels import score_classes
from service.forest.votes import VoteSums
from service.model.reports import (
    ActualAgainstPredicted,
    ClassScores,
    Headline,
    Label,
    OobPoint,
    Reliability,
    ReliabilityBin,
    RocCurve,
    Scores,
)
from service.threads import on_threads
from service.training.assessment.ranking import Ranking, mean_curve, ranking_of, thinned
from service.training.examples import Examples

RELIABILITY_BINS, PREDICTION_BINS = 10, 20


def ratio(part: float, whole: float) -> float | None:
    return finite(part / whole) if whole > 0 else None


def finite(number: float) -> float | None:
    return float(number) if math.isfinite(number) else None


class Scorer:
    """The rows that have votes. Their scores are computed when asked for."""

    def __init__(self, vote_sums: VoteSums, examples: Examples) -> None:
        self.vote_sums, self.examples = vote_sums, examples
        self.scored = vote_sums.counts > 0
        self.n_rows = int(np.count_nonzero(self.scored))
        self.coverage = self.n_rows / examples.n_rows
        self.weights = examples.weights * self.scored
        self.weight = float(self.weights.sum())

    def column(self, output: int) -> np.ndarray:
        """The mean vote; 0 for a row with none, which has no weight."""
        return self.vote_sums.sums[:, output] / np.maximum(self.vote_sums.counts, 1)

    def mean(self, values: np.ndarray) -> float:
        return float((self.weights * values).sum() / self.weight)

    def standard_error(self, influences: np.ndarray) -> float | None:
        """From each row's influence per unit of weight. A group's rows err together."""
        parts, groups = self.weights * influences, self.examples.groups
        present = self.weights
        if groups is not None:
            parts, present = np.bincount(groups, parts), np.bincount(groups, present)
        n_units = int(np.count_nonzero(present))
        variance = ratio(float((parts * parts).sum()) * n_units, n_units - 1)
        return None if variance is None else variance**0.5

    def brief(self) -> dict[str, float | None]:
        """The scores that are quick to compute."""
        raise NotImplementedError

    def scores(self, threads: int = 1) -> Scores:
        raise NotImplementedError

    def headline(self, baseline: Scores) -> Headline:
        raise NotImplementedError

    def point(self, n_estimators: int) -> OobPoint:
        found = {"n_estimators": n_estimators, "coverage": self.coverage}
        return OobPoint.model_validate(found | self.brief())


class NumberScorer(Scorer):
    @cached_property
    def misses(self) -> np.ndarray:
        return (self.column(0) - self.examples.targets) * self.scored

    @cached_property
    def spreads(self) -> np.ndarray:
        shifted = self.examples.targets - self.examples.targets[np.argmax(self.weights)]
        return (shifted - self.mean(shifted)) ** 2

    def brief(self) -> dict[str, float | None]:
        squared = self.mean(self.misses**2)
        unexplained = ratio(squared, self.mean(self.spreads))
        return {
            "r2": None if unexplained is None else 1 - unexplained,
            "rmse": finite(squared**0.5),
            "mae": finite(self.mean(np.abs(self.misses))),
        }

    def scores(self, threads: int = 1) -> Scores:
        found = {"n_rows": self.n_rows, "coverage": self.coverage}
        return Scores.model_validate(found | self.brief())

    def headline(self, baseline: Scores) -> Headline:
        r2, error = self.brief()["r2"], None
        if r2 is not None:
            total = self.weight * self.mean(self.spreads)
            error = self.standard_error((self.misses**2 - (1 - r2) * self.spreads) / total)
        return Headline(metric="r2", value=r2, std_error=error, baseline=baseline.r2)

    def actual_against_predicted(self) -> ActualAgainstPredicted:
        rows = np.flatnonzero(self.weights)
        predicted, targets = self.column(0), self.examples.targets
        bins = []
        for part in np.array_split(
            rows[np.argsort(predicted[rows])], min(PREDICTION_BINS, max(len(rows) // 5, 1))
        ):
            part = part[np.argsort(targets[part])]
            shares = self.weights[part] / self.weights[part].sum()
            low, high = targets[part[np.searchsorted(np.cumsum(shares), [0.1, 0.9])]]
            bins.append(
                ((shares * predicted[part]).sum(), (shares * targets[part]).sum(), low, high)
            )
        columns = np.array(bins).T.tolist()
        return ActualAgainstPredicted(
            **dict(zip(ActualAgainstPredicted.model_fields, columns, strict=True))
        )


class Areas(NamedTuple):
    roc_auc: float
    pr_auc: float
    curve: tuple[np.ndarray, np.ndarray]


class ClassScorer(Scorer):
    def __init__(self, vote_sums: VoteSums, examples: Examples, classes: list[Label]) -> None:
        super().__init__(vote_sums, examples)
        self.classes, self.labels = classes, examples.targets.astype(np.int64)
        self.predicted, self.confidence = np.zeros_like(self.labels), np.zeros(examples.n_rows)
        self.brier, self.log_loss = score_classes(
            vote_sums.sums,
            vote_sums.counts,
            examples.targets,
            self.weights,
            self.predicted,
            self.confidence,
        )
        self.right = self.predicted == self.labels
        self.areas: list[Areas] | None = None

    @cached_property
    def ranking(self) -> Ranking | None:
        """Of two classes."""
        return ranking_of(self.column(0), self.labels == 1, self.weights)

    def brief(self) -> dict[str, float | None]:
        ranking = self.ranking if len(self.classes) == 2 else None
        return {
            "accuracy": self.mean(self.right),
            "roc_auc": None if ranking is None else ranking.roc_auc,
            "log_loss": self.log_loss / self.weight,
            "brier": max(self.brier, 0.0) / self.weight,
        }

    def class_areas(self, threads: int) -> list[Areas]:
        """Of the second class or, past two, of each class that has scored rows."""

        def measure(ranking: Ranking | None) -> Areas | None:
            return ranking and Areas(ranking.roc_auc, ranking.average_precision, thinned(ranking))

        def against_the_rest(code: int) -> Areas | None:
            return measure(ranking_of(self.column(code), self.labels == code, self.weights))

        if self.areas is None:
            found = [measure(self.ranking)] if len(self.classes) == 2 else []
            found = found or list(on_threads(against_the_rest, range(len(self.classes)), threads))
            self.areas = [areas for areas in found if areas is not None]
        return self.areas

    def scores(self, threads: int = 1) -> Scores:
        n_classes, areas = len(self.classes), self.class_areas(threads)
        cells = np.bincount(self.labels * n_classes + self.predicted, self.weights, n_classes**2)
        confusion = cells.reshape(n_classes, n_classes)
        n_scored = np.bincount(self.labels[self.scored], minlength=n_classes).tolist()
        n_all = np.bincount(self.labels, minlength=n_classes).tolist()
        right, called, actual = confusion.diagonal(), confusion.sum(0), confusion.sum(1)
        per_class = [
            ClassScores(
                label=label,
                n_rows=n_scored[code],
                coverage=ratio(n_scored[code], n_all[code]),
                precision=ratio(right[code], called[code]),
                recall=ratio(right[code], actual[code]),
            )
            for code, label in enumerate(self.classes)
        ]
        counted = confusion * self.examples.weight_scale
        whole = counted.max() < 2**53 and (counted == np.rint(counted)).all()
        found = {
            "n_rows": self.n_rows,
            "coverage": self.coverage,
            "balanced_accuracy": np.mean([c.recall for c in per_class if c.recall is not None]),
            "roc_auc": np.mean([each.roc_auc for each in areas]) if areas else None,
            "pr_auc": np.mean([each.pr_auc for each in areas]) if areas else None,
            "confusion_matrix": (counted.astype(np.int64) if whole else counted).tolist(),
            "per_class": per_class,
        }
        return Scores.model_validate(self.brief() | found)

    def headline(self, baseline: Scores) -> Headline:
        if len(self.classes) == 2 and self.ranking is not None:
            error = self.standard_error(self.ranking.influences(self.labels == 1))
            value = self.ranking.roc_auc
            return Headline(metric="roc_auc", value=value, std_error=error, baseline=0.5)
        value = self.mean(self.right)
        error = self.standard_error((self.right - value) / self.weight)
        return Headline(metric="accuracy", value=value, std_error=error, baseline=baseline.accuracy)

    def roc(self, threads: int) -> RocCurve | None:
        areas = self.class_areas(threads)
        auc = float(np.mean([each.roc_auc for each in areas])) if areas else None
        return mean_curve([each.curve for each in areas], auc)

    def reliability(self) -> Reliability:
        two = len(self.classes) == 2
        chance, came = (self.column(0), self.labels == 1) if two else (self.confidence, self.right)
        bins = np.minimum((chance * RELIABILITY_BINS).astype(np.intp), RELIABILITY_BINS - 1)
        weight, predicted, observed, n_rows = (
            np.bincount(bins, amounts)
            for amounts in (self.weights, self.weights * chance, self.weights * came, self.scored)
        )
        return Reliability(
            bins=[
                ReliabilityBin(
                    predicted=predicted[i] / weight[i],
                    observed=observed[i] / weight[i],
                    n_rows=int(n_rows[i]),
                )
                for i in np.flatnonzero(weight)
            ]
        )


def scorer_of(
    vote_sums: VoteSums, examples: Examples, classes: list[Label] | None
) -> Scorer | None:
    """None if no row of any weight has a vote."""
    found = (
        ClassScorer(vote_sums, examples, classes) if classes else NumberScorer(vote_sums, examples)
    )
    return found if found.weight else None


def baseline_scores(examples: Examples, classes: list[Label] | None) -> Scores:
    """The scores of always predicting the mean, or the class shares."""
    weights, targets = examples.weights, examples.targets
    if classes is None:
        sums = np.full((examples.n_rows, 1), np.average(targets, weights=weights))
        scores = NumberScorer(VoteSums(sums, np.ones(len(sums), np.int32)), examples).scores()
        return scores.model_copy(update={"r2": None if scores.r2 is None else 0.0})
    # All rows of a class get the same prediction, so one row of their whole weight scores the same.
    labels = targets.astype(np.intp)
    totals, counts = (np.bincount(labels, amounts, len(classes)) for amounts in (weights, None))
    shares = (totals / totals.sum())[1 if len(classes) == 2 else 0 :]
    vote_sums = VoteSums(np.tile(shares, (len(classes), 1)), np.ones(len(classes), np.int32))
    merged = examples._replace(targets=np.arange(float(len(classes))), weights=totals, groups=None)
    scores = ClassScorer(vote_sums, merged, classes).scores()
    per_class = [
        each.model_copy(update={"n_rows": int(count)})
        for each, count in zip(scores.per_class or [], counts, strict=True)
    ]
    return scores.model_copy(update={"n_rows": examples.n_rows, "per_class": per_class})
