"""The scores and curves of a classifier."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from service.model.output import Output
from service.model.reports import (
    ClassScores,
    Headline,
    Label,
    Reliability,
    ReliabilityBin,
    RocCurve,
    Scores,
    ThresholdCounts,
)
from service.threads import on_threads
from service.training.assessment.ranking import Ranking, flagged_by, mean_curve, ranking_of, thinned
from service.training.assessment.scorer import Scorer, ratio
from service.training.examples import Examples

RELIABILITY_BINS = 10
# As in scikit-learn, so that one confident miss does not make the log loss infinite.
LEAST_PROBABILITY = float(np.finfo(np.float64).eps)
# The table of thresholds has round ones, and those that flag round shares of the rows.
ROUND_THRESHOLDS = (np.arange(100) / 100).tolist()
ROUND_SHARES = np.concatenate(
    [[0.001, 0.002, 0.005], np.arange(1, 50) / 100, np.arange(5, 10) / 10]
)


class Areas(NamedTuple):
    roc_auc: float
    pr_auc: float
    curve: tuple[np.ndarray, np.ndarray]


class ClassScorer(Scorer):
    def __init__(
        self,
        outputs: np.ndarray,
        has_votes: np.ndarray,
        examples: Examples,
        output: Output,
        classes: list[Label],
    ) -> None:
        super().__init__(outputs, has_votes, examples, output)
        self.classes, self.labels = classes, examples.targets.astype(np.int64)
        self.is_binary, self.positive_class = len(classes) == 2, output.positive_class(classes)
        self.predicted = output.codes(outputs)
        self.right = self.predicted == self.labels
        self.areas: dict[int, Areas] | None = None

    def ranking_for(self, code: int) -> Ranking | None:
        return ranking_of(self.outputs[:, code].copy(), self.labels == code, self.weights)

    @cached_property
    def ranking(self) -> Ranking | None:
        """Of the positive class."""
        return self.ranking_for(self.output.positive) if self.is_binary else None

    def brief(self) -> dict[str, float | None]:
        right = self.outputs[np.arange(len(self.labels)), self.labels]
        if self.is_binary:
            squares = (self.outputs[:, 1] - self.labels) ** 2
        else:
            squares = np.einsum("ij,ij->i", self.outputs, self.outputs) - 2 * right + 1
        return {
            "accuracy": self.mean(self.right),
            "roc_auc": self.ranking and self.ranking.roc_auc,
            "log_loss": abs(self.mean(np.log(np.maximum(right, LEAST_PROBABILITY)))),
            "brier": max(self.mean(squares), 0.0),
        }

    def class_areas(self, threads: int) -> dict[int, Areas]:
        """By code, of each class that has scored rows against the rest."""

        def measure(code: int) -> Areas | None:
            known = self.is_binary and code == self.output.positive
            ranking = self.ranking if known else self.ranking_for(code)
            return ranking and Areas(ranking.roc_auc, ranking.average_precision, thinned(ranking))

        if self.areas is None:
            found = on_threads(measure, range(len(self.classes)), self.threads_of(threads))
            self.areas = {code: areas for code, areas in enumerate(found) if areas is not None}
        return self.areas

    def reported_areas(self, threads: int) -> list[Areas]:
        """Those that the model's scores are the mean of: if binary, the positive class's alone."""
        found = self.class_areas(threads).items()
        return [
            areas for code, areas in found if not self.is_binary or code == self.output.positive
        ]

    def counted(self, weights: np.ndarray) -> list[Any]:
        """In the user's units, and as integers if they are whole."""
        counts = weights * self.examples.weight_scale
        whole = counts.max() < 2**53 and (counts == np.rint(counts)).all()
        return (counts.astype(np.int64) if whole else counts).tolist()

    def scores(self, threads: int = 1) -> Scores:
        n_classes, areas = len(self.classes), self.reported_areas(threads)
        by_class = self.class_areas(threads)
        cells = np.bincount(self.labels * n_classes + self.predicted, self.weights, n_classes**2)
        confusion = cells.reshape(n_classes, n_classes)
        n_scored = np.bincount(self.labels[self.scored], minlength=n_classes).tolist()
        n_all = np.bincount(self.labels[self.examples.weights > 0], minlength=n_classes).tolist()
        right, called, actual = confusion.diagonal(), confusion.sum(0), confusion.sum(1)
        per_class = [
            ClassScores(
                label=label,
                n_rows=n_scored[code],
                coverage=ratio(n_scored[code], n_all[code]),
                precision=ratio(right[code], called[code]),
                recall=ratio(right[code], actual[code]),
                pr_auc=by_class[code].pr_auc if code in by_class else None,
            )
            for code, label in enumerate(self.classes)
        ]
        found = {
            "n_rows": self.n_rows,
            "coverage": self.coverage,
            "balanced_accuracy": np.mean([c.recall for c in per_class if c.recall is not None]),
            "roc_auc": np.mean([each.roc_auc for each in areas]) if areas else None,
            "pr_auc": np.mean([each.pr_auc for each in areas]) if areas else None,
            "confusion_matrix": self.counted(confusion),
            "positive_class": self.positive_class,
            "per_class": per_class,
        }
        return Scores.model_validate(self.brief() | found)

    @property
    def influences(self) -> np.ndarray:
        if self.ranking is not None:
            return self.ranking.influences(self.labels == self.output.positive)
        return (self.right - self.mean(self.right)) / self.weight

    def headline(self) -> Headline:
        error = self.standard_error(self.influences)
        if self.ranking is not None:
            value = self.ranking.roc_auc
            return Headline(metric="roc_auc", value=value, std_error=error, baseline=0.5)
        value = self.mean(self.right)
        commonest = np.bincount(self.labels, self.weights).max() / self.weight
        return Headline(metric="accuracy", value=value, std_error=error, baseline=commonest)

    def roc(self, threads: int) -> RocCurve | None:
        areas = self.reported_areas(threads)
        auc = float(np.mean([each.roc_auc for each in areas])) if areas else None
        return mean_curve([each.curve for each in areas], auc)

    def threshold_counts(self) -> ThresholdCounts | None:
        if self.ranking is None:
            return None
        lighter = min(self.ranking.hits[-1], self.ranking.false_alarms[-1])
        if not lighter * self.examples.weight_scale:  # too light to count in the user's units
            return None
        every = flagged_by(self.ranking, [], every_score=True)
        by_share = every.thresholds[every.nearest_share(ROUND_SHARES)].tolist()
        own = self.output.shown_threshold or 0.0
        flagged = flagged_by(self.ranking, [*ROUND_THRESHOLDS, *by_share, own])
        kept = (flagged.hits + flagged.false_alarms > 0) | (flagged.thresholds == own)
        return ThresholdCounts(
            thresholds=flagged.thresholds[kept].tolist(),
            hits=self.counted(flagged.hits[kept]),
            false_alarms=self.counted(flagged.false_alarms[kept]),
        )

    def reliability(self) -> Reliability:
        codes = self.output.positive if self.is_binary else self.predicted
        chance, came = self.outputs[np.arange(len(self.labels)), codes], self.labels == codes
        bins = np.minimum((chance * RELIABILITY_BINS).astype(np.intp), RELIABILITY_BINS - 1)
        weight, predicted, observed, n_rows = (
            np.bincount(bins, amounts)
            for amounts in (self.weights, self.weights * chance, self.weights * came, self.scored)
        )
        return Reliability(
            positive_class=self.positive_class,
            bins=[
                ReliabilityBin(
                    predicted=predicted[i] / weight[i],
                    observed=observed[i] / weight[i],
                    n_rows=int(n_rows[i]),
                )
                for i in np.flatnonzero(weight)
            ],
        )
