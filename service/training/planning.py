"""Turns a job's request into a plan, and refuses what could not be trained."""

from typing import NamedTuple

import numpy as np

from service.errors import InvalidInput, Notice
from service.model.features import n_levels_of
from service.model.params import Task, count_members
from service.model.target import Target, rows_with_target, target_of, task_for
from service.settings import Settings
from service.tabular.encoding.encoder import Encoder
from service.tabular.encoding.schema import Schema
from service.tabular.names import listed, quoted
from service.tabular.table import StoredTable
from service.training.candidates import Candidate, candidates_of, unused_params
from service.training.examples import (
    Examples,
    evenly_chosen,
    examples_of,
    examples_to_score,
    shuffled_units,
)
from service.training.feasibility import check_feasible, check_room_for_votes
from service.training.request import JobSpec

HOLDOUT_DRAW = 1


class Plan(NamedTuple):
    task: Task
    target: str
    features: list[str]
    weight_column: str | None
    group_column: str | None
    candidates: list[Candidate]
    warnings: list[Notice]


class Prepared(NamedTuple):
    target: Target
    schema: Schema
    training: Examples
    holdout: Examples | None
    holdout_coverage: float
    warnings: list[Notice]


def check_job(
    request: JobSpec, dataset: StoredTable, holdout: StoredTable | None, settings: Settings
) -> None:
    """Raise InvalidInput for whatever would fail the job. Features are read only if they matter."""
    plan = plan_job(request, dataset, settings)
    linear = any(count_members(candidate.params, "linear") for candidate in plan.candidates)
    if holdout is None and not linear:
        plan = plan._replace(features=[])
    prepare(request, plan, dataset, holdout, settings)


def plan_job(request: JobSpec, dataset: StoredTable, settings: Settings) -> Plan:
    target = dataset.column(request.target)
    weight, group = (
        None if name is None else dataset.column(name).name
        for name in (request.weight_column, request.group_column)
    )
    roles: dict[str, str] = {}
    for role, name in (("target", target.name), ("weight_column", weight), ("group_column", group)):
        if name in roles:
            raise InvalidInput(
                "column_used_twice", f"{quoted(name)} cannot be both {roles[name]} and {role}."
            )
        if name is not None:
            roles[name] = role
    task = task_for(target, request.task, dataset.n_rows, settings)
    features, warnings = choose_features(request, dataset, roles)
    candidates = candidates_of(request, task, len(features), settings)
    warnings += unused_params(request, candidates)
    return Plan(task, target.name, features, weight, group, candidates, warnings)


def choose_features(
    request: JobSpec, dataset: StoredTable, roles: dict[str, str]
) -> tuple[list[str], list[Notice]]:
    excluded = {dataset.column(name).name for name in request.exclude or ()}
    identifiers = []
    if request.features is None:
        free = [column for column in dataset.columns if column.name not in roles]
        free = [column for column in free if column.name not in excluded]
        identifiers = [column.name for column in free if column.identifier]
        features = [column.name for column in free if not column.identifier]
    else:
        named = dict.fromkeys(dataset.column(name).name for name in request.features)
        for name in named.keys() & roles.keys():
            raise InvalidInput(
                "column_used_twice",
                f"{quoted(name)} is the {roles[name]}, so it cannot be in features too.",
            )
        features = [name for name in named if name not in excluded]
    left_out = (
        f"Left out as identifiers: {listed(identifiers)}. Name one in `features` to use it anyway."
    )
    if not features:
        reason = "The table needs a column besides the target."
        if identifiers:
            reason = left_out
        elif excluded - roles.keys():
            reason = "`exclude` names every feature. Take one out of it."
        raise InvalidInput("no_features", f"No column is left to learn from. {reason}")
    return features, [Notice("identifier_excluded", left_out)] if identifiers else []


def prepare(
    request: JobSpec,
    plan: Plan,
    dataset: StoredTable,
    holdout_dataset: StoredTable | None,
    settings: Settings,
) -> Prepared:
    others = [name for name in (plan.weight_column, plan.group_column) if name is not None]
    table = dataset.select([*plan.features, plan.target, *others])
    table, positions, warnings = rows_with_target(table, plan.target, "dataset's")
    target = target_of(table, plan.target, plan.task)
    schema = Schema.from_table(table, plan.features)
    encoder = Encoder(schema)
    matrix, rare = (
        encoder.encode_table(table) if plan.features else (np.empty((table.n_rows, 0)), [])
    )
    training = examples_of(table, positions, matrix, target, plan.weight_column, plan.group_column)
    warnings += rare
    del table, matrix

    holdout, coverage = None, 1.0
    if holdout_dataset is not None:
        holdout, coverage, notices = examples_to_score(
            holdout_dataset, encoder, plan.features, target, plan.weight_column, "holdout"
        )
        warnings += notices
        if request.holdout_dataset_id == request.dataset_id:
            message = "The holdout is the training dataset, so its scores are training scores."
            warnings.append(Notice("holdout_is_training_data", message))
    elif request.holdout_fraction is not None:
        aside = holdout_rows(training, target, request)
        training, holdout = training.take(~aside), training.take(aside)
        if not (training.weights.any() and holdout.weights.any()):
            raise InvalidInput(
                "too_few_rows",
                "Too few rows weigh more than 0 for both sides of the holdout to get one. "
                "Remove the rows of weight 0, or change holdout_fraction.",
            )

    if holdout is not None:
        check_room_for_votes(holdout.n_rows, target, settings)
    check_feasible(request, plan.candidates, target, n_levels_of(schema), training, settings)
    return Prepared(target, schema, training, holdout, coverage, [*plan.warnings, *warnings])


def holdout_rows(examples: Examples, target: Target, request: JobSpec) -> np.ndarray:
    n_aside = round((request.holdout_fraction or 0) * examples.n_units)
    if not 1 <= n_aside <= examples.n_units - 2:
        raise InvalidInput(
            "too_few_rows",
            f"holdout_fraction sets aside {n_aside:,} of {examples.n_units:,} "
            f"{examples.unit_word}. It must take at least one and leave at least two.",
        )
    seed = request.params.random_state
    turns = shuffled_units(examples, target.n_classes > 0, seed, HOLDOUT_DRAW)
    return evenly_chosen(turns, examples.n_units, n_aside)
