"""Fits 100 full trees with OOB scores, over HTTP and with each peer, taking turns.

Times are medians. Our `fit` is the model's `fit_seconds`; our `job` runs from the POST to
`succeeded`, and includes scores, importances and storing. A peer's is its bare `fit` on arrays.
"""

import pickle
import statistics
import warnings
from functools import partial
from typing import NamedTuple

from benchmarks.live import Client, live_service
from benchmarks.peers import Arrays, equal_forest, equal_job
from benchmarks.report import Table, options_parser, seconds_of
from benchmarks.tables import Problem, problems, synthetic

# A set is timed again, with another seed, until this much time has gone on it.
SECONDS_PER_SET, MOST_ROUNDS = 12, 5


class Result(NamedTuple):
    metric: str
    medians: dict[str, float]
    own_code: bool  # intelex hands some settings on to scikit-learn


def measure(client: Client, problem: Problem, threads: int, with_sklearn: bool) -> Result:
    arrays = Arrays(problem)
    train, test = client.upload(problem.train), client.upload(problem.test)
    rounds: list[dict[str, float]] = []
    spent = 0.0
    while spent < SECONDS_PER_SET and len(rounds) < MOST_ROUNDS:
        model, seconds = client.run_job(**equal_job(problem, train, random_state=len(rounds)))
        path = f"/v1/models/{model['id']}"
        scores = client.post(f"{path}/evaluate", json={"dataset_id": test}).json()
        client.delete(path)
        forest = equal_forest("intelex", problem, threads, len(rounds))
        found = {"fit": model["timings"]["fit_seconds"], "job": seconds}
        found |= {"score": scores[arrays.metric], "bytes": model["size_bytes"]}
        found["intelex"] = seconds_of(partial(forest.fit, *arrays.train))
        found["intelex score"] = arrays.test_score(forest)
        own_code = hasattr(forest, "_onedal_estimator")
        rounds.append(found)
        spent += seconds + found["intelex"]
    medians = {name: statistics.median(each[name] for each in rounds) for name in rounds[0]}
    if with_sklearn:
        forest = equal_forest("scikit-learn", problem, threads)
        medians["sklearn"] = seconds_of(partial(forest.fit, *arrays.train))
        medians["sklearn score"] = arrays.test_score(forest)
        medians["size"] = medians["bytes"] / len(pickle.dumps(forest.estimators_))
    for dataset in (train, test):
        client.delete(f"/v1/datasets/{dataset}")
    return Result(arrays.metric, medians, own_code)


def main(argv: list[str]) -> None:
    parser = options_parser(__doc__)
    parser.add_argument("--only", nargs="+", metavar="SET")
    parser.add_argument(
        "--sklearn-rows", type=int, default=300_000, help="skip scikit-learn on more rows than this"
    )
    options = parser.parse_args(argv)
    warnings.simplefilter("ignore", UserWarning)
    chosen = {
        name: load
        for name, load in problems(options.data).items()
        if name in (options.only or [name])
    }
    table = Table(
        "set", "fit s", "job s", "intelex s", "intelex / fit", "intelex / job", "sklearn / fit",
        "test score: ours, intelex, sklearn", "size / pickle",
    )  # fmt: skip
    ratios = []
    with live_service(FOREST_THREADS=options.threads) as client:
        measure(client, synthetic(500), options.threads, False)  # so that every side is warm
        for name, load in chosen.items():
            problem = load()
            with_sklearn = problem.train.height <= options.sklearn_rows
            metric, found, own_code = measure(client, problem, options.threads, with_sklearn)
            pair = found["intelex"] / found["fit"], found["intelex"] / found["job"]
            ratios += [pair] * own_code
            scores = [found.get(key) for key in ("score", "intelex score", "sklearn score")]
            table.row(
                name + ("" if own_code else " *"), found["fit"], found["job"], found["intelex"],
                *pair, found["sklearn"] / found["fit"] if with_sklearn else None,
                f"{metric} " + ", ".join(f"{score:.4f}" for score in scores if score is not None),
                found.get("size"),
            )  # fmt: skip
    if ratios:
        means = map(statistics.geometric_mean, zip(*ratios, strict=True))
        table.row("geometric mean", None, None, None, *means, None, None, None)
    if len(ratios) < len(chosen):
        print("\n* intelex handed this fit to scikit-learn, so it is left out of the mean.")
