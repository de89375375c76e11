"""Which features a model leans on."""

from typing import Literal

import numpy as np

from service.errors import Notice
from service.forest.executor import blocks, on_threads
from service.forest.growing import Grown
from service.forest.levels import order_offsets
from service.forest.sampling import LEAST_PROBE_ROWS
from service.forest.shuffling import shuffle_losses, total_loss
from service.forest.trees import dense_outputs, outputs_of, routes_of
from service.model.fitting import Fitter
from service.model.linear import Linear
from service.model.members import Member
from service.model.report import Importance, Importances
from service.model.scores import finite

MEMBERS_PER_TASK = 5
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
    offsets = order_offsets(fitter.binned.bins.n_levels)

    def measure(part: slice) -> list[np.ndarray]:
        return [loss_rises(fitter, offsets, member) for member in members[part]]

    rises = []
    for part in on_threads(measure, blocks(len(members), MEMBERS_PER_TASK), fitter.threads):
        rises += part
        fitter.workshop.checkpoint()
    return ranked("permutation", names, np.array(rises), warnings)


def loss_rises(fitter: Fitter, offsets: np.ndarray, member: Member) -> np.ndarray:
    """Per feature, the rise in a member's mean loss when each row gets another row's value."""
    examples, fitted, rows = fitter.examples, member.fitted, member.probe
    donors = np.concatenate([rows[1:], rows[:1]])
    targets, weights = examples.targets[rows], examples.weights[rows]
    if isinstance(fitted, Grown):
        routes, outputs = routes_of(fitted.tree, 1, offsets), outputs_of(fitted.tree)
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
    gains = [member.fitted.gains for member in members if isinstance(member.fitted, Grown)]
    shares = [gain / gain.sum() for gain in gains if gain.any()] or [np.zeros(len(names))]
    warnings = []
    if len(gains) < len(members):
        message = "Linear members have no splits, so only trees count here. Use permutation."
        warnings.append(Notice("trees_only", message))
    return ranked("impurity", names, np.array(shares), warnings)


def ranked(
    method: Literal["permutation", "impurity"], names: list[str], by_member: np.ndarray,
    warnings: list[Notice],
) -> Importances:  # fmt: skip
    n_members, means = len(by_member), by_member.mean(axis=0)
    errors = np.full(len(names), np.nan)
    if n_members > 1:
        scale = np.abs(by_member).max() or 1.0
        errors = (by_member / scale).std(axis=0, ddof=1) * scale / n_members**0.5
    importances = [
        Importance(feature=names[i], importance=finite(means[i]), std_error=finite(errors[i]))
        for i in np.argsort(-means, kind="stable").tolist()
    ]
    return Importances(method=method, importances=importances, warnings=warnings)
