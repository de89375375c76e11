"""The parts that `preset: "best"` tries. They follow from the table's shape alone."""

import math
from typing import Any, NamedTuple

from service.model.params import ModelParams

# The params that a job with a preset still sets.
KEPT_PARAMS = ("class_weight", "calibration", "random_state")


class PlannedPart(NamedTuple):
    params: ModelParams
    prior: float  # its share of the blend, where the rows say little
    discount: float = 1.0  # multiplies the weight that the OOB rows give it


def planned_parts(
    asked: ModelParams, n_rows: int, n_features: int, n_classes: int
) -> list[PlannedPart]:
    """A forest, deep chains that find interactions, and shallow ones that follow smooth trends.

    On a large table there are fewer members and shorter chains, so that the work grows more slowly
    than the rows.
    """
    n_drawn = max(min(round(0.4 * n_features), 4 * math.isqrt(n_features)), min(n_features, 2))
    common = {name: getattr(asked, name) for name in KEPT_PARAMS} | {
        "criterion": "gini" if n_classes else "squared_error",
        "max_features": n_drawn,
        "min_samples_split": 2,
        "alpha": asked.alpha,
    }

    def part(prior: float, discount: float = 1.0, **values: Any) -> PlannedPart:
        return PlannedPart(ModelParams(**common | values), prior, discount)

    # Boosting is slow to tell many classes apart, so a multiclass forest earns more time.
    forest_rows = 8_000_000 if n_classes > 2 else 2_000_000
    n_trees = min(max(forest_rows // n_rows, 24), 200)
    share = round(min(forest_rows / (n_trees * n_rows), 0.8), 4)
    forest: dict[str, Any] = {"n_estimators": n_trees, "bootstrap": False, "max_samples": share}
    if n_classes:
        forest |= {
            "random_cuts": 1,
            "min_samples_split": 2 if n_classes > 2 or n_rows < 5_000 else 8,
        }
    else:
        forest |= {"max_samples": min(share, 0.6), "min_samples_split": 5}
    n_chains = 10 if n_rows <= 2_000 else 6 if n_rows <= 30_000 else 4 if n_rows <= 300_000 else 2
    chains: dict[str, Any] = {"learners": ["boosted"], "n_estimators": n_chains}
    n_rounds = min(3_600 // n_chains, 800)
    planned = [
        # Out of bag a row gets one chain, not their mean, which flatters a regression forest.
        part(0.2, 1.0 if n_classes else 0.6, **forest),
        part(0.55, **chains, max_depth=6, max_rounds=n_rounds),
    ]
    if n_rows <= 30_000:
        shallow: dict[str, Any] = {
            "max_depth": 3,
            "random_cuts": 1,
            "max_features": -(-2 * n_drawn // 3),
        }
        planned.append(part(0.25, **chains, **shallow, learning_rate=0.2, max_rounds=n_rounds // 2))
    return planned
