"""The part of a model file that is JSON, and the checks that its parts agree."""

from typing import Annotated

import orjson
from pydantic import BaseModel, ConfigDict, Field

from service.model.output import Output
from service.model.params import learners_in
from service.model.reports import Details, Scores, Summary, all_scores
from service.model.target import Target
from service.tabular.encoding.schema import Schema

MOST_PARTS = 100


class IntervalFacts(BaseModel):
    n_trees: Annotated[int, Field(ge=1, le=10_000)]
    padding: Annotated[float, Field(ge=0, le=1e150)]
    never_negative: bool


class Manifest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    summary: Summary
    details: Details
    columns: Schema
    target: Target
    output: Output
    intervals: IntervalFacts | None


def check_manifest(manifest: Manifest) -> None:
    """Raises ValueError. Scores cannot be verified, but their shapes are what readers rely on."""
    summary, details, target = manifest.summary, manifest.details, manifest.target
    names = [spec.name for spec in manifest.columns.columns]
    agrees = (
        summary.features == names
        and 0 < len(names) <= 65_535
        and all(names)
        and target.name not in names
        and target.n_classes <= 65_535
        and (summary.target, summary.classes) == (target.name, target.classes)
        and (summary.task == "regression") == (target.classes is None)
        and output_agrees(manifest.output, summary)
        and (manifest.intervals is None or target.classes is None)
        and (details.sweep is None or 0 <= details.sweep.best < len(details.sweep.trials))
        and all(
            sorted(each.feature for each in found.importances) == sorted(names)
            for found in (details.permutation, details.impurity)
        )
        and all(fits_classes(scores, target.n_classes) for scores in all_scores(summary, details))
        and blend_agrees(summary)
        and curves_are_whole(details)
    )
    if not agrees:
        raise ValueError("its description contradicts itself")
    try:
        orjson.dumps([summary.model_dump(), details.model_dump()])
    except orjson.JSONEncodeError:
        raise ValueError("its description holds a number that is too long") from None


def output_agrees(output: Output, summary: Summary) -> bool:
    return (
        output.n_classes == len(summary.classes or ())
        and summary.positive_class == output.positive_class(summary.classes)
        and summary.threshold == output.shown_threshold
        and summary.calibrated == (output.calibration is not None)
    )


def blend_agrees(summary: Summary) -> bool:
    if summary.parts is None:
        return summary.preset == "forest"
    return (
        0 < len(summary.parts) <= MOST_PARTS
        and sum(part.params.n_estimators for part in summary.parts) == summary.params.n_estimators
        and abs(sum(part.weight for part in summary.parts) - 1) < 1e-9
        and {part.learner for part in summary.parts} == set(learners_in(summary.params))
    )


def fits_classes(scores: Scores, n_classes: int) -> bool:
    tables = [scores.per_class, scores.confusion_matrix, *(scores.confusion_matrix or [])]
    return all(table is None or len(table) == n_classes > 0 for table in tables)


def curves_are_whole(details: Details) -> bool:
    """Whether the lists that make up each curve are equally long."""
    roc, counts = details.roc, details.threshold_counts
    curves = [roc.oob, roc.backtest, roc.holdout, roc.train] if roc else []
    if not all(
        len({len(values) for _, values in curve if isinstance(values, list)}) == 1
        for curve in [*curves, details.actual_against_predicted, counts]
        if curve
    ):
        return False
    # The first threshold flags every row, and there are rows of both classes.
    return counts is None or (
        all(
            amounts and min(amounts) >= 0 and 0 < amounts[0] == max(amounts) < 1e150
            for amounts in (counts.hits, counts.false_alarms)
        )
        and counts.hits[0] / counts.false_alarms[0] > 1e-100
    )
