"""Fits every candidate and keeps the one with the best OOB score."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from service.forest.votes import VoteSums
from service.model.params import ModelParams
from service.model.reports import OobPoint, Scores, Sweep, Trial
from service.training.assessment.scores import scorer_of
from service.training.candidates import Candidate
from service.training.examples import Examples
from service.training.fitting import Fitter, check_model_size, least_file_bytes, setting_of
from service.training.members import Member

CURVE_STOPS = frozenset(step * 10**power for step in (1, 2, 3, 5) for power in range(7)) | {75}
# Past this many classes, a trial or a fold leaves out its table of them.
MOST_CLASSES_IN_DETAIL = 30


class Fit(NamedTuple):
    params: ModelParams
    members: list[Member]
    oob: VoteSums
    holdout: VoteSums
    curve: list[OobPoint]


def fit_in_stages(fitter: Fitter, params: ModelParams, sizes: set[int]) -> Iterator[Fit]:
    """The fit at each of those numbers of members. Its tallies move on with the next stage."""
    classes = fitter.context.target.classes
    oob = VoteSums.empty(fitter.examples.n_rows, fitter.width)
    holdout = VoteSums.empty(len(fitter.aside_ranks), fitter.width)
    members: list[Member] = []
    curve: list[OobPoint] = []
    n_bytes = 0
    for result in fitter.fit_members(params.model_copy(update={"n_estimators": max(sizes)})):
        n_bytes += least_file_bytes(result.member)
        check_model_size(n_bytes, fitter.context.settings)
        members.append(result.member)
        oob.add(result.oob)
        holdout.add(result.aside)
        size = len(members)
        if size in sizes:
            stage = params.model_copy(update={"n_estimators": size})
            yield Fit(stage, members.copy(), oob, holdout, curve.copy())
        on_curve = size in CURVE_STOPS and size < max(sizes)
        if on_curve and (scorer := scorer_of(oob, fitter.examples, classes)):
            curve.append(scorer.point(size))


def fit_one(fitter: Fitter, params: ModelParams) -> Fit:
    (fit,) = fit_in_stages(fitter, fitter.settled(params), {params.n_estimators})
    return fit


def sweep(
    fitter: Fitter, candidates: list[Candidate], holdout: Examples | None
) -> tuple[Fit, Sweep]:
    """Trials that differ only in `n_estimators` are read off the largest. The first best wins."""
    n_classes = fitter.n_classes
    metric: Literal["roc_auc", "brier", "rmse"] = (
        "roc_auc" if n_classes == 2 else "brier" if n_classes else "rmse"
    )
    settled = {
        index: fitter.settled(candidates[index].params)
        for index in sorted(range(len(candidates)), key=lambda i: setting_of(candidates[i].params))
    }
    families: dict[str, list[int]] = {}
    for index, params in settled.items():
        families.setdefault(setting_of(params), []).append(index)

    trials: dict[int, Trial] = {}
    best: tuple[tuple[float, int], Fit] | None = None
    for family in families.values():
        sizes = {settled[index].n_estimators for index in family}
        for fit in fit_in_stages(fitter, settled[family[0]], sizes):
            oob = brief_scores(fitter, fit.oob, fitter.examples)
            aside = None if holdout is None else brief_scores(fitter, fit.holdout, holdout)
            score = getattr(oob, metric, None)
            loss = float("inf") if score is None else -score if metric == "roc_auc" else score
            for index in family:
                if settled[index].n_estimators == len(fit.members):
                    trials[index] = Trial(
                        params=candidates[index].grid_values,
                        min_samples_split=int(fit.params.min_samples_split),
                        oob=oob,
                        holdout=aside,
                    )
                    if best is None or (loss, index) < best[0]:
                        kept = fit._replace(oob=fit.oob.copy(), holdout=fit.holdout.copy())
                        best = (loss, index), kept
    assert best is not None
    (_, index), fit = best
    return fit, Sweep(metric=metric, best=index, trials=[trials[i] for i in sorted(trials)])


def brief_scores(fitter: Fitter, vote_sums: VoteSums, examples: Examples) -> Scores | None:
    scorer = scorer_of(vote_sums, examples, fitter.context.target.classes)
    if scorer is None:
        return None
    scores = scorer.scores(fitter.threads)
    if fitter.n_classes > MOST_CLASSES_IN_DETAIL:
        return scores.model_copy(update={"confusion_matrix": None, "per_class": None})
    return scores
