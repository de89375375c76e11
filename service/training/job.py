"""One training job, from stored datasets to a model file and its findings."""

import io
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from service.errors import Notice
from service.forest.executor import Executor, ThreadExecutor
from service.forest.votes import VoteSums
from service.model.features import n_levels_of
from service.model.file.archive import Contents, save_model
from service.model.model import label_series, prediction_table, with_first_class
from service.model.reports import (
    CrossValidation,
    Details,
    Metrics,
    OobCurve,
    Roc,
    Summary,
    Timings,
)
from service.model.target import Target
from service.settings import Settings
from service.tabular.table import StoredTable
from service.training.assessment import diagnostics
from service.training.assessment.folds import cross_validate
from service.training.assessment.importances import importances_of
from service.training.assessment.scores import (
    ClassScorer,
    NumberScorer,
    Scorer,
    baseline_scores,
    scorer_of,
)
from service.training.assessment.variance import study_variance
from service.training.examples import Examples
from service.training.fitting import FitContext, Fitter, check_model_size
from service.training.intervals import fit_intervals
from service.training.planning import Prepared, plan_job, prepare
from service.training.progress import Progress, expected_members
from service.training.request import JobSpec
from service.training.selection import fit_one, sweep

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
    oob: Scorer | None
    holdout: Scorer | None
    train: Scorer | None


def train(
    request: JobSpec,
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
    context = FitContext(target, n_levels, executor, settings, meter.tick, meter.report)

    fit_started = time.perf_counter()
    fitter = Fitter(context, training, prepared.holdout)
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
    judged = Judgements(scorer_of(fit.oob, training, target.classes), None, None)
    if prepared.holdout is not None:
        judged = judged._replace(
            holdout=scorer_of(fit.holdout, prepared.holdout, target.classes),
            train=scorer_of(ensemble.vote_sums(training.matrix, threads), training, target.classes),
        )
    calibration = None
    if target.classes is None:
        calibration = fit_intervals(
            fitter, fitter.shared(params)[0].data, fit.oob, params.random_state
        )

    fitter.workspaces.spare.clear()

    # The rows are divided by the request's own seed, whichever seed a grid chose for the members.
    cv, variance, seed = None, None, request.params.random_state
    if request.cv_folds is not None:
        cv = cross_validate(context, training, params, request.cv_folds, seed)
    if request.variance_repeats is not None:
        asked = plan.candidates[trials.best if trials else 0].params
        variance = study_variance(context, training, asked, request.variance_repeats, seed)

    metrics, oob = metrics_of(judged, prepared, cv, threads), judged.oob
    suspects = impurity if ensemble.forest else permutation
    warnings = prepared.warnings + diagnostics.giveaways(fitter, suspects, plan.features)
    warnings += diagnostics.no_splits(ensemble)
    if metrics.oob is None:
        warnings.append(Notice("no_oob_rows", NO_OOB))
    else:
        warnings += diagnostics.repeats(fitter) + diagnostics.thin_coverage(metrics.oob)
    details = Details(
        permutation=permutation,
        impurity=impurity,
        oob_curve=OobCurve(points=[*fit.curve, oob.point(params.n_estimators)] if oob else []),
        roc=roc_of(judged, threads) if target.classes else None,
        reliability=oob.reliability() if isinstance(oob, ClassScorer) else None,
        actual_against_predicted=(
            oob.actual_against_predicted() if isinstance(oob, NumberScorer) else None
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
        summary, details, prepared.schema, target, ensemble, calibration, fitter.quantiles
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
        each.roc(threads) if isinstance(each, ClassScorer) else None for each in judged
    )
    return Roc(oob=oob, holdout=holdout, train=train)


def oob_file(oob: VoteSums, training: Examples, target: Target) -> bytes:
    """A row per training row. One that was never left out has no prediction."""
    actual = pl.Series("actual", training.targets)
    if target.classes is not None:
        actual = label_series("actual", target.classes, training.targets.astype(np.int64))
    table = prediction_table(with_first_class(oob.means(), target.n_classes), target.classes)
    if not oob.counts.all():
        table = table.select(pl.when(pl.Series(oob.counts > 0)).then(pl.all()).name.keep())
    leading = pl.DataFrame([pl.Series("row", training.positions), actual])
    table = leading.hstack([*table, pl.Series("n_votes", oob.counts)])
    file = io.BytesIO()
    table.write_parquet(file, compression="lz4", statistics=False)
    return file.getvalue()
