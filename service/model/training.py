"""One training job, from stored datasets to a model file and its findings."""

import io
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from service.errors import Notice
from service.forest.executor import Executor, ThreadExecutor
from service.forest.votes import Tally
from service.model import cautions
from service.model.archive import Contents, save_model
from service.model.examples import Examples
from service.model.fitting import Fitter, Workshop, check_model_size
from service.model.folds import cross_validate
from service.model.importances import importances_of
from service.model.intervals import calibrate
from service.model.model import label_series, prediction_table, widened
from service.model.planning import Prepared, n_levels_of, plan_job, prepare
from service.model.progress import Progress, expected_members
from service.model.report import (
    CrossValidation,
    Details,
    Metrics,
    OobCurve,
    Roc,
    Summary,
    Timings,
)
from service.model.request import JobRequest
from service.model.scores import ClassJudgement, Judgement, NumberJudgement, baseline_scores, judge
from service.model.selection import fit_one, sweep
from service.model.target import Target
from service.model.variance import study_variance
from service.settings import Settings
from service.tabular.table import StoredTable

NO_OOB = (
    "No row was left out of any member's sample, so there are no OOB scores. "
    "Set bootstrap to true or max_samples below 1, or score on a holdout."
)


class Trained(NamedTuple):
    summary: Summary
    details: Details
    archive: bytes
    oob_predictions: bytes | None  # Parquet


class Judgements(NamedTuple):
    oob: Judgement | None
    holdout: Judgement | None
    train: Judgement | None


def train(
    request: JobRequest,
    dataset: StoredTable,
    holdout: StoredTable | None,
    settings: Settings,
    progress: Callable[[float], None],
    executor: Executor | None = None,
) -> Trained:
    """`progress` is called often with the share done, and may raise to stop the job."""
    started = time.perf_counter()
    plan = plan_job(request, dataset, settings)
    prepared = prepare(request, plan, dataset, holdout, settings)
    del dataset, holdout
    target, training, threads = prepared.target, prepared.training, settings.threads
    meter = Progress(progress, expected_members(request, plan.candidates, training.n_rows))
    executor = executor or ThreadExecutor(threads)
    n_levels = n_levels_of(prepared.schema)
    workshop = Workshop(target, n_levels, executor, settings, meter.tick, meter.report)

    fit_started = time.perf_counter()
    fitter = Fitter(workshop, training, prepared.holdout)
    if request.grid is None:
        fit, trials = fit_one(fitter, plan.candidates[0].params), None
    else:
        fit, trials = sweep(fitter, plan.candidates, prepared.holdout)
    fit_seconds = time.perf_counter() - fit_started

    params = fit.params
    permutation, impurity = importances_of(fitter, fit.members, plan.features)
    ensemble = fitter.ensemble(params, fit.members)
    fit.members.clear()
    meter.report()
    judged = Judgements(judge(fit.oob, training, target.classes), None, None)
    if prepared.holdout is not None:
        judged = judged._replace(
            holdout=judge(fit.holdout, prepared.holdout, target.classes),
            train=judge(ensemble.tally(training.matrix, threads), training, target.classes),
        )
    calibration = None
    if target.classes is None:
        calibration = calibrate(fitter, fitter.site(params)[0].ground, fit.oob, params.random_state)

    fitter.workspaces.spare.clear()

    # The rows are divided by the request's own seed, whichever seed a grid chose for the members.
    cv, variance, seed = None, None, request.params.random_state
    if request.cv_folds is not None:
        cv = cross_validate(workshop, training, params, request.cv_folds, seed)
    if request.variance_repeats is not None:
        asked = plan.candidates[trials.best if trials else 0].params
        variance = study_variance(workshop, training, asked, request.variance_repeats, seed)

    metrics, oob = metrics_of(judged, prepared, cv, threads), judged.oob
    suspects = impurity if ensemble.forest else permutation
    warnings = prepared.warnings + cautions.giveaways(fitter, suspects, plan.features)
    warnings += cautions.no_splits(ensemble)
    if metrics.oob is None:
        warnings.append(Notice("no_oob_rows", NO_OOB))
    else:
        warnings += cautions.repeats(fitter) + cautions.thin_coverage(metrics.oob)
    details = Details(
        permutation=permutation,
        impurity=impurity,
        oob_curve=OobCurve(points=[*fit.curve, oob.point(params.n_estimators)] if oob else []),
        roc=roc_of(judged, threads) if target.classes else None,
        reliability=oob.reliability() if isinstance(oob, ClassJudgement) else None,
        actual_against_predicted=(
            oob.actual_against_predicted() if isinstance(oob, NumberJudgement) else None
        ),
        sweep=trials,
        variance=variance,
    )
    oob_predictions = oob_file(fit.oob, training, target) if oob else None
    summary = Summary(
        task=plan.task,
        target=plan.target,
        classes=target.classes,
        features=plan.features,
        n_rows=training.n_rows,
        weight_column=plan.weight_column,
        group_column=plan.group_column,
        params=params,
        metrics=metrics,
        timings=Timings(fit_seconds=fit_seconds, total_seconds=time.perf_counter() - started),
        warnings=warnings,
    )
    meter.report()
    contents = Contents(
        summary, details, prepared.schema, target, ensemble, calibration, fitter.landmarks
    )
    del fitter, prepared, training, judged, oob
    archive = save_model(contents)
    check_model_size(len(archive), settings)
    return Trained(summary, details, archive, oob_predictions)


def metrics_of(
    judged: Judgements, prepared: Prepared, cv: CrossValidation | None, threads: int
) -> Metrics:
    oob, holdout, train = (each and each.scores(threads) for each in judged)
    baseline = baseline_scores(prepared.training, prepared.target.classes)
    return Metrics(
        oob=oob,
        oob_unavailable=None if oob else NO_OOB,
        headline=judged.oob and judged.oob.headline(baseline),
        baseline=baseline,
        holdout=holdout and holdout.model_copy(update={"coverage": prepared.holdout_coverage}),
        train=train,
        cv=cv,
    )


def roc_of(judged: Judgements, threads: int) -> Roc:
    oob, holdout, train = (
        each.roc(threads) if isinstance(each, ClassJudgement) else None for each in judged
    )
    return Roc(oob=oob, holdout=holdout, train=train)


def oob_file(oob: Tally, training: Examples, target: Target) -> bytes:
    """A row per training row. One that was never left out has no prediction."""
    actual = pl.Series("actual", training.targets)
    if target.classes is not None:
        actual = label_series("actual", target.classes, training.targets.astype(np.int64))
    table = prediction_table(widened(oob.means(), target.n_classes), target.classes)
    if not oob.counts.all():
        table = table.select(pl.when(pl.Series(oob.counts > 0)).then(pl.all()).name.keep())
    leading = pl.DataFrame([pl.Series("row", training.positions), actual])
    table = leading.hstack([*table, pl.Series("n_votes", oob.counts)])
    file = io.BytesIO()
    table.write_parquet(file, compression="lz4", statistics=False)
    return file.getvalue()
