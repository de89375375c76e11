"""One tree from start to finish: its sample, its levels' order, its growth and its votes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from service.forest.binning import Binned
from service.forest.growing import Grown, Space, grow_tree, space_for
from service.forest.levels import NO_ORDER, order_levels
from service.forest.sampling import Population, Sample, draw_sample, sample_space
from service.forest.splitting import Rules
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
        try:
            workspace = self.spare.pop()
        except IndexError:
            n_rows, n_features, _ = self.shape
            space = space_for(*self.shape)
            sample, counts = sample_space(n_rows, *space.rows)
            workspace = Workspace(space, sample, counts, np.arange(n_features, dtype=np.int32))
        yield workspace
        self.spare.append(workspace)


class Ground(NamedTuple):
    """What all members grow from."""

    binned: Binned
    order_offsets: np.ndarray
    targets: np.ndarray  # float64: numbers, or class codes
    weights: np.ndarray  # float64: they scale the loss
    population: Population
    workspaces: Workspaces


class Recipe(NamedTuple):
    """How members are drawn and grown."""

    seed: int
    sample_sizes: np.ndarray  # int64, per stratum
    replace_rows: bool
    features_per_member: int  # 0: a tree draws features at each split instead
    rules: Rules


class Draw(NamedTuple):
    """A member's random choices. The sampled rows last until its tree is grown."""

    member: int
    sample: Sample
    features: np.ndarray
    seed: np.uint64  # for its further choices


def draw_member(workspace: Workspace, ground: Ground, recipe: Recipe, index: int) -> Draw:
    sample, seed = draw_sample(
        ground.population,
        ground.weights,
        ground.targets,
        recipe.sample_sizes,
        recipe.replace_rows,
        recipe.seed,
        index,
        workspace.counts,
        workspace.sample,
    )
    features = workspace.all_features
    if size := recipe.features_per_member:
        random = np.random.default_rng([index, recipe.seed])
        features = np.unique(random.choice(features, size, replace=recipe.rules.replace_features))
    return Draw(index, sample, features, seed)


def grow_member(workspace: Workspace, ground: Ground, recipe: Recipe, draw: Draw) -> Grown:
    rules, offsets, order = recipe.rules, ground.order_offsets, NO_ORDER
    if recipe.features_per_member:
        rules = rules._replace(max_features=len(draw.features), replace_features=False)
    if offsets[-1] > 1:
        # Every third tree leaves the levels sorted by name. Names such as grades often hold an
        # order that the mean target hides, and trees that differ make a better forest.
        by_name = draw.member % 3 == 2
        order = order_levels(
            ground.binned, offsets, draw.sample, rules.n_classes, by_name, draw.seed
        )
    n_rows = len(draw.sample.rows)
    return grow_tree(
        workspace.growing, ground.binned, offsets, order, n_rows, draw.features, rules, draw.seed
    )


def tree_votes(
    ground: Ground, tree: Trees, questions: list[tuple[np.ndarray, np.ndarray]]
) -> list[Votes]:
    """A tree's votes for each pair of a table of ranks and some rows of it."""
    routes, outputs = routes_of(tree, 1, ground.order_offsets), outputs_of(tree)
    return [Votes(rows, leaves_of(routes, 0, ranks, rows), outputs) for ranks, rows in questions]
