"""Drift, warnings and verdicts where the truth is known, and the time of the routes for them."""

import io
import pickle
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from scipy import stats
from sklearn import metrics

from benchmarks.live import Client, live_service
from benchmarks.peers import Arrays, equal_forest, equal_job
from benchmarks.report import Table, options_parser, seconds_of
from benchmarks.serving import PREDICT, requests_a_second
from benchmarks.tables import Problem, problems
from service.api.backend import Backend
from service.api.model_cache import Served
from service.model.file.archive import load_model
from service.settings import Settings

REAL_SETS = ["adult", "bank", "california", "diamonds", "letter", "magic"]
SYNTHETIC_SETS = ["mostly text", "regression"]
N_BATCHES, BATCH_SIZES, CHANGED_ROWS = 200, (20, 100, 500, 2_000), 500
N_SEEDS, N_SHUFFLES, SHUFFLED_ROWS = 10, 20, 1_000


def drifted(client: Client, model_id: str, rows: pl.DataFrame) -> tuple[set[str], bool]:
    """The columns that are called drifted, and whether the prediction is."""
    drift = client.post(
        f"/v1/models/{model_id}/drift", json={"dataset_id": client.upload(rows)}
    ).json()
    columns = {each["column"] for each in drift["columns"] if each["drifted"]}
    return columns, drift["prediction"]["drifted"]


def faults(rows: pl.DataFrame) -> list[tuple[str, pl.Expr]]:
    """For each column: emptied, and in another unit or with a new level in a fifth of the rows."""
    found = []
    for name, dtype in rows.schema.items():
        column = pl.col(name)
        found.append((name, pl.lit(None, dtype)))
        if dtype.is_numeric():
            found += [(name, column.cast(pl.Float64) * factor) for factor in (2.2, 0.001)]
        else:
            is_new = pl.int_range(pl.len()) % 5 == 0
            found.append(
                (name, pl.when(is_new).then(pl.lit("new")).otherwise(column.cast(pl.String)))
            )
    return found


def judge(client: Client, problem: Problem) -> list[str]:
    train, test = client.upload(problem.train), client.upload(problem.test)
    ids = [client.train(**problem.job(train, random_state=seed))["id"] for seed in range(N_SEEDS)]
    rows, n_false = problem.test.select(problem.features), 0
    for batch in range(N_BATCHES):
        size = BATCH_SIZES[batch % len(BATCH_SIZES)]
        n_false += any(drifted(client, ids[0], rows.sample(size, seed=batch)))
    sample = rows.sample(CHANGED_ROWS, seed=0)
    found = [
        name in drifted(client, ids[0], sample.with_columns(fault.alias(name)))[0]
        for name, fault in faults(sample)
    ]
    ties = [
        client.post("/v1/comparisons", json={"model_ids": [a, b], "dataset_id": test}).json()[
            "winner"
        ]
        is None
        for index, a in enumerate(ids)
        for b in ids[:index]
    ]
    alias, n_promoted = f"of-{ids[0]}", 0
    client.put(f"/v1/aliases/{alias}", json={"model_id": ids[0]})
    for seed in range(N_SHUFFLES):
        shuffled = problem.train.sample(SHUFFLED_ROWS, seed=seed).with_columns(
            pl.col(problem.target).shuffle(seed)
        )
        model = client.train(**problem.job(client.upload(shuffled)), alias=alias)
        n_promoted += client.get(f"/v1/aliases/{alias}").json()["model_id"] == model["id"]
    counts = (
        (n_false, N_BATCHES),
        (sum(found), len(found)),
        (sum(ties), len(ties)),
        (n_promoted, N_SHUFFLES),
    )
    return [f"{part} of {whole}" for part, whole in counts]


def time_routes(
    client: Client, problem: Problem, threads: int
) -> list[tuple[str, str, float, float]]:
    """What was timed, the baseline, our seconds and its. It starts from arrays in memory."""
    train, test = client.upload(problem.train), client.upload(problem.test)
    ids = [client.train(**equal_job(problem, train, random_state=seed))["id"] for seed in (0, 1)]
    arrays, route = Arrays(problem), f"/v1/models/{ids[0]}"
    forests = [
        equal_forest("intelex", problem, threads, seed).fit(*arrays.train) for seed in (0, 1)
    ]
    plain = equal_forest("scikit-learn", problem, threads).fit(*arrays.train)
    (matrix, targets, _), training = arrays.test, arrays.train[0]

    def evaluate() -> None:
        if problem.task == "regression":
            predicted = forests[0].predict(matrix)
            for score in (
                metrics.r2_score,
                metrics.root_mean_squared_error,
                metrics.mean_absolute_error,
            ):
                score(targets, predicted)
            return
        chances = forests[0].predict_proba(matrix)
        metrics.confusion_matrix(targets, chances.argmax(axis=1))
        chances = chances[:, 1] if chances.shape[1] == 2 else chances / chances.sum(1)[:, None]
        metrics.roc_auc_score(targets, chances, multi_class="ovr")
        metrics.log_loss(targets, chances)

    def drift() -> None:
        forests[0].predict(matrix)
        stats.ks_2samp(training, matrix, method="asymp")

    calls = {
        ("evaluate", "intelex with scikit-learn's scores"): (
            partial(client.post, f"{route}/evaluate", json={"dataset_id": test}),
            evaluate,
        ),
        ("drift", "intelex with SciPy's `ks_2samp`"): (
            partial(client.post, f"{route}/drift", json={"dataset_id": test}),
            drift,
        ),
        ("comparison", "two intelex scores, with no margin"): (
            partial(client.post, "/v1/comparisons", json={"model_ids": ids, "dataset_id": test}),
            lambda: [arrays.test_score(forest) for forest in forests],
        ),
        ("export", "pickling scikit-learn's"): (
            partial(client.get, f"{route}/export"),
            lambda: pickle.dump(plain, io.BytesIO()),
        ),
    }
    return [
        (*names, *np.min([[seconds_of(call) for call in pair] for _ in range(5)], axis=0))
        for names, pair in calls.items()
    ]


def counting_cost(client: Client, problem: Problem) -> tuple[float, float]:
    """The seconds to count one row, and those of a whole one-row request under load."""
    client.train(**equal_job(problem, client.upload(problem.train)), alias="live")
    rows = problem.test.select(problem.features).head(1).to_dicts()
    with tempfile.TemporaryDirectory() as folder:
        request = 1 / max(
            requests_a_second(client, PREDICT, {"rows": rows}, Path(folder)) for _ in range(2)
        )
    model = load_model(client.get("/v1/models/live/export").content, Settings())
    matrix, traffic = model.encoder.encode_rows(rows).matrix, Backend(Settings()).traffic
    count = partial(traffic.count, "live", Served("", model), matrix, model.predict(matrix), {})
    return min(timeit.repeat(count, number=10_000, repeat=5)) / 10_000, request


def main(argv: list[str]) -> None:
    parser = options_parser(__doc__)
    parser.add_argument("--set", action="append", help="a table's name")
    parser.add_argument("--part", action="append", choices=["judgements", "routes", "counting"])
    options = parser.parse_args(argv)
    names = options.set or (REAL_SETS if options.data else SYNTHETIC_SETS)
    parts, load = options.part or ["judgements", "routes", "counting"], problems(options.data)
    with live_service(FOREST_THREADS=options.threads) as client:
        if "judgements" in parts:
            table = Table(
                "set", "usual batches called drifted", "faults found in 500 rows",
                "pairs of seeds that tie", "shuffled targets promoted",
            )  # fmt: skip
            for name in names:
                table.row(name, *judge(client, load[name]()))
        if "routes" in parts:
            table = Table("set", "what", "ours, ms", "baseline", "its ms", "times faster")
            for name in names:
                for what, baseline, ours, theirs in time_routes(
                    client, load[name](), options.threads
                ):
                    table.row(name, what, 1000 * ours, baseline, 1000 * theirs, theirs / ours)
        if "counting" in parts:
            counting, request = counting_cost(client, load[names[0]]())
            table = Table("set", "counting one row, µs", "a one-row request, µs", "share, %")
            table.row(names[0], 1e6 * counting, 1e6 * request, 100 * counting / request)
