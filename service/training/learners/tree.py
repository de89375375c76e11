"""Trees as members."""

from collections.abc import Iterator

import numpy as np

from service.forest.bagging import MemberParams, Workspace, draw_member, grow_member, tree_votes
from service.forest.forest import Forest
from service.forest.growing.grower import Grown
from service.forest.shuffling import shuffle_losses
from service.forest.trees import outputs_of, routes_of
from service.model.ensemble import TreeMembers
from service.model.params import ModelParams
from service.training.fitting import Fitter, Member, MemberResult, SharedData

READS_COLUMNS = False


def fit(fitter: Fitter, params: ModelParams, indexes: list[int]) -> Iterator[MemberResult]:
    return fitter.fit_each(fit_tree, params, indexes)


def fit_tree(
    workspace: Workspace, shared: SharedData, member_params: MemberParams, index: int, number: int
) -> MemberResult:
    data, aside = shared.data, np.arange(len(shared.aside_ranks), dtype=np.int32)
    draw = draw_member(workspace, data, member_params, index)
    grown = grow_member(workspace, data, member_params, draw, number)
    questions = [(data.binned.by_row, draw.sample.left_out), (shared.aside_ranks, aside)]
    return MemberResult(Member(grown, draw.sample.probe), *tree_votes(data, grown.tree, questions))


def join(fitter: Fitter, fitted: list[Grown]) -> TreeMembers:
    forest = Forest.join([grown.tree for grown in fitted], fitter.binned.bins, fitter.n_classes)
    return TreeMembers(forest, fitter.features)


def least_file_bytes(fitted: Grown) -> int:
    """In the file a tree takes at least a quarter of what it takes in memory."""
    return sum(array.nbytes for array in fitted.tree) // 4


def loss_rises(fitter: Fitter, member: Member, groups: np.ndarray) -> np.ndarray:
    tree, rows, examples = member.fitted.tree, member.probe, fitter.examples
    return shuffle_losses(
        routes_of(tree, 1, fitter.offsets),
        outputs_of(tree),
        fitter.binned.by_row,
        rows,
        np.concatenate([rows[1:], rows[:1]]),
        examples.targets[rows],
        examples.weights[rows],
        groups,
    )


def gains(fitter: Fitter, fitted: Grown) -> np.ndarray:
    return np.bincount(fitted.features, fitted.gains, len(fitter.features))
