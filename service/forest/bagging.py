"""One tree from start to finish: its sample, its levels' order, its growth and its votes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from service.forest.binning import Binned
from service.forest.growing.grower import Grown, Space, grow_tree, search_in, space_for
from service.forest.growing.splitting import TreeParams
from service.forest.levels import NO_ORDER, order_levels
from service.forest.sampling import Population, Sample, draw_sample, sample_space
from service.forest.trees import Trees, outputs_of, routes_of
from service.forest.votes import Votes
from service.forest.walking import leaves_of


class Workspace(NamedTuple):
    """One thread's memory. A member is drawn straight into the rows that its tree grows from."""

    growing: Space
    sample: Sample
    counts: np.ndarray
    all_features: np.ndarray


class Workspaces:
    """Lends workspaces out again, since a fresh one costs a page fault every few hundred rows."""

    def __init__(self, n_rows: int, n_features: int, n_classes: int) -> None:
        self.shape = n_rows, n_features, n_classes
        self.spare: list[Workspace] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return Workspaces, self.shape

    @contextmanager
    def borrow(self) -> Iterator[Workspace]:
        n_rows, n_features, _ = self.shape
        try:
            workspace = self.spare.pop()
        except IndexError:
            space = space_for(*self.shape)
            sample, counts = sample_space(n_rows, *space.rows)
            workspace = Workspace(space, sample, counts, np.arange(n_features, dtype=np.int32))
        yield workspace
        self.spare.append(workspace)


class TrainingData(NamedTuple):
    """What all members grow from."""

    binned: Binned
    order_offsets: np.ndarray
    targets: np.ndarray  # float64: numbers, or class codes
    weights: np.ndarray  # float64: they scale the loss
    population: Population
    workspaces: Workspaces


class MemberParams(NamedTuple):
    """How members are drawn and grown."""

    seed: int
    sample_sizes: np.ndarray  # int64, per stratum
    replace_rows: bool
    features_per_member: int  # 0: a tree draws features at each split instead
    tree_params: TreeParams


class Draw(NamedTuple):
    """A member's random choices. The sampled rows last until its tree is grown."""

    member: int
    sample: Sample
    features: np.ndarray
    seed: np.uint64  # for its further choices


def draw_member(
    workspace: Workspace, data: TrainingData, member_params: MemberParams, index: int
) -> Draw:
    sample, seed = draw_sample(
        data.population,
        data.weights,
        data.targets,
        member_params.sample_sizes,
        member_params.replace_rows,
        member_params.seed,
        index,
        workspace.counts,
        workspace.sample,
    )
    features = workspace.all_features
    if size := member_params.features_per_member:
        random, params = (
            np.random.default_rng([index, member_params.seed]),
            member_params.tree_params,
        )
        pools = np.split(features, [params.first_word])
        drawn = [
            random.choice(pool, min(wanted, len(pool)), replace=params.replace_features)
            for pool, wanted in zip(pools, (size, params.max_words), strict=True)
        ]
        features = np.unique(np.concatenate(drawn))
    return Draw(index, sample, features, seed)


def grow_member(
    workspace: Workspace,
    data: TrainingData,
    member_params: MemberParams,
    draw: Draw,
    tree_number: int | None = None,
) -> Grown:
    """`tree_number` counts the trees before this one. By default every member is a tree."""
    tree_params, space = member_params.tree_params, workspace.growing
    if member_params.features_per_member:
        every = len(draw.features)
        tree_params = tree_params._replace(
            max_features=every, max_words=every, replace_features=False
        )
    number = draw.member if tree_number is None else tree_number
    order = tree_order(data, draw.sample, tree_params.n_classes, number, draw.seed)
    search = search_in(space, data.binned, data.order_offsets, order, draw.features, tree_params)
    return grow_tree(search, space, len(draw.sample.rows), draw.seed)


def tree_order(
    data: TrainingData, sample: Sample, n_classes: int, number: int, seed: np.uint64
) -> np.ndarray:
    """Every third tree or chain leaves the levels sorted by name.

    Names such as grades often hold an order that the mean target hides, and trees that differ make
    a better forest.
    """
    if data.order_offsets[-1] == 1:
        return NO_ORDER
    return order_levels(data.binned, data.order_offsets, sample, n_classes, number % 3 == 2, seed)


def tree_votes(
    data: TrainingData, tree: Trees, questions: list[tuple[np.ndarray, np.ndarray]]
) -> list[Votes]:
    """A tree's votes for each pair of a table of ranks and some rows of it."""
    routes, outputs = routes_of(tree, 1, data.order_offsets), outputs_of(tree)
    return [Votes(rows, leaves_of(routes, 0, ranks, rows), outputs) for ranks, rows in questions]
