from dataclasses import replace

import numpy as np
import pytest

from service.errors import InvalidInput
from service.forest.forest import Forest
from service.forest.trees import LEAF, SPLIT
from service.model.file.archive import load_model, save_model
from service.model.file.limits import check_limits
from service.settings import Settings
from tests.training.harness import SETTINGS, fit, signal_table


@pytest.mark.parametrize(
    ("setting", "limit"),
    [("members", 3), ("classes", 2), ("columns", 4), ("polynomial_terms", 20), ("model_bytes", 99)],
)
def test_an_imported_model_is_held_to_the_limits_of_a_job(setting, limit):
    model = fit(signal_table(90, 3), learners=["tree", "linear"], degree=2, n_estimators=4).model
    check_limits(model, 100, SETTINGS)
    with pytest.raises(InvalidInput, match=f"FOREST_MAX_{setting.upper()}"):
        check_limits(model, 100, Settings(**{f"max_{setting}": limit}))


def test_a_tree_too_deep_to_explain_is_refused():
    model, depth = fit(signal_table(90), n_estimators=1).model, 100_000
    (members,) = model.ensemble.members
    chain = members.forest.trees._replace(
        kinds=np.append(np.tile([SPLIT, LEAF], depth), LEAF).astype(np.uint8),
        features=np.zeros(depth, np.uint16),
        cuts=np.zeros(depth, np.uint16),
        weights=np.ones(depth + 1, np.float32),
        values=np.zeros(depth + 1),
    )
    deep = members._replace(forest=Forest(chain, members.forest.bins, 1, 2))
    file = save_model(replace(model, ensemble=model.ensemble._replace(members=[deep])))
    with pytest.raises(InvalidInput, match="100,000 splits deep"):
        check_limits(load_model(file, SETTINGS), len(file), SETTINGS)
