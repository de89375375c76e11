"""A trained model: its members, the schema that reads its input, and what is known about it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from service.errors import InvalidInput
from service.model.ensemble import Ensemble
from service.model.file.manifest import all_scores
from service.model.intervals import LEAST_ROWS, IntervalModel
from service.model.reports import Details, Label, Summary
from service.model.target import Target
from service.tabular.encoding.encoder import Encoder
from service.tabular.encoding.schema import Schema
from service.tabular.parsing.levels import spelled

# Names, levels and findings, as Python objects.
BYTES_PER_FEATURE, BYTES_PER_LEVEL, BYTES_PER_CELL, BYTES_PER_MODEL = 3_000, 300, 20, 100_000


class Model:
    def __init__(
        self,
        summary: Summary,
        details: Details,
        schema: Schema,
        target: Target,
        ensemble: Ensemble,
        calibration: IntervalModel | None,
        quantiles: np.ndarray,
    ) -> None:
        self.summary, self.details, self.schema, self.target = summary, details, schema, target
        self.ensemble, self.calibration, self.quantiles = ensemble, calibration, quantiles
        self.classes = target.classes
        self.encoder = Encoder(schema)
        self.n_members = summary.params.n_estimators
        self.limits = None
        if self.classes is None and ensemble.forest and not ensemble.linear:
            values = ensemble.forest.trees.values
            self.limits = float(values.min()), float(values.max())

    @property
    def nbytes(self) -> int:
        n_levels = sum(len(spec.levels or ()) for spec in self.schema.columns)
        described = BYTES_PER_FEATURE * len(self.schema.columns) + BYTES_PER_LEVEL * n_levels
        tables = [each.confusion_matrix or () for each in all_scores(self.summary, self.details)]
        described += BYTES_PER_MODEL + BYTES_PER_CELL * sum(len(rows) ** 2 for rows in tables)
        calibration = self.calibration.forest.nbytes if self.calibration else 0
        return self.ensemble.nbytes + calibration + described

    def work(self, n_rows: int) -> int:
        """Roughly what predicting so many rows costs, in walks of one tree."""
        linear = self.ensemble.linear
        per_row = self.n_members + len(self.schema.columns) // 2 + self.target.n_classes // 4
        return n_rows * (per_row + (0 if linear is None else linear.coefficients.size // 50))

    def predict(self, matrix: np.ndarray, threads: int = 1) -> np.ndarray:
        """Probabilities shaped (rows, classes), or numbers shaped (rows, 1)."""
        means = self.ensemble.sums(matrix, threads)
        means /= self.n_members
        if self.limits is not None:  # rounding must not carry a mean past what it is a mean of
            np.minimum(np.maximum(means, self.limits[0], out=means), self.limits[1], out=means)
        return with_first_class(means, self.target.n_classes)

    def labels(self, outputs: np.ndarray) -> list[Any]:
        """The likeliest class, and of equals the first; or the number."""
        if self.classes is None:
            return outputs[:, 0].tolist()
        classes = self.classes
        return [classes[code] for code in outputs.argmax(axis=1).tolist()]

    def table(self, outputs: np.ndarray, intervals: np.ndarray | None = None) -> pl.DataFrame:
        return prediction_table(outputs, self.classes, intervals)

    def intervals(
        self, matrix: np.ndarray, outputs: np.ndarray, level: float, threads: int = 1
    ) -> np.ndarray:
        if self.classes is not None:
            raise InvalidInput(
                "not_applicable",
                "Intervals are for regression. For classes, read the probabilities.",
            )
        if self.calibration is None:
            raise InvalidInput(
                "not_applicable",
                f"Intervals are calibrated on OOB rows, and this model had under {LEAST_ROWS}. "
                "Train with bootstrap, or with max_samples below 1.",
            )
        return self.calibration.intervals(matrix, outputs, level, threads)

    def member_predictions(self, matrix: np.ndarray) -> list[list[Any]]:
        rows = []
        step = max(1, (1 << 22) // (self.n_members * max(self.target.n_classes, 1)))
        for first in range(0, len(matrix), step):
            each = self.ensemble.each_member(matrix[first : first + step], self.n_members)
            rows += [
                self.labels(members) for members in with_first_class(each, self.target.n_classes)
            ]
        return rows


def with_first_class(outputs: np.ndarray, n_classes: int, whole: float = 1.0) -> np.ndarray:
    """With the first of two classes, which members leave unsaid, put back on the last axis."""
    return np.concatenate((whole - outputs, outputs), axis=-1) if n_classes == 2 else outputs


def label_series(name: str, classes: Sequence[Label], codes: np.ndarray) -> pl.Series:
    return pl.Series(name, classes).gather(codes)


def prediction_table(
    outputs: np.ndarray, classes: list[Label] | None, intervals: np.ndarray | None = None
) -> pl.DataFrame:
    if classes is None:
        columns = [pl.Series("prediction", outputs[:, 0])]
    else:
        columns = [label_series("prediction", classes, outputs.argmax(axis=1))]
        columns += [
            pl.Series(f"probability_{spelled(label)}", shares)
            for label, shares in zip(classes, np.ascontiguousarray(outputs.T), strict=True)
        ]
    if intervals is not None:
        columns += [pl.Series("low", intervals[:, 0]), pl.Series("high", intervals[:, 1])]
    return pl.DataFrame(columns)
