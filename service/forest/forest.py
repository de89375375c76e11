"""Trees together with the thresholds that they use: all that it takes to predict."""

from functools import cached_property
from typing import Self

import numpy as np

from service.forest.binning import TOP_RANK, Bins, Matrix, rank_rows, starts_of
from service.forest.compiling import kernel, signed, unsigned
from service.forest.levels import order_offsets
from service.forest.tours import STOP, tours_of
from service.forest.trees import (
    LEAF,
    MISSING_GOES_RIGHT,
    RIGHT_COMES_FIRST,
    SPLIT,
    Routes,
    Trees,
    left_child,
    outputs_of,
    routes_of,
    weigh_nodes,
)
from service.forest.walking import WALKERS, leaves_of, sums_of
from service.threads import blocks, for_each

# A block of rows goes through every tree, so its ranks should stay in the cache.
RANKS_PER_BLOCK = 1 << 19
# Work can be stopped only between blocks, so one should take a fraction of a second.
STEPS_PER_BLOCK = 1 << 27


def width_of(n_classes: int) -> int:
    """How many numbers a prediction takes. A binary one is the second class's share."""
    return n_classes if n_classes > 2 else 1


class Forest:
    def __init__(self, trees: Trees, bins: Bins, n_trees: int, n_classes: int) -> None:
        self.trees, self.bins, self.n_trees, self.n_classes = trees, bins, n_trees, n_classes
        self.width = width_of(n_classes)
        self.n_features = len(bins.n_levels)
        self.outputs = outputs_of(trees)

    @classmethod
    def join(cls, grown: list[Trees], bins: Bins, n_classes: int, trees_each: int = 1) -> Self:
        """Put trees together. Thresholds that none uses are dropped: they describe the data."""
        trees = Trees._make(np.concatenate(arrays) for arrays in zip(*grown, strict=True))
        kept = Bins(np.empty(len(trees.cuts) + 1), np.zeros_like(bins.starts), bins.n_levels)
        keep_used_thresholds(trees, bins, np.zeros(len(bins.thresholds), np.uint16), kept)
        kept = kept._replace(thresholds=kept.thresholds[: kept.starts[-1]].copy())
        return cls(trees, kept, len(grown) * trees_each, n_classes)

    @cached_property
    def routes(self) -> Routes:
        return routes_of(self.trees, self.n_trees, order_offsets(self.bins.n_levels))

    @cached_property
    def depths(self) -> np.ndarray:
        """The splits on each tree's longest path."""
        depths = np.zeros(self.n_trees, np.int64)
        measure_depths(self.routes, np.zeros(len(self.trees.kinds), np.int32), depths)
        return depths

    @cached_property
    def tours(self) -> np.ndarray:
        return tours_of(self.routes, self.trees.weights, self.depths, self.n_features)

    @property
    def nbytes(self) -> int:
        """With room for `tours`, which the first explanation makes."""
        arrays = (*self.trees, *self.bins, self.routes.nodes, self.outputs.starts)
        return sum(array.nbytes for array in arrays) + STOP.itemsize * len(self.trees.cuts)

    def sums(self, matrix: Matrix, threads: int = 1) -> np.ndarray:
        """The sum of the trees' predictions, shaped (rows, width)."""
        return self.run_sums(matrix, 1, threads)[:, 0]

    def run_sums(self, matrix: Matrix, n_runs: int, threads: int) -> np.ndarray:
        """The sum of each of so many equal runs of trees, shaped (rows, runs, width)."""
        routes = self.routes

        def sums_for(block: Matrix) -> np.ndarray:
            return sums_of(routes, self.outputs, rank_rows(block, self.bins), n_runs, self.width)

        if len(matrix) <= WALKERS:
            return sums_for(matrix)
        sums = np.empty((len(matrix), n_runs, self.width))
        size = min(
            RANKS_PER_BLOCK // self.n_features,
            STEPS_PER_BLOCK // (int(self.depths.sum()) + self.n_trees),
            -(-len(matrix) // threads),
        )
        for_each(
            lambda rows: np.copyto(sums[rows], sums_for(matrix[rows])),
            blocks(len(matrix), max(size, WALKERS)),
            threads,
        )
        return sums

    def runs(self, n_runs: int) -> list["Forest"]:
        """So many equal runs of the trees, each a forest that shares this one's arrays."""
        length = self.n_trees // n_runs
        nodes = self.routes.roots[::length]
        leaves = (nodes + np.arange(n_runs + 1) * length) // 2
        values = self.outputs.starts[leaves] if self.width > 1 else leaves
        orders = np.arange(n_runs + 1) * (len(self.trees.orders) // n_runs)
        starts = (nodes, nodes - leaves, nodes - leaves, leaves, leaves, values, values, orders)
        pieces = [np.split(array, own[1:-1]) for array, own in zip(self.trees, starts, strict=True)]
        return [
            Forest(Trees._make(arrays), self.bins, length, self.n_classes)
            for arrays in zip(*pieces, strict=True)
        ]

    def each_tree(self, matrix: Matrix, n_trees: int) -> np.ndarray:
        """The first trees' own predictions, shaped (trees, rows, width)."""
        ranks, rows = rank_rows(matrix, self.bins), np.arange(len(matrix), dtype=np.int32)
        leaves = np.array([leaves_of(self.routes, tree, ranks, rows) for tree in range(n_trees)])
        return self.leaf_values(leaves.reshape(-1)).reshape(n_trees, len(matrix), self.width)

    def leaf_values(self, leaves: np.ndarray) -> np.ndarray:
        """Those leaves' predictions, shaped (leaves, width)."""
        if self.width == 1:
            return self.trees.values[leaves].reshape(-1, 1)
        lengths = self.trees.n_values[leaves].astype(np.int64)
        owners = np.repeat(np.arange(len(leaves)), lengths)
        shifts = self.outputs.starts[leaves] - starts_of(lengths)[:-1]
        entries = np.arange(len(owners)) + shifts[owners]
        values = np.zeros((len(leaves), self.width))
        values[owners, self.trees.classes[entries]] = self.trees.values[entries]
        return values

    def level_ranks(self, tree: int, feature: int) -> np.ndarray:
        """The rank that a tree gives each of a feature's levels, by code."""
        offsets, n_levels = self.routes.order_offsets, int(self.bins.n_levels[feature])
        if not offsets[feature]:
            return np.arange(1, n_levels + 1)
        first = self.routes.order_starts[tree] + offsets[feature] + 1
        return self.trees.orders[first : first + n_levels]

    def node_weights(self, tree: int) -> np.ndarray:
        """The training weight under each node of a tree, by position from its root."""
        weights = np.empty(self.routes.roots[tree + 1] - self.routes.roots[tree])
        weigh_nodes(self.routes, tree, self.trees.weights, weights)
        return weights


def checked_forest(
    trees: Trees, bins: Bins, n_trees: int, n_classes: int, n_chains: int = 0
) -> Forest:
    """A forest from untrusted arrays. Kernels check no bounds, so this raises ValueError first.

    With `n_chains`, the trees form so many equal chains, and their leaves hold steps, not shares.
    """

    def require(holds: object, what: str) -> None:
        if not holds:
            raise ValueError(f"its {what} are not valid")

    n_features, n_leaves = len(bins.n_levels), len(trees.weights)
    require(((bins.n_levels >= 0) & (bins.n_levels < TOP_RANK)).all(), "level counts")
    starts, lengths = bins.starts, np.diff(bins.starts)
    require(len(starts) == n_features + 1 and starts[0] == 0, "bins")
    require(starts[-1] == len(bins.thresholds) and (starts >= 0).all(), "bins")
    require(((lengths >= 0) & (lengths < TOP_RANK)).all(), "bins")
    falls = np.flatnonzero(bins.thresholds[1:] <= bins.thresholds[:-1]) + 1
    require(np.isfinite(bins.thresholds).all() and np.isin(falls, starts).all(), "thresholds")

    require(1 <= n_trees <= n_leaves and len(trees.cuts) == len(trees.features), "tree counts")
    require(trees.kinds.max(initial=0) <= SPLIT | MISSING_GOES_RIGHT | RIGHT_COMES_FIRST, "nodes")
    require(np.count_nonzero(trees.kinds == LEAF) == n_leaves, "nodes")
    require(trees.features.max(initial=0) < n_features, "features")
    highest_cuts = np.where(bins.n_levels > 0, bins.n_levels, lengths).astype(np.uint16)
    require((trees.cuts <= highest_cuts.take(trees.features)).all(), "cuts")
    order_length = order_offsets(bins.n_levels)[-1]
    require(n_chains >= 0 and n_trees % (n_chains or 1) == 0, "tree counts")
    require(len(trees.orders) == (n_chains or n_trees) * order_length, "level orders")
    require(not trees.orders[::order_length].any(), "level orders")

    require(trees.weights.min() > 0 and trees.weights.max() < np.inf, "leaf weights")
    if n_classes > 2:
        require(len(trees.n_values) == n_leaves and trees.n_values.min() > 0, "leaves")
        n_values = trees.n_values.sum(dtype=np.int64)
        require(n_values == len(trees.values) == len(trees.classes), "leaves")
        require(trees.classes.max() < n_classes, "classes")
    else:
        require(len(trees.values) == n_leaves, "leaves")
        require(len(trees.n_values) == len(trees.classes) == 0, "leaves")
    lowest, highest = (-1 if n_chains else 0, 1) if n_classes else (-1e150, 1e150)
    require(trees.values.min() >= lowest and trees.values.max() <= highest, "leaf values")

    forest = Forest(trees, bins, n_trees, n_classes)
    if n_classes > 2 and not n_chains:
        shares = np.add.reduceat(trees.values, forest.outputs.starts[:-1])
        require(np.abs(shares - 1).max() < 1e-9, "leaf values")
    require(len(forest.routes.nodes), "nodes")
    return forest


@kernel
def keep_used_thresholds(trees: Trees, bins: Bins, new_cuts: np.ndarray, kept: Bins) -> None:
    """Copy the thresholds that some split uses to `kept`, and renumber the cuts to match."""
    for split in range(len(trees.cuts)):
        feature, cut = trees.features[split], signed(trees.cuts[split])
        if cut and not bins.n_levels[feature]:
            new_cuts[unsigned(bins.starts[feature] + cut - 1)] = 1
    n_kept = 0
    for feature in range(len(bins.n_levels)):
        for place in range(bins.starts[feature], bins.starts[feature + 1]):
            if new_cuts[unsigned(place)]:
                kept.thresholds[n_kept] = bins.thresholds[place]
                n_kept += 1
                new_cuts[place] = n_kept - kept.starts[feature]
        kept.starts[feature + 1] = n_kept
    for split in range(len(trees.cuts)):
        feature, cut = trees.features[split], signed(trees.cuts[split])
        if cut and not bins.n_levels[feature]:
            trees.cuts[split] = new_cuts[unsigned(bins.starts[feature] + cut - 1)]


@kernel
def measure_depths(routes: Routes, node_depths: np.ndarray, depths: np.ndarray) -> None:
    for tree in range(len(depths)):
        for position in range(routes.roots[tree], routes.roots[tree + 1]):
            node = routes.nodes[position]
            if node >= 0:
                depth = node_depths[position] + 1
                node_depths[left_child(node)] = node_depths[left_child(node) + 1] = depth
                depths[tree] = max(depths[tree], depth)
