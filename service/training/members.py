"""Fits a model's members, whatever their learners, and joins them."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import Any

from service.forest.votes import VoteSums
from service.model.ensemble import Ensemble
from service.model.params import Learner, ModelParams, learner_of
from service.model.parts import Part, parts_of
from service.training.fitting import Fitter, Member, MemberResult
from service.training.learners import LEARNERS


def fit_members(fitter: Fitter, params: ModelParams) -> Iterator[MemberResult]:
    """In order. `min_samples_split` must be settled."""
    with ExitStack() as stack:
        results: dict[Learner, Any] = {}
        for part in parts_of(params):
            results[part.learner] = LEARNERS[part.learner].fit(fitter, params, part.indexes)
            stack.enter_context(closing(results[part.learner]))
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


def ensemble_of(
    fitter: Fitter, params: ModelParams, parts: list[Part], members: list[Member]
) -> Ensemble:
    joined = [
        LEARNERS[part.learner].join(fitter, [members[index].fitted for index in part.indexes])
        for part in parts
    ]
    return Ensemble(params, parts, joined)
