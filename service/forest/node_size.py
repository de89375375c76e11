"""Chooses `min_samples_split` from the out-of-bag error of a few full trees.

A full tree, cut wherever a node holds fewer than k rows, is the tree grown with that limit. So one
set of trees scores k = 2, 4, 8, ... with no regrowing: leaves only need merging.
"""

from collections.abc import Iterable

import numpy as np

from service.forest.compiling import inlined, kernel
from service.forest.forest import width_of
from service.forest.growing.grower import Grown
from service.forest.growing.splitting import TreeParams
from service.forest.trees import Outputs, output_of, value_range
from service.forest.votes import Spread, Votes, squared_misses
from service.threads import on_threads

# Trees cut nearly to the root predict their sample's mean, which leans away from the rows that
# were left out: on noise, their OOB scores fall far below chance.
SMALLEST_SHARE_OF_ROWS = 16
# Enough trees to give about this many sampled rows tell the sizes apart.
PILOT_ROWS, FEWEST_PILOTS, MOST_PILOTS = 500_000, 12, 100
FEW_FEATURES = 8
SIZES_AT_ONCE = 2
# Merged shares that differ by less than this are a tie.
ROUNDING = 1e-9


def n_pilot_trees(n_rows: int, n_drawn: int = 1) -> int:
    """Fewer where a split draws many features, since each tree then costs more."""
    n_pilots = PILOT_ROWS * FEW_FEATURES // (n_rows * max(n_drawn, FEW_FEATURES))
    return min(max(n_pilots, FEWEST_PILOTS), MOST_PILOTS)


class SizeErrors:
    """The expected Brier score or squared error at each node size, for any number of trees.

    A row's error with B trees is its error with endless trees, plus their variance over B. The
    few votes of the pilot trees estimate both terms. Taking their OOB error as it is would favour
    sizes that suit a far smaller forest.

    The pilots must vote softly, whatever the params: hard votes cannot be merged.
    """

    def __init__(
        self,
        targets: np.ndarray,
        weights: np.ndarray,
        tree_params: TreeParams,
        pilots: list[tuple[Grown, Votes]],
        threads: int,
    ) -> None:
        self.tree_params, self.pilots, self.threads = tree_params, pilots, threads
        self.targets, self.weights = targets, weights
        self.terms: dict[int, tuple[float, float]] = {}

    def best_size(self, n_trees: int, n_sampled: int) -> int:
        """Of equals, the smallest. The search ends once three larger sizes in a row are worse."""
        largest = max(n_sampled // SMALLEST_SHARE_OF_ROWS, 2)
        sizes = [2**power for power in range(1, largest.bit_length())]
        best, least = 0, np.inf
        for position, size in enumerate(sizes):
            if position > best + 3:
                break
            if size not in self.terms:
                self.measure(sizes[position : position + SIZES_AT_ONCE])
            endless, variance = self.terms[size]
            if (error := endless + variance / n_trees) < least:
                best, least = position, error
        return sizes[best]

    def measure(self, sizes: list[int]) -> None:
        self.terms.update(zip(sizes, on_threads(self.terms_at, sizes, self.threads), strict=True))

    def terms_at(self, size: int) -> tuple[float, float]:
        errors, variances, counts = self.row_errors(size)
        scored = np.flatnonzero((counts >= 2) & (self.weights > 0))
        variances, weights = variances[scored], self.weights[scored]
        endless = errors[scored] - variances / counts[scored]
        return float((weights * endless).sum()), float((weights * variances).sum())

    def row_errors(self, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's squared error or Brier score, its votes' variance, and their number."""
        targets, n_classes = self.targets, self.tree_params.n_classes
        spread = Spread(len(targets), width_of(n_classes), 0.0 if n_classes else targets[0])
        for votes in self.votes_at(size):
            spread.add(votes)
        variances, counts = spread.variances(), spread.vote_sums.counts
        means = spread.vote_sums.sums  # in place, since it holds a number per row and class
        means /= np.maximum(counts, 1)[:, None]
        return squared_misses(means, targets), variances, counts

    def votes_at(self, size: int) -> Iterable[Votes]:
        sums = np.zeros(width_of(self.tree_params.n_classes))
        seen = np.empty(len(sums) + 1, np.int64)
        for grown, votes in self.pilots:
            merged = Outputs._make(np.empty_like(array) for array in votes.outputs)
            groups = np.empty_like(grown.joins)
            merge_leaves(
                votes.outputs, grown.tree.weights, grown.joins, size, sums, seen, groups, merged
            )
            if self.tree_params.hard:
                harden(merged, groups[-1] + 1)
            yield Votes(votes.rows, groups.take(votes.leaves), merged)


@kernel
def merge_leaves(
    outputs: Outputs,
    weights: np.ndarray,
    joins: np.ndarray,
    size: int,
    sums: np.ndarray,
    seen: np.ndarray,
    groups: np.ndarray,
    merged: Outputs,
) -> None:
    """Merge each run of leaves that lie under one node of fewer than `size` rows."""
    group = n_entries = n_seen = 0
    weight = 0.0
    sparse = len(outputs.starts) > 0
    for leaf in range(len(joins)):
        groups[leaf] = group
        weight += weights[leaf]
        start, end = value_range(outputs, leaf)
        for entry in range(start, end):
            output = output_of(outputs, entry)
            seen[n_seen] = output
            n_seen += sums[output] == 0 if sparse else n_seen == 0
            sums[output] += weights[leaf] * outputs.values[entry]
        if leaf + 1 == len(joins) or joins[leaf + 1] >= size:
            n_entries = close_group(merged, group, n_entries, sums, seen[:n_seen], weight)
            group, n_seen, weight = group + 1, 0, 0.0


@inlined
def close_group(
    merged: Outputs, group: int, first: int, sums: np.ndarray, seen: np.ndarray, weight: float
) -> int:
    for i in range(len(seen)):
        merged.values[first + i] = sums[seen[i]] / weight
        sums[seen[i]] = 0.0
        if len(merged.starts):
            merged.classes[first + i] = seen[i]
    if len(merged.starts):
        merged.starts[group], merged.starts[group + 1] = first, first + len(seen)
    return first + len(seen)


@kernel
def harden(outputs: Outputs, n_leaves: int) -> None:
    """Give each leaf's whole vote to its likeliest class, the first of equals."""
    for leaf in range(n_leaves):
        start, end = value_range(outputs, leaf)
        best = start
        for entry in range(start, end):
            lead = outputs.values[entry] - outputs.values[best]
            earlier = output_of(outputs, entry) < output_of(outputs, best)
            best = entry if lead > (-ROUNDING if earlier else ROUNDING) else best
        vote = len(outputs.starts) > 0 or outputs.values[best] > 0.5 + ROUNDING
        for entry in range(start, end):
            outputs.values[entry] = vote and entry == best
