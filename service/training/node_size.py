"""Settles `min_samples_split: auto` by the OOB error of pilot trees."""

import numpy as np

from service.forest.node_size import SizeErrors, n_pilot_trees
from service.forest.sampling import leaves_units_out
from service.forest.votes import Votes
from service.model.params import ModelParams, count_members
from service.training.candidates import setting_of
from service.training.fitting import Fitter
from service.training.members import fit_members

MOST_SCORED_ROWS = 1_000_000


def settle_sizes(
    fitter: Fitter, asked: list[ModelParams], chosen: int | None = None
) -> list[ModelParams]:
    """`chosen` is a size that a backtest has found, which then stands for `auto`.

    Params that differ only in `n_estimators` share their pilots.
    """
    families: dict[str, list[int]] = {}
    sizes = {}
    for index, params in enumerate(asked):
        if params.min_samples_split != "auto":
            continue
        if not count_members(params, "tree"):
            sizes[index] = 2
        elif chosen:
            sizes[index] = chosen
        else:
            families.setdefault(setting_of(params), []).append(index)
    for family in families.values():
        sizes |= zip(family, best_sizes(fitter, [asked[index] for index in family]), strict=True)
    return [
        params.model_copy(update={"min_samples_split": sizes.get(index, params.min_samples_split)})
        for index, params in enumerate(asked)
    ]


def best_sizes(fitter: Fitter, family: list[ModelParams]) -> list[int]:
    params = family[0]
    data = fitter.shared(params)[0].data
    if not leaves_units_out(data.population, params.max_samples, params.bootstrap):
        return [2] * len(family)
    full = params.model_copy(update={"min_samples_split": 2})
    tree_params = fitter.tree_params(full)
    n_drawn = tree_params.max_features + tree_params.max_words
    n_pilots = n_pilot_trees(fitter.examples.n_rows, n_drawn)
    changes = {"n_estimators": n_pilots, "learners": ["tree"], "voting": "soft"}
    pilot_params = full.model_copy(update=changes)
    results = list(fit_members(fitter, pilot_params))
    rows, votes = scored_rows(data.weights, [result.oob for result in results])
    pilots = [(result.member.fitted, own) for result, own in zip(results, votes, strict=True)]
    errors = SizeErrors(data.targets[rows], data.weights[rows], tree_params, pilots, fitter.threads)
    n_sampled = int(np.count_nonzero(data.weights) * min(params.max_samples, 1))
    sizes = [errors.best_size(each.n_estimators, n_sampled) for each in family]
    # If full trees are best, and every member is grown as a pilot is, these are the first of them.
    are_members = 2 in sizes and setting_of(pilot_params) == setting_of(full)
    fitter.head_start = {setting_of(full): results} if are_members else {}
    return sizes


def scored_rows(weights: np.ndarray, votes: list[Votes]) -> tuple[np.ndarray | slice, list[Votes]]:
    """All rows or, of very many, a sample, with the votes for it by place in the sample."""
    if np.count_nonzero(weights) <= MOST_SCORED_ROWS:
        return slice(None), votes
    rows = np.random.default_rng(0).choice(np.flatnonzero(weights), MOST_SCORED_ROWS, replace=False)
    rows.sort()
    places = np.full(len(weights), -1, np.int32)
    places[rows] = np.arange(len(rows))

    def sampled(own: Votes) -> Votes:
        found = places[own.rows]
        return Votes(found[found >= 0], own.leaves[found >= 0], own.outputs)

    return rows, [sampled(own) for own in votes]
