"""How a model's members divide into parts, each of one learner and one set of params."""

from typing import NamedTuple

from service.model.params import Learner, ModelParams, learner_of, learners_in
from service.model.reports import BlendPart


class Part(NamedTuple):
    learner: Learner
    params: ModelParams
    indexes: list[int]  # its members' places in the model
    weight: float = 1.0  # of each member's vote. Over the whole model, weights average 1.


def parts_of(params: ModelParams, blend: list[BlendPart] | None = None) -> list[Part]:
    """A blend's parts follow one another. Otherwise the learners take turns, with equal votes."""
    if blend is None:
        turns = [learner_of(params, index) for index in range(params.n_estimators)]
        return [
            Part(learner, params, [index for index, own in enumerate(turns) if own == learner])
            for learner in learners_in(params)
        ]
    parts, start = [], 0
    for each in blend:
        count = each.params.n_estimators
        weight = each.weight * params.n_estimators / count
        parts.append(Part(each.learner, each.params, list(range(start, start + count)), weight))
        start += count
    return parts
