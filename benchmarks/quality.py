"""Test scores at default settings beside other libraries' defaults, and intervals' coverage."""

import importlib.util

import numpy as np
import polars as pl
from sklearn import metrics
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from benchmarks.live import Client, live_service, parquet
from benchmarks.peers import Arrays
from benchmarks.report import Table, options_parser
from benchmarks.tables import SHAPES, Problem, real_problems

SYNTHETIC = ("200 rows", "regression", "mostly text", "half missing")
# With a column of 4,000 levels, YDF's default forest had not finished after eight minutes.
MOST_YDF_LEVELS = 1_000
LEVEL = 0.9


def scikit_learn_score(problem: Problem, arrays: Arrays, threads: int) -> float:
    kind = RandomForestRegressor if problem.task == "regression" else RandomForestClassifier
    return arrays.test_score(kind(n_jobs=threads, random_state=0).fit(*arrays.train))


def ydf_score(problem: Problem, arrays: Arrays, threads: int) -> float | None:
    """YDF takes text and missing values as they are."""
    texts = (column for column in problem.frame if not column.dtype.is_numeric())
    if any(column.n_unique() > MOST_YDF_LEVELS for column in texts):
        return None
    import ydf

    def columns(frame: pl.DataFrame, targets: np.ndarray) -> dict[str, np.ndarray]:
        features = [
            column.cast(pl.Float64).to_numpy()
            if column.dtype.is_numeric()
            else column.cast(pl.String).fill_null("").to_numpy().astype(str)
            for column in frame.select(problem.features)
        ]
        return {f"x{index}": values for index, values in enumerate(features)} | {"y": targets}

    regression = problem.task == "regression"
    task = ydf.Task.REGRESSION if regression else ydf.Task.CLASSIFICATION
    targets, actual = (
        part[1].astype(float if regression else int) for part in (arrays.train, arrays.test)
    )
    learner = ydf.RandomForestLearner("y", task=task, num_threads=threads)
    model = learner.train(columns(problem.train, targets), verbose=0)
    outputs = model.predict(columns(problem.test, actual))
    if regression:
        return metrics.r2_score(actual, outputs)
    classes = np.array(model.label_classes()).astype(int)
    if arrays.metric == "roc_auc":
        return metrics.roc_auc_score(actual == classes[1], outputs)
    return metrics.accuracy_score(actual, classes[outputs.argmax(axis=1)])


def interval_figures(client: Client, model: dict, problem: Problem) -> tuple[str, float, float]:
    """The share of test rows covered, and the widths at the 10th and 90th percentiles."""
    file = client.post(
        f"/v1/models/{model['id']}/predict-file",
        content=parquet(problem.test),
        params={"output": "parquet", "interval": LEVEL},
    )
    _, low, high = pl.read_parquet(file.content)
    actual = problem.test[problem.target]
    covered = ((low <= actual) & (actual <= high)).mean()
    return f"{covered:.1%}", (high - low).quantile(0.1), (high - low).quantile(0.9)


def main(argv: list[str]) -> None:
    parser = options_parser(__doc__)
    parser.add_argument("--set", action="append", help="a table's name (default: all)")
    parser.add_argument("--alone", action="store_true", help="without the slow other libraries")
    options = parser.parse_args(argv)
    loaders = real_problems(options.data) if options.data else {n: SHAPES[n] for n in SYNTHETIC}
    peers = {} if options.alone else {"scikit-learn": scikit_learn_score}
    if peers and importlib.util.find_spec("ydf"):
        peers["YDF"] = ydf_score
    elif peers:
        print("YDF is not installed, so only scikit-learn is compared.")

    table = Table("set", "metric", "min_samples_split", "ours", *peers, "lead over the better")
    leads, intervals = [], {}
    with live_service(FOREST_THREADS=options.threads) as client:
        for name in options.set or loaders:
            problem = loaders[name]()
            arrays, job = Arrays(problem), problem.job(client.upload(problem.train))
            model = client.train(**job, holdout_dataset_id=client.upload(problem.test))
            ours = model["metrics"]["holdout"][arrays.metric]
            theirs = [score(problem, arrays, options.threads) for score in peers.values()]
            leads += [ours - max(score for score in theirs if score is not None)] if theirs else []
            table.row(
                name, arrays.metric, model["params"]["min_samples_split"],
                *(score and f"{score:.4f}" for score in (ours, *theirs)),
                f"{leads[-1]:+.4f}" if theirs else None,
            )  # fmt: skip
            if problem.task == "regression":
                intervals[name] = interval_figures(client, model, problem)
    if leads:
        print(f"\nMean lead {np.mean(leads):+.4f} (target +0.005);", end=" ")
        print(f"worst {min(leads):+.4f} (target -0.015).")
    table = Table("set", f"covered by {LEVEL:.0%} intervals", "width: 10th percentile", "90th")
    for name, figures in intervals.items():
        table.row(name, *figures)
