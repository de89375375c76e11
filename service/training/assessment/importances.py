"""Which columns a model leans on."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from service.errors import Notice
from service.forest.sampling import LEAST_PROBE_ROWS
from service.model.features import Features
from service.model.parts import Part
from service.model.reports import (
    IMPURITY_CAVEAT,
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
# With so few rows a member, threads would only wait for each other.
FEW_PROBE_ROWS = 200
VALUES_PER_BLOCK = 1 << 20
# A column's parts are only ranked, for which a few members are enough.
MEMBERS_FOR_PARTS, MOST_PARTS = 20, 15
NO_OOB_ROWS = "No row was left out of bag, so"


class Voter(NamedTuple):
    learner: Learner
    member: Member


# Members whose votes weigh the same, by that weight. Only a blend has several weights.
Voters = dict[float, list[Voter]]


def importances_of(
    fitter: Fitter, parts: list[Part], members: list[Member]
) -> tuple[Importances, Importances]:
    """By permutation, and by impurity."""
    part_of = {index: part for part in parts for index in part.indexes}

    def voters(members: list[Member], keep: Callable[[Member], object]) -> Voters:
        found: Voters = {}
        for index, member in enumerate(members):
            if keep(member):
                part = part_of[index]
                found.setdefault(part.weight, []).append(Voter(LEARNERS[part.learner], member))
        return found

    impurity, weights = by_impurity(fitter, voters(members, bool)), fitter.examples.weights
    if probed := voters(members, lambda each: len(each.probe) > 1 and weights[each.probe].any()):
        return by_permutation(fitter, probed, []), impurity
    if impurity.warnings == [IMPURITY_CAVEAT]:
        notice = Notice("no_oob_rows", f"{NO_OOB_ROWS} these are impurity importances.")
        return impurity.model_copy(update={"warnings": [notice, IMPURITY_CAVEAT]}), impurity
    random, rows = np.random.default_rng(0), np.flatnonzero(weights).astype(np.int32)
    size = min(len(rows), 4 * LEAST_PROBE_ROWS)
    members = [each._replace(probe=random.choice(rows, size, replace=False)) for each in members]
    message = f"{NO_OOB_ROWS} columns were shuffled among training rows, which flatters them."
    return by_permutation(fitter, voters(members, bool), [Notice("no_oob_rows", message)]), impurity


def by_permutation(fitter: Fitter, voters: Voters, warnings: list[Notice]) -> Importances:
    """A column's features are shuffled together."""
    features, weights = fitter.features, fitter.examples.weights

    def rises(members: list[Voter], groups: np.ndarray, width: int) -> Iterator[np.ndarray]:
        def measure(part: slice) -> np.ndarray:
            found = np.zeros((part.stop - part.start, width))
            for row, (learner, member) in zip(found, members[part], strict=True):
                totals = learner.loss_rises(fitter, member, groups)
                row[: len(totals)] = totals / weights[member.probe].sum()
            return found

        size, threads = 1, fitter.threads
        if len(members) > MEMBERS_FOR_PARTS:
            size = MEMBERS_PER_TASK
            threads = threads if len(members[0].member.probe) > FEW_PROBE_ROWS else 1
        for part in on_threads(measure, blocks(len(members), size), threads):
            fitter.context.checkpoint()
            yield from part

    by_feature, each_alone = np.zeros(len(features)), np.arange(len(features))
    if features.transforms.any():
        by_feature, _ = weighted_means(
            voters,
            lambda own: rises(own[:MEMBERS_FOR_PARTS], each_alone, len(features)),
            len(features),
        )
    by_column = weighted_means(
        voters, lambda own: rises(own, features.columns, features.n_columns), features.n_columns
    )
    return ranked("permutation", features, *by_column, by_feature, warnings)


def by_impurity(fitter: Fitter, voters: Voters) -> Importances:
    """Each column's share of the impurity that a member's splits removed, averaged over members."""
    features, warnings = fitter.features, [IMPURITY_CAVEAT]
    everyone = [each for own in voters.values() for each in own]
    if any(learner.gains(fitter, member.fitted) is None for learner, member in everyone):
        message = "Linear members have no splits, so only trees count here. Use permutation."
        warnings.append(Notice("trees_only", message))

    def shares(members: list[Voter]) -> Iterator[np.ndarray]:
        for learner, member in members:
            if (gains := learner.gains(fitter, member.fitted)) is not None and gains.any():
                yield gains / gains.sum()

    by_feature = np.zeros(len(features))
    if features.transforms.any():
        by_feature, _ = weighted_means(voters, shares, len(features))
    by_column = weighted_means(
        voters, lambda own: map(features.by_column, shares(own)), features.n_columns
    )
    return ranked("impurity", features, *by_column, by_feature, warnings)


def weighted_means(
    voters: Voters, measure: Callable[[list[Voter]], Iterator[np.ndarray]], width: int
) -> tuple[np.ndarray, np.ndarray]:
    """The mean over the members, by their votes' weights, and its standard error."""
    whole = sum(weight * len(own) for weight, own in voters.items())
    means, errors = np.zeros((2, width))
    for weight, own in voters.items():
        mean, error = np.array(means_and_errors(measure(own), width)) * (weight * len(own) / whole)
        means, errors = means + mean, np.hypot(errors, error)
    return means, errors


def ranked(
    method: Method,
    features: Features,
    means: np.ndarray,
    errors: np.ndarray,
    by_feature: np.ndarray,
    warnings: list[Notice],
) -> Importances:
    shares, parts = shares_of(means), leading_parts(features, by_feature)
    specs, amounts, margins = features.schema.columns, means.tolist(), errors.tolist()
    importances = [
        {
            "feature": specs[i].name,
            "importance": finite(amounts[i]),
            "std_error": finite(margins[i]),
            "share": shares[i],
            "parts": parts.get(i),
        }
        for i in np.argsort(-means, kind="stable").tolist()
    ]
    return Importances.model_validate(
        {"method": method, "importances": importances, "warnings": warnings}
    )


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
