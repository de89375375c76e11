"""Which features a model leans on."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Literal

import numpy as np

from service.errors import Notice
from service.forest.growing.grower import Grown
from service.forest.sampling import LEAST_PROBE_ROWS
from service.forest.shuffling import shuffle_losses, total_loss
from service.forest.trees import dense_outputs, outputs_of, routes_of
from service.model.linear import Linear
from service.model.reports import Importance, Importances
from service.threads import blocks, on_threads
from service.training.assessment.scores import finite
from service.training.fitting import Fitter
from service.training.members import Member

MEMBERS_PER_TASK = 5
VALUES_PER_BLOCK = 1 << 20
NO_OOB_ROWS = "No row was left out of bag, so"


def importances_of(
    fitter: Fitter, members: list[Member], names: list[str]
) -> tuple[Importances, Importances]:
    """By permutation, and by impurity."""
    impurity = by_impurity(members, names)
    weights = fitter.examples.weights
    probed = [member for member in members if len(member.probe) > 1 and weights[member.probe].any()]
    if probed:
        return by_permutation(fitter, probed, names, []), impurity
    if not any(isinstance(member.fitted, Linear) for member in members):
        message = f"{NO_OOB_ROWS} these are impurity importances, which favour many-valued columns."
        return impurity.model_copy(update={"warnings": [Notice("no_oob_rows", message)]}), impurity
    random, rows = np.random.default_rng(0), np.flatnonzero(weights).astype(np.int32)
    size = min(len(rows), 4 * LEAST_PROBE_ROWS)
    probed = [member._replace(probe=random.choice(rows, size, replace=False)) for member in members]
    message = f"{NO_OOB_ROWS} columns were shuffled among training rows, which flatters them."
    return by_permutation(fitter, probed, names, [Notice("no_oob_rows", message)]), impurity


def by_permutation(
    fitter: Fitter, members: list[Member], names: list[str], warnings: list[Notice]
) -> Importances:

    def measure(part: slice) -> list[np.ndarray]:
        return [loss_rises(fitter, member) for member in members[part]]

    def rises() -> Iterator[np.ndarray]:
        for part in on_threads(measure, blocks(len(members), MEMBERS_PER_TASK), fitter.threads):
            fitter.context.checkpoint()
            yield from part

    return ranked("permutation", names, rises(), warnings)


def loss_rises(fitter: Fitter, member: Member) -> np.ndarray:
    """Per feature, the rise in a member's mean loss when each row gets another row's value."""
    examples, fitted, rows = fitter.examples, member.fitted, member.probe
    donors = np.concatenate([rows[1:], rows[:1]])
    targets, weights = examples.targets[rows], examples.weights[rows]
    if isinstance(fitted, Grown):
        routes, outputs = routes_of(fitted.tree, 1, fitter.offsets), outputs_of(fitted.tree)
        ranks = fitter.binned.by_row
        rises = shuffle_losses(routes, outputs, ranks, rows, donors, targets, weights)
        return rises / weights.sum()

    def loss_on(matrix: np.ndarray) -> float:
        return total_loss(dense_outputs(fitted.each_member(matrix)[:, 0]), targets, weights)

    matrix = examples.matrix[rows]
    loss, rises = loss_on(matrix), np.zeros(matrix.shape[1])
    for feature in np.union1d(fitted.terms.basis.numbers, fitted.terms.basis.flagged):
        matrix[:, feature] = examples.matrix[donors, feature]
        rises[feature] = loss_on(matrix) - loss
        matrix[:, feature] = examples.matrix[rows, feature]
    return rises / weights.sum()


def by_impurity(members: list[Member], names: list[str]) -> Importances:
    """Each feature's share of the impurity that a tree's splits removed, averaged over trees."""
    trees = [member.fitted for member in members if isinstance(member.fitted, Grown)]
    shares = (
        np.bincount(tree.features, tree.gains / tree.gains.sum(), len(names))
        for tree in trees
        if len(tree.gains)
    )
    warnings = []
    if len(trees) < len(members):
        message = "Linear members have no splits, so only trees count here. Use permutation."
        warnings.append(Notice("trees_only", message))
    return ranked("impurity", names, shares, warnings)


def ranked(
    method: Literal["permutation", "impurity"],
    names: list[str],
    by_member: Iterable[np.ndarray],
    warnings: list[Notice],
) -> Importances:
    means, errors = means_and_errors(iter(by_member), len(names))
    importances = [
        Importance(feature=names[i], importance=finite(means[i]), std_error=finite(errors[i]))
        for i in np.argsort(-means, kind="stable").tolist()
    ]
    return Importances(method=method, importances=importances, warnings=warnings)


def means_and_errors(rows: Iterator[np.ndarray], width: int) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and its standard error, holding only a block of the rows at a time.

    Deviations are kept as the root of their summed squares, since the squares could overflow.
    """
    count, means, deviations = 0, np.zeros(width), np.zeros(width)
    while len(block := np.array(list(islice(rows, max(VALUES_PER_BLOCK // width, 1))))):
        scale, share = np.abs(block).max() or 1.0, len(block) / (count + len(block))
        within = (block / scale).std(axis=0) * scale * len(block) ** 0.5
        shift = block.mean(axis=0) - means
        deviations = np.hypot(deviations, np.hypot(within, shift * (count * share) ** 0.5))
        means += shift * share
        count += len(block)
    return means, deviations / ((count * (count - 1)) ** 0.5 or np.nan)
