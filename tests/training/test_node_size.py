import numpy as np
import pytest

from service.forest.executor import ThreadExecutor
from service.training.job import train
from tests.training.harness import SETTINGS, Outcome, fit, job_for, signal_table


class CountingExecutor(ThreadExecutor):
    n_members = 0

    def map(self, function, shared, items):
        self.n_members += sum(len(batch.indexes) for batch in items)
        return super().map(function, shared, items)


@pytest.mark.parametrize("n_estimators", [30, 130])
def test_pilots_become_the_first_members_when_full_trees_are_best(n_estimators):
    table = signal_table(400, 0, noise=0).with_columns(y=np.arange(400.0), x0=np.arange(400.0))
    fields, executor = {"n_estimators": n_estimators, "max_features": "all"}, CountingExecutor(1)
    auto = Outcome(train(*job_for(table, None, fields), SETTINGS, lambda share: None, executor))
    assert auto.params.min_samples_split == 2
    assert executor.n_members == max(n_estimators, 100)
    full = fit(table, min_samples_split=2, **fields)
    assert auto.metrics == full.metrics and (auto.outputs(table) == full.outputs(table)).all()
