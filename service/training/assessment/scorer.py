"""Scores of predictions against targets, weighted by the rows' own weights.

They equal scikit-learn's, which the tests check. Its functions take longer than a small job does.
"""

import math
from functools import cached_property

import numpy as np

from service.model.output import Output
from service.model.reports import (
    ActualAgainstPredicted,
    Headline,
    OobPoint,
    Scores,
)
from service.training.examples import Examples

PREDICTION_BINS = 20
# Up to this many values, starting threads costs more than they save.
SMALL_TABLE = 30_000
# Each thread holds several numbers a row, so together they work on at most this many rows.
ROWS_AT_ONCE = 8_000_000


def ratio(part: float, whole: float) -> float | None:
    return finite(part / whole) if whole > 0 else None


def finite(number: float) -> float | None:
    return float(number) if math.isfinite(number) else None


class Scorer:
    """The rows that have votes and weight. Their scores are computed when asked for."""

    periods: np.ndarray | None = None  # each row's, in a backtest

    def __init__(
        self, outputs: np.ndarray, has_votes: np.ndarray, examples: Examples, output: Output
    ) -> None:
        self.outputs, self.examples, self.output = outputs, examples, output
        self.weights = examples.weights * has_votes
        self.scored = self.weights > 0
        self.n_rows = int(np.count_nonzero(self.scored))
        self.coverage = self.n_rows / max(int(np.count_nonzero(examples.weights)), 1)
        self.weight = float(self.weights.sum())

    def threads_of(self, threads: int) -> int:
        most = ROWS_AT_ONCE // len(self.outputs) if self.outputs.size > SMALL_TABLE else 1
        return max(min(threads, most), 1)

    def mean(self, values: np.ndarray) -> float:
        return float((self.weights * values).sum() / self.weight)

    def standard_error(self, influences: np.ndarray) -> float | None:
        """From each row's influence per unit of weight.

        A group's rows err together. So may a period's, and the larger of the two errors counts.
        """
        errors = [self.error_over(self.examples.groups, influences)]
        if self.periods is not None:
            errors.append(self.error_over(self.periods, influences))
        return max((error for error in errors if error is not None), default=None)

    def error_over(self, units: np.ndarray | None, influences: np.ndarray) -> float | None:
        parts, present = self.weights * influences, self.weights
        if units is not None:
            parts, present = np.bincount(units, parts), np.bincount(units, present)
        n_units = int(np.count_nonzero(present))
        variance = ratio(float((parts * parts).sum()) * n_units, n_units - 1)
        return None if variance is None else variance**0.5

    @property
    def influences(self) -> np.ndarray:
        """Each row's on the headline score."""
        raise NotImplementedError

    def brief(self) -> dict[str, float | None]:
        """The scores that are quick to compute."""
        raise NotImplementedError

    def scores(self, threads: int = 1) -> Scores:
        raise NotImplementedError

    def headline(self) -> Headline:
        raise NotImplementedError

    def point(self, n_estimators: int) -> OobPoint:
        found = {"n_estimators": n_estimators, "coverage": self.coverage}
        return OobPoint.model_validate(found | self.brief())


class NumberScorer(Scorer):
    @cached_property
    def misses(self) -> np.ndarray:
        return (self.outputs[:, 0] - self.examples.targets) * self.scored

    @cached_property
    def spreads(self) -> np.ndarray:
        """What R² compares with: in a backtest, each period's own mean, as a user would there."""
        shifted = self.examples.targets - self.examples.targets[np.argmax(self.weights)]
        if self.periods is None:
            return (shifted - self.mean(shifted)) ** 2
        sums, totals = (
            np.bincount(self.periods, w) for w in (self.weights * shifted, self.weights)
        )
        return (shifted - (sums / np.where(totals > 0, totals, 1))[self.periods]) ** 2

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

    @property
    def influences(self) -> np.ndarray:
        total = self.mean(self.spreads)
        unexplained = self.mean(self.misses**2) / total
        return (unexplained * self.spreads - self.misses**2) / (self.weight * total)

    def headline(self) -> Headline:
        r2 = self.brief()["r2"]
        error = None if r2 is None else self.standard_error(self.influences)
        return Headline(
            metric="r2", value=r2, std_error=error, baseline=None if r2 is None else 0.0
        )

    def actual_against_predicted(self) -> ActualAgainstPredicted:
        rows = np.flatnonzero(self.weights)
        predicted, targets = self.outputs[:, 0], self.examples.targets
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
