"""Grows chains side by side, until the rows that they left out stop gaining.

Each chain leaves out one fold of the rows. They grow in stretches of a few rounds, whose lengths
depend on neither the threads nor the executor, and their pooled loss stops them all.
"""

from collections.abc import Callable
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from service.forest.bagging import TrainingData, tree_order
from service.forest.boosting.losses import base_scores, first_states, predictions_in, state_width
from service.forest.boosting.rounds import ChainRows, RoundSpace, StepParams, add_rounds
from service.forest.executor import Executor
from service.forest.growing.grower import search_in, tree_space, trimmed
from service.forest.growing.splitting import TreeParams
from service.forest.sampling import Sample, folds_of
from service.forest.simd import WIDTH, aligned_zeros
from service.forest.trees import Trees, route_space
from service.forest.votes import squared_misses
from service.forest.walking import walker_space

MOST_FOLDS, FOLDS_OF_ONE_CHAIN = 10, 5
# Chains stop once they are this much longer than when their loss last fell by LEAST_GAIN of itself.
# They keep those last trees: the mean of several chains overfits later than each one does.
PATIENCE, LEAST_PATIENCE, LEAST_GAIN = 0.3, 16, 2e-4
# A stretch is an eighth of the rounds so far, within these limits on its rows and its leaves.
SHORTEST_STRETCH, ROWS_PER_STRETCH, VALUES_PER_STRETCH = 8, 8_000_000, 4_000_000
FEWEST_SAMPLED_ROWS = 8


class ChainParams(NamedTuple):
    seed: int
    most_rounds: int
    step_params: StepParams
    tree_params: TreeParams  # those of a regression tree, whatever the target


class Chain(NamedTuple):
    trees: Trees  # end to end, with one order of levels for them all
    n_trees: int
    base: np.ndarray  # the scores before the first tree
    gains: np.ndarray  # float64 (features)
    left_out: np.ndarray  # int32
    predictions: np.ndarray  # for those rows, shaped (rows, width)


class Stretch(NamedTuple):
    """The work of taking one chain some rounds further."""

    params: ChainParams
    number: int
    rounds: range
    is_left_out: np.ndarray
    order: np.ndarray | None  # None before the first round
    states: np.ndarray


class Advance(NamedTuple):
    trees: Trees
    gains: np.ndarray
    states: np.ndarray
    loss: float  # the squared error or Brier score, summed over the rows left out


def grow_chains(
    data: TrainingData,
    params: ChainParams,
    n_chains: int,
    executor: Executor,
    shared: object,
    report: Callable[[int, int], None],
) -> list[Chain]:
    """`shared` is the executor's handle to an object whose `data` is this data.

    `report` is often given the rounds done and the bytes of the trees so far, and may raise.
    """
    n_classes, n_rows = params.step_params.n_classes, len(data.targets)
    base = base_scores(data.targets, mean_one(data.weights), n_classes)
    states = first_states(base, n_rows, n_classes)
    stretches = [
        Stretch(params, number, range(0), is_left_out, None, states)
        for number, is_left_out in enumerate(left_out_rows(data, params, n_chains))
    ]
    grown: list[list[Trees]] = [[] for _ in stretches]
    gains = np.zeros((n_chains, data.binned.n_features))
    done = best_round = n_bytes = 0
    best_loss = np.inf
    while done < min(params.most_rounds, best_round + max(PATIENCE * best_round, LEAST_PATIENCE)):
        rounds, loss = next_rounds(params, n_rows, done), 0.0
        stretches = [stretch._replace(rounds=rounds) for stretch in stretches]
        advances: Any = executor.map(advance_chain, shared, stretches)
        with closing(advances):
            for number, (trees, own_gains, states, own_loss) in enumerate(advances):
                stretches[number] = stretches[number]._replace(order=trees.orders, states=states)
                grown[number].append(trees)
                gains[number] += own_gains
                loss += own_loss
                n_bytes += sum(array.nbytes for array in trees[:-1])
                report(done, n_bytes)
        done = rounds.stop
        if loss < best_loss * (1 - LEAST_GAIN):
            best_loss, best_round = loss, done

    def finished(stretch: Stretch) -> Chain:
        *arrays, orders = zip(*grown[stretch.number], strict=True)
        trees = Trees._make([*map(np.concatenate, arrays), orders[0]])
        left_out = np.flatnonzero(stretch.is_left_out).astype(np.int32)
        predictions = predictions_in(stretch.states[left_out], n_classes)
        return Chain(trees, done, base, gains[stretch.number], left_out, predictions)

    return [finished(stretch) for stretch in stretches]


def mean_one(weights: np.ndarray) -> np.ndarray:
    return weights * (np.count_nonzero(weights) / weights.sum())


def left_out_rows(data: TrainingData, params: ChainParams, n_chains: int) -> list[np.ndarray]:
    """A mask for each chain. When the folds are used up, the rows are dealt again."""
    n_units = len(data.population.units)
    n_folds = min(n_chains if n_chains > 1 else FOLDS_OF_ONE_CHAIN, MOST_FOLDS, n_units)
    if n_folds == 1:
        return [np.zeros(len(data.targets), np.bool_)] * n_chains
    labels = data.targets if params.step_params.n_classes else None
    masks = []
    for deal in range(-(-n_chains // n_folds)):
        folds = folds_of(data.population, labels, n_folds, [deal, params.seed])
        masks += [folds == fold for fold in range(n_folds)]
    return masks[:n_chains]


def most_leaves(params: ChainParams, n_rows: int) -> int:
    return min(2 ** min(params.tree_params.max_depth, 31), n_rows)


def next_rounds(params: ChainParams, n_rows: int, done: int) -> range:
    width = state_width(params.step_params.n_classes)
    length = min(
        max(SHORTEST_STRETCH, done // 8),
        ROWS_PER_STRETCH // (n_rows * -(-width // WIDTH)),
        VALUES_PER_STRETCH // (most_leaves(params, n_rows) * width),
    )
    return range(done, min(done + max(length, 1), params.most_rounds))


def advance_chain(shared: Any, stretch: Stretch) -> Advance:
    """The stretch is left as it is, so that a cluster can run it again."""
    data: TrainingData = shared.data
    params, rounds, n_rows = stretch.params, stretch.rounds, len(data.targets)
    n_classes, weights = params.step_params.n_classes, mean_one(data.weights * ~stretch.is_left_out)
    indexes, n_used = np.arange(n_rows, dtype=np.int32), int(np.count_nonzero(weights))
    ranks, states = data.binned.by_row.reshape(-1), aligned_zeros(stretch.states.shape)
    states[:] = stretch.states
    rows = ChainRows(ranks, indexes, data.targets, weights, n_used, states)
    share = max(params.step_params.row_share, FEWEST_SAMPLED_ROWS / n_used)
    seed = np.random.SeedSequence([stretch.number, params.seed]).generate_state(1, np.uint64)[0]
    order = stretch.order
    if order is None:
        sample = Sample(indexes, weights, data.targets, indexes[:0], indexes[:0])
        order = tree_order(data, sample, n_classes, stretch.number, seed)
    n_leaves = most_leaves(params, n_rows)
    capacity = len(rounds) * n_leaves
    trees = tree_space(capacity, capacity * state_width(n_classes), n_classes)
    with data.workspaces.borrow() as workspace:
        growing, features = workspace.growing, workspace.all_features
        search = search_in(
            growing, data.binned, data.order_offsets, order, features, params.tree_params
        )
        counts = add_rounds(
            search,
            growing,
            round_space(n_rows, n_leaves, n_classes, data.order_offsets, order),
            rows,
            params.step_params._replace(row_share=share),
            seed,
            rounds.start,
            len(rounds),
            trees,
        )
        gains = growing.gains.copy()
    trees = trimmed(trees, len(rounds), *counts, order)
    return Advance(trees, gains, states, loss_of(data, states, stretch.is_left_out, n_classes))


def round_space(
    n_rows: int, n_leaves: int, n_classes: int, order_offsets: np.ndarray, order: np.ndarray
) -> RoundSpace:
    width = state_width(n_classes)
    routes, pending = route_space(2 * n_leaves, 1, order_offsets, order)
    return RoundSpace(
        errors=np.zeros(n_rows + WIDTH),
        sampled=np.empty(n_rows + 1, np.int32),
        sampled_weights=np.empty(n_rows),
        leaves=np.empty(n_rows, np.int32),
        side_of_class=np.zeros(width),
        sums=aligned_zeros((n_leaves, 2, width)),
        steps=aligned_zeros((n_leaves, width)),
        routes=routes,
        pending=pending,
        walkers=walker_space(),
    )


def loss_of(data: TrainingData, states: np.ndarray, chosen: np.ndarray, n_classes: int) -> float:
    rows = np.flatnonzero(chosen)
    losses = squared_misses(predictions_in(states[rows], n_classes), data.targets[rows])
    return float(np.einsum("i,i->", losses, data.weights[rows]))
