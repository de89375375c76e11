"""Turns a job's request into a plan, and refuses what could not be trained."""

from typing import NamedTuple

import numpy as np

from service.errors import InvalidInput, Notice
from service.model.calendar import CYCLES
from service.model.features import n_levels_of
from service.model.interface import Interface
from service.model.params import Task, count_members
from service.model.target import Target
from service.settings import Settings
from service.tabular.encoding.encoder import Encoder
from service.tabular.encoding.schema import ColumnSpec, Schema
from service.tabular.names import listed, quoted
from service.tabular.parsing.words import MOST_WORDS
from service.tabular.table import StoredTable
from service.training.candidates import (
    Candidate,
    FeatureDraw,
    candidates_of,
    check_feature_counts,
    unused_params,
)
from service.training.dated.time_column import RowSplit, periods_of, start_of_latest, times_for
from service.training.examples import (
    Examples,
    evenly_chosen,
    examples_of,
    examples_to_score,
    loss_weights,
    shuffled_units,
)
from service.training.feasibility import check_feasible, check_room_for_votes
from service.training.request import JobSpec
from service.training.target import positive_of, rows_with_target, target_of, task_for

HOLDOUT_DRAW = 1


class Plan(NamedTuple):
    task: Task
    target: str
    features: list[str]
    weight_column: str | None
    group_column: str | None
    candidates: list[Candidate]  # as if each column were one feature
    warnings: list[Notice]


class Prepared(NamedTuple):
    target: Target
    positive: int
    schema: Schema
    examples: Examples  # with any rows that `holdout_fraction` will set aside
    time_spec: ColumnSpec | None
    holdout: Examples | None
    holdout_coverage: float
    warnings: list[Notice]

    def split(self, request: JobSpec, by_time: bool) -> tuple[Examples, Examples | None]:
        """The training rows, and the holdout."""
        if request.holdout_fraction is None:
            return self.examples, self.holdout
        choose = latest_rows if by_time else random_rows
        aside = choose(self.examples, self.target, request)
        training, holdout = self.examples.take(~aside), self.examples.take(aside)
        if not (training.weights.any() and holdout.weights.any()):
            raise InvalidInput(
                "too_few_rows",
                "One side of the holdout would get no row that weighs more than 0. "
                "Change `holdout_fraction`.",
                "holdout_fraction",
            )
        return training, holdout

    def periods(
        self, request: JobSpec, training: Examples, required: bool = False
    ) -> list[RowSplit]:
        """The backtest's. There are none if the rows have no order in time."""
        if self.time_spec is None or training.times is None:
            return []
        weights = loss_weights(training, self.target, request.params)
        periods = periods_of(training.times, weights, self.time_spec, request)
        if request.horizon_days is not None and len(periods) < request.backtest_folds:
            raise InvalidInput(
                "too_few_rows",
                f"{quoted(self.time_spec.name)} does not hold {request.backtest_folds} periods of "
                f"{request.horizon_days:g} days that each have rows, and rows before them. "
                "Change `horizon_days`, or lower `backtest_folds`.",
                "horizon_days",
                "backtest_folds",
            )
        if not periods and (required or request.leading == "time"):
            raise InvalidInput(
                "too_few_rows",
                f"{quoted(self.time_spec.name)} has too few distinct values to part earlier rows "
                "from later ones. Name another `time_column`, or set `validation` to 'oob'.",
                "time_column",
                "validation",
            )
        return periods


def check_job(
    request: JobSpec, dataset: StoredTable, holdout: StoredTable | None, settings: Settings
) -> Interface:
    """Raise InvalidInput for whatever would fail the job. Features are read only if they matter.

    Returns what the model's callers will meet, but for the text columns that it may not keep.
    """
    dataset = as_asked(request, dataset)
    plan = plan_job(request, dataset, settings)
    needed = [
        name for name in plan.features if request.features or dataset.column(name).kind != "text"
    ]
    linear = any(count_members(candidate.params, "linear") for candidate in plan.candidates)
    if holdout is None and not linear:
        plan = plan._replace(features=[])
    prepared = prepare(request, plan, dataset, holdout)
    training, aside = prepared.split(request, by_time=request.leading == "time")
    check_rows(request, plan, prepared, training, aside, settings)
    return Interface(plan.task, plan.target, prepared.target.classes, needed)


def check_rows(
    request: JobSpec,
    plan: Plan,
    prepared: Prepared,
    training: Examples,
    aside: Examples | None,
    settings: Settings,
    by_time: bool = False,
) -> list[RowSplit]:
    """Returns the backtest's periods, which rows that were split `by_time` must have."""
    periods = prepared.periods(request, training, required=by_time)
    if aside is not None:
        check_room_for_votes(aside.n_rows, prepared.target, settings)
    n_levels = n_levels_of(prepared.schema)
    check_feasible(request, plan.candidates, prepared.target, n_levels, training, settings)
    return periods


def as_asked(request: JobSpec, dataset: StoredTable) -> StoredTable:
    if request.kinds:
        dataset = dataset.with_kinds(request.kinds)
    target = dataset.column(request.target, "target")
    return dataset.with_target(target.name, request.task)


def plan_job(request: JobSpec, dataset: StoredTable, settings: Settings) -> Plan:
    target = dataset.column(request.target, "target")
    named = {
        role: dataset.column(name, role).name
        for role in ("target", "weight_column", "group_column", "time_column")
        if (name := getattr(request, role)) is not None
    }
    roles: dict[str, str] = {}
    for role, name in named.items():
        if name in roles and (roles[name], role) != ("group_column", "time_column"):
            raise InvalidInput(
                "column_used_twice",
                f"{quoted(name)} cannot be both `{roles[name]}` and `{role}`.",
                role,
                roles[name],
            )
        if role != "time_column":  # which is a feature too
            roles[name] = role
    task = task_for(target, request.task, dataset.n_rows, settings)
    for field in ("positive_class", "decision"):
        if getattr(request, field) is not None and (task == "regression" or target.n_distinct > 2):
            held = "is a regression" if task == "regression" else f"has {target.n_distinct:,}"
            raise InvalidInput(
                "invalid_param",
                f"`{field}` is for two classes, and this job {held}. Drop it.",
                field,
            )
    features, warnings = choose_features(request, dataset, roles)
    chosen = set(features)
    kinds = [column.kind for column in dataset.columns if column.name in chosen]
    most = len(kinds) + len(CYCLES) * kinds.count("datetime") + MOST_WORDS * kinds.count("text")
    candidates = candidates_of(request, task, FeatureDraw(len(features)), settings)
    check_feature_counts(request, most)
    warnings += unused_params(request, candidates, task)
    weight, group = named.get("weight_column"), named.get("group_column")
    return Plan(task, target.name, features, weight, group, candidates, warnings)


def choose_features(
    request: JobSpec, dataset: StoredTable, roles: dict[str, str]
) -> tuple[list[str], list[Notice]]:
    excluded = {dataset.column(name, "exclude").name for name in request.exclude or ()}
    identifiers = []
    if request.features is None:
        free = [column for column in dataset.columns if column.name not in roles]
        free = [column for column in free if column.name not in excluded]
        identifiers = [column.name for column in free if column.identifier]
        features = [column.name for column in free if not column.identifier]
    else:
        named = dict.fromkeys(dataset.column(name, "features").name for name in request.features)
        for name in named.keys() & roles.keys():
            raise InvalidInput(
                "column_used_twice",
                f"{quoted(name)} is the `{roles[name]}`, so it cannot be in `features` too.",
                "features",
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
        raise InvalidInput(
            "no_features",
            f"No column is left to learn from. {reason}",
            "exclude" if excluded else "features",
        )
    return features, [Notice("identifier_excluded", left_out)] if identifiers else []


def prepare(
    request: JobSpec,
    plan: Plan,
    dataset: StoredTable,
    holdout_dataset: StoredTable | None,
) -> Prepared:
    others = [name for name in (plan.weight_column, plan.group_column) if name is not None]
    table = dataset.select([*plan.features, plan.target, *others])
    table, positions, warnings = rows_with_target(table, plan.target, "dataset's")
    target = target_of(table, plan.target, plan.task)
    schema = Schema.from_table(table, plan.features)
    encoder = Encoder(schema)
    matrix = encoder.encode_table(table).matrix if plan.features else np.empty((table.n_rows, 0))
    examples = examples_of(table, positions, matrix, target, plan.weight_column, plan.group_column)
    warnings += schema.warnings()
    del table, matrix
    if times := times_for(request, dataset):
        examples = examples._replace(times=times.values[positions])
    positive = 1
    if target.n_classes == 2:
        positive = positive_of(target, request.positive_class, examples.targets)

    holdout, coverage = None, 1.0
    if holdout_dataset is not None:
        holdout, coverage, notices = examples_to_score(
            holdout_dataset, encoder, plan.features, target, plan.weight_column, "holdout"
        )
        warnings += notices
        if request.holdout_dataset_id == request.dataset_id:
            message = "The holdout is the training dataset, so its scores are training scores."
            warnings.append(Notice("holdout_is_training_data", message))
    time_spec, warnings = times and times.spec, plan.warnings + warnings
    return Prepared(target, positive, schema, examples, time_spec, holdout, coverage, warnings)


def random_rows(examples: Examples, target: Target, request: JobSpec) -> np.ndarray:
    n_aside = round((request.holdout_fraction or 0) * examples.n_units)
    if not 1 <= n_aside <= examples.n_units - 2:
        raise InvalidInput(
            "too_few_rows",
            f"`holdout_fraction` sets aside {n_aside:,} of {examples.n_units:,} "
            f"{examples.unit_word}. It must take at least one and leave at least two.",
            "holdout_fraction",
        )
    seed = request.params.random_state
    turns = shuffled_units(examples, target.n_classes > 0, seed, HOLDOUT_DRAW)
    return evenly_chosen(turns, examples.n_units, n_aside)


def latest_rows(examples: Examples, target: Target, request: JobSpec) -> np.ndarray:
    assert examples.times is not None
    counted = np.where(examples.weights > 0, examples.times, np.nan)
    starts = start_of_latest(counted, np.array([request.holdout_fraction]))
    return examples.times >= starts.min(initial=np.inf)
