"""Everything that is measured of a fitted model, in the shapes that users receive."""

import io
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from service.errors import Notice
from service.model.ensemble import Ensemble
from service.model.model import label_series, prediction_table
from service.model.params import ModelParams
from service.model.reports import (
    Backtest,
    Details,
    Label,
    Metrics,
    OobCurve,
    OobPoint,
    Period,
    Roc,
    Sweep,
)
from service.threads import on_threads
from service.training.assessment import diagnostics
from service.training.assessment.class_scores import ClassScorer
from service.training.assessment.folds import cross_validate
from service.training.assessment.importances import importances_of
from service.training.assessment.scorer import NumberScorer, Scorer
from service.training.assessment.scores import Predicted, baseline_scores, predicted_by
from service.training.assessment.variance import study_variance
from service.training.dated.backtest import Timeline, by_stretch
from service.training.design import Design
from service.training.request import JobSpec
from service.training.selection import Fit

NO_OOB = (
    "No row was left out of any member's sample, so there are no OOB scores. "
    "Set `bootstrap` to true or `max_samples` below 1, or score on a holdout."
)


class Assessment(NamedTuple):
    metrics: Metrics
    details: Details
    warnings: list[Notice]
    oob_predictions: bytes | None  # Parquet


def assess(
    request: JobSpec,
    design: Design,
    fit: Fit,
    ensemble: Ensemble,
    sweep: Sweep | None,
    asked: ModelParams,
    holdout_coverage: float,
) -> Assessment:
    """`asked` are the fit's params before `auto` was settled. This empties `fit.members`."""
    fitter = design.fitter
    permutation, impurity = importances_of(fitter, fit.parts, fit.members)
    fit.members.clear()
    metrics, curves, warnings, oob_predictions = score(design, fit, ensemble, holdout_coverage)
    fitter.context.checkpoint()
    suspects = impurity if ensemble.of_trees else permutation
    warnings = diagnostics.giveaways(fitter, suspects, design.timeline) + warnings

    # The rows are divided by the request's own seed, whichever seed a grid chose for the members.
    variance, seed = None, request.params.random_state
    if request.cv_folds is not None:
        metrics.cv = cross_validate(
            fitter, fit.params, request.preset, request.decision, request.cv_folds, seed
        )
    if request.variance_repeats is not None:
        variance = study_variance(fitter, asked, request.variance_repeats, seed)
    details = Details(
        permutation=permutation, impurity=impurity, sweep=sweep, variance=variance, **curves
    )
    return Assessment(metrics, details, warnings, oob_predictions)


def score(
    design: Design, fit: Fit, ensemble: Ensemble, holdout_coverage: float
) -> tuple[Metrics, dict[str, Any], list[Notice], bytes | None]:
    """The metrics, the fields of `Details` that are curves, warnings, and the OOB predictions."""
    fitter = design.fitter
    classes, threads = fitter.context.target.classes, fitter.threads
    predicted = {"oob": fit.oob, "backtest": fit.backtest, "holdout": fit.holdout}
    predicted["train"] = fit.holdout and predicted_by(ensemble, fitter.examples, threads)
    if fit.holdout and fit.source == "backtest" and fit.holdout.examples.times is not None:
        stretches = by_stretch(fit.holdout.examples, fit.holdout.votes.counts > 0)
        predicted["holdout"] = fit.holdout._replace(examples=stretches)
    scorers = {
        name: scorer
        for name, rows in predicted.items()
        if rows and (scorer := rows.scorer(classes, fit.output))
    }
    scores = {name: scorer.scores(threads) for name, scorer in scorers.items()}
    oob, leading = scorers.get("oob"), scorers.get(fit.source)
    if "holdout" in scores:
        scores["holdout"].coverage = holdout_coverage
    backtest = None
    if design.timeline and fit.backtest and "backtest" in scores:
        folds = period_scores(design.timeline, fit.backtest, fit, classes, threads)
        backtest = Backtest(**dict(scores["backtest"]), folds=folds)
    headline, warnings = diagnostics.headline_of(leading, fit.source, scorers.get("holdout"))
    metrics = Metrics(
        oob=scores.get("oob"),
        oob_unavailable=None if oob else NO_OOB,
        backtest=backtest,
        headline=headline,
        baseline=baseline_scores(fitter.examples, classes, fit.output.positive),
        holdout=scores.get("holdout"),
        train=scores.get("train"),
        cv=None,
    )

    curves = {
        "source": fit.source,
        "oob_curve": oob_curve(fit, oob, classes, threads),
        "roc": roc_of(scorers, fit.output.positive_class(classes), threads) if classes else None,
        "reliability": leading.reliability() if isinstance(leading, ClassScorer) else None,
        "threshold_counts": leading.threshold_counts()
        if isinstance(leading, ClassScorer)
        else None,
        "actual_against_predicted": (
            leading.actual_against_predicted() if isinstance(leading, NumberScorer) else None
        ),
    }

    warnings += diagnostics.no_splits(ensemble)
    warnings += diagnostics.classes_never_predicted(scores.get(fit.source))
    warnings += diagnostics.classes_not_scored(scores.get(fit.source), fit.source)
    if metrics.oob is None:
        warnings.append(Notice("no_oob_rows", NO_OOB))
    else:
        warnings += diagnostics.repeats(fitter) + diagnostics.thin_coverage(metrics.oob)
    return metrics, curves, warnings, oob_file(oob, fit.oob, classes) if oob else None


def period_scores(
    timeline: Timeline, predicted: Predicted, fit: Fit, classes: list[Label] | None, threads: int
) -> list[Period]:
    folds, times = [], predicted.examples.times
    assert times is not None
    for earlier, later in timeline.periods:
        scores = predicted.copy(later).brief_scores(classes, fit.output, threads)
        assert scores is not None  # a period has rows of some weight
        start, end = (
            timeline.spec.label(time) for time in (times[later].min(), times[later].max())
        )
        folds.append(Period(**dict(scores), start=start, end=end, n_training_rows=earlier.sum()))
    return folds


def oob_curve(fit: Fit, oob: Scorer | None, classes: list[Label] | None, threads: int) -> OobCurve:
    if oob is None:
        return OobCurve(points=[])

    def point(size: int) -> OobPoint | None:
        scorer = fit.curve[size].scorer(classes, fit.output)
        return scorer.point(size) if scorer else None

    points = filter(None, on_threads(point, fit.curve, oob.threads_of(threads)))
    return OobCurve(points=[*points, oob.point(fit.params.n_estimators)])


def roc_of(scorers: dict[str, Scorer], positive_class: Label | None, threads: int) -> Roc:
    curves = {
        name: scorer.roc(threads) if isinstance(scorer := scorers.get(name), ClassScorer) else None
        for name in ("oob", "backtest", "holdout", "train")
    }
    return Roc(positive_class=positive_class, **curves)


def oob_file(scorer: Scorer, oob: Predicted, classes: list[Label] | None) -> bytes:
    """A row per training row. One that was never left out has no prediction."""
    examples, counts = oob.examples, oob.votes.counts
    actual = pl.Series("actual", examples.targets)
    if classes is not None:
        actual = label_series("actual", classes, examples.targets.astype(np.int64))
    table = prediction_table(scorer.outputs, classes, scorer.output)
    if not counts.all():
        table = table.select(pl.when(pl.Series(counts > 0)).then(pl.all()).name.keep())
    leading = pl.DataFrame([pl.Series("row", examples.positions), actual])
    table = leading.hstack([*table, pl.Series("n_votes", counts)])
    file = io.BytesIO()
    table.write_parquet(file, compression="lz4", statistics=False)
    return file.getvalue()
