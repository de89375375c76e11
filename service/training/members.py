"""Fits a model's members, whatever their learners, and joins them."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import Any

from service.errors import InvalidInput
from service.forest.votes import VoteSums
from service.model.ensemble import Ensemble
from service.model.params import Learner, ModelParams, learner_of, learners_in
from service.settings import Settings
from service.training.fitting import Fitter, Member, MemberResult
from service.training.learners import LEARNERS


def indexes_of(params: ModelParams, learner: Learner) -> list[int]:
    return [i for i in range(params.n_estimators) if learner_of(params, i) == learner]


def fit_members(fitter: Fitter, params: ModelParams) -> Iterator[MemberResult]:
    """In order. `min_samples_split` must be settled."""
    with ExitStack() as stack:
        results: dict[Learner, Any] = {}
        for learner in learners_in(params):
            results[learner] = LEARNERS[learner].fit(fitter, params, indexes_of(params, learner))
            stack.enter_context(closing(results[learner]))
        for index in range(params.n_estimators):
            result = next(results[learner_of(params, index)])
            fitter.context.tick()
            yield result


def sum_votes(fitter: Fitter, params: ModelParams) -> tuple[VoteSums, VoteSums]:
    """For the OOB rows and the rows kept aside, of members that are not kept."""
    oob = VoteSums.empty(fitter.examples.n_rows, fitter.width)
    aside = VoteSums.empty(len(fitter.aside_matrix), fitter.width)
    for result in fit_members(fitter, params):
        oob.add(result.oob)
        aside.add(result.aside)
    return oob, aside


def ensemble_of(fitter: Fitter, params: ModelParams, members: list[Member]) -> Ensemble:
    joined = {
        learner: LEARNERS[learner].join(
            fitter, [members[index].fitted for index in indexes_of(params, learner)]
        )
        for learner in learners_in(params)
    }
    return Ensemble(params, joined)


def check_model_size(n_bytes: int, settings: Settings) -> None:
    if n_bytes > settings.max_model_bytes:
        raise InvalidInput(
            "model_too_large",
            f"The model would pass the limit of {settings.max_model_bytes:,} bytes "
            "(FOREST_MAX_MODEL_BYTES). Lower `n_estimators`, or raise `min_samples_split`.",
            "params.n_estimators",
            "params.min_samples_split",
        )
