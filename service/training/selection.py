"""Fits every candidate, and keeps the one with the best score by the leading estimate."""

from collections.abc import Iterator
from itertools import compress
from typing import Literal, NamedTuple

import numpy as np

from service.forest.votes import VoteSums
from service.model.output import Output
from service.model.params import Decision, ModelParams, Preset, learner_of
from service.model.parts import Part, parts_of
from service.model.reports import BlendPart, Estimate, Sweep, Trial
from service.training.assessment.scores import Predicted
from service.training.blending import blend_weights, blended
from service.training.calibration import fit_output
from service.training.candidates import Candidate, draw_of, setting_of
from service.training.dated.backtest import BACKTEST_MEMBERS, Timeline, backtest
from service.training.fitting import Fitter, Member, check_model_size
from service.training.learners import LEARNERS
from service.training.members import fit_members
from service.training.node_size import settle_sizes
from service.training.presets import planned_parts

CURVE_STOPS = frozenset(step * 10**power for step in (1, 2, 3, 5) for power in range(7)) | {75}
# The OOB curve keeps this many votes at each stop: on a larger table, those of evenly spaced rows.
CURVE_VALUES = 1 << 19


class Fit(NamedTuple):
    params: ModelParams
    members: list[Member]
    output: Output
    source: Estimate  # the one that leads
    oob: Predicted
    backtest: Predicted | None
    holdout: Predicted | None
    curve: dict[int, Predicted]  # OOB, by the number of members
    blend: list[BlendPart] | None = None

    @property
    def parts(self) -> list[Part]:
        return parts_of(self.params, self.blend)

    @property
    def leading(self) -> Predicted:
        return self.backtest if self.backtest and self.source == "backtest" else self.oob


class Selection:
    def __init__(
        self, fitter: Fitter, timeline: Timeline | None, decision: Decision | None
    ) -> None:
        self.fitter, self.timeline, self.decision = fitter, timeline, decision
        self.source: Estimate = "backtest" if timeline and timeline.leads else "oob"
        self.node_size = timeline.node_size if timeline else None

    def fit_one(self, params: ModelParams, preset: Preset = "forest") -> Fit:
        if preset == "best":
            return self.fit_blend(params)
        (params,) = settle_sizes(self.fitter, [params], self.node_size)
        (fit,) = self.fit_in_stages(params, {params.n_estimators})
        return self.backtested(fit)

    def fit_blend(self, asked: ModelParams) -> Fit:
        """Fits each part as a model of its own, and keeps those that the blend gives a weight."""
        fitter, classes = self.fitter, self.fitter.context.target.classes
        n_features = draw_of(fitter.features).n_features
        planned = planned_parts(asked, fitter.examples.n_rows, n_features, fitter.n_classes)
        # A node size that a backtest has found stands for the forest's own.
        found = {"min_samples_split": "auto"} if self.node_size else {}
        fits = [self.fit_one(part.params.model_copy(update=found)) for part in planned]
        priors, discounts = np.array([(each.prior, each.discount) for each in planned]).T
        weights = blend_weights([fit.leading for fit in fits], priors, discounts, fitter.n_classes)
        fits, weights = list(compress(fits, weights)), weights[weights > 0]
        blend = []
        for fit, weight in zip(fits, weights, strict=True):
            scorer = fit.leading.scorer(classes, fit.output)
            headline = scorer and scorer.headline()
            blend.append(
                BlendPart(
                    learner=fit.params.learners[0],
                    weight=weight,
                    metric=headline and headline.metric,
                    score=headline and headline.value,
                    params=fit.params,
                )
            )
        members = [member for fit in fits for member in fit.members]
        learners = list(dict.fromkeys(part.learner for part in blend))
        whole = {"n_estimators": len(members), "learners": learners, "min_samples_split": 2}
        params = asked.model_copy(update=whole)
        oob, later, holdout = (
            blended(list(each), weights) if each[0] else None
            for each in zip(*((fit.oob, fit.backtest, fit.holdout) for fit in fits), strict=True)
        )
        assert oob is not None
        leading = later if later and self.source == "backtest" else oob
        output = fit_output(fitter.context, params, self.decision, leading)
        return Fit(params, members, output, self.source, oob, later, holdout, {}, blend)

    def fit_in_stages(self, params: ModelParams, sizes: set[int]) -> Iterator[Fit]:
        """The fit at each of those numbers of members. Its sums move on with the next stage."""
        fitter, examples = self.fitter, self.fitter.examples
        oob = Predicted(VoteSums.empty(examples.n_rows, fitter.width), examples)
        aside = VoteSums.empty(len(fitter.aside_matrix), fitter.width)
        holdout = fitter.aside and Predicted(aside, fitter.aside)
        curve_rows = slice(None, None, -(-oob.votes.sums.size // CURVE_VALUES))
        members: list[Member] = []
        curve: dict[int, Predicted] = {}
        n_bytes = 0
        for result in fit_members(fitter, params.model_copy(update={"n_estimators": max(sizes)})):
            learner = LEARNERS[learner_of(params, len(members))]
            n_bytes += learner.least_file_bytes(result.member.fitted)
            check_model_size(n_bytes, fitter.context.settings)
            members.append(result.member)
            oob.votes.add(result.oob)
            aside.add(result.aside)
            if (size := len(members)) in sizes:
                stage = params.model_copy(update={"n_estimators": size})
                later = self.backtest(stage) if self.source == "backtest" else None
                output = fit_output(fitter.context, stage, self.decision, later or oob)
                yield Fit(
                    stage, members.copy(), output, self.source, oob, later, holdout, curve.copy()
                )
            if size in CURVE_STOPS and size < max(sizes):
                curve[size] = oob.copy(curve_rows)

    def backtest(self, params: ModelParams) -> Predicted | None:
        n_members = min(params.n_estimators, max(BACKTEST_MEMBERS, len(params.learners)))
        brief = params.model_copy(update={"n_estimators": n_members})
        return self.timeline and backtest(self.fitter, self.timeline, brief)

    def backtested(self, fit: Fit) -> Fit:
        """Where OOB leads, only the chosen fit needs its backtest."""
        return fit if fit.backtest else fit._replace(backtest=self.backtest(fit.params))

    def sweep(self, candidates: list[Candidate]) -> tuple[Fit, Sweep]:
        """Trials that differ only in `n_estimators` are read off the largest."""
        n_classes = self.fitter.n_classes
        metric: Literal["roc_auc", "brier", "rmse"] = (
            "roc_auc" if n_classes == 2 else "brier" if n_classes else "rmse"
        )
        settled = settle_sizes(self.fitter, [each.params for each in candidates], self.node_size)
        families: dict[str, list[int]] = {}
        for index, params in sorted(enumerate(settled), key=lambda pair: setting_of(pair[1])):
            families.setdefault(setting_of(params), []).append(index)

        trials: dict[int, Trial] = {}
        best: tuple[tuple[float, int, int], Fit] | None = None
        for family in families.values():
            sizes = {settled[index].n_estimators for index in family}
            for fit in self.fit_in_stages(settled[family[0]], sizes):
                trial = self.trial_of(fit)
                score = getattr(getattr(trial, self.source), metric, None)
                loss = float("inf") if score is None else -score if metric == "roc_auc" else score
                # A backtest cannot tell larger forests apart, and more members do no harm.
                tie = -len(fit.members) if self.source == "backtest" else 0
                for index in family:
                    if settled[index].n_estimators == len(fit.members):
                        values = candidates[index].grid_values
                        trials[index] = trial.model_copy(update={"params": values})
                        if best is None or (loss, tie, index) < best[0]:
                            holdout = fit.holdout and fit.holdout.copy()
                            kept = fit._replace(oob=fit.oob.copy(), holdout=holdout)
                            best = (loss, tie, index), kept
        assert best is not None
        (*_, index), fit = best
        ordered = [trials[i] for i in sorted(trials)]
        sweep = Sweep(source=self.source, metric=metric, best=index, trials=ordered)
        return self.backtested(fit), sweep

    def trial_of(self, fit: Fit) -> Trial:
        classes, threads = self.fitter.context.target.classes, self.fitter.threads
        oob, later, holdout = (
            each and each.brief_scores(classes, fit.output, threads)
            for each in (fit.oob, fit.backtest, fit.holdout)
        )
        size = int(fit.params.min_samples_split)
        return Trial(params={}, min_samples_split=size, oob=oob, backtest=later, holdout=holdout)
