"""Warnings that a model's OOB score may be too good, or rest on too little."""

import numpy as np

from service.errors import Notice
from service.forest.hashing import count_distinct_rows
from service.model.ensemble import Ensemble
from service.model.reports import Importances, Scores
from service.tabular.names import listed, quoted
from service.tabular.parsing.levels import spelled
from service.training.fitting import Fitter

SUSPECTS, SUSPECT_ROWS, LEAST_PAIRS = 4, 4_000, 20
# A column gives the target away if it leaves less than this share of the error of guessing.
CLASS_GIVEAWAY, NUMBER_GIVEAWAY = 0.05, 0.005
# Rows repeat if this share of them do so beyond what chance gives. Coarse columns that depend on
# each other allow few distinct rows, but then chance allows few more.
REPEATS = 0.12
LOW_COVERAGE = 0.99


def giveaways(fitter: Fitter, importances: Importances, names: list[str]) -> list[Notice]:
    """Tries the most important features, each on its own."""
    if len(names) < 2:
        return []
    n_rows, groups = fitter.examples.n_rows, fitter.examples.groups
    rows = np.random.default_rng(0).choice(n_rows, min(n_rows, SUSPECT_ROWS), replace=False)
    if groups is not None:  # rows of one group agree with each other, which proves nothing
        rows = rows[np.sort(np.unique(groups[rows], return_index=True)[1])]
    return [
        Notice(
            "target_leak",
            f"{quoted(each.feature)} alone predicts {quoted(fitter.context.target.name)} almost "
            "perfectly. If it is known only after the outcome, the scores are too good to be "
            "true: add it to `exclude`.",
        )
        for each in importances.importances[:SUSPECTS]
        if gives_away(fitter, names.index(each.feature), rows)
    ]


def gives_away(fitter: Fitter, feature: int, rows: np.ndarray) -> bool:
    """Whether rows that are neighbours in this feature have the same target."""
    ranks = fitter.binned.by_row[rows, feature]
    order = np.argsort(ranks, kind="stable")
    ranks, targets = ranks[order], fitter.examples.targets[rows[order]]
    steps = np.diff(targets)
    if fitter.context.n_levels[feature]:
        steps = steps[ranks[1:] == ranks[:-1]]
    if len(steps) < max(LEAST_PAIRS, len(rows) / 2):
        return False
    if not fitter.n_classes:
        return bool((steps**2).mean() < NUMBER_GIVEAWAY * 2 * targets.var())
    counts = np.bincount(targets.astype(np.intp))
    by_chance = len(steps) * (1 - ((counts / len(rows)) ** 2).sum())
    # Even a perfect number changes class where one class's range ends.
    borders = 0 if fitter.context.n_levels[feature] else np.count_nonzero(counts) - 1
    changes = np.count_nonzero(steps) - borders
    return bool(by_chance >= LEAST_PAIRS / 2 and changes < CLASS_GIVEAWAY * by_chance)


def repeats(fitter: Fitter) -> list[Notice]:
    examples = fitter.examples
    if examples.groups is not None:
        return []
    n_distinct = count_distinct_rows(fitter.binned, examples.targets, shuffled=False)
    bar = n_distinct + REPEATS * examples.n_rows
    if examples.n_rows < bar or (
        count_distinct_rows(fitter.binned, examples.targets, shuffled=True) < bar
    ):
        return []
    message = (
        f"{examples.n_rows - n_distinct:,} of {examples.n_rows:,} rows repeat another. If they are "
        "copies of one record, they flatter the OOB score: a row's twin is usually in the bag when "
        "the row is out. Remove them, or name a `group_column` that keeps them together."
    )
    return [Notice("duplicate_rows", message)]


def no_splits(ensemble: Ensemble) -> list[Notice]:
    if ensemble.forest is None or len(ensemble.forest.trees.features):
        return []
    message = (
        "No tree found a split, so each gives every row the same answer, and OOB scores fall "
        "below the baseline. Check that the features vary, and that min_samples_split, "
        "min_samples_leaf and max_samples suit so few rows."
    )
    return [Notice("no_splits", message)]


def thin_coverage(oob: Scores) -> list[Notice]:
    warnings = []
    if oob.coverage < LOW_COVERAGE:
        message = (
            f"Only {oob.coverage:.0%} of the rows were ever left out of bag, and only those are "
            "scored. More members would cover more."
        )
        warnings.append(Notice("low_oob_coverage", message))
    if unscored := [quoted(spelled(each.label)) for each in oob.per_class or [] if not each.n_rows]:
        message = f"The OOB scores say nothing of these classes: {listed(unscored)}."
        warnings.append(Notice("class_not_scored", message))
    return warnings
