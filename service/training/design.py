"""What is settled before any member is fitted: the features, and which estimate leads."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from service.errors import InvalidInput, Notice
from service.model.calendar import DAY
from service.model.features import AS_IT_IS
from service.tabular.encoding.schema import ColumnSpec
from service.tabular.names import listed, quoted
from service.training.candidates import has_trees
from service.training.dated.backtest import Timeline
from service.training.dated.choices import Choice, TimePilots
from service.training.dated.time_column import RowSplit
from service.training.examples import Examples, recency_of
from service.training.feature_choice import Usefulness, offered_features, usefulness
from service.training.fitting import FitContext, Fitter
from service.training.planning import Plan, Prepared, check_rows
from service.training.request import JobSpec

RANDOM_HOLDOUT = (
    "The holdout is drawn from all times, so it flatters the model as OOB does. "
    "The latest rows could not be set aside:"
)


class Design(NamedTuple):
    fitter: Fitter
    timeline: Timeline | None
    half_life: float | None  # in days, or in a number's own units
    warnings: list[Notice]


class Start(NamedTuple):
    """The rows under one way of choosing the holdout, with every feature on offer."""

    fitter: Fitter
    found: Usefulness
    periods: list[RowSplit]


def design_job(context: FitContext, request: JobSpec, plan: Plan, prepared: Prepared) -> Design:
    schema = prepared.schema
    any_trees = any(has_trees(each.params) for each in plan.candidates)
    texts = [i for i, column in enumerate(schema.columns) if column.kind == "text"]
    texts = texts if request.features is None and any_trees else []

    def start_with(by_time: bool) -> Start:
        training, holdout = prepared.split(request, by_time)
        periods = check_rows(request, plan, prepared, training, holdout, context.settings, by_time)
        offered = offered_features(schema, training, context.settings)
        if any_trees:
            fitter = Fitter(context, offered, training, holdout)
            return Start(fitter, usefulness(fitter, texts, request.params.random_state), periods)
        plain = offered.only(offered.transforms == AS_IT_IS)
        everything = np.ones(len(plain), bool)
        fitter = Fitter(context, plain, training, holdout)
        return Start(fitter, Usefulness(everything, everything), periods)

    design, choice = design_in_time(request, prepared.time_spec, start_with, any_trees)
    useless = [text for text in texts if text not in design.fitter.features.columns[choice.kept]]
    if useless:
        design.warnings.append(text_excluded([schema.columns[column].name for column in useless]))
    return design._replace(fitter=narrowed(design.fitter, choice, useless))


def design_in_time(
    request: JobSpec, spec: ColumnSpec | None, start_with: Callable[[bool], Start], any_trees: bool
) -> tuple[Design, Choice]:
    """The backtest leads if it was asked to, or if later rows are predicted worse than OOB rows."""
    seed, leads, warnings = request.params.random_state, request.leading == "time", []
    start = start_with(leads)
    if spec is None or not start.periods:
        return Design(start.fitter, None, None, []), Choice(start.found.useful)
    pilots, usual = TimePilots(start.fitter, start.periods, seed), Choice(start.found.useful)
    holding = usual if request.leading == "oob" else pilots.choice_that_holds(start.found)
    if holding is None:
        warnings.append(time_ordered(spec.name, request))
    if holding is None and not leads and request.holdout_fraction is not None:
        try:
            start = start_with(True)
        except InvalidInput as error:  # the job was accepted with a random holdout
            warnings.append(Notice("random_holdout", f"{RANDOM_HOLDOUT} {error.detail}"))
        else:
            pilots = TimePilots(start.fitter, start.periods, seed)
    leads, choice, node_size = leads or holding is None, holding or Choice(start.found.useful), None
    # The pilots are forests. Boosting makes good use of a time that would mislead them.
    if leads and any_trees and request.preset == "forest":
        choice, node_size = pilots.best_choice(choice)
    half_life = choice.half_life and choice.half_life / (DAY if spec.kind == "datetime" else 1)
    timeline = Timeline(spec, start.periods, leads, node_size)
    return Design(start.fitter, timeline, half_life, warnings), choice


def narrowed(fitter: Fitter, choice: Choice, dropped_columns: list[int]) -> Fitter:
    if choice.kept.all() and choice.half_life is None:
        return fitter
    features, cells = fitter.features.only(choice.kept).without(dropped_columns)

    def trimmed(examples: Examples) -> Examples:
        return examples._replace(matrix=examples.matrix[:, cells]) if dropped_columns else examples

    training = trimmed(fitter.examples)
    if choice.half_life and training.times is not None:
        training = training._replace(recency=recency_of(training.times, choice.half_life))
    return Fitter(fitter.context, features, training, fitter.aside and trimmed(fitter.aside))


def text_excluded(names: list[str]) -> Notice:
    return Notice(
        "text_excluded",
        f"Left out as text that adds nothing out of bag: {listed(list(map(quoted, names)))}. "
        "Callers need not send it. Name it in `features` to use it anyway.",
    )


def time_ordered(name: str, request: JobSpec) -> Notice:
    return Notice(
        "time_ordered",
        f"Rows that are later in {quoted(name)} are predicted worse than OOB scores suggest, "
        "because a left-out row has neighbours in time that a future row will not. So the backtest "
        "leads: the headline, and the model's choices, come from later periods predicted from "
        "earlier rows alone. If the rows that you will predict are not later than these, set "
        "`validation` to 'oob'."
        + ("" if request.time_column else " To order by another column, set `time_column`.")
        + (" The folds of `cv_folds` mix all times, as OOB does." if request.cv_folds else ""),
    )
