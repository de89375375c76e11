"""What is settled before any member is fitted: the features, and which estimate leads."""

from typing import NamedTuple

import numpy as np

from service.errors import InvalidInput, Notice
from service.model.calendar import DAY
from service.model.features import AS_IT_IS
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


def design_job(context: FitContext, request: JobSpec, plan: Plan, prepared: Prepared) -> Design:
    schema, seed, spec = prepared.schema, request.params.random_state, prepared.time_spec
    any_trees = any(has_trees(each.params) for each in plan.candidates)
    texts = [i for i, column in enumerate(schema.columns) if column.kind == "text"]
    texts = texts if request.features is None and any_trees else []

    def rows(by_time: bool) -> tuple[Examples, Examples | None, list[RowSplit]]:
        training, holdout = prepared.split(request, by_time)
        periods = check_rows(request, plan, prepared, training, holdout, context.settings, by_time)
        return training, holdout, periods

    def start(training: Examples, holdout: Examples | None) -> tuple[Fitter, Usefulness]:
        offered = offered_features(schema, training, context.settings)
        if any_trees:
            fitter = Fitter(context, offered, training, holdout)
            return fitter, usefulness(fitter, texts, seed)
        plain = offered.only(offered.transforms == AS_IT_IS)
        everything = np.ones(len(plain), bool)
        return Fitter(context, plain, training, holdout), Usefulness(everything, everything)

    leads = request.leading == "time"
    training, holdout, periods = rows(leads)
    fitter, found = start(training, holdout)
    timeline, choice, warnings = None, Choice(found.useful), []
    if spec is not None and periods:
        pilots, node_size = TimePilots(fitter, periods, seed), None
        holding = choice if request.leading == "oob" else pilots.choice_that_holds(found)
        if holding is not None:
            choice = holding
        else:
            warnings.append(time_ordered(spec.name, request))
            if request.holdout_fraction is not None and not leads:
                try:
                    training, holdout, periods = rows(by_time=True)
                except InvalidInput as error:  # the job was accepted with a random holdout
                    warnings.append(Notice("random_holdout", f"{RANDOM_HOLDOUT} {error.detail}"))
                else:
                    fitter, found = start(training, holdout)
                    pilots, choice = TimePilots(fitter, periods, seed), Choice(found.useful)
            leads = True
        # The pilots are forests. Boosting makes good use of a time that would mislead them.
        if leads and any_trees and request.preset == "forest":
            choice, node_size = pilots.best_choice(choice)
        timeline = Timeline(spec, periods, leads, node_size)

    useless = [column for column in texts if column not in fitter.features.columns[choice.kept]]
    if useless:
        names = listed([quoted(schema.columns[column].name) for column in useless])
        message = (
            f"Left out as text that adds nothing out of bag: {names}. Callers need not send it. "
            "Name it in `features` to use it anyway."
        )
        warnings.append(Notice("text_excluded", message))
    half_life = choice.half_life
    if half_life and spec and spec.kind == "datetime":
        half_life /= DAY
    return Design(narrowed(fitter, choice, useless), timeline, half_life, warnings)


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
