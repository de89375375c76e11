"""A trained model: its members, the schema that reads its input, and what is known about it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from service.errors import InvalidInput
from service.model.ensemble import Ensemble
from service.model.features import Features
from service.model.intervals import LEAST_ROWS, IntervalModel
from service.model.monitoring.fingerprints import Fingerprints
from service.model.monitoring.reference import ColumnHistograms, Reference
from service.model.output import Output, with_first_class
from service.model.reports import Details, Label, Summary, all_scores
from service.model.target import Target
from service.tabular.encoding.encoder import Encoder
from service.tabular.encoding.schema import Schema
from service.tabular.parsing.levels import spelled
from service.threads import blocks

# Names, levels and reports, as Python objects.
BYTES_PER_COLUMN, BYTES_PER_LEVEL, BYTES_PER_CELL, BYTES_PER_MODEL = 3_000, 300, 20, 100_000


@dataclass(frozen=True, eq=False)
class Model:
    summary: Summary
    details: Details
    schema: Schema
    target: Target
    features: Features
    ensemble: Ensemble
    output: Output
    interval_model: IntervalModel | None
    quantiles: np.ndarray  # per column: a typical value, then values that span it
    # What it knows of its training rows. Format 1 had neither.
    histograms: ColumnHistograms | None = None
    sketch: Fingerprints | None = None

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.schema)

    @cached_property
    def reference(self) -> Reference:
        return Reference(self.schema, self.histograms)

    @property
    def classes(self) -> list[Label] | None:
        return self.target.classes

    @property
    def n_members(self) -> int:
        return self.summary.params.n_estimators

    @cached_property
    def mean_vote(self) -> np.ndarray:
        """What SHAP values are measured from. Only for a model of trees."""
        return self.ensemble.mean(lambda members: members.mean_vote)

    @cached_property
    def nbytes(self) -> int:
        n_levels = sum(len(spec.levels or spec.words or ()) for spec in self.schema.columns)
        described = BYTES_PER_COLUMN * len(self.schema.columns) + BYTES_PER_LEVEL * n_levels
        tables = [each.confusion_matrix or () for each in all_scores(self.summary, self.details)]
        described += BYTES_PER_MODEL + BYTES_PER_CELL * sum(len(rows) ** 2 for rows in tables)
        intervals = self.interval_model.sizes.nbytes if self.interval_model else 0
        return self.ensemble.nbytes + intervals + described + self.reference.nbytes

    @cached_property
    def work_per_row(self) -> int:
        return self.ensemble.work + self.target.n_classes // 4

    def work(self, n_rows: int) -> int:
        """Roughly what predicting so many rows costs, in walks of one tree."""
        return n_rows * self.work_per_row

    def predict(self, matrix: np.ndarray, threads: int = 1) -> np.ndarray:
        """Probabilities shaped (rows, classes), or numbers shaped (rows, 1)."""
        return self.output.outputs(self.ensemble.sums(matrix, threads), self.n_members)

    def check_threshold(self, threshold: float | None) -> None:
        if threshold is not None and self.target.n_classes != 2:
            task = "is a regression" if self.classes is None else "has more"
            raise InvalidInput(
                "not_applicable",
                f"`threshold` is for two classes, and this model {task}. Drop it.",
                "threshold",
            )

    def labels(self, outputs: np.ndarray, threshold: float | None = None) -> list[Any]:
        """Classes or numbers. `threshold` takes the place of the model's own."""
        return labels_of(outputs, self.classes, self.output, threshold)

    def table(
        self,
        outputs: np.ndarray,
        intervals: np.ndarray | None = None,
        threshold: float | None = None,
    ) -> pl.DataFrame:
        table = prediction_table(outputs, self.classes, self.output, threshold)
        if intervals is not None:
            table = table.with_columns(low=intervals[:, 0], high=intervals[:, 1])
        return table

    def intervals(
        self, matrix: np.ndarray, outputs: np.ndarray, level: float, threads: int = 1
    ) -> np.ndarray:
        if self.classes is not None:
            raise InvalidInput(
                "not_applicable",
                "Intervals are for regression. For classes, read the probabilities.",
                "interval",
            )
        if self.interval_model is None:
            raise InvalidInput(
                "not_applicable",
                f"Intervals are fitted to rows left out of training, and this model had under "
                f"{LEAST_ROWS}. Train with `bootstrap`, or with `max_samples` below 1.",
                "interval",
            )
        return self.interval_model.intervals(matrix, outputs, level, threads)

    def vote_labels(self, votes: np.ndarray) -> list[Any]:
        """What a member or a node says by itself, with no calibration or threshold."""
        n_classes = self.target.n_classes
        return labels_of(
            with_first_class(votes, n_classes), self.classes, Output(n_classes=n_classes)
        )

    def member_predictions(self, matrix: np.ndarray) -> list[list[Any]]:
        rows, n_members = [], self.n_members
        for part in blocks(len(matrix), (1 << 22) // (n_members * max(self.target.n_classes, 1))):
            votes = self.ensemble.each_member(matrix[part], n_members)
            labels = self.vote_labels(votes.reshape(-1, votes.shape[2]))
            rows += [labels[row] for row in blocks(len(labels), n_members)]
        return rows


def labels_of(
    outputs: np.ndarray, classes: list[Label] | None, output: Output, threshold: float | None = None
) -> list[Any]:
    if classes is None:
        return outputs[:, 0].tolist()
    return [classes[code] for code in output.codes(outputs, threshold).tolist()]


def label_series(name: str, classes: Sequence[Label], codes: np.ndarray) -> pl.Series:
    return pl.Series(name, classes).gather(codes)


def prediction_table(
    outputs: np.ndarray, classes: list[Label] | None, output: Output, threshold: float | None = None
) -> pl.DataFrame:
    if classes is None:
        return pl.DataFrame([pl.Series("prediction", outputs[:, 0])])
    probabilities = [
        pl.Series(f"probability_{spelled(label)}", shares)
        for label, shares in zip(classes, np.ascontiguousarray(outputs.T), strict=True)
    ]
    labels = label_series("prediction", classes, output.codes(outputs, threshold))
    return pl.DataFrame([labels, *probabilities])
