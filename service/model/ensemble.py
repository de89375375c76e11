"""A model's members, whatever their learners, voting together."""

from typing import NamedTuple, Protocol

import numpy as np

from service.forest.forest import Forest
from service.model.features import Features
from service.model.params import Learner, ModelParams, learner_of


class Members(Protocol):
    """The fitted members of one learner. They take rows as the encoder gives them."""

    def sums(self, matrix: np.ndarray, threads: int) -> np.ndarray:
        """The members' summed predictions, shaped (rows, width)."""

    def each_member(self, matrix: np.ndarray, n_members: int) -> np.ndarray:
        """The first members' own predictions, shaped (rows, members, width)."""

    @property
    def nbytes(self) -> int: ...

    @property
    def work(self) -> int:
        """Roughly what one row costs, in walks of one tree."""


class TreeMembers(NamedTuple):
    forest: Forest
    features: Features

    def sums(self, matrix: np.ndarray, threads: int) -> np.ndarray:
        return self.forest.sums(self.features.expand(matrix), threads)

    def each_member(self, matrix: np.ndarray, n_members: int) -> np.ndarray:
        return self.forest.each_tree(self.features.expand(matrix), n_members).transpose(1, 0, 2)

    @property
    def nbytes(self) -> int:
        return self.forest.nbytes

    @property
    def work(self) -> int:
        return int((1 + self.forest.depths // 64).sum()) + len(self.features) // 2


class Ensemble(NamedTuple):
    params: ModelParams
    members: dict[Learner, Members]

    @property
    def forest(self) -> Forest | None:
        """The members as one forest, if all of them are trees."""
        first, *others = self.members.values()
        return first.forest if isinstance(first, TreeMembers) and not others else None

    @property
    def limits(self) -> tuple[float, float] | None:
        """What a regression's prediction must lie between, if that is known."""
        if (forest := self.forest) is None or forest.n_classes:
            return None
        return float(forest.trees.values.min()), float(forest.trees.values.max())

    def sums(self, matrix: np.ndarray, threads: int) -> np.ndarray:
        sums, *others = [members.sums(matrix, threads) for members in self.members.values()]
        return sum(others, sums)

    def each_member(self, matrix: np.ndarray, n_members: int) -> np.ndarray:
        learners = np.array([learner_of(self.params, index) for index in range(n_members)])
        places = {learner: np.flatnonzero(learners == learner) for learner in self.members}
        found = [
            self.members[learner].each_member(matrix, len(own))
            for learner, own in places.items()
            if len(own)
        ]
        return np.concatenate(found, axis=1)[:, np.argsort(np.concatenate([*places.values()]))]

    @property
    def nbytes(self) -> int:
        return sum(members.nbytes for members in self.members.values())

    @property
    def work(self) -> int:
        return sum(members.work for members in self.members.values())
