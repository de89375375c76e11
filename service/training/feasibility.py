"""Refuses, before any member is fitted, a job that its rows or the limits cannot carry."""

import numpy as np

from service.errors import InvalidInput
from service.forest.sampling import leaves_units_out, population_of
from service.model.linear import check_size
from service.model.params import ModelParams, count_members
from service.model.target import Target
from service.settings import Settings
from service.training.assessment.folds import folds_of
from service.training.assessment.variance import LEAST_UNITS_PER_PART, TEST, n_test_units, parts_of
from service.training.candidates import Candidate
from service.training.examples import Examples, loss_weights
from service.training.request import JobSpec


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
    check_room_for_votes(training.n_rows, target, settings)
    if degrees := [params.degree for params in everything if count_members(params, "linear")]:
        check_size(training.matrix, n_levels, max(degrees), settings)
    if request.variance_repeats and any(len(set(params.learners)) > 1 for params in everything):
        raise InvalidInput(
            "not_applicable",
            "The variance study needs members of one kind: its formula takes them as alike. "
            "Study each of the learners in a job of its own.",
        )
    for weighing in {str(params.class_weight): params for params in everything}.values():
        weights = loss_weights(training, target, weighing)
        if not weights.all():
            check_parts_have_weight(request, training, target, weights)
        if request.grid is not None:
            alike = [each for each in everything if each.class_weight == weighing.class_weight]
            check_rows_are_left_out(alike, training, weights)


def check_enough_units(request: JobSpec, training: Examples) -> None:
    parts = (request.variance_repeats or 0) * LEAST_UNITS_PER_PART
    needs = {
        "Training": 2,
        "cv_folds": request.cv_folds or 0,
        "variance_repeats": parts + n_test_units(training) if parts else 0,
    }
    for what, needed in needs.items():
        if training.n_units < needed:
            raise InvalidInput(
                "too_few_rows",
                f"{what} needs at least {needed:,} {training.unit_word}, "
                f"and there are {training.n_units:,}.",
            )


def check_room_for_votes(n_rows: int, target: Target, settings: Settings) -> None:
    if 8 * n_rows * target.n_classes > settings.max_decoded_bytes:
        raise InvalidInput(
            "too_many_classes",
            f"The votes of {n_rows:,} rows for {target.n_classes:,} classes would pass "
            f"the limit of {settings.max_decoded_bytes:,} bytes (FOREST_MAX_DECODED_BYTES). "
            "Merge rare classes, or use fewer rows.",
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
            f"Too few {training.unit_word} weigh more than 0 for {starved}: one of its parts "
            "would have none. Remove the rows of weight 0, or drop it.",
        )


def check_rows_are_left_out(
    trials: list[ModelParams], training: Examples, weights: np.ndarray
) -> None:
    for stratify in {params.stratify for params in trials}:
        labels = training.targets if stratify else None
        population = population_of(weights, labels, training.groups, stratify)
        if not all(
            leaves_units_out(population, params.max_samples, params.bootstrap)
            for params in trials
            if params.stratify == stratify
        ):
            raise InvalidInput(
                "no_oob_rows",
                "A grid chooses by OOB score, but a trial leaves no row out of bag. "
                "Set bootstrap to true, or max_samples below 1.",
            )
