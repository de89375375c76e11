"""How far a job has come, counted in members."""

from collections.abc import Callable

from service.forest.node_size import n_pilot_trees
from service.model.params import ModelParams, count_members
from service.training.assessment.variance import n_study_members
from service.training.candidates import Candidate, setting_of
from service.training.dated.backtest import BACKTEST_MEMBERS
from service.training.presets import planned_parts
from service.training.request import JobSpec

# Scores, importances and storing come after the last member.
FITTING_SHARE = 0.95


class Progress:
    def __init__(self, tell: Callable[[float], None], expected: int) -> None:
        self.tell, self.expected, self.done = tell, expected, 0

    def tick(self) -> None:
        self.done += 1
        self.report()

    def report(self) -> None:
        """The count is an estimate, so past it the share only creeps."""
        excess = max(self.done / self.expected - 1, 0)
        self.tell(FITTING_SHARE * min(self.done / self.expected, 1) + 0.04 * excess / (1 + excess))


def expected_members(
    request: JobSpec, candidates: list[Candidate], n_rows: int, dated: bool, per_chain: int = 1
) -> int:
    """A boosted member counts `per_chain` times."""

    def count(params: ModelParams, n_members: int) -> int:
        some = params.model_copy(update={"n_estimators": n_members})
        return n_members + (per_chain - 1) * count_members(some, "boosted")

    everything = [candidate.params for candidate in candidates]
    if request.preset == "best":
        everything = [part.params for part in planned_parts(everything[0], n_rows, 1, 2)]
    largest: dict[str, int] = {}
    for params in everything:
        auto = params.min_samples_split == "auto" and count_members(params, "tree")
        pilots, setting = n_pilot_trees(n_rows) if auto else 0, setting_of(params)
        later = (
            dated
            * request.backtest_folds
            * count(params, min(params.n_estimators, BACKTEST_MEMBERS))
        )
        own = count(params, params.n_estimators) + pilots + later
        largest[setting] = max(largest.get(setting, 0), own)
    params = max(everything, key=lambda each: each.n_estimators)
    per_fold = (
        sum(largest.values()) if request.preset == "best" else count(params, params.n_estimators)
    )
    repeats = request.variance_repeats or 0
    study = count(params, n_study_members(params))
    if repeats and params.min_samples_split == "auto":
        study += n_pilot_trees(max(n_rows // repeats, 1))
    return sum(largest.values()) + (request.cv_folds or 0) * per_fold + repeats * study
