"""What a model's report can say, and which charts it can show."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from service.api.pages.spelling import SCORES, SOURCES
from service.errors import InvalidInput, NotFound, ServiceError
from service.model.params import Decision, count_members, learners_in
from service.model.reports import (
    BlendPart,
    Details,
    Headline,
    Importances,
    Label,
    RocCurve,
    Scores,
    Summary,
    Trial,
)
from service.model.thresholds import ThresholdPoint, Thresholds, chosen_point, thresholds_of
from service.tabular.encoding.schema import ColumnSpec
from service.training.assessment.diagnostics import HARDLY_EVER, MARGIN
from service.training.candidates import CLASS_PARAMS, OWN_PARAMS
from service.training.presets import KEPT_PARAMS

ChartName = Literal[
    "roc",
    "confusion-matrix",
    "mistakes",
    "predicted-actual",
    "reliability",
    "precision-recall",
    "gains",
    "thresholds",
    "backtest",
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
# Where the thresholds chart's axis starts and ends, as shares of its width, for clicks on it.
THRESHOLDS_PLOT = (0.15, 0.94)
BETTER = "Better than guessing"
# Matplotlib's transforms overflow on ranges not far past this, so such numbers are listed.
LARGEST_PLACE = 1e150


class ScoredRows(NamedTuple):
    name: str
    scores: Scores


class CurveAxis(NamedTuple):
    """A column, and the matrix values of the points at which a curve was taken."""

    column: ColumnSpec
    places: np.ndarray
    # A calendar part, or the `length` of a text.
    part: str | None

    @property
    def is_list(self) -> bool:
        return self.column.levels is not None or np.abs(self.places).max() > LARGEST_PLACE


def member_noun(summary: Summary) -> str:
    first, *others = learners_in(summary.params)
    if others or summary.parts:
        return "member"
    return first if first == "tree" else f"{first} member"


def part_name(part: BlendPart) -> str:
    if part.learner == "tree":
        return "Extra trees" if part.params.random_cuts else "Random forest"
    depth = f", {part.params.max_depth} deep" if part.params.max_depth else ""
    return f"Boosted trees{depth}" if part.learner == "boosted" else "Linear models"


def shown_params(summary: Summary) -> dict[str, Any]:
    """Those that had a say: a blend's parts choose theirs, and some need a learner or classes."""
    read = {name for learner in learners_in(summary.params) for name in OWN_PARAMS[learner]}
    unread = {name for names in OWN_PARAMS.values() for name in names} - read
    return {
        name: value
        for name, value in summary.params
        if (name in KEPT_PARAMS if summary.parts else name not in unread)
        and (summary.classes or name not in CLASS_PARAMS)
        and name != "max_features_fraction"
    }


def verdict(headline: Headline | None, praise: str = BETTER) -> str:
    if (
        not headline
        or headline.value is None
        or headline.baseline is None
        or headline.std_error is None
    ):
        return "Too few rows to judge"
    gain = headline.value - headline.baseline
    if abs(gain) <= MARGIN * headline.std_error:
        return "Not clearly better than guessing"
    return praise if gain > 0 else "Worse than guessing"


def cost_of(point: ThresholdPoint, decision: Decision) -> float:
    alarm, miss = decision.cost_false_positive or 0, decision.cost_false_negative or 0
    return alarm * point.false_positives + miss * point.false_negatives


@dataclass(frozen=True)
class Report:
    summary: Summary
    details: Details

    @property
    def verdict(self) -> str:
        praise = BETTER
        if self.flags_nobody:
            praise = "It ranks rows, but flags almost nobody"
        elif self.warns_of("class_never_predicted"):
            praise += ", but it leaves out a class"
        return verdict(self.summary.metrics.headline, praise)

    def warns_of(self, code: str) -> bool:
        return any(warning.code == code for warning in self.summary.warnings)

    @property
    def positive(self) -> Label | None:
        return self.summary.positive_class

    @property
    def negative(self) -> Label:
        return next(label for label in self.summary.classes or () if label != self.positive)

    @property
    def threshold(self) -> float:
        return 0.5 if self.summary.threshold is None else self.summary.threshold

    @property
    def flags_nobody(self) -> bool:
        """From the counts, since models of earlier releases carry no warning of it."""
        counts = self.unseen and self.unseen.scores.confusion_matrix
        if self.positive is None or not counts or not self.summary.classes:
            return False
        place = self.summary.classes.index(self.positive)
        return sum(row[place] for row in counts) < HARDLY_EVER * sum(counts[place])

    @cached_property
    def thresholds(self) -> Thresholds:
        return thresholds_of(self.summary, self.details)

    def point_at(self, threshold: float) -> ThresholdPoint:
        return chosen_point(self.thresholds, Decision(threshold=threshold))

    @property
    def scored(self) -> list[ScoredRows]:
        named = {name: getattr(self.summary.metrics, key) for key, name in SOURCES.items()}
        return [ScoredRows(name, scores) for name, scores in named.items() if scores]

    @property
    def metric_names(self) -> list[str]:
        scored = self.scored
        return [name for name in SCORES if any(getattr(s, name) is not None for _, s in scored)]

    @property
    def roc_curves(self) -> dict[str, RocCurve]:
        named = {name: getattr(self.details.roc, key, None) for key, name in SOURCES.items()}
        return {name: curve for name, curve in named.items() if curve}

    @property
    def unseen(self) -> ScoredRows | None:
        """The leading scores on rows that the members were not trained on."""
        metrics = self.summary.metrics
        for key in (metrics.headline.source if metrics.headline else "oob", "backtest", "holdout"):
            if scores := getattr(metrics, key):
                return ScoredRows(SOURCES[key], scores)
        return None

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
            value = getattr(getattr(trial, grid.source), grid.metric, None)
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
        if (name, method) == ("importances", "impurity") and learners_in(summary.params) == [
            "linear"
        ]:
            return _inapplicable(name, "by impurity is for trees, and this model has none")
        if name in ("precision-recall", "gains", "thresholds") and not details.threshold_counts:
            reason = "needs two classes, with scored rows of both, and a model of this release"
            return _inapplicable(name, reason)
        if name == "backtest" and not (summary.metrics.backtest and summary.metrics.backtest.folds):
            return NotFound("no_backtest", "The backtest chart needs a job with a `time_column`.")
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
