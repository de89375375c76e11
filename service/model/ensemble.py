"""A model's members, whatever their learners, voting together."""

from bisect import bisect_left
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from service.forest.dependence import mean_along
from service.forest.forest import Forest
from service.forest.shapley import mean_prediction, shapley_values
from service.model.chains import Chains
from service.model.features import Features
from service.model.params import ModelParams
from service.model.parts import Part


class Members(Protocol):
    """The fitted members of one part. They take rows as the encoder gives them."""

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

    @property
    def mean_vote(self) -> np.ndarray:
        return mean_prediction(self.forest)

    def contributions(
        self, matrix: np.ndarray, threads: int, groups: np.ndarray | None
    ) -> np.ndarray:
        return shapley_values(self.forest, self.features.expand(matrix), threads, groups)

    def mean_along(self, features: np.ndarray, grid: np.ndarray) -> np.ndarray:
        return mean_along(self.forest, features, grid)


# Members made of trees. They also give their `mean_vote`, the SHAP `contributions` that take it to
# a row's, and partial dependence as `mean_along`.
OfTrees = TreeMembers | Chains


class Ensemble(NamedTuple):
    params: ModelParams
    parts: list[Part]
    members: list[Members]  # of each part

    @property
    def of_trees(self) -> list[OfTrees]:
        return [members for members in self.members if isinstance(members, OfTrees)]

    @property
    def forest(self) -> Forest | None:
        """The members as one forest, if each of them is one tree."""
        first, *others = self.members
        return first.forest if isinstance(first, TreeMembers) and not others else None

    @property
    def limits(self) -> tuple[float, float] | None:
        """What a regression's prediction must lie between, if that is known."""
        if (forest := self.forest) is None or forest.n_classes:
            return None
        return float(forest.trees.values.min()), float(forest.trees.values.max())

    def total(self, sum_of: Callable[[Any], Any]) -> Any:
        """The weighted sum over all members, from a function that sums over a part's."""
        first, *others = [
            sum_of(members) if part.weight == 1 else part.weight * sum_of(members)
            for part, members in zip(self.parts, self.members, strict=True)
        ]
        return sum(others, first)

    def mean(self, mean_of: Callable[[Any], np.ndarray]) -> np.ndarray:
        """The weighted mean over all members, from a function that averages over a part's."""
        first, *others = [
            part.weight * len(part.indexes) / self.params.n_estimators * mean_of(members)
            for part, members in zip(self.parts, self.members, strict=True)
        ]
        return sum(others, first)

    def sums(self, matrix: np.ndarray, threads: int) -> np.ndarray:
        return self.total(lambda members: members.sums(matrix, threads))

    def each_member(self, matrix: np.ndarray, n_members: int) -> np.ndarray:
        places = [part.indexes[: bisect_left(part.indexes, n_members)] for part in self.parts]
        found = [
            members.each_member(matrix, len(own))
            for members, own in zip(self.members, places, strict=True)
            if own
        ]
        return np.concatenate(found, axis=1)[:, np.argsort(np.concatenate(places))]

    @property
    def nbytes(self) -> int:
        return sum(members.nbytes for members in self.members)

    @property
    def work(self) -> int:
        return sum(members.work for members in self.members)
