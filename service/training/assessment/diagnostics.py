"""Warnings that a model's scores are too good or rest on too little, or that it flags nobody."""

import numpy as np

from service.errors import Notice
from service.forest.hashing import count_distinct_rows
from service.model.ensemble import Ensemble
from service.model.features import AS_IT_IS
from service.model.reports import Estimate, Headline, Importances, Scores
from service.tabular.names import listed, quoted
from service.tabular.parsing.levels import spelled
from service.training.assessment.scorer import Scorer
from service.training.dated.backtest import Timeline
from service.training.fitting import Fitter

SUSPECTS, SUSPECT_ROWS, LEAST_PAIRS = 4, 4_000, 20
# A column gives the target away if it leaves less than this share of the error of guessing.
CLASS_GIVEAWAY, NUMBER_GIVEAWAY = 0.05, 0.005
# Rows repeat if this share of them do so beyond what chance gives. Coarse columns that depend on
# each other allow few distinct rows, but then chance allows few more.
REPEATS = 0.12
LOW_COVERAGE = 0.99
# Standard errors on each side of a 95% margin.
MARGIN = 1.96
# A class is as good as never predicted if it is for under this share as many rows as it has.
HARDLY_EVER = 0.05


def headline_of(
    leading: Scorer | None, source: Estimate, holdout: Scorer | None
) -> tuple[Headline | None, list[Notice]]:
    """The leading estimate's, unless a holdout is worse by more than both their margins."""
    if leading is None:
        return None, []
    ours, theirs = leading.headline(), holdout and holdout.headline()
    ours.source = source
    if not theirs or theirs.metric != ours.metric or ours.value is None or theirs.value is None:
        return ours, []
    margins = MARGIN * ((ours.std_error or 0) + (theirs.std_error or 0))
    if theirs.std_error is None or ours.value - theirs.value <= margins:
        return ours, []
    theirs.source = "holdout"
    message = (
        f"The holdout's {ours.metric} is {theirs.value:.3f}, against {ours.value:.3f} "
        f"{'out of bag' if source == 'oob' else 'in the backtest'}. That is beyond their margins, "
        "so the headline is the holdout's. Its rows differ from the training rows: if they are "
        "later, set `time_column`; if training rows share a source, set `group_column`."
    )
    return theirs, [Notice("holdout_disagrees", message)]


def classes_never_predicted(scores: Scores | None) -> list[Notice]:
    if scores is None or not scores.confusion_matrix or not scores.per_class:
        return []
    confusion = np.array(scores.confusion_matrix, float)
    left_out = confusion.sum(axis=0) < HARDLY_EVER * confusion.sum(axis=1)
    if not left_out.any():
        return []
    names = listed([quoted(spelled(scores.per_class[i].label)) for i in np.flatnonzero(left_out)])
    remedy = (
        "The probabilities may still rank the rows well. To flag rows by a threshold, a share or "
        "costs, give the job a `decision`."
        if len(confusion) == 2
        else "Read the probabilities, or set `class_weight`. With two classes, a `decision` flags "
        "rows by a threshold."
    )
    return [Notice("class_never_predicted", f"The model hardly ever predicts {names}. {remedy}")]


def giveaways(fitter: Fitter, importances: Importances, timeline: Timeline | None) -> list[Notice]:
    """Tries the most important columns, each on its own. A backtest has judged its own column."""
    features = fitter.features
    if features.n_columns < 2:
        return []
    n_rows, groups = fitter.examples.n_rows, fitter.examples.groups
    rows = np.random.default_rng(0).choice(n_rows, min(n_rows, SUSPECT_ROWS), replace=False)
    if groups is not None:  # rows of one group agree with each other, which proves nothing
        rows = rows[np.sort(np.unique(groups[rows], return_index=True)[1])]
    suspects, warnings = {each.feature for each in importances.importances[:SUSPECTS]}, []
    suspects -= {timeline.spec.name} if timeline else set()
    for feature in np.flatnonzero(features.transforms == AS_IT_IS).tolist():
        spec = features.schema.columns[features.columns[feature]]
        if spec.name in suspects and gives_away(fitter, feature, rows):
            message = (
                f"{quoted(spec.name)} alone predicts {quoted(fitter.context.target.name)} almost "
                "perfectly. If it is known only after the outcome, the scores are too good to be "
                "true: add it to `exclude`."
            )
            if spec.kind == "datetime":
                message += (
                    " If it is when each row happened, leaving it out would only hide the trouble: "
                    "make it the `time_column`, to see how later rows are predicted."
                )
            warnings.append(Notice("target_leak", message))
    return warnings


def gives_away(fitter: Fitter, feature: int, rows: np.ndarray) -> bool:
    """Whether rows that are neighbours in this feature have the same target."""
    ranks = fitter.binned.by_row[rows, feature]
    order = np.argsort(ranks, kind="stable")
    ranks, targets = ranks[order], fitter.examples.targets[rows[order]]
    steps = np.diff(targets)
    if fitter.features.n_levels[feature]:
        steps = steps[ranks[1:] == ranks[:-1]]
    if len(steps) < max(LEAST_PAIRS, len(rows) / 2):
        return False
    if not fitter.n_classes:
        return bool((steps**2).mean() < NUMBER_GIVEAWAY * 2 * targets.var())
    counts = np.bincount(targets.astype(np.intp))
    by_chance = len(steps) * (1 - ((counts / len(rows)) ** 2).sum())
    # Even a perfect number changes class where one class's range ends.
    borders = 0 if fitter.features.n_levels[feature] else np.count_nonzero(counts) - 1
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
        "the row is out. Remove them, or set `group_column` to keep them together."
    )
    return [Notice("duplicate_rows", message)]


def no_splits(ensemble: Ensemble) -> list[Notice]:
    if ensemble.forest is None or len(ensemble.forest.trees.features):
        return []
    message = (
        "No tree found a split, so each gives every row the same answer, and OOB scores fall "
        "below the baseline. Check that the features vary, and that `min_samples_split`, "
        "`min_samples_leaf` and `max_samples` suit so few rows."
    )
    return [Notice("no_splits", message)]


def thin_coverage(oob: Scores) -> list[Notice]:
    if oob.coverage >= LOW_COVERAGE:
        return []
    message = (
        f"Only {oob.coverage:.0%} of the rows were ever left out of bag, and only those are "
        "scored. More members would cover more."
    )
    return [Notice("low_oob_coverage", message)]


def classes_not_scored(scores: Scores | None, source: Estimate) -> list[Notice]:
    per_class = scores.per_class if scores else None
    unscored = [quoted(spelled(each.label)) for each in per_class or [] if not each.n_rows]
    if not unscored:
        return []
    name = "OOB" if source == "oob" else "backtest's"
    message = f"The {name} scores say nothing of these classes: {listed(unscored)}."
    return [Notice("class_not_scored", message)]
