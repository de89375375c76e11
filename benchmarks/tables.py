"""The tables that speed and quality are measured on: real ones, and synthetic shapes."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl


class Problem(NamedTuple):
    """Every fifth row is for testing."""

    frame: pl.DataFrame
    target: str
    task: str
    criterion: str | None = None
    weight_column: str | None = None

    @property
    def features(self) -> list[str]:
        return [
            name for name in self.frame.columns if name not in (self.target, self.weight_column)
        ]

    @property
    def is_test(self) -> np.ndarray:
        return np.arange(self.frame.height) % 5 == 0

    @property
    def train(self) -> pl.DataFrame:
        return self.frame.filter(~self.is_test)

    @property
    def test(self) -> pl.DataFrame:
        return self.frame.filter(self.is_test)

    def job(self, dataset_id: str, **params: object) -> dict:
        return {
            "dataset_id": dataset_id,
            "target": self.target,
            "task": self.task,
            "features": self.features,
            "weight_column": self.weight_column,
            "params": {"criterion": self.criterion} | params,
        }

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """For peers that take only numbers: text as codes, and missing values below all others."""

        def as_numbers(column: pl.Series) -> pl.Series:
            if not column.dtype.is_numeric():
                column = column.cast(pl.String).rank("dense")
            column = column.cast(pl.Float64)
            return column.fill_null(column.min() - 1)

        matrix = pl.DataFrame([as_numbers(self.frame[name]) for name in self.features])
        targets = self.frame[self.target]
        if self.task == "classification":
            targets = targets.rank("dense") - 1
        return matrix.to_numpy(order="c"), targets.to_numpy()


def real_problems(data: Path) -> dict[str, Callable[[], Problem]]:
    def load(name: str, target: str, task: str, exclude: list[str]) -> Problem:
        return Problem(
            pl.read_parquet(data / "bench" / f"{name}.parquet").drop(exclude), target, task
        )

    sets = json.loads((data / "bench" / "sets.json").read_text())
    return {name: partial(load, name, **facts) for name, facts in sets.items()}


def synthetic(
    n_rows: int,
    n_columns: int = 28,
    n_classes: int = 2,
    *,
    text: float = 0,
    missing: float = 0,
    zeros: float = 0,
    criterion: str | None = None,
    weighted: bool = False,
) -> Problem:
    """A noisy, nonlinear target of up to 14 columns. `n_rows` are for training; 0 classes is
    regression; `text`, `missing` and `zeros` are shares of the columns or cells."""
    random = np.random.default_rng(0)
    n_rows = n_rows * 5 // 4
    matrix = random.normal(size=(n_columns, n_rows))
    if zeros:
        matrix *= random.random(matrix.shape) > zeros
    used = matrix[:14]
    effects = np.concatenate([used, used[1:] * used[:-1], np.abs(used)])
    effects = (effects - effects.mean(axis=1, keepdims=True)) / effects.std(axis=1, keepdims=True)
    strengths = np.concatenate([np.ones(len(used)), np.full(len(effects) - len(used), 0.4)])
    directions = random.normal(size=(max(n_classes, 1), len(effects))) * strengths
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    scores = directions @ effects + 0.3 * random.normal(size=(len(directions), n_rows))
    columns = {f"x{index}": pl.Series(column) for index, column in enumerate(matrix)}
    for index in range(round(text * n_columns)):
        n_levels = (4, 12, 50, 300)[index % 4]
        levels = pl.Series([f"level {code}" for code in random.permutation(n_levels)])
        codes = np.argsort(np.argsort(matrix[index])) * n_levels // n_rows
        columns[f"x{index}"] = levels.gather(codes)
    for name in columns if missing else ():
        columns[name] = columns[name].set(pl.Series(random.random(n_rows) < missing), None)
    if weighted:
        columns["weight"] = pl.Series(random.lognormal(size=n_rows))
    columns["y"] = pl.Series(scores.argmax(axis=0) if n_classes else scores[0])
    task = "classification" if n_classes else "regression"
    return Problem(pl.DataFrame(columns), "y", task, criterion, "weight" if weighted else None)


SHAPES: dict[str, Callable[[], Problem]] = {
    "200 rows": partial(synthetic, 200, 10),
    "100,000 rows": partial(synthetic, 100_000),
    "1,000,000 rows": partial(synthetic, 1_000_000),
    "regression": partial(synthetic, 50_000, n_classes=0),
    "10,000 columns": partial(synthetic, 2_000, 10_000),
    "200 classes": partial(synthetic, 20_000, n_classes=200),
    "mostly text": partial(synthetic, 50_000, text=0.85),
    "half missing": partial(synthetic, 50_000, missing=0.5),
    "mostly zeros": partial(synthetic, 20_000, 200, zeros=0.95),
    "entropy": partial(synthetic, 50_000, criterion="entropy"),
    "weights": partial(synthetic, 50_000, weighted=True),
}


def problems(data: Path | None) -> dict[str, Callable[[], Problem]]:
    return (real_problems(data) if data else {}) | SHAPES
