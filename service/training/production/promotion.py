"""Whether a job's model may take an alias that is in use."""

from typing import Any

from service.errors import InvalidInput, Notice
from service.model.interface import Interface, breaking_change, check_replacement
from service.model.reports import Scores, Summary
from service.tabular.names import quoted
from service.training.production.comparison import Comparison
from service.training.request import JobSpec

# The standard errors by which a score must beat guessing. With shuffled targets, an OOB AUC varies
# about 1.4 times as much as its standard error says, and R² lies below 0.
SOUND_ERRORS = {"roc_auc": 4, "accuracy": 3, "r2": 2}
SOUND_MULTICLASS_ERRORS = 5


def check_promotion(request: JobSpec, new: Interface, incumbent: dict[str, Any] | None) -> None:
    """What can be known at submission. `incumbent` is the summary of the alias's present model."""
    if request.alias is None:
        if request.promote == "if_better":
            raise InvalidInput(
                "invalid_request",
                "`promote` compares the model with an alias's. Give `alias` too.",
                "alias",
                "promote",
            )
        return
    has_holdout = request.holdout_dataset_id or request.holdout_fraction
    if request.promote == "if_better" and not has_holdout:
        raise InvalidInput(
            "invalid_request",
            "`promote` 'if_better' compares on the job's holdout. Give `holdout_fraction` or "
            "`holdout_dataset_id`.",
            "holdout_fraction",
            "holdout_dataset_id",
            "promote",
        )
    if incumbent is not None:
        remedy = "Change the job, or train without `alias` and force the move afterwards."
        check_replacement(request.alias, Interface.of(incumbent), new, remedy, "alias")


def objection(
    request: JobSpec,
    summary: Summary,
    incumbent_id: str,
    incumbent: dict[str, Any],
    contest: Comparison | str | None,
) -> Notice | None:
    """`contest` has the new model first, or says why the two could not be compared."""
    reason = None
    if broken := breaking_change(Interface.of(incumbent), Interface.of(dict(summary))):
        reason = f"it would break the alias's callers: {broken}"
    elif request.promote != "always":
        reason = why_unsound(summary)
        if request.promote == "if_better":
            reason = reason or why_not_better(incumbent_id, contest)
    if reason is None:
        return None
    message = (
        f"The alias {quoted(request.alias)} still points at {incumbent_id}. This model did not "
        f"take it, because {reason}. To serve it anyway, move the alias yourself."
    )
    return Notice("not_promoted", message)


def why_unsound(summary: Summary) -> str | None:
    headline = summary.metrics.headline
    if headline is None or headline.value is None or headline.baseline is None:
        return "it has no OOB, backtest or holdout score to show that it beats guessing"
    margin = SOUND_ERRORS[headline.metric] * (headline.std_error or 0)
    if headline.value - headline.baseline > margin:
        return None
    is_by_row = summary.group_column is None and summary.weight_column is None
    if (
        headline.metric == "accuracy"
        and is_by_row
        and ranks_classes(getattr(summary.metrics, headline.source))
    ):
        return None
    return (
        f"it is no better than guessing: its {headline.metric} is {headline.value:.3f} "
        f"± {margin:.3f}, and guessing gives {headline.baseline:.3f}"
    )


def ranks_classes(scores: Scores) -> bool:
    """Whether the mean AUC beats chance. Where one class is most rows, accuracy hardly can."""
    sizes = [each.n_rows for each in scores.per_class or () if 0 < each.n_rows < scores.n_rows]
    if scores.roc_auc is None or not sizes:
        return False
    # Of each class's AUC against the rest, if the ranking is random.
    variances = [(scores.n_rows + 1) / (12 * size * (scores.n_rows - size)) for size in sizes]
    return scores.roc_auc - 0.5 > SOUND_MULTICLASS_ERRORS * sum(variances) ** 0.5 / len(sizes)


def why_not_better(incumbent_id: str, contest: Comparison | str | None) -> str | None:
    if isinstance(contest, str):
        return f"the two could not be compared on the holdout ({contest.rstrip('.')})"
    if contest is None or contest.model_ids[1] != incumbent_id:
        return "the alias moved while the two were being compared"
    new_id = contest.model_ids[0]
    if new_id in contest.flattered:
        return "it was trained on the holdout's rows, so they cannot show that it is better"
    if contest.winner == new_id:
        return None
    new, present = contest.scores
    reason = (
        f"it is not better on {contest.n_rows:,} rows of the holdout: its {contest.metric} is "
        f"{new:.4f} against {present:.4f}, with a margin of {contest.margin or 0:.4f}"
    )
    return reason + " (the other was trained on some of them)" * bool(contest.flattered)
