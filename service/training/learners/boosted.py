"""Chains of shallow trees as members."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from service.forest.boosting.chains import Chain, ChainParams, grow_chains
from service.forest.boosting.losses import predictions_of
from service.forest.boosting.rounds import StepParams
from service.forest.forest import Forest
from service.forest.growing.criteria import SQUARED_ERROR
from service.forest.shuffling import shuffled_sums
from service.forest.trees import Trees, outputs_of, routes_of
from service.forest.votes import Votes
from service.forest.walking import sums_of
from service.model.chains import Chains
from service.model.params import CHAIN_DEPTH, DEEPEST_TREE, ModelParams
from service.threads import blocks, on_threads
from service.training.fitting import Fitter, Member, MemberResult, check_model_size

READS_COLUMNS = False
# In rows of average weight: the L2 penalty on a leaf's step, and the least that a leaf may hold.
L2, LEAST_LEAF = 3.0, 2.0
# With classes a row counts for its curvature: about this over their number, up to ten.
TYPICAL_CURVATURE = 0.3
# Each tree is grown from this share of its chain's rows, and from a smaller one past so many rows.
ROW_SHARE, MANY_ROWS = 0.4, 25_000
# Permutation importance tries the chains on this many rows in all.
PROBE_ROWS, LEAST_PROBE_ROWS = 2_000, 100
VALUES_PER_BLOCK = 1 << 20
# Progress counts a chain as this many trees.
TICKS_PER_CHAIN = 20


class Fitted(NamedTuple):
    trees: Trees
    n_rounds: int
    base: np.ndarray
    gains: np.ndarray


def fit(fitter: Fitter, params: ModelParams, indexes: list[int]) -> Iterator[MemberResult]:
    (shared, handle), context = fitter.shared(params), fitter.context
    n_chains, ticks_done = len(indexes), 0

    def report(n_rounds: int, n_bytes: int) -> None:
        nonlocal ticks_done
        check_model_size(n_bytes // 4, context.settings)
        context.checkpoint()
        # Most chains stop early, so the first rounds count for more.
        due = int(n_chains * (TICKS_PER_CHAIN - 1) * math.sqrt(n_rounds / params.max_rounds))
        for _ in range(ticks_done, due):
            context.tick()
        ticks_done = due

    chain_params = chain_params_of(fitter, params)
    chains = grow_chains(shared.data, chain_params, n_chains, context.executor, handle, report)
    report(params.max_rounds, 0)
    random = np.random.default_rng(params.random_state)
    for chain in chains:
        n_probed = min(len(chain.left_out), max(PROBE_ROWS // n_chains, LEAST_PROBE_ROWS))
        probe = random.choice(chain.left_out, n_probed, replace=False)
        member = Member(Fitted(chain.trees, chain.n_trees, chain.base, chain.gains), probe)
        aside = predictions_aside(fitter, chain)
        yield MemberResult(
            member,
            Votes.of_rows(chain.left_out, chain.predictions),
            Votes.of_rows(np.arange(len(aside), dtype=np.int32), aside),
        )


def chain_params_of(fitter: Fitter, params: ModelParams) -> ChainParams:
    unit = TYPICAL_CURVATURE / min(fitter.n_classes, 10) if fitter.n_classes else 1.0
    share = ROW_SHARE * min(MANY_ROWS / fitter.examples.n_rows, 1) ** 0.3
    tree_params = fitter.tree_params(params)
    tree_params = tree_params._replace(
        criterion=SQUARED_ERROR,
        n_classes=0,
        max_depth=min(params.max_depth or CHAIN_DEPTH, DEEPEST_TREE),
        min_split=2,
        hard=False,
        min_weight=LEAST_LEAF * unit,
    )
    step_params = StepParams(fitter.n_classes, params.learning_rate, L2 * unit, share)
    return ChainParams(params.random_state, params.max_rounds, step_params, tree_params)


def predictions_aside(fitter: Fitter, chain: Chain) -> np.ndarray:
    ranks = fitter.aside_ranks
    if not len(ranks):
        return np.zeros((0, fitter.width))
    routes, outputs = routes_of(chain.trees, chain.n_trees, fitter.offsets), outputs_of(chain.trees)
    sums = on_threads(
        lambda rows: sums_of(routes, outputs, ranks[rows], 1, fitter.width),
        blocks(len(ranks), 2_048),
        fitter.threads,
    )
    return predictions_of(np.concatenate(list(sums))[:, 0] + chain.base, fitter.n_classes)


def join(fitter: Fitter, fitted: list[Fitted]) -> Chains:
    trees, bases = [each.trees for each in fitted], np.array([each.base for each in fitted])
    forest = Forest.join(trees, fitter.binned.bins, fitter.n_classes, fitted[0].n_rounds)
    return Chains(forest, fitter.features, bases)


def least_file_bytes(fitted: Fitted) -> int:
    return sum(array.nbytes for array in fitted.trees) // 4


def loss_rises(fitter: Fitter, member: Member, groups: np.ndarray) -> np.ndarray:
    (trees, n_rounds, base, _), rows, examples = member.fitted, member.probe, fitter.examples
    routes, outputs = routes_of(trees, n_rounds, fitter.offsets), outputs_of(trees)
    donors, losses = np.roll(rows, -1), np.zeros(groups.max() + 2)
    for part in blocks(len(rows), VALUES_PER_BLOCK // (len(losses) * fitter.width)):
        sums = shuffled_sums(
            routes, outputs, fitter.width, fitter.binned.by_row, rows[part], donors[part], groups
        )
        truth = examples.targets[rows[part], None, None]
        if fitter.n_classes > 2:
            truth = truth == np.arange(fitter.n_classes)
        misses = predictions_of(sums + base, fitter.n_classes) - truth
        losses += np.einsum("ijk,ijk,i->j", misses, misses, examples.weights[rows[part]])
    return losses[:-1] - losses[-1]


def gains(fitter: Fitter, fitted: Fitted) -> np.ndarray:
    return fitted.gains
