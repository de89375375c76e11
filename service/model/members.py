"""Fits one member of either kind. This is the piece of work that threads or a cluster run."""

from typing import NamedTuple

import numpy as np

from service.forest.growing import Grown
from service.forest.members import Ground, Recipe, draw_member, grow_member, tree_votes
from service.forest.trees import dense_outputs
from service.forest.votes import Votes
from service.model.linear import Linear, Terms, fit_coefficients

# Permutation importance tries each member on at least this many of its OOB rows, or this share.
LEAST_PROBE_ROWS, PROBE_SHARE = 1_000, 1 / 32


class Site(NamedTuple):
    """What every member reads: the training rows, and any rows kept aside for it to predict."""

    ground: Ground
    aside_ranks: np.ndarray
    matrix: np.ndarray | None  # these two only where there are linear members
    aside_matrix: np.ndarray | None


class Order(NamedTuple):
    """Which member to fit."""

    index_: int
    recipe: Recipe
    terms: Terms | None  # None for a tree
    alpha: float


class Member(NamedTuple):
    fitted: Grown | Linear
    probe: np.ndarray  # int32: some of its OOB rows, in random order


class Delivery(NamedTuple):
    member: Member
    oob: Votes
    aside: Votes


def fit_member(site: Site, order: Order) -> Delivery:
    ground, rules = site.ground, order.recipe.rules
    draw = draw_member(ground, order.recipe, order.index_)
    rows, weights, left_out = draw.sample
    aside = np.arange(len(site.aside_ranks), dtype=np.int32)
    fitted: Grown | Linear
    if order.terms is None:
        fitted = grow_member(ground, order.recipe, draw)
        questions = [(ground.binned.by_row, left_out), (site.aside_ranks, aside)]
        votes = tree_votes(ground, fitted.tree, questions)
    else:
        assert site.matrix is not None and site.aside_matrix is not None
        weights = weights / ground.weights[ground.weights > 0].mean()
        coefficients = fit_coefficients(
            order.terms, site.matrix[rows], ground.targets[rows], weights, draw.features,
            rules.n_classes, order.alpha,
        )  # fmt: skip
        fitted = Linear(order.terms, coefficients[None], rules.hard)
        votes = [
            linear_votes(fitted, site.matrix[left_out], left_out),
            linear_votes(fitted, site.aside_matrix, aside),
        ]
    n_probe = min(len(left_out), max(LEAST_PROBE_ROWS, int(len(left_out) * PROBE_SHARE)))
    return Delivery(Member(fitted, draw.random.choice(left_out, n_probe, replace=False)), *votes)


def linear_votes(member: Linear, matrix: np.ndarray, rows: np.ndarray) -> Votes:
    outputs = dense_outputs(member.each_member(matrix)[:, 0])
    return Votes(rows, np.arange(len(rows), dtype=np.int32), outputs)
