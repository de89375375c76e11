"""How far a job has come, counted in members."""

from collections.abc import Callable

from service.forest.node_size import n_pilot_trees
from service.training.assessment.variance import n_study_members
from service.training.candidates import Candidate, setting_of
from service.training.dated.backtest import BACKTEST_MEMBERS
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
    request: JobSpec, candidates: list[Candidate], n_rows: int, dated: bool
) -> int:
    largest: dict[str, int] = {}
    for _, params in candidates:
        pilots = n_pilot_trees(n_rows) if params.min_samples_split == "auto" else 0
        setting = setting_of(params)
        later = dated * request.backtest_folds * min(params.n_estimators, BACKTEST_MEMBERS)
        largest[setting] = max(largest.get(setting, 0), params.n_estimators + pilots + later)
    params = max((params for _, params in candidates), key=lambda each: each.n_estimators)
    repeats = request.variance_repeats or 0
    study = n_study_members(params)
    if repeats and params.min_samples_split == "auto":
        study += n_pilot_trees(max(n_rows // repeats, 1))
    return sum(largest.values()) + (request.cv_folds or 0) * params.n_estimators + repeats * study
