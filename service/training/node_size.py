"""Settles `min_samples_split: auto` by the OOB error of pilot trees."""

import numpy as np

from service.forest.node_size import SizeErrors, n_pilot_trees
from service.forest.sampling import leaves_units_out
from service.model.params import ModelParams, count_members
from service.training.candidates import setting_of
from service.training.fitting import Fitter
from service.training.members import fit_members


class NodeSizes:
    """Params that differ only in `n_estimators`, asked for in a row, share their pilots."""

    def __init__(self, fitter: Fitter, chosen: int | None = None) -> None:
        """`chosen` is a size that a backtest has found, which then stands for `auto`."""
        self.fitter, self.chosen = fitter, chosen
        self.latest: tuple[str, SizeErrors] | None = None

    def settled(self, params: ModelParams) -> ModelParams:
        if params.min_samples_split != "auto":
            return params
        size = (self.chosen or self.best_size(params)) if count_members(params, "tree") else 2
        return params.model_copy(update={"min_samples_split": size})

    def best_size(self, params: ModelParams) -> int:
        fitter, data = self.fitter, self.fitter.shared(params)[0].data
        if not leaves_units_out(data.population, params.max_samples, params.bootstrap):
            return 2
        if self.latest is None or self.latest[0] != setting_of(params):
            full = params.model_copy(update={"min_samples_split": 2})
            tree_params = fitter.tree_params(full)
            n_drawn = tree_params.max_features + tree_params.max_words
            n_pilots = n_pilot_trees(fitter.examples.n_rows, n_drawn)
            changes = {"n_estimators": n_pilots, "learners": ["tree"], "voting": "soft"}
            pilot_params = full.model_copy(update=changes)
            results = list(fit_members(fitter, pilot_params))
            pilots = [(result.member.fitted, result.oob) for result in results]
            # If full trees are best, these are the first of them.
            fitter.head_start = {setting_of(pilot_params): results}
            self.latest = setting_of(params), SizeErrors(data, tree_params, pilots, fitter.threads)
        n_sampled = int(np.count_nonzero(data.weights) * min(params.max_samples, 1))
        size = self.latest[1].best_size(params.n_estimators, n_sampled)
        if size > 2:
            fitter.head_start = {}
        return size
