"""Calibration, decisions and reasons. It needs the real data."""

import argparse
from statistics import geometric_mean

import numpy as np
import polars as pl
import psutil
import shap

from benchmarks.live import Client, live_service, parquet
from benchmarks.papers import FOREST_ERRORS, read_set
from benchmarks.peers import Arrays, equal_forest
from benchmarks.report import Table, options_parser, seconds_of
from benchmarks.tables import Problem, real_problems

MISS_COST, TOP, FILE_ROWS, PEER_ROWS = 10, 0.1, 100_000, 8


def calibration(client: Client, options: argparse.Namespace) -> None:
    problems = {name: load() for name, load in real_problems(options.data).items()}
    for name in FOREST_ERRORS.keys() - {"letters"}:
        problems[name] = Problem(read_set(name, options), "class", "classification")
    table, ratios = Table("set", "log loss of votes", "by default", "ratio", "change in AUC"), []
    for name, problem in sorted(problems.items()):
        if problem.task == "classification":
            dataset_id, test_id = client.upload(problem.train), client.upload(problem.test)
            votes, default = (
                client.train(**problem.job(dataset_id, calibration=how), holdout_dataset_id=test_id)
                for how in ("none", "auto")
            )
            is_binary = len(votes["classes"]) == 2
            votes, default = votes["metrics"]["holdout"], default["metrics"]["holdout"]
            ratios.append(default["log_loss"] / votes["log_loss"])
            change = f"{default['roc_auc'] - votes['roc_auc']:+.6f}" if is_binary else None
            table.row(name, votes["log_loss"], default["log_loss"], ratios[-1], change)
    table.row("geometric mean", None, None, geometric_mean(ratios), None)


def score(client: Client, model: dict, file: bytes, **options: object) -> pl.DataFrame:
    route, options = f"/v1/models/{model['id']}/predict-file", options | {"output": "parquet"}
    return pl.read_parquet(client.post(route, content=file, params=options).content)


def thresholds(client: Client, problem: Problem) -> None:
    job, file = problem.job(client.upload(problem.train)), parquet(problem.test)
    costs = {"cost_false_positive": 1, "cost_false_negative": MISS_COST}
    model = client.train(**job, decision=costs)
    positive, scored = model["positive_class"], score(client, model, file)
    is_positive = (problem.test[problem.target] == positive).to_numpy()
    chances = scored[f"probability_{positive}"].to_numpy()

    def cost(flagged: np.ndarray) -> int:
        return (flagged & ~is_positive).sum() + MISS_COST * (~flagged & is_positive).sum()

    stored = cost((scored["prediction"] == positive).to_numpy())
    best = min(cost(chances >= threshold) for threshold in np.unique(chances))
    print(
        f"\nbank, a miss costing {MISS_COST}: {stored / best:.3f} of the least cost in hindsight."
    )
    scored = score(client, client.train(**job, decision={"top": TOP}), file)
    print(f"bank, top {TOP}: flags {(scored['prediction'] == positive).mean():.1%} of new rows.")


def reasons(client: Client, problem: Problem, threads: int) -> None:
    """A default model, beside shap on scikit-learn's forest of the same node size."""
    model = client.train(**problem.job(client.upload(problem.train)))
    rows = problem.frame.select(problem.features).sample(FILE_ROWS, with_replacement=True, seed=0)
    file, process = parquet(rows), psutil.Process(client.process.pid)
    before = process.memory_info().rss
    ours = seconds_of(lambda: score(client, model, file, reasons=3)) / FILE_ROWS
    grown = (process.memory_info().rss - before) / 1e6
    arrays, table = (
        Arrays(problem),
        Table("shap's forest", "ours, ms a row", "shap", "times faster"),
    )
    size = model["params"]["min_samples_split"]
    for name, node_size in ((f"the same node size, {size}", size), ("its default", 2)):
        forest = equal_forest("scikit-learn", problem, threads)
        forest.set_params(min_samples_split=node_size).fit(*arrays.train)
        explain, matrix = shap.TreeExplainer(forest).shap_values, arrays.test[0][:PEER_ROWS]
        theirs = seconds_of(lambda: explain(matrix, check_additivity=False)) / PEER_ROWS  # noqa: B023
        table.row(name, 1000 * ours, 1000 * theirs, theirs / ours)
    print(f"\nThe API process grew by {grown:.0f} MB for {FILE_ROWS:,} rows of adult.")


def main(argv: list[str]) -> None:
    options = options_parser(__doc__).parse_args(argv)
    if not options.data:
        print("Skipped: this needs --data.")
        return
    problems = real_problems(options.data)
    with live_service(FOREST_THREADS=options.threads) as client:
        calibration(client, options)
        thresholds(client, problems["bank"]())
        reasons(client, problems["adult"](), options.threads)
