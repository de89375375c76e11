"""The kinds of member, each behind one interface."""

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from service.model.ensemble import Members
from service.model.params import Learner as LearnerName
from service.model.params import ModelParams
from service.training.fitting import Fitter, Member, MemberResult
from service.training.learners import boosted, linear, tree


class Learner(Protocol):
    """A module with these functions. `fitted` is what its own `fit` put in a `Member`."""

    READS_COLUMNS: bool  # and not only their ranks

    def fit(
        self, fitter: Fitter, params: ModelParams, indexes: list[int]
    ) -> Iterator[MemberResult]:
        """The model's members at those indexes, in order."""

    def join(self, fitter: Fitter, fitted: list[Any]) -> Members:
        """The members in the form that predicts and is stored."""

    def least_file_bytes(self, fitted: Any) -> int: ...

    def loss_rises(self, fitter: Fitter, member: Member, groups: np.ndarray) -> np.ndarray:
        """Per group of features, the rise in the probe rows' summed loss when it is shuffled."""

    def gains(self, fitter: Fitter, fitted: Any) -> np.ndarray | None:
        """Per feature, the impurity that its splits removed. None for a member with no splits."""


LEARNERS: dict[LearnerName, Learner] = {"tree": tree, "linear": linear, "boosted": boosted}
