"""What a model's report can say, and which charts it can show."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from service.api.pages.spelling import SCORES
from service.errors import InvalidInput, NotFound, ServiceError
from service.model.params import count_members
from service.model.reports import Details, Headline, Importances, RocCurve, Scores, Summary, Trial
from service.tabular.encoding.schema import ColumnSpec

ChartName = Literal[
    "roc",
    "confusion-matrix",
    "mistakes",
    "predicted-actual",
    "reliability",
    "oob-curve",
    "importances",
    "sweep",
    "variance",
    "partial-dependence",
    "members",
]
Method = Literal["permutation", "impurity"]
Width = Literal["wide", "narrow"]
Theme = Literal["light", "dark"]

# Past this many, the cells of a confusion matrix are too small to label.
MOST_CLASSES_IN_MATRIX = 30
# Past this many, a narrow matrix has no room for counts, so the report adds the worst mistakes.
MOST_CLASSES_WITH_COUNTS = 6
# Standard errors on each side of a 95% margin.
MARGIN = 1.96
# Matplotlib's transforms overflow on ranges not far past this, so such numbers are listed.
LARGEST_PLACE = 1e150


class ScoredRows(NamedTuple):
    name: str
    scores: Scores


class CurveAxis(NamedTuple):
    """A column, and the matrix values of the points at which a curve was taken."""

    column: ColumnSpec
    places: np.ndarray

    @property
    def is_list(self) -> bool:
        return self.column.levels is not None or np.abs(self.places).max() > LARGEST_PLACE


def member_noun(summary: Summary) -> str:
    if not count_members(summary.params, "linear"):
        return "tree"
    return "member" if count_members(summary.params, "tree") else "linear member"


def verdict(headline: Headline) -> str:
    if headline.value is None or headline.baseline is None or headline.std_error is None:
        return "Too few rows to judge"
    gain = headline.value - headline.baseline
    if abs(gain) <= MARGIN * headline.std_error:
        return "Not clearly better than guessing"
    return "Better than guessing" if gain > 0 else "Worse than guessing"


@dataclass(frozen=True)
class Report:
    summary: Summary
    details: Details

    @property
    def scored(self) -> list[ScoredRows]:
        metrics = self.summary.metrics
        named = {
            "Out of bag": metrics.oob,
            "Holdout": metrics.holdout,
            "Cross-validation": metrics.cv,
            "Training": metrics.train,
            "Guessing": metrics.baseline,
        }
        return [ScoredRows(name, scores) for name, scores in named.items() if scores]

    @property
    def metric_names(self) -> list[str]:
        scored = self.scored
        return [name for name in SCORES if any(getattr(s, name) is not None for _, s in scored)]

    @property
    def roc_curves(self) -> dict[str, RocCurve]:
        roc = self.details.roc
        named = (
            {"Out of bag": roc.oob, "Holdout": roc.holdout, "Training": roc.train} if roc else {}
        )
        return {name: curve for name, curve in named.items() if curve}

    @property
    def unseen(self) -> ScoredRows | None:
        """The first scores on rows that the members were not trained on."""
        return next((each for each in self.scored if each.name in ("Out of bag", "Holdout")), None)

    @property
    def curve_metric(self) -> str:
        headline = self.summary.metrics.headline
        return headline.metric if headline else "accuracy"

    @property
    def oob_curve(self) -> list[tuple[int, float]]:
        points = self.details.oob_curve.points
        pairs = [(point.n_estimators, getattr(point, self.curve_metric)) for point in points]
        return [(size, value) for size, value in pairs if value is not None]

    @property
    def leading_feature(self) -> str:
        return self.details.permutation.importances[0].feature

    @property
    def ranked_trials(self) -> list[Trial]:
        """The chosen trial, then the others from the best to the worst."""
        grid = self.details.sweep
        if grid is None:
            return []
        sign = -1 if SCORES[grid.metric].higher_is_better else 1

        def order(trial: Trial) -> tuple[bool, float]:
            value = getattr(trial.oob, grid.metric, None)
            return trial is not grid.trials[grid.best], np.inf if value is None else sign * value

        return sorted(grid.trials, key=order)

    def importances(self, method: Method = "permutation") -> Importances:
        return self.details.permutation if method == "permutation" else self.details.impurity

    def has(self, name: ChartName, method: Method = "permutation") -> bool:
        return self.obstacle(name, method) is None

    def obstacle(self, name: ChartName, method: Method = "permutation") -> ServiceError | None:
        """Why this model has no such chart."""
        summary, details = self.summary, self.details
        if (
            name in ("roc", "confusion-matrix", "mistakes", "reliability")
            and summary.classes is None
        ):
            return _inapplicable(name, "is for classes, and this model is a regression")
        if name == "predicted-actual" and summary.classes is not None:
            return _inapplicable(name, "is for regression, and this model predicts classes")
        if name == "partial-dependence" and count_members(summary.params, "linear"):
            return _inapplicable(name, "is for trees, and this model has linear members")
        if (name, method) == ("importances", "impurity") and not count_members(
            summary.params, "tree"
        ):
            return _inapplicable(name, "by impurity is for trees, and this model has none")
        if name == "sweep" and details.sweep is None:
            return NotFound("no_sweep", "The sweep chart needs a job with a `grid`.")
        if name == "variance" and details.variance is None:
            return NotFound(
                "no_variance_study", "The variance chart needs a job with `variance_repeats`."
            )
        matrix = self.unseen and self.unseen.scores.confusion_matrix
        from_unseen_rows = {
            "roc": self.roc_curves,
            "confusion-matrix": matrix,
            "mistakes": matrix,
            "predicted-actual": details.actual_against_predicted,
            "reliability": details.reliability,
            "oob-curve": self.oob_curve,
        }
        if not from_unseen_rows.get(name, True):
            reason = summary.metrics.oob_unavailable or "Too few rows were left out of bag."
            return InvalidInput("no_oob_rows", f"This model has no {name} chart. {reason}")
        return None


def _inapplicable(name: ChartName, reason: str) -> InvalidInput:
    return InvalidInput("not_applicable", f"The {name} chart {reason}.")
