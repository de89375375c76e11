"""Which columns a model leans on."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from service.errors import Notice
from service.forest.sampling import LEAST_PROBE_ROWS
from service.model.features import Features
from service.model.params import ModelParams, learner_of
from service.model.reports import (
    IMPURITY_CAVEAT,
    Importance,
    Importances,
    Method,
    PartImportance,
    shares_of,
)
from service.threads import blocks, on_threads
from service.training.assessment.scorer import finite
from service.training.fitting import Fitter, Member
from service.training.learners import LEARNERS, Learner

MEMBERS_PER_TASK = 5
VALUES_PER_BLOCK = 1 << 20
# A column's parts are only ranked, for which a few members are enough.
MEMBERS_FOR_PARTS, MOST_PARTS = 20, 15
NO_OOB_ROWS = "No row was left out of bag, so"


class Fitted(NamedTuple):
    learner: Learner
    member: Member


def importances_of(
    fitter: Fitter, params: ModelParams, members: list[Member]
) -> tuple[Importances, Importances]:
    """By permutation, and by impurity."""
    everyone = [Fitted(LEARNERS[learner_of(params, i)], each) for i, each in enumerate(members)]
    impurity, weights = by_impurity(fitter, everyone), fitter.examples.weights
    probed = [
        each for each in everyone if len(each.member.probe) > 1 and weights[each.member.probe].any()
    ]
    if probed:
        return by_permutation(fitter, probed, []), impurity
    if impurity.warnings == [IMPURITY_CAVEAT]:
        notice = Notice("no_oob_rows", f"{NO_OOB_ROWS} these are impurity importances.")
        return impurity.model_copy(update={"warnings": [notice, IMPURITY_CAVEAT]}), impurity
    random, rows = np.random.default_rng(0), np.flatnonzero(weights).astype(np.int32)
    size = min(len(rows), 4 * LEAST_PROBE_ROWS)
    probed = [
        Fitted(learner, member._replace(probe=random.choice(rows, size, replace=False)))
        for learner, member in everyone
    ]
    message = f"{NO_OOB_ROWS} columns were shuffled among training rows, which flatters them."
    return by_permutation(fitter, probed, [Notice("no_oob_rows", message)]), impurity


def by_permutation(fitter: Fitter, members: list[Fitted], warnings: list[Notice]) -> Importances:
    """A column's features are shuffled together."""
    features, weights = fitter.features, fitter.examples.weights

    def rises(members: list[Fitted], groups: np.ndarray, width: int) -> Iterator[np.ndarray]:
        def measure(part: slice) -> np.ndarray:
            found = np.zeros((part.stop - part.start, width))
            for row, (learner, member) in zip(found, members[part], strict=True):
                totals = learner.loss_rises(fitter, member, groups)
                row[: len(totals)] = totals / weights[member.probe].sum()
            return found

        for part in on_threads(measure, blocks(len(members), MEMBERS_PER_TASK), fitter.threads):
            fitter.context.checkpoint()
            yield from part

    by_feature = np.zeros(len(features))
    if features.transforms.any():
        each = rises(members[:MEMBERS_FOR_PARTS], np.arange(len(features)), len(features))
        by_feature, _ = means_and_errors(each, len(features))
    by_member = rises(members, features.columns, features.n_columns)
    return ranked("permutation", features, by_member, by_feature, warnings)


def by_impurity(fitter: Fitter, members: list[Fitted]) -> Importances:
    """Each column's share of the impurity that a tree's splits removed, averaged over trees."""
    features, warnings = fitter.features, [IMPURITY_CAVEAT]
    trees = [each for each in members if each.learner.gains(fitter, each.member.fitted) is not None]
    if len(trees) < len(members):
        message = "Linear members have no splits, so only trees count here. Use permutation."
        warnings.append(Notice("trees_only", message))

    def shares() -> Iterator[np.ndarray]:
        for learner, member in trees:
            if (gains := learner.gains(fitter, member.fitted)) is not None and gains.any():
                yield gains / gains.sum()

    by_feature = np.zeros(len(features))
    if features.transforms.any():
        by_feature, _ = means_and_errors(shares(), len(features))
    return ranked("impurity", features, map(features.by_column, shares()), by_feature, warnings)


def ranked(
    method: Method,
    features: Features,
    by_member: Iterable[np.ndarray],
    by_feature: np.ndarray,
    warnings: list[Notice],
) -> Importances:
    means, errors = means_and_errors(iter(by_member), features.n_columns)
    shares, parts = shares_of(means), leading_parts(features, by_feature)
    importances = [
        Importance(
            feature=features.schema.columns[i].name,
            importance=finite(means[i]),
            std_error=finite(errors[i]),
            share=shares[i],
            parts=parts.get(i),
        )
        for i in np.argsort(-means, kind="stable").tolist()
    ]
    return Importances(method=method, importances=importances, warnings=warnings)


def leading_parts(features: Features, by_feature: np.ndarray) -> dict[int, list[PartImportance]]:
    """For the columns that have calendar parts or words."""
    found = {}
    for column in np.unique(features.columns[features.transforms > 0]).tolist():
        own = np.flatnonzero(features.columns == column)
        leading = own[np.argsort(-by_feature[own], kind="stable")[:MOST_PARTS]].tolist()
        found[column] = [
            PartImportance(name=features.part_name(i), importance=finite(by_feature[i]) or 0)
            for i in leading
        ]
    return found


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
