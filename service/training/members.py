"""Fits members of either kind. This is the piece of work that threads or a cluster run."""

from typing import NamedTuple

import numpy as np

from service.forest.bagging import (
    MemberParams,
    TrainingData,
    Workspace,
    draw_member,
    grow_member,
    tree_votes,
)
from service.forest.growing.grower import Grown
from service.forest.trees import dense_outputs
from service.forest.votes import Votes
from service.model.linear import Linear, Terms, fit_coefficients
from service.model.params import ModelParams, learner_of


class SharedData(NamedTuple):
    """What every member reads: the training rows, and any rows kept aside for it to predict."""

    data: TrainingData
    aside_ranks: np.ndarray
    matrix: np.ndarray | None  # these two only where there are linear members
    aside_matrix: np.ndarray | None


class MemberBatch(NamedTuple):
    """Which members to fit."""

    indexes: range
    params: ModelParams
    member_params: MemberParams
    terms: Terms | None  # for linear members


class Member(NamedTuple):
    fitted: Grown | Linear
    probe: np.ndarray  # int32: some of its OOB rows, in random order


class MemberResult(NamedTuple):
    member: Member
    oob: Votes
    aside: Votes


def fit_members(shared: SharedData, order: MemberBatch) -> list[MemberResult]:
    with shared.data.workspaces.borrow() as workspace:
        return [fit_member(workspace, shared, order, index) for index in order.indexes]


def fit_member(
    workspace: Workspace, shared: SharedData, order: MemberBatch, index: int
) -> MemberResult:
    data, tree_params = shared.data, order.member_params.tree_params
    draw = draw_member(workspace, data, order.member_params, index)
    rows, weights, targets, left_out, probe = draw.sample
    aside = np.arange(len(shared.aside_ranks), dtype=np.int32)
    fitted: Grown | Linear
    if learner_of(order.params, index) == "tree":
        fitted = grow_member(workspace, data, order.member_params, draw)
        questions = [(data.binned.by_row, left_out), (shared.aside_ranks, aside)]
        votes = tree_votes(data, fitted.tree, questions)
    else:
        assert order.terms and shared.matrix is not None and shared.aside_matrix is not None
        weights = weights / data.weights[data.weights > 0].mean()
        coefficients = fit_coefficients(
            order.terms,
            shared.matrix[rows],
            targets,
            weights,
            draw.features,
            tree_params.n_classes,
            order.params.alpha or 0.0,
        )
        fitted = Linear(order.terms, coefficients[None], tree_params.hard)
        votes = [
            linear_votes(fitted, shared.matrix[left_out], left_out),
            linear_votes(fitted, shared.aside_matrix, aside),
        ]
    return MemberResult(Member(fitted, probe), *votes)


def linear_votes(member: Linear, matrix: np.ndarray, rows: np.ndarray) -> Votes:
    outputs = dense_outputs(member.each_member(matrix)[:, 0])
    return Votes(rows, np.arange(len(rows), dtype=np.int32), outputs)
