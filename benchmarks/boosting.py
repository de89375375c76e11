"""`preset: "best"` beside the defaults of CatBoost, LightGBM and XGBoost, and our default forest.

Ours is timed as a whole job over HTTP, and the peers as a bare fit. The error is the Brier score or
the squared error, and the score is AUC, accuracy or R².
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import geometric_mean, mean, median
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn import metrics

from benchmarks.live import Client, live_service, parquet
from benchmarks.report import Table, options_parser, seconds_of
from benchmarks.tables import SHAPES, Problem, real_problems

PEERS = ("CatBoost", "LightGBM", "XGBoost")
SYNTHETIC = ("200 rows", "regression", "mostly text", "100,000 rows")
# A table this small is tested on each fifth of its rows in turn.
FEW_ROWS = 3_000
ONE_ROW_CALLS = 200


class Result(NamedTuple):
    outputs: np.ndarray  # for the test rows: probabilities by class code, or numbers
    seconds: float
    one_row_seconds: float = 0.0


def paper_problems(data: Path) -> dict[str, Callable[[], Problem]]:
    def load(path: Path) -> Problem:
        text = path.read_text().encode()  # which also mends bare carriage returns
        frame = pl.read_csv(text, infer_schema_length=None)
        return Problem(frame, "churndep" if "churndep" in frame else "class", "classification")

    return {path.stem: partial(load, path) for path in sorted((data / "papers").glob("*.csv"))}


def splits_of(problem: Problem) -> Iterator[Problem]:
    """With classes as codes, so that every library orders them alike."""
    frame = problem.frame
    if problem.task == "classification":
        frame = frame.with_columns(pl.col(problem.target).rank("dense").cast(pl.Int64) - 1)
    for shift in range(5 if frame.height < FEW_ROWS else 1):
        yield problem._replace(frame=frame[np.roll(np.arange(frame.height), -shift)])


def by_code(problem: Problem, seen: Any, outputs: np.ndarray) -> np.ndarray:
    """A column for every class, even one that training did not see."""
    spread = np.zeros((len(outputs), problem.frame[problem.target].n_unique()))
    spread[:, seen] = outputs
    return spread


def run_peer(library: str, problem: Problem, threads: int) -> Result:
    """Each takes text as levels and missing values as they are."""
    import catboost
    import lightgbm
    import pandas as pd
    import xgboost

    def column_of(values: pl.Series) -> Any:
        if values.dtype.is_numeric():
            return values.cast(pl.Float64).to_numpy()
        codes = values.cast(pl.String).fill_null("").rank("dense").cast(pl.Int64)
        return pd.Categorical(codes.to_numpy())

    rows = pd.DataFrame({i: column_of(problem.frame[n]) for i, n in enumerate(problem.features)})
    levels = list(rows.select_dtypes("category"))
    module, prefix, options = {
        "CatBoost": (catboost, "CatBoost", {"verbose": 0, "allow_writing_files": False}),
        "LightGBM": (lightgbm, "LGBM", {"verbose": -1, "n_jobs": threads}),
        "XGBoost": (xgboost, "XGB", {"enable_categorical": True, "n_jobs": threads}),
    }[library]
    if module is catboost:
        options |= {"cat_features": levels, "thread_count": threads}
    training, test, targets = (
        rows[~problem.is_test],
        rows[problem.is_test],
        problem.train[problem.target],
    )
    if problem.task == "regression":
        model = getattr(module, f"{prefix}Regressor")(**options)
        seconds = seconds_of(lambda: model.fit(training, targets.to_numpy()))
        return Result(model.predict(test)[:, None], seconds)
    seen, labels = np.unique(targets, return_inverse=True)
    model = getattr(module, f"{prefix}Classifier")(**options)
    seconds = seconds_of(lambda: model.fit(training, labels))
    return Result(by_code(problem, seen, model.predict_proba(test)), seconds)


def run_ours(client: Client, problem: Problem, preset: str) -> Result:
    model, seconds = client.run_job(**problem.job(client.upload(problem.train)), preset=preset)
    route, rows = f"/v1/models/{model['id']}", problem.test.select(problem.features)
    file = client.post(f"{route}/predict-file", content=parquet(rows), params={"output": "parquet"})
    outputs = pl.read_parquet(file.content).to_numpy()
    if model["classes"]:
        outputs = by_code(problem, model["classes"], outputs[:, 1:])
    calls = []
    for row in rows.sample(ONE_ROW_CALLS, with_replacement=True, seed=0).to_dicts():
        started = time.perf_counter()
        client.post(f"{route}/predict", json={"rows": [row]})
        calls.append(time.perf_counter() - started)
    return Result(outputs, seconds, median(calls))


def error_and_score(problems: list[Problem], results: list[Result]) -> tuple[float, float]:
    actual = np.concatenate([problem.test[problem.target] for problem in problems])
    outputs = np.concatenate([result.outputs for result in results])
    if problems[0].task == "regression":
        return metrics.mean_squared_error(actual, outputs), metrics.r2_score(actual, outputs)
    error = ((outputs - np.eye(outputs.shape[1])[actual]) ** 2).sum(axis=1).mean()
    if outputs.shape[1] == 2:
        return error, metrics.roc_auc_score(actual, outputs[:, 1])
    return error, metrics.accuracy_score(actual, outputs.argmax(axis=1))


def compare(client: Client, whole: Problem, threads: int) -> dict[str, float]:
    problems = list(splits_of(whole))
    runs = {
        name: [run_ours(client, each, name) for each in problems] for name in ("best", "forest")
    }
    runs |= {name: [run_peer(name, each, threads) for each in problems] for name in PEERS}
    judged = {name: error_and_score(problems, results) for name, results in runs.items()}
    seconds = {name: mean(each.seconds for each in results) for name, results in runs.items()}
    return {
        **{f"error / {name}": judged["best"][0] / judged[name][0] for name in (*PEERS, "forest")},
        "score - CatBoost": judged["best"][1] - judged["CatBoost"][1],
        **{f"seconds / {name}": seconds["best"] / seconds[name] for name in PEERS[:2]},
        "one row / forest": runs["best"][0].one_row_seconds / runs["forest"][0].one_row_seconds,
        "seconds": seconds["best"],
    }


def random_label_auc(client: Client) -> float:
    problem = SHAPES["100,000 rows"]()
    frame = problem.frame.head(20_000).with_columns(pl.col(problem.target).shuffle(seed=0))
    model = client.train(**problem.job(client.upload(frame)), preset="best")
    return model["metrics"]["oob"]["roc_auc"]


def main(argv: list[str]) -> None:
    parser = options_parser(__doc__)
    parser.add_argument("--set", action="append", help="a table's name, such as '1,000,000 rows'")
    options = parser.parse_args(argv)
    real = real_problems(options.data) | paper_problems(options.data) if options.data else {}
    rows, table = [], None
    with live_service(FOREST_THREADS=options.threads) as client:
        for name in options.set or real or SYNTHETIC:
            rows.append(compare(client, (real | SHAPES)[name](), options.threads))
            table = table or Table("set", *rows[0])
            table.row(name, *rows[-1].values())
        averages = [
            (mean if " - " in key else geometric_mean)(row[key] for row in rows) for key in rows[0]
        ]
        table.row("all", *averages)
        if not options.set:
            print(f"\nOOB AUC on random labels: {random_label_auc(client):.3f}")
