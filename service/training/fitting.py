"""Fits members to a set of examples, under any number of settings, from one binning."""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, cast

import numpy as np

from service.errors import InvalidInput
from service.forest.bagging import MemberParams, TrainingData, Workspaces
from service.forest.binning import bin_matrix, rank_rows
from service.forest.executor import Executor
from service.forest.forest import Forest, width_of
from service.forest.growing.criteria import ENTROPY, GINI, SQUARED_ERROR
from service.forest.growing.grower import Grown
from service.forest.growing.splitting import TreeParams
from service.forest.levels import order_offsets
from service.forest.node_size import SizeErrors, n_pilot_trees
from service.forest.sampling import leaves_units_out, population_of, sample_sizes
from service.model.ensemble import Ensemble
from service.model.linear import Basis, Linear, Terms, basis_of
from service.model.params import LARGEST_COUNT, ModelParams, count_members
from service.model.target import Target
from service.settings import Settings
from service.training.examples import Examples, loss_weights
from service.training.members import Member, MemberBatch, MemberResult, SharedData, fit_members

CRITERIA = {"squared_error": SQUARED_ERROR, "gini": GINI, "entropy": ENTROPY}
# Rows times features per split, over the members of one task: about ten milliseconds.
RUN_WORK = 600_000
# A grid over class weights needs a site for each, and on a cluster each carries the whole table.
MOST_SHARED = 4


class FitContext(NamedTuple):
    """What all the fits of one job have in common."""

    target: Target
    n_levels: np.ndarray
    executor: Executor
    settings: Settings
    tick: Callable[[], None]  # call after each member; it raises to stop the job
    checkpoint: Callable[[], None]  # the same, between other pieces of work


def setting_of(params: ModelParams) -> str:
    """ModelParams that agree in this grow the same members, and differ only in how many."""
    return params.model_dump_json(exclude={"n_estimators"})


class Fitter:
    def __init__(self, context: FitContext, examples: Examples, aside: Examples | None) -> None:
        self.context, self.examples = context, examples
        self.n_classes, self.threads = context.target.n_classes, context.settings.threads
        self.width = width_of(self.n_classes)
        self.binned, self.quantiles = bin_matrix(examples.matrix, context.n_levels, self.threads)
        self.offsets = order_offsets(context.n_levels)
        self.aside_matrix = examples.matrix[:0] if aside is None else aside.matrix
        self.aside_ranks = rank_rows(self.aside_matrix, self.binned.bins)
        self.workspaces = Workspaces(examples.n_rows, self.binned.n_features, self.n_classes)
        self.shared_data: dict[tuple[str, bool, bool], tuple[SharedData, object]] = {}
        self.size_errors: tuple[str, SizeErrors] | None = None

    @cached_property
    def basis(self) -> Basis:
        return basis_of(self.examples.matrix, self.context.n_levels)

    def shared(self, params: ModelParams) -> tuple[SharedData, object]:
        """The data that such members read, and the executor's handle to it."""
        linear = "linear" in params.learners
        key = (str(params.class_weight), params.stratify, linear)
        if key not in self.shared_data:
            if len(self.shared_data) == MOST_SHARED:
                self.shared_data.popitem()
            examples = self.examples
            weights = loss_weights(examples, self.context.target, params)
            labels = examples.targets if self.n_classes else None
            population = population_of(weights, labels, examples.groups, params.stratify)
            data = TrainingData(
                self.binned, self.offsets, examples.targets, weights, population, self.workspaces
            )
            matrices = (examples.matrix, self.aside_matrix) if linear else (None, None)
            shared = SharedData(data, self.aside_ranks, *matrices)
            self.shared_data[key] = shared, self.context.executor.share(shared)
        return self.shared_data[key]

    def member_params(self, params: ModelParams) -> MemberParams:
        assert isinstance(params.max_features, int) and isinstance(params.min_samples_split, int)
        tree_params = TreeParams(
            criterion=CRITERIA[cast(str, params.criterion)],
            n_classes=self.n_classes,
            max_features=params.max_features,
            replace_features=params.feature_replacement,
            max_depth=params.max_depth or LARGEST_COUNT,
            min_split=params.min_samples_split,
            min_leaf=params.min_samples_leaf,
            hard=params.voting == "hard",
        )
        sizes = sample_sizes(self.shared(params)[0].data.population, params.max_samples)
        per_member = params.max_features if params.feature_sampling == "tree" else 0
        return MemberParams(params.random_state, sizes, params.bootstrap, per_member, tree_params)

    def fit_members(self, params: ModelParams) -> Iterator[MemberResult]:
        """The members, in order. `min_samples_split` must be settled."""
        member_params = self.member_params(params)
        terms = Terms(self.basis, params.degree) if count_members(params, "linear") else None
        work = (
            RUN_WORK
            if terms
            else self.examples.n_rows * (member_params.tree_params.max_features + 3)
        )
        runs = runs_of(params.n_estimators, RUN_WORK // work, self.threads)
        orders = [MemberBatch(indexes, params, member_params, terms) for indexes in runs]
        results: Any = self.context.executor.map(fit_members, self.shared(params)[1], orders)
        with closing(results):
            for result in chain.from_iterable(results):
                self.context.tick()
                yield result

    def settled(self, params: ModelParams) -> ModelParams:
        """With a number in place of `min_samples_split: auto`."""
        if params.min_samples_split != "auto":
            return params
        full = params.model_copy(update={"min_samples_split": 2})
        data, n_trees = self.shared(params)[0].data, count_members(params, "tree")
        if not n_trees or not leaves_units_out(
            data.population, params.max_samples, params.bootstrap
        ):
            return full
        if self.size_errors is None or self.size_errors[0] != setting_of(params):
            n_pilots = n_pilot_trees(self.examples.n_rows)
            changes = {"n_estimators": n_pilots, "learners": ["tree"], "voting": "soft"}
            pilots = [
                (cast(Grown, result.member.fitted), result.oob)
                for result in self.fit_members(full.model_copy(update=changes))
            ]
            errors = SizeErrors(data, self.member_params(full).tree_params, pilots, self.threads)
            self.size_errors = setting_of(params), errors
        n_sampled = int(np.count_nonzero(data.weights) * min(params.max_samples, 1))
        size = self.size_errors[1].best_size(params.n_estimators, n_sampled)
        return params.model_copy(update={"min_samples_split": size})

    def ensemble(self, params: ModelParams, members: list[Member]) -> Ensemble:
        trees = [member.fitted.tree for member in members if isinstance(member.fitted, Grown)]
        lines = [member.fitted for member in members if isinstance(member.fitted, Linear)]
        forest = Forest.join(trees, self.binned.bins, self.n_classes) if trees else None
        linear = None
        if lines:
            coefficients = np.concatenate([line.coefficients for line in lines])
            linear = lines[0]._replace(coefficients=coefficients)
        return Ensemble(params, forest, linear)


def runs_of(n_members: int, longest: int, threads: int) -> Iterator[range]:
    """Quick members go in runs, to spare a task each. Runs shorten, so threads end together."""
    start = 0
    while start < n_members:
        share = (n_members - start) // (2 * threads)
        length = n_members if n_members <= longest else max(min(longest, share), 1)
        yield range(start, start + length)
        start += length


def least_file_bytes(member: Member) -> int:
    """In the file a member takes at least a quarter of what it takes in memory."""
    if isinstance(member.fitted, Linear):
        return member.fitted.coefficients.nbytes // 4
    return sum(array.nbytes for array in member.fitted.tree) // 4


def check_model_size(n_bytes: int, settings: Settings) -> None:
    if n_bytes > settings.max_model_bytes:
        raise InvalidInput(
            "model_too_large",
            f"The model would pass the limit of {settings.max_model_bytes:,} bytes "
            "(FOREST_MAX_MODEL_BYTES). Use fewer members, or a larger min_samples_split.",
        )
