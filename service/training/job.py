"""One training job, from stored datasets to a model file: plan, fit, assess, save."""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from service.forest.executor import Executor, ThreadExecutor
from service.model.file.archive import save_model
from service.model.model import Model
from service.model.reports import Details, Summary, Timings
from service.settings import Settings
from service.tabular.table import StoredTable
from service.training.assessment.assessing import assess
from service.training.candidates import Candidate, candidates_of, draw_of
from service.training.design import Design, design_job
from service.training.fitting import FitContext, check_model_size
from service.training.intervals import fit_intervals
from service.training.learners import LEARNERS
from service.training.learners.boosted import TICKS_PER_CHAIN
from service.training.members import ensemble_of
from service.training.planning import as_asked, plan_job, prepare
from service.training.production.remembering import remember_rows, training_histograms
from service.training.progress import Progress, expected_members
from service.training.quantiles import stored_quantiles
from service.training.request import JobSpec
from service.training.selection import Selection


class Trained(NamedTuple):
    summary: Summary
    details: Details
    archive: bytes
    oob_predictions: bytes | None  # Parquet
    row_keys: bytes  # exact `Fingerprints`, which no model file may hold
    holdout_positions: np.ndarray | None  # in the dataset that those rows came from


def train(
    request: JobSpec,
    dataset: StoredTable,
    holdout: StoredTable | None,
    settings: Settings,
    progress: Callable[[float], None],
    executor: Executor | None = None,
    dataset_name: str | None = None,
    dataset_sha256: str | None = None,
) -> Trained:
    """`progress` is called often with the share done, and may raise to stop the job."""
    started = time.perf_counter()
    dataset = as_asked(request, dataset)
    plan = plan_job(request, dataset, settings)
    prepared = prepare(request, plan, dataset, holdout)
    del dataset, holdout
    target, warnings, coverage = prepared.target, prepared.warnings, prepared.holdout_coverage
    n_rows, dated = prepared.examples.n_rows, prepared.time_spec is not None
    meter = Progress(
        progress, expected_members(request, plan.candidates, n_rows, dated, TICKS_PER_CHAIN)
    )
    executor = executor or ThreadExecutor(settings.threads)
    context = FitContext(target, prepared.positive, executor, settings, meter.tick, meter.report)

    fit_started = time.perf_counter()
    design = design_job(context, request, plan, prepared)
    del prepared
    fit_seconds, fitter = time.perf_counter() - fit_started, design.fitter
    candidates = candidates_of(request, plan.task, draw_of(fitter.features), settings)
    memory = remember_rows(design)
    if not reads_columns_again(request, design, candidates):
        fitter.drop_columns()

    fit_started = time.perf_counter()
    selection = Selection(fitter, design.timeline, request.decision)
    if request.grid is None:
        fit, sweep = selection.fit_one(candidates[0].params, request.preset), None
    else:
        fit, sweep = selection.sweep(candidates)
    del selection
    fit_seconds += time.perf_counter() - fit_started
    fitter.drop_working_memory()
    ensemble = ensemble_of(fitter, fit.params, fit.parts, fit.members)
    output = fit.output.model_copy(update={"limits": ensemble.limits or fit.output.limits})

    asked = candidates[sweep.best if sweep else 0].params
    found = assess(request, design, fit, ensemble, sweep, asked, coverage)
    interval_model = None if target.n_classes else fit_intervals(fitter, fit)
    histograms = training_histograms(memory, fit.oob.votes, ensemble, output, settings.threads)
    summary = Summary(
        name=request.name,
        tags=request.tags or {},
        dataset_name=dataset_name,
        dataset_sha256=dataset_sha256,
        task=plan.task,
        target=plan.target,
        classes=target.classes,
        positive_class=output.positive_class(target.classes),
        threshold=output.shown_threshold,
        calibrated=output.calibration is not None,
        features=[spec.name for spec in fitter.features.schema.columns],
        n_rows=fitter.examples.n_rows,
        weight_column=plan.weight_column,
        group_column=plan.group_column,
        time_column=design.timeline and design.timeline.spec.name,
        half_life=design.half_life,
        params=fit.params,
        preset=request.preset,
        parts=fit.blend,
        metrics=found.metrics,
        timings=Timings(fit_seconds=fit_seconds, total_seconds=time.perf_counter() - started),
        warnings=warnings + design.warnings + memory.warnings + found.warnings,
    )

    meter.report()
    model = Model(
        summary=summary,
        details=found.details,
        schema=fitter.features.schema,
        target=target,
        features=fitter.features,
        ensemble=ensemble,
        output=output,
        interval_model=interval_model,
        quantiles=stored_quantiles(
            memory.quantiles, fitter.features.schema, found.details.permutation
        ),
        histograms=histograms,
        sketch=memory.sketch,
    )
    holdout_positions = fitter.aside and fitter.aside.positions
    del design, fitter, fit
    archive = save_model(model)
    check_model_size(len(archive), settings)
    return Trained(
        summary,
        found.details,
        archive,
        found.oob_predictions,
        memory.keys.to_bytes(),
        holdout_positions,
    )


def reads_columns_again(request: JobSpec, design: Design, candidates: list[Candidate]) -> bool:
    """Members that are fitted and scored once, on ranks, have no more need of the matrix."""
    learners = {learner for candidate in candidates for learner in candidate.params.learners}
    return bool(
        design.timeline
        or design.fitter.aside
        or request.cv_folds
        or request.variance_repeats
        or any(LEARNERS[learner].READS_COLUMNS for learner in learners)
    )
