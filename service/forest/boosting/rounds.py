"""Adds trees to a chain, several in one kernel call.

A Newton step is a weighted regression, with the curvature as weight and the residual over it as
target, so the one grower serves. A multiclass round also grows one tree: it deals the classes to
two sides at random, grows the tree that tells the sides apart, and then gives every leaf a step for
every class.
"""

import math
from typing import NamedTuple

import numpy as np

from service.forest.boosting.losses import (
    add_derivatives,
    apply_leaves,
    derivatives,
    measure_errors,
)
from service.forest.compiling import inlined, kernel, signed, unsigned
from service.forest.growing.grower import Space, grow
from service.forest.growing.splitting import Search
from service.forest.sampling import below, derive
from service.forest.simd import WIDTH, fill, load, total
from service.forest.trees import Routes, Trees, link
from service.forest.walking import find_leaves

CERTAIN = 1 << 32  # a chance of 1
# This share of the mean error is added to each curvature, which bounds the grower's targets.
LEAST_CURVATURE = 0.02
LONGEST_STEP = 1.0  # in log-odds
# A multiclass leaf stores no step shorter than this, times the rate. Most classes are far from it.
SHORTEST_STEP = 0.05
# Steps are rounded to 13 bits, so that they compress.
ROUNDER = 2.0**40 + 1


class StepParams(NamedTuple):
    n_classes: int
    rate: float
    l2: float  # added to a leaf's curvature
    row_share: float  # about this share of the chain's rows grow each tree


class ChainRows(NamedTuple):
    """All the training rows, as one chain sees them."""

    ranks: np.ndarray  # uint16, by row
    indexes: np.ndarray  # int32: 0, 1, 2, ...
    targets: np.ndarray
    weights: np.ndarray  # float64: 0 for a row that is left out, and 1 on average for the others
    n_used: int  # the rows that weigh anything
    states: np.ndarray  # float64 (rows, state width)


class RoundSpace(NamedTuple):
    errors: np.ndarray  # float64 (rows), padded with zeros to whole lanes
    sampled: np.ndarray  # int32 (rows + 1)
    sampled_weights: np.ndarray  # float64 (rows)
    leaves: np.ndarray  # int32 (rows)
    side_of_class: np.ndarray  # float64 (state width)
    sums: np.ndarray  # float64 (leaves, 2, state width)
    steps: np.ndarray  # float64 (leaves, state width)
    routes: Routes  # of the newest tree
    pending: np.ndarray
    walkers: np.ndarray


@kernel
def add_rounds(
    search: Search,
    growing: Space,
    space: RoundSpace,
    rows: ChainRows,
    params: StepParams,
    seed: np.uint64,
    first_round: int,
    n_rounds: int,
    trees: Trees,
) -> tuple[int, int]:
    """Write the trees end to end, and update every row's state. Counts the leaves and values."""
    n_leaves = n_values = 0
    for done in range(n_rounds):
        own_seed = derive(seed, first_round + done)
        n_sampled = sample_rows(search, space, rows, params, own_seed)
        n_splits, first_node = n_leaves - done, 2 * n_leaves - done
        tree = Trees(
            trees.kinds[first_node:],
            trees.features[n_splits:],
            trees.cuts[n_splits:],
            trees.weights[n_leaves:],
            trees.n_values[n_leaves:],
            trees.classes[n_values:],
            trees.values[n_values:],
            trees.orders,
        )
        n_new, _ = grow(search, growing, tree, n_sampled, derive(own_seed, 0))
        link(tree, space.routes, space.pending)
        find_leaves(space.routes, 0, rows.ranks, rows.indexes, space.leaves, space.walkers)
        sum_leaves(space, rows, params.n_classes, n_sampled, tree.weights[:n_new])
        n_values += write_steps(space, params, n_new, tree)
        n_leaves += n_new
        apply_leaves(rows.states, space.leaves, space.steps, params.n_classes)
    return n_leaves, n_values


@inlined
def sample_rows(
    search: Search, space: RoundSpace, rows: ChainRows, params: StepParams, seed: np.uint64
) -> int:
    """Hand the grower a sample, half of it drawn evenly and half in proportion to the errors.

    A row's weight is divided by its chance. The chances are added up, and a row is drawn whenever
    the sum passes a whole number.
    """
    measure_errors(rows.states, rows.targets, rows.weights, params.n_classes, space.errors)
    sums = fill(0.0)
    for first in range(0, len(rows.targets), WIDTH):
        sums = sums + load(space.errors, first)
    mean_error = max(total(sums) / rows.n_used, 1e-200)
    even = params.row_share / 2
    per_error, n_sampled, running = even / mean_error, 0, below(derive(seed, 1), CERTAIN - 1)
    for row in range(len(rows.targets)):
        chance = min(even + per_error * space.errors[row], 1.0)
        running = (running & (CERTAIN - 1)) + signed(chance * CERTAIN) * (rows.weights[row] > 0)
        space.sampled[unsigned(n_sampled)] = row
        n_sampled += running >> 32

    for label in range(params.n_classes if params.n_classes > 2 else 0):
        space.side_of_class[label] = below(derive(seed, 2 + label), 2)
    least = LEAST_CURVATURE * mean_error if params.n_classes else 0.0
    for i in range(n_sampled):
        drawn = np.uint32(space.sampled[i])
        weight = rows.weights[drawn] / min(even + per_error * space.errors[drawn], 1.0)
        residual, curvature = derivatives(
            rows.states[drawn], rows.targets[drawn], params.n_classes, space.side_of_class
        )
        space.sampled_weights[i], search.rows.indexes[i] = weight, drawn
        search.rows.weights[i] = weight * (curvature + least)
        search.rows.targets[i] = residual / (curvature + least)
    return n_sampled


@inlined
def sum_leaves(
    space: RoundSpace, rows: ChainRows, n_classes: int, n_sampled: int, weights: np.ndarray
) -> None:
    """The derivatives in each leaf, and the training weight that it stands for."""
    for leaf in range(len(weights)):
        weights[leaf] = 0
        for output in range(space.sums.shape[2]):
            space.sums[leaf, 0, output] = space.sums[leaf, 1, output] = 0.0
    for i in range(n_sampled):
        row, weight = np.uint32(space.sampled[i]), space.sampled_weights[i]
        own = np.uint32(space.leaves[row])
        weights[own] += np.float32(weight)
        add_derivatives(rows.states[row], rows.targets[row], weight, n_classes, space.sums[own])


@inlined
def write_steps(space: RoundSpace, params: StepParams, n_leaves: int, tree: Trees) -> int:
    """Returns how many values it wrote. A multiclass leaf holds at least the first class."""
    n_values, multiclass = 0, params.n_classes > 2
    for leaf in range(n_leaves):
        first_value, sums = n_values, space.sums[leaf]
        for output in range(params.n_classes if multiclass else 1):
            step = params.rate * sums[0, output] / (sums[1, output] + params.l2)
            if params.n_classes:
                step = min(max(step, -LONGEST_STEP), LONGEST_STEP)
            if multiclass and output and abs(step) < SHORTEST_STEP * params.rate:
                space.steps[leaf, output] = 1.0
                continue
            step = step * ROUNDER - (step * ROUNDER - step)
            space.steps[leaf, output] = math.exp(step) if params.n_classes else step
            tree.values[n_values] = step
            if multiclass:
                tree.classes[n_values] = output
            n_values += 1
        if multiclass:
            tree.n_values[leaf] = n_values - first_value
    return n_values
