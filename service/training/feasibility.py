"""Refuses, before any member is fitted, a job that its rows or the limits cannot carry."""

import numpy as np

from service.errors import InvalidInput
from service.forest.boosting.chains import LEAST_PATIENCE
from service.forest.sampling import leaves_units_out, population_of
from service.model.params import ModelParams, count_members
from service.model.target import Target
from service.settings import Settings
from service.training.assessment.folds import folds_of
from service.training.assessment.variance import LEAST_UNITS_PER_PART, TEST, n_test_units, parts_of
from service.training.candidates import Candidate
from service.training.examples import Examples, loss_weights
from service.training.learners.linear import check_size
from service.training.progress import expected_members
from service.training.request import JobSpec

# Over its trials, folds and pilots, a job may fit this many models of the largest size.
MODELS_PER_JOB = 100
SHALLOW_TREE = 8


def check_feasible(
    request: JobSpec,
    candidates: list[Candidate],
    target: Target,
    n_levels: np.ndarray,
    training: Examples,
    settings: Settings,
) -> None:
    """Many trials share what is checked here, so each distinct setting is checked once."""
    everything = [candidate.params for candidate in candidates]
    check_enough_units(request, training)
    check_time(request, candidates, training, settings)
    check_room_for_votes(training.n_rows, target, settings)
    if degrees := [params.degree for params in everything if count_members(params, "linear")]:
        check_size(training.matrix, n_levels, max(degrees), settings)
    if request.variance_repeats and any(len(set(params.learners)) > 1 for params in everything):
        raise InvalidInput(
            "not_applicable",
            "The variance study needs members of one kind: its formula takes them as alike. "
            "Study each of the learners in a job of its own.",
            "variance_repeats",
            "params.learners",
        )
    for weighing in {str(params.class_weight): params for params in everything}.values():
        weights = loss_weights(training, target, weighing)
        if not weights.all():
            check_parts_have_weight(request, training, target, weights)
        if request.leading != "time" and (
            request.grid or (request.decision and request.decision.top)
        ):
            alike = [each for each in everything if each.class_weight == weighing.class_weight]
            check_rows_are_left_out(request, alike, training, weights)


def check_time(
    request: JobSpec, candidates: list[Candidate], training: Examples, settings: Settings
) -> None:
    # However soon a chain stops, it grows this many trees.
    per_chain = min(LEAST_PATIENCE, *(each.params.max_rounds for each in candidates))
    dated = training.times is not None
    n_members = expected_members(request, candidates, training.n_rows, dated, per_chain)
    limit = MODELS_PER_JOB * settings.max_members
    why = f"the limit is {limit:,} ({MODELS_PER_JOB} times FOREST_MAX_MEMBERS)"
    if n_members <= limit:
        seconds = n_members * min(
            least_seconds(each.params, training.n_rows) for each in candidates
        )
        # A cluster's size is not known here.
        if settings.dask_scheduler or seconds / settings.threads <= settings.max_job_seconds:
            return
        why = (
            f"that would take over {seconds / settings.threads:,.0f} s, and the limit is "
            f"{settings.max_job_seconds:,g} s (FOREST_MAX_JOB_SECONDS)"
        )
    fields = [name for name in ("grid", "cv_folds", "variance_repeats") if getattr(request, name)]
    raise InvalidInput(
        "job_too_long",
        f"This job would fit {n_members:,} trees or other members in all; {why}. "
        "Lower `n_estimators`" + "".join(f", or cut `{name}`" for name in fields) + ".",
        "params.n_estimators",
        *fields,
    )


def least_seconds(params: ModelParams, n_rows: int) -> float:
    """Under what one member takes on one thread of a fast machine."""
    n_sampled = n_rows * min(params.max_samples, 1)
    depth = min(params.max_depth or SHALLOW_TREE, SHALLOW_TREE)
    drawn = params.max_features if isinstance(params.max_features, int) else 1
    return 1e-9 * (n_rows + n_sampled * depth * (drawn + 1) / 2)


def check_enough_units(request: JobSpec, training: Examples) -> None:
    parts = (request.variance_repeats or 0) * LEAST_UNITS_PER_PART
    needs = {
        "": 2,
        "cv_folds": request.cv_folds or 0,
        "variance_repeats": parts + n_test_units(training) if parts else 0,
    }
    for what, needed in needs.items():
        if training.n_units < needed:
            raise InvalidInput(
                "too_few_rows",
                f"{f'`{what}`' if what else 'Training'} needs at least {needed:,} "
                f"{training.unit_word}, and there are {training.n_units:,}.",
                *filter(None, [what]),
            )


def check_room_for_votes(n_rows: int, target: Target, settings: Settings) -> None:
    if 8 * n_rows * target.n_classes > settings.max_decoded_bytes:
        raise InvalidInput(
            "too_many_classes",
            f"The votes of {n_rows:,} rows for {target.n_classes:,} classes would pass "
            f"the limit of {settings.max_decoded_bytes:,} bytes (FOREST_MAX_DECODED_BYTES). "
            "Merge rare classes, or use fewer rows.",
            "target",
        )


def check_parts_have_weight(
    request: JobSpec, training: Examples, target: Target, weights: np.ndarray
) -> None:
    seed, starved = request.params.random_state, None
    if n_folds := request.cv_folds:
        folds = folds_of(training, target.n_classes > 0, seed, n_folds)
        if len(np.unique(folds[weights > 0])) < 2:
            starved = "cv_folds"
    if repeats := request.variance_repeats:
        parts = parts_of(training, seed, repeats)
        fed = set(np.unique(parts[weights > 0]).tolist()) - {TEST}
        if len(fed) < repeats or not training.weights[parts == TEST].any():
            starved = "variance_repeats"
    if starved:
        raise InvalidInput(
            "too_few_rows",
            f"Too few {training.unit_word} weigh more than 0 for `{starved}`: one of its parts "
            "would have none. Remove the rows of weight 0, or drop it.",
            starved,
        )


def check_rows_are_left_out(
    request: JobSpec, trials: list[ModelParams], training: Examples, weights: np.ndarray
) -> None:
    for stratify in {params.stratify for params in trials}:
        labels = training.targets if stratify else None
        population = population_of(weights, labels, training.groups, stratify)
        if not all(
            leaves_units_out(population, params.max_samples, params.bootstrap)
            for params in trials
            if params.stratify == stratify and not count_members(params, "boosted")
        ):
            raise InvalidInput(
                "no_oob_rows",
                f"A {'`grid`' if request.grid else '`decision` by share'} goes by OOB rows, but "
                "these params leave none out. Set `bootstrap` to true, or `max_samples` below 1.",
                "params.bootstrap",
                "params.max_samples",
            )
