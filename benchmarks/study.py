"""The classic results on bagging and random forests, through the API, beside the published ones."""

import argparse
import itertools
import time
from collections.abc import Callable

import numpy as np
import polars as pl
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

from benchmarks import papers
from benchmarks.live import Client, live_service
from benchmarks.papers import FULL_TREES, ONE_TREE
from benchmarks.peers import Arrays
from benchmarks.report import Table, options_parser
from benchmarks.tables import Problem, synthetic

CUBIC = np.polynomial.Polynomial([0, 2, -2.5, 1])


def cell2cell(options: argparse.Namespace) -> Problem:
    frame = pl.read_csv(
        options.data / "papers" / "Cell2Cell_data.csv", eol_char="\r", infer_schema_length=None
    )
    return Problem(frame, "churndep", "classification", "entropy")


def forest_against_tree(client: Client, options: argparse.Namespace) -> None:
    """Cell2Cell, entropy: the forest should beat one tree, with OOB within 0.015 of test."""
    problem = cell2cell(options)
    training, test = client.upload(problem.train), client.upload(problem.test)
    tree, forest = (
        client.train(**problem.job(training, **params), holdout_dataset_id=test)
        for params in (ONE_TREE | {"min_samples_leaf": 20}, FULL_TREES)
    )
    table = Table("figure", "ours", "scikit-learn 1.9.1, as recorded")
    for name, model, part, reference in [
        ("one tree with leaves of 20", tree, "holdout", 0.570),
        ("100 full trees", forest, "train", 1.0),
        ("100 full trees", forest, "oob", 0.596),
        ("100 full trees", forest, "holdout", 0.600),
    ]:
        auc = model["metrics"][part]["roc_auc"]
        table.row(f"{name}, {part} AUC", f"{auc:.3f}", f"{reference:.3f}")
    for method, reference in [
        ("impurity", ["revenue", "eqpdays"]),
        ("permutation", ["eqpdays", "months", "retcalls"]),
    ]:
        ranked = client.get(f"/v1/models/{forest['id']}/importances", params={"method": method})
        names = [each["feature"] for each in ranked.json()["importances"][: len(reference)]]
        table.row(f"first by {method}", ", ".join(names), ", ".join(reference))


def grid(client: Client, options: argparse.Namespace) -> None:
    """Cell2Cell: one job for the whole grid, beside the same loop in scikit-learn."""
    problem = cell2cell(options)
    sizes = [size // (20 if options.quick else 1) for size in (50, 100, 200, 500, 1000)]
    values = {"n_estimators": sizes, "max_features": [1, 3, 6, 11]}
    job = problem.job(client.upload(problem.train), **FULL_TREES)
    model, seconds = client.run_job(
        **job, holdout_dataset_id=client.upload(problem.test), grid=values
    )
    trials = client.get(f"/v1/models/{model['id']}/sweep").json()["trials"]

    arrays, peer_seconds = Arrays(problem), 0.0
    table = Table(*values, "OOB AUC", "test AUC", "scikit-learn OOB", "scikit-learn test")
    for trial, (size, count) in zip(trials, itertools.product(*values.values()), strict=True):
        started = time.perf_counter()
        peer = RandomForestClassifier(
            size, criterion="entropy", max_features=count, oob_score=True,
            n_jobs=options.threads, random_state=0,
        ).fit(*arrays.train)  # fmt: skip
        oob = roc_auc_score(arrays.train[1], peer.oob_decision_function_[:, 1])
        scores = trial["oob"]["roc_auc"], trial["holdout"]["roc_auc"], oob, arrays.test_score(peer)
        peer_seconds += time.perf_counter() - started
        table.row(size, count, *(f"{score:.3f}" for score in scores))
    table = Table("the job, s", "scikit-learn's loop, s", "times faster", "target")
    table.row(seconds, peer_seconds, peer_seconds / seconds, 10)


def out_of_bag(client: Client, options: argparse.Namespace) -> None:
    """A bootstrap leaves out 36.8% of the rows; OOB gives 10-fold CV's score for a tenth."""
    problem = cell2cell(options) if options.data else synthetic(30_000)
    job = problem.job(client.upload(problem.train), **FULL_TREES)
    plain, crossed = client.train(**job), client.train(**job, cv_folds=10)
    file = client.get(f"/v1/models/{plain['id']}/oob-predictions", params={"format": "parquet"})
    votes = pl.read_parquet(file.content)["n_votes"]
    folds_seconds = crossed["timings"]["total_seconds"] - plain["timings"]["total_seconds"]
    fit_seconds = plain["timings"]["fit_seconds"]
    table = Table("figure", "ours", "expected")
    table.row("rows left out by one bootstrap", f"{votes.mean() / 100:.2%}", f"{np.exp(-1):.2%}")
    table.row("OOB AUC", f"{plain['metrics']['oob']['roc_auc']:.3f}", "near the next")
    table.row("10-fold AUC", f"{crossed['metrics']['cv']['roc_auc']:.3f}", None)
    table.row("time of the fit with OOB", f"{fit_seconds:.2f} s", None)
    table.row(
        "as a share of the fit plus 10 folds", fit_seconds / (fit_seconds + folds_seconds), 0.1
    )


def predict(client: Client, model: dict, rows: pl.DataFrame, **options: object) -> dict:
    body = {"columns": rows.columns, "data": rows.rows()} | options
    return client.post(f"/v1/models/{model['id']}/predict", json=body).json()


def polynomials(client: Client, options: argparse.Namespace) -> None:
    """200 noisy points of a cubic: bagging gains little for a stable learner, much for trees."""
    points = pl.DataFrame({"x": np.linspace(0, 1, 101)})
    truth = CUBIC(points["x"].to_numpy())
    learners = {"degree-6 polynomial": {"learners": ["linear"], "degree": 6}, "tree": FULL_TREES}
    found: dict[str, list[list[float]]] = {name: [] for name in learners}
    for seed in range(options.repeats):
        random = np.random.default_rng(seed)
        x = random.random(200)
        dataset = client.upload(pl.DataFrame({"x": x, "y": CUBIC(x) + random.normal(0, 0.2, 200)}))
        for name, params in learners.items():
            one, bagged = (
                predict(
                    client,
                    client.train(dataset_id=dataset, target="y", params=each),
                    points,
                    members=True,
                )
                for each in (params | {"n_estimators": 1, "bootstrap": False}, params)
            )
            errors = [np.mean((each["predictions"] - truth) ** 2) for each in (one, bagged)]
            found[name].append([*errors, *np.std(bagged["members"], axis=1)[[0, 50, 100]]])
    table = Table(
        "learner", "RMSE from the curve: one fit", "100 bagged", "squared error removed",
        "members' spread at x = 0", "0.5", "1",
    )  # fmt: skip
    for name, rows in found.items():
        one, bagged, *spreads = np.mean(rows, axis=0).tolist()
        table.row(name, one**0.5, bagged**0.5, f"{1 - bagged / one:.0%}", *spreads)


def friedman(n_rows: int, seed: int) -> pl.DataFrame:
    """Friedman's first regression problem: five features that matter and five that do not."""
    random = np.random.default_rng(seed)
    x = random.random((10, n_rows))
    y = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]
    columns = {f"x{index}": column for index, column in enumerate(x)}
    return pl.DataFrame(columns | {"y": y + random.normal(size=n_rows)})


def variance(client: Client, options: argparse.Namespace) -> None:
    """The study's forest variance, beside that of forests trained on fresh sets of 200 rows."""
    repeats, test = options.repeats, friedman(1000, seed=0).drop("y")
    whole = client.upload(friedman(250 * repeats, seed=1))
    fresh = [client.upload(friedman(200, seed=2 + index)) for index in range(repeats)]
    table = Table(
        "max_features", "tree variance", "correlation", "bias² + noise",
        "variance of 50 trees: predicted", "observed",
    )  # fmt: skip
    for count in (1, 3, 6, 10):
        params = FULL_TREES | {"n_estimators": 50, "max_features": count}
        model = client.train(dataset_id=whole, target="y", params=params, variance_repeats=repeats)
        study = client.get(f"/v1/models/{model['id']}/variance").json()
        forests = [
            client.train(dataset_id=dataset, target="y", params=params | {"random_state": seed})
            for seed, dataset in enumerate(fresh)
        ]
        predictions = [predict(client, forest, test)["predictions"] for forest in forests]
        table.row(
            count, study["tree_variance"], study["correlation"], study["bias_squared_plus_noise"],
            study["forest_variance"], np.var(predictions, axis=0, ddof=1).mean(),
        )  # fmt: skip


Part = Callable[[Client, argparse.Namespace], None]
ON_REAL_DATA: dict[str, Part] = {
    "cell2cell": forest_against_tree,
    "grid": grid,
    "forests": papers.forests,
    "bagging": papers.bagging,
    "sonar": papers.sonar,
}
PARTS = ON_REAL_DATA | {"oob": out_of_bag, "polynomials": polynomials, "variance": variance}


def main(argv: list[str]) -> None:
    parser = options_parser(__doc__)
    parser.add_argument("--part", choices=PARTS, action="append", help="default: all")
    parser.add_argument("--repeats", type=int, default=50, help="splits or seeds to average over")
    parser.add_argument("--quick", action="store_true", help="a twentieth of the grid's trees")
    options = parser.parse_args(argv)
    with live_service(FOREST_THREADS=options.threads) as client:
        for name in options.part or PARTS:
            print(f"\n## {name}\n\n{PARTS[name].__doc__}", flush=True)
            if name in ON_REAL_DATA and options.data is None:
                print("Skipped: it needs --data.")
            else:
                PARTS[name](client, options)
