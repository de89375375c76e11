"""Compiles the kernels, or loads them from their cache, so that no request has to."""

import numpy as np

from service.forest.affine import multiply
from service.forest.binning import Bins
from service.forest.dependence import mean_along
from service.forest.forest import Forest
from service.forest.shapley import shapley_values
from service.forest.shuffling import total_loss
from service.forest.trees import LEAF, SPLIT, Trees, dense_outputs
from service.model.monitoring.fingerprints import row_hashes
from service.model.monitoring.reference import Reference
from service.settings import Settings
from service.tabular.encoding.schema import ColumnSpec, Schema
from service.tabular.options import ReadOptions
from service.tabular.reading import read_table
from service.tabular.table import StoredTable
from service.training.assessment.ranking import ranking_of
from service.training.job import train
from service.training.request import JobRequest


def warm_up(training: bool) -> None:
    """Each kernel has one signature, so running it once on anything is enough."""
    nothing, matrix, ones = np.zeros(0, np.uint16), np.zeros((1, 1)), np.ones(1)
    stump = Trees(
        kinds=np.array([SPLIT, LEAF, LEAF], np.uint8),
        features=np.zeros(1, np.uint16),
        cuts=np.ones(1, np.uint16),
        weights=np.ones(2, np.float32),
        n_values=nothing,
        classes=nothing,
        values=np.ones(2),
        orders=np.zeros(1, np.uint16),
    )
    forest = Forest(stump, Bins(ones, np.arange(2), np.zeros(1, np.int32)), 1, 0)
    forest.sums(matrix)
    forest.each_tree(matrix, 1)
    shapley_values(forest, matrix, 1)
    mean_along(forest, 0, ones)
    multiply(matrix, matrix, matrix.copy())
    ranking_of(ones, ones > 0, ones)
    warm_up_monitoring()
    if training:
        total_loss(dense_outputs(matrix), ones, ones)
        train_once()


def warm_up_monitoring() -> None:
    """These kernels read a matrix in place, so each has a signature for each layout."""
    by_row, schema = np.zeros((3, 3)), Schema(columns=[ColumnSpec(name="x", kind="numeric")])
    for matrix in (by_row, by_row.T, by_row[::2]):
        Reference(schema, None).counted(matrix, np.zeros((1, 1)), {})
        row_hashes(matrix, 1)


def train_once() -> None:
    settings = Settings.model_construct(threads=1)
    lines = ["x,level,y"] + [f"{i % 7},{'abc'[i % 3]},{'ny'[i % 2]}" for i in range(24)]
    table = read_table("\n".join(lines).encode(), ReadOptions(), settings)
    params = {"n_estimators": 2, "voting": "hard", "learners": ["tree", "boosted"], "max_rounds": 1}
    request = JobRequest.model_validate({"dataset_id": "", "target": "y", "params": params})
    train(request, StoredTable(table.to_parquet()), None, settings, lambda share: None)
