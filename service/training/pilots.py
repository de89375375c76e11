"""Small side forests, which answer a question about the rows and are not the model's members."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from service.forest.bagging import MemberParams, TrainingData, draw_member, grow_member, tree_votes
from service.forest.votes import Votes
from service.model.params import LARGEST_COUNT, ModelParams
from service.threads import on_threads
from service.training.candidates import draw_of, resolve
from service.training.fitting import Fitter, Member

# A pilot draws at most this many rows, so that on a large table it costs little.
MOST_PILOT_ROWS = 100_000


class Pilot(NamedTuple):
    member: Member
    votes: Votes


def grow_pilots(
    fitter: Fitter,
    data: TrainingData,
    member_params: MemberParams,
    numbers: Iterable[int],
    rows_to_predict: np.ndarray | Callable[[np.ndarray], np.ndarray],
    kept: np.ndarray | None = None,
) -> list[Pilot]:
    """Trees on the `kept` features. `rows_to_predict` may be a function of a tree's OOB rows."""

    def grow(number: int) -> Pilot:
        with data.workspaces.borrow() as workspace:
            # Counting down from the top keeps these samples apart from the members' own.
            draw = draw_member(workspace, data, member_params, LARGEST_COUNT - number)
            if kept is not None:
                draw = draw._replace(features=draw.features[kept])
            grown = grow_member(workspace, data, member_params, draw)
        rows = (
            rows_to_predict(draw.sample.left_out) if callable(rows_to_predict) else rows_to_predict
        )
        question = data.binned.by_row, rows
        return Pilot(Member(grown, draw.sample.probe), tree_votes(data, grown.tree, [question])[0])

    pilots = []
    for pilot in on_threads(grow, numbers, fitter.threads):
        fitter.context.checkpoint()
        pilots.append(pilot)
    return pilots


def sample_ratio(fitter: Fitter) -> float:
    return min(MOST_PILOT_ROWS / fitter.examples.n_rows, 1.0)


def default_params(
    fitter: Fitter, data: TrainingData, kept: np.ndarray, node_size: int, seed: int
) -> MemberParams:
    """A default forest's, so that what pilots choose does not depend on a job's other params."""
    asked = ModelParams(
        min_samples_split=node_size, max_samples=sample_ratio(fitter), random_state=seed
    )
    params = resolve(asked, fitter.context.target.task, draw_of(fitter.features.only(kept)))
    return fitter.member_params(params, data)
