"""One tree from start to finish: its sample, its levels' order, its growth and its votes."""

from typing import NamedTuple

import numpy as np

from service.forest.binning import Binned
from service.forest.growing import Grown, grow_tree
from service.forest.levels import order_levels
from service.forest.sampling import Population, Sample, draw_sample
from service.forest.splitting import Rules
from service.forest.trees import Trees, outputs_of, routes_of
from service.forest.votes import Votes
from service.forest.walking import leaves_of


class Ground(NamedTuple):
    """What all members grow from."""

    binned: Binned
    order_offsets: np.ndarray
    targets: np.ndarray  # float64: numbers, or class codes
    weights: np.ndarray  # float64: they scale the loss
    population: Population


class Recipe(NamedTuple):
    """How members are drawn and grown."""

    seed: int
    sample_sizes: np.ndarray  # int64, per stratum
    replace_rows: bool
    features_per_member: int  # 0: a tree draws features at each split instead
    rules: Rules


class Draw(NamedTuple):
    member: int
    sample: Sample
    features: np.ndarray
    random: np.random.Generator  # for the member's further choices


def draw_member(ground: Ground, recipe: Recipe, index: int) -> Draw:
    random = np.random.default_rng([index, recipe.seed])
    sample = draw_sample(
        ground.population,
        ground.weights,
        recipe.sample_sizes,
        recipe.replace_rows,
        next_seed(random),
    )
    features = np.arange(ground.binned.n_features)
    if recipe.features_per_member:
        replace = recipe.rules.replace_features
        features = np.unique(random.choice(features, recipe.features_per_member, replace=replace))
    return Draw(index, sample, features, random)


def next_seed(random: np.random.Generator) -> np.uint64:
    return np.uint64(random.bit_generator.random_raw())


def grow_member(ground: Ground, recipe: Recipe, draw: Draw) -> Grown:
    _, sample, features, random = draw
    rules, offsets = recipe.rules, ground.order_offsets
    if recipe.features_per_member:
        rules = rules._replace(max_features=len(features), replace_features=False)
    targets = ground.targets.take(sample.rows)
    order = np.zeros(1, np.uint16)
    if offsets[-1] > 1:
        order = order_levels(ground.binned, offsets, sample, level_signal(draw, targets, rules))
    seed = next_seed(random)
    return grow_tree(ground.binned, offsets, order, sample, targets, features, rules, seed)


def level_signal(draw: Draw, targets: np.ndarray, rules: Rules) -> np.ndarray:
    """The number per sampled row whose mean puts the levels in order."""
    if draw.member % 3 == 2:
        # Every third tree leaves the levels sorted by name. Names such as grades often hold an
        # order that the mean target hides, and trees that differ make a better forest.
        return np.zeros_like(targets)
    if rules.n_classes > 2:
        # Many classes have no order of their own, so each tree gives them random places on a line.
        return draw.random.normal(size=rules.n_classes)[targets.astype(np.intp)]
    return targets


def tree_votes(
    ground: Ground, tree: Trees, questions: list[tuple[np.ndarray, np.ndarray]]
) -> list[Votes]:
    """A tree's votes for each pair of a table of ranks and some rows of it."""
    routes, outputs = routes_of(tree, 1, ground.order_offsets), outputs_of(tree)
    return [Votes(rows, leaves_of(routes, 0, ranks, rows), outputs) for ranks, rows in questions]
