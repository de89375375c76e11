"""Drift as users receive it: of a dataset, and of the rows that a model has served."""

import datetime
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import Field

from service.errors import InvalidInput, Notice
from service.forest.counting import FIRST_BIN, HIGH, MISSING, N_SLOTS, UNSEEN
from service.model.model import Model
from service.model.monitoring.reference import SUMS
from service.model.monitoring.shift import LEAST_ROWS, Shift, measure_shift, output_moments, shares
from service.model.reports import Label, Reported
from service.tabular.names import Names, quoted
from service.tabular.table import StoredTable
from service.threads import blocks, on_threads

VALUES_PER_BATCH = 4_000_000
MOST_COLUMNS_NAMED = 10
NO_REFERENCE = Notice(
    "no_drift_reference",
    "This model is from a release that kept no counts of the training rows, so only gaps, unseen "
    "levels and the mean prediction are known. Train it again to measure drift.",
)
FEW_ROWS = Notice(
    "too_few_rows", f"Fewer than {LEAST_ROWS} rows were counted, which is too few to call drift."
)


class SeriesDrift(Reported):
    """A number is null if there are no rows, or nothing to compare them with."""

    psi: float | None = Field(description="Population stability index, against the training rows.")
    missing_share: float | None
    out_of_range_share: float | None = Field(description="Outside the training rows' range.")
    unseen_share: float | None = Field(description="Levels that training did not see.")
    drifted: bool


class ColumnDrift(SeriesDrift):
    column: str
    training_missing_share: float | None


class PredictionDrift(SeriesDrift):
    """`drifted` says whether the mean, or a class's mean probability, has moved."""

    column: str = Field(description="The target.")
    label: Label | None = Field(
        description="Whose probability the means are: the positive class or, in multiclass, the "
        "one that moved most. Null for regression."
    )
    mean: float | None
    training_mean: float | None


class DayDrift(Reported):
    date: datetime.date = Field(description="In UTC.")
    n_rows: int
    n_drifted: int = Field(description="The number of columns that drifted, by this day's rows.")
    drifted_columns: list[str] = Field(description="The ten most important of them.")
    prediction: PredictionDrift


class Drift(Reported):
    model_id: str
    n_rows: int
    columns: list[ColumnDrift] = Field(description="The most important first.")
    prediction: PredictionDrift
    days: list[DayDrift] | None = Field(description="Served rows: each day with any, oldest first.")
    warnings: list[Notice]


def dataset_drift(model_id: str, model: Model, dataset: StoredTable, threads: int) -> Drift:
    """The dataset need not have the target."""
    names = Names(column.name for column in dataset.columns)
    for name in model.summary.features:
        if names.find(name) is None:
            raise InvalidInput(
                "unknown_column",
                f"The dataset has no column {quoted(name)}, which the model needs. "
                f"{names.suggest(name)}",
                "dataset_id",
            )
    encoded, reference = (
        model.encoder.encode_table(dataset.select(model.summary.features)),
        model.reference,
    )

    def count(rows: slice) -> np.ndarray:
        matrix = encoded.matrix[rows]
        return reference.counted(matrix, model.predict(matrix), {})

    most_rows = VALUES_PER_BATCH // max(len(model.classes or ()), 1)
    parts = blocks(dataset.n_rows, min(most_rows, math.ceil(dataset.n_rows / threads), 1 << 16))
    counts = sum(on_threads(count, parts, threads), np.zeros(reference.shape))
    reference.mark_unseen(counts, encoded.unseen)
    return drift_of(model_id, model, counts, None, encoded.warnings)


def served_drift(model_id: str, model: Model, days: Sequence[tuple[int, np.ndarray]]) -> Drift:
    """Of each day since 1970, with its counts."""
    reference, order = model.reference, by_importance(model)
    total, listed = np.zeros(reference.shape), []
    for day, flat in days:
        counts = flat.reshape(reference.shape)
        total += counts
        shift = measure_shift(reference.training, counts)
        drifted = [reference.names[column] for column in order if shift.drifted[column]]
        listed.append(
            DayDrift(
                date=datetime.date(1970, 1, 1) + datetime.timedelta(day),
                n_rows=shift.n_rows,
                n_drifted=len(drifted),
                drifted_columns=drifted[:MOST_COLUMNS_NAMED],
                prediction=prediction_drift(model, counts, shift),
            )
        )
    return drift_of(model_id, model, total, listed, [])


def drift_of(
    model_id: str,
    model: Model,
    counts: np.ndarray,
    days: list[DayDrift] | None,
    warnings: list[Notice],
) -> Drift:
    reference = model.reference
    shift = measure_shift(reference.training, counts)
    series = series_drift(reference.is_known, counts, shift, slice(-1))
    gaps = shares(reference.training[0])[:, MISSING].tolist()
    columns = [
        ColumnDrift(
            column=reference.names[column],
            training_missing_share=gaps[column]
            if reference.is_known and not model.schema.columns[column].n_pooled
            else None,
            **series[column],
        )
        for column in by_importance(model)
    ]
    if not reference.is_known:
        warnings = [NO_REFERENCE, *warnings]
    elif shift.n_rows < LEAST_ROWS:
        warnings = [FEW_ROWS, *warnings]
    return Drift(
        model_id=model_id,
        n_rows=shift.n_rows,
        columns=columns,
        prediction=prediction_drift(model, counts, shift),
        days=days,
        warnings=warnings,
    )


def series_drift(
    is_known: bool, counts: np.ndarray, shift: Shift, chosen: slice
) -> list[dict[str, Any]]:
    """The fields of `SeriesDrift`, for a slice of the columns and the prediction."""
    found = shares(counts[:SUMS][chosen]) if shift.n_rows else np.nan * counts[:SUMS][chosen]
    outside = found[:, :FIRST_BIN].sum(axis=1) + found[:, HIGH:MISSING].sum(axis=1)
    fields = {
        "psi": shift.psi[chosen],
        "missing_share": found[:, MISSING],
        "out_of_range_share": outside if is_known else np.nan * outside,
        "unseen_share": found[:, UNSEEN],
        "drifted": shift.drifted[chosen],
    }
    return [
        {
            name: value if math.isfinite(value) else None
            for name, value in zip(fields, values, strict=True)
        }
        for values in zip(*(array.tolist() for array in fields.values()), strict=True)
    ]


def prediction_drift(model: Model, counts: np.ndarray, shift: Shift) -> PredictionDrift:
    reference, classes = model.reference, model.classes
    was, now = output_moments(reference.training[0])[1], output_moments(counts)[1]
    output, label = 0, None
    if classes is not None and len(classes) == 2:
        output = model.output.positive
        label = classes[output]
    elif classes is not None:
        output = int(np.abs(now - was).argmax())
        label = classes[output]
    # Past that many classes, several share each sum.
    has_mean = len(classes or ()) <= N_SLOTS
    (series,) = series_drift(reference.is_known, counts, shift, slice(-1, None))
    return PredictionDrift(
        column=model.summary.target,
        label=label if has_mean else None,
        mean=now[output] if has_mean and shift.n_rows and math.isfinite(now[output]) else None,
        training_mean=was[output] if has_mean and reference.is_known else None,
        **series,
    )


def by_importance(model: Model) -> list[int]:
    ranked = model.details.permutation.importances
    if ranked[0].importance is None:
        ranked = model.details.impurity.importances
    positions = {name: position for position, name in enumerate(model.reference.names)}
    return [positions[each.feature] for each in ranked]
