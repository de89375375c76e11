"""The part of a model file that is JSON, and the checks that its parts agree."""

from typing import Annotated

import orjson
from pydantic import BaseModel, ConfigDict, Field

from service.model.reports import Details, Scores, Summary
from service.model.target import Target
from service.tabular.encoding.schema import Schema


class IntervalFacts(BaseModel):
    n_trees: Annotated[int, Field(ge=1, le=10_000)]
    floor: Annotated[float, Field(ge=0, le=1e150)]


class Manifest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    summary: Summary
    details: Details
    features: Schema
    target: Target
    intervals: IntervalFacts | None


def check_manifest(manifest: Manifest) -> None:
    """Raises ValueError. Scores cannot be verified, but their shapes are what readers rely on."""
    summary, details, target = manifest.summary, manifest.details, manifest.target
    names = [spec.name for spec in manifest.features.columns]
    agrees = (
        summary.features == names
        and 0 < len(names) <= 65_535
        and all(names)
        and target.name not in names
        and target.n_classes <= 65_535
        and (summary.target, summary.classes) == (target.name, target.classes)
        and (summary.task == "regression") == (target.classes is None)
        and (manifest.intervals is None or target.classes is None)
        and (details.sweep is None or 0 <= details.sweep.best < len(details.sweep.trials))
        and all(
            sorted(each.feature for each in found.importances) == sorted(names)
            for found in (details.permutation, details.impurity)
        )
        and all(fits_classes(scores, target.n_classes) for scores in all_scores(summary, details))
        and curves_are_whole(details)
    )
    if not agrees:
        raise ValueError("its description contradicts itself")
    try:
        orjson.dumps([summary.model_dump(), details.model_dump()])
    except orjson.JSONEncodeError:
        raise ValueError("its description holds a number that is too long") from None


def all_scores(summary: Summary, details: Details) -> list[Scores]:
    metrics = summary.metrics
    found = [metrics.oob, metrics.baseline, metrics.holdout, metrics.train, metrics.cv]
    found += metrics.cv.folds if metrics.cv else []
    for trial in details.sweep.trials if details.sweep else []:
        found += [trial.oob, trial.holdout]
    return [scores for scores in found if scores is not None]


def fits_classes(scores: Scores, n_classes: int) -> bool:
    tables = [scores.per_class, scores.confusion_matrix, *(scores.confusion_matrix or [])]
    return all(table is None or len(table) == n_classes > 0 for table in tables)


def curves_are_whole(details: Details) -> bool:
    """Whether the lists that make up each curve are equally long."""
    roc, spread = details.roc, details.actual_against_predicted
    curves = [curve for curve in (roc.oob, roc.holdout, roc.train) if curve] if roc else []
    return all(len(curve.fpr) == len(curve.tpr) for curve in curves) and (
        spread is None or len({len(values) for values in spread.model_dump().values()}) == 1
    )
