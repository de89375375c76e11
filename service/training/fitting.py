"""A set of examples binned once, from which members are fitted under any number of params."""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, cast

import numpy as np

from service.errors import InvalidInput
from service.forest.bagging import MemberParams, TrainingData, Workspace, Workspaces
from service.forest.binning import bin_matrix, rank_rows
from service.forest.executor import Executor
from service.forest.forest import width_of
from service.forest.growing.criteria import ENTROPY, GINI, SQUARED_ERROR
from service.forest.growing.splitting import TreeParams
from service.forest.levels import order_offsets
from service.forest.sampling import population_of, sample_sizes
from service.forest.votes import Votes
from service.model.features import Features
from service.model.params import DEEPEST_TREE, ModelParams
from service.model.target import Target
from service.settings import Settings
from service.training.candidates import draw_of, setting_of
from service.training.examples import Examples, loss_weights

CRITERIA = {"squared_error": SQUARED_ERROR, "gini": GINI, "entropy": ENTROPY}
# Rows times features per split, over the members of one task: about ten milliseconds.
RUN_WORK = 600_000
# A grid over class weights shares data for each, and on a cluster each carries the whole table.
MOST_SHARED = 4


class FitContext(NamedTuple):
    """What all the fits of one job have in common."""

    target: Target
    positive: int  # the code of a binary target's positive class
    executor: Executor
    settings: Settings
    tick: Callable[[], None]  # call after each member; it raises to stop the job
    checkpoint: Callable[[], None]  # the same, between other pieces of work


class SharedData(NamedTuple):
    """What every member reads: the training rows, and any rows kept aside for it to predict."""

    data: TrainingData
    aside_ranks: np.ndarray
    matrix: np.ndarray | None  # these two only for members that read numbers, not ranks
    aside_matrix: np.ndarray | None


class Member(NamedTuple):
    fitted: Any  # whatever its learner made
    probe: np.ndarray  # int32: some of its OOB rows, in random order


class MemberResult(NamedTuple):
    member: Member
    oob: Votes
    aside: Votes


# Given a member's index in the model, and its number among those of its learner.
FitMember = Callable[[Workspace, SharedData, MemberParams, int, int], MemberResult]


class MemberBatch(NamedTuple):
    """The piece of work that a thread or a cluster runs."""

    fit: FitMember
    member_params: MemberParams
    indexes: list[int]
    first_number: int


def fit_batch(shared: SharedData, batch: MemberBatch) -> list[MemberResult]:
    with shared.data.workspaces.borrow() as workspace:
        return [
            batch.fit(workspace, shared, batch.member_params, index, number)
            for number, index in enumerate(batch.indexes, batch.first_number)
        ]


class Fitter:
    def __init__(
        self, context: FitContext, features: Features, examples: Examples, aside: Examples | None
    ) -> None:
        self.context, self.features, self.examples, self.aside = context, features, examples, aside
        self.n_classes, self.threads = context.target.n_classes, context.settings.threads
        self.width = width_of(self.n_classes)
        self.binned, self.quantiles = bin_matrix(
            features.expand(examples.matrix), features.n_levels, self.threads
        )
        self.offsets = order_offsets(features.n_levels)
        self.aside_matrix = examples.matrix[:0].copy() if aside is None else aside.matrix
        self.workspaces = Workspaces(examples.n_rows, len(features), self.n_classes)
        self.shared_data: dict[tuple[str, bool, bool], tuple[SharedData, object]] = {}
        # First members that are already fitted, by `setting_of` their params.
        self.head_start: dict[str, list[MemberResult]] = {}

    def drop_columns(self) -> None:
        """Free the matrix, which takes twice what the ranks do."""
        self.examples = self.examples._replace(matrix=np.empty((self.examples.n_rows, 0)))

    def drop_working_memory(self) -> None:
        """What fitting keeps for the next members. It is made again if more are fitted."""
        self.workspaces.spare.clear()
        self.shared_data.clear()

    @cached_property
    def aside_ranks(self) -> np.ndarray:
        return rank_rows(self.features.expand(self.aside_matrix), self.binned.bins)

    def data_for(self, weights: np.ndarray, stratify: bool = False) -> TrainingData:
        examples = self.examples
        labels = examples.targets if self.n_classes else None
        population = population_of(weights, labels, examples.groups, stratify)
        return TrainingData(
            self.binned, self.offsets, examples.targets, weights, population, self.workspaces
        )

    def shared(self, params: ModelParams, with_matrix: bool = False) -> tuple[SharedData, object]:
        """The data that such members read, and the executor's handle to it."""
        key = (str(params.class_weight), params.stratify, with_matrix)
        if key not in self.shared_data:
            if len(self.shared_data) == MOST_SHARED:
                self.shared_data.popitem()
            weights = loss_weights(self.examples, self.context.target, params)
            matrices = (self.examples.matrix, self.aside_matrix) if with_matrix else (None, None)
            shared = SharedData(
                self.data_for(weights, params.stratify), self.aside_ranks, *matrices
            )
            self.shared_data[key] = shared, self.context.executor.share(shared)
        return self.shared_data[key]

    def tree_params(self, params: ModelParams) -> TreeParams:
        """`params` must be resolved, and `min_samples_split` settled."""
        assert isinstance(params.max_features, int) and isinstance(params.min_samples_split, int)
        draw = draw_of(self.features)
        return TreeParams(
            criterion=CRITERIA[cast(str, params.criterion)],
            n_classes=self.n_classes,
            max_features=params.max_features,
            replace_features=params.feature_replacement,
            max_depth=min(params.max_depth or DEEPEST_TREE, DEEPEST_TREE),
            min_split=params.min_samples_split,
            min_leaf=params.min_samples_leaf,
            hard=params.voting == "hard",
            first_word=draw.n_features,
            max_words=draw.max_words,
            random_cuts=params.random_cuts or 0,
        )

    def member_params(self, params: ModelParams, data: TrainingData) -> MemberParams:
        tree_params = self.tree_params(params)
        sizes = sample_sizes(data.population, params.max_samples)
        per_member = tree_params.max_features if params.feature_sampling == "tree" else 0
        return MemberParams(params.random_state, sizes, params.bootstrap, per_member, tree_params)

    def fit_each(
        self, fit: FitMember, params: ModelParams, indexes: list[int], with_matrix: bool = False
    ) -> Iterator[MemberResult]:
        """Fits independent members on the executor, and yields them in order."""
        shared, handle = self.shared(params, with_matrix)
        member_params = self.member_params(params, shared.data)
        tree_params = member_params.tree_params
        work = self.examples.n_rows * (tree_params.max_features + tree_params.max_words + 3)
        done = self.head_start.pop(setting_of(params), [])[: len(indexes)]
        runs = runs_of(
            len(done), len(indexes), 1 if with_matrix else RUN_WORK // work, self.threads
        )
        batches = [MemberBatch(fit, member_params, indexes[run], run.start) for run in runs]
        results: Any = self.context.executor.map(fit_batch, handle, batches)
        with closing(results):
            yield from chain(done, chain.from_iterable(results))


def runs_of(start: int, n_members: int, longest: int, threads: int) -> Iterator[slice]:
    """Quick members go in runs, to spare a task each. Runs shorten, so threads end together."""
    while start < n_members:
        share = (n_members - start) // (2 * threads)
        length = n_members if n_members <= longest else max(min(longest, share), 1)
        yield slice(start, min(start + length, n_members))
        start += length


def check_model_size(n_bytes: int, settings: Settings) -> None:
    if n_bytes > settings.max_model_bytes:
        raise InvalidInput(
            "model_too_large",
            f"The model would pass the limit of {settings.max_model_bytes:,} bytes "
            "(FOREST_MAX_MODEL_BYTES). Lower `n_estimators`, or raise `min_samples_split`.",
            "params.n_estimators",
            "params.min_samples_split",
        )
