"""Fits members of either kind. This is the piece of work that threads or a cluster run."""

from typing import NamedTuple

import numpy as np

from service.forest.growing import Grown
from service.forest.members import Ground, Recipe, Workspace, draw_member, grow_member, tree_votes
from service.forest.trees import dense_outputs
from service.forest.votes import Votes
from service.model.linear import Linear, Terms, fit_coefficients
from service.model.params import learner_of
from service.model.request import Params


class Site(NamedTuple):
    """What every member reads: the training rows, and any rows kept aside for it to predict."""

    ground: Ground
    aside_ranks: np.ndarray
    matrix: np.ndarray | None  # these two only where there are linear members
    aside_matrix: np.ndarray | None


class Order(NamedTuple):
    """Which members to fit."""

    indexes: range
    params: Params
    recipe: Recipe
    terms: Terms | None  # for linear members


class Member(NamedTuple):
    fitted: Grown | Linear
    probe: np.ndarray  # int32: some of its OOB rows, in random order


class Delivery(NamedTuple):
    member: Member
    oob: Votes
    aside: Votes


def fit_members(site: Site, order: Order) -> list[Delivery]:
    with site.ground.workspaces.borrow() as workspace:
        return [fit_member(workspace, site, order, index) for index in order.indexes]


def fit_member(workspace: Workspace, site: Site, order: Order, index: int) -> Delivery:
    ground, rules = site.ground, order.recipe.rules
    draw = draw_member(workspace, ground, order.recipe, index)
    rows, weights, targets, left_out, probe = draw.sample
    aside = np.arange(len(site.aside_ranks), dtype=np.int32)
    fitted: Grown | Linear
    if learner_of(order.params, index) == "tree":
        fitted = grow_member(workspace, ground, order.recipe, draw)
        questions = [(ground.binned.by_row, left_out), (site.aside_ranks, aside)]
        votes = tree_votes(ground, fitted.tree, questions)
    else:
        assert order.terms and site.matrix is not None and site.aside_matrix is not None
        weights = weights / ground.weights[ground.weights > 0].mean()
        coefficients = fit_coefficients(
            order.terms,
            site.matrix[rows],
            targets,
            weights,
            draw.features,
            rules.n_classes,
            order.params.alpha or 0.0,
        )
        fitted = Linear(order.terms, coefficients[None], rules.hard)
        votes = [
            linear_votes(fitted, site.matrix[left_out], left_out),
            linear_votes(fitted, site.aside_matrix, aside),
        ]
    return Delivery(Member(fitted, probe), *votes)


def linear_votes(member: Linear, matrix: np.ndarray, rows: np.ndarray) -> Votes:
    outputs = dense_outputs(member.each_member(matrix)[:, 0])
    return Votes(rows, np.arange(len(rows), dtype=np.int32), outputs)
