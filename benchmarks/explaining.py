"""SHAP values and partial dependence over HTTP, beside shap and scikit-learn on equal forests."""

import argparse
from functools import partial

import shap
from sklearn.inspection import partial_dependence

from benchmarks.live import Client, live_service
from benchmarks.peers import Arrays, equal_forest, equal_job
from benchmarks.report import Table, options_parser, seconds_of
from benchmarks.tables import Problem, problems

REAL_SETS, SYNTHETIC_SETS = ["adult", "california", "letter"], ["200 rows", "mostly text"]
# shap's time per row does not depend on the batch, and a whole batch would take it minutes.
PEER_ROWS = 8


def fastest(call: partial) -> float:
    """Of three calls, so that a cold start on either side does not count."""
    return min(seconds_of(call) for _ in range(3))


def compare(
    client: Client, problem: Problem, options: argparse.Namespace
) -> list[tuple[str, float, float]]:
    """What was timed, our seconds and the peer's."""
    route = f"/v1/models/{client.train(**equal_job(problem, client.upload(problem.train)))['id']}"
    arrays = Arrays(problem)
    forest = equal_forest("scikit-learn", problem, options.threads).fit(*arrays.train)
    explainer, timings = shap.TreeExplainer(forest), []
    for n_rows in (1, options.rows):
        rows = problem.test.select(problem.features).head(n_rows).to_dicts()
        matrix = arrays.test[0][: min(n_rows, PEER_ROWS)]
        ours = fastest(partial(client.post, f"{route}/explain", json={"rows": rows}))
        theirs = fastest(partial(explainer.shap_values, matrix, check_additivity=False))
        timings.append((f"SHAP, per row of {len(rows)}", ours / len(rows), theirs / len(matrix)))
    if problem.task == "classification":
        name = next(name for name in problem.features if problem.frame[name].dtype.is_numeric())
        ours = partial(client.get, f"{route}/partial-dependence", params={"feature": name})
        # For a classifier, scikit-learn predicts every row given at every point of the grid.
        theirs = partial(
            partial_dependence, forest, arrays.train[0], [problem.features.index(name)],
            grid_resolution=len(ours().json()["grid"]),
        )  # fmt: skip
        timings.append((f"partial dependence on {name}", fastest(ours), seconds_of(theirs)))
    return timings


def main(argv: list[str]) -> None:
    parser = options_parser(__doc__)
    parser.add_argument("--set", action="append", help="a table's name")
    parser.add_argument("--rows", type=int, default=128, help="in the larger request")
    options = parser.parse_args(argv)
    print(f"100 full trees. shap uses one thread; the others use {options.threads}.")
    table = Table("set", "what", "ours, ms", "the peer, ms", "times faster")
    with live_service(FOREST_THREADS=options.threads) as client:
        for name in options.set or (REAL_SETS if options.data else SYNTHETIC_SETS):
            for what, ours, theirs in compare(client, problems(options.data)[name](), options):
                table.row(name, what, 1000 * ours, 1000 * theirs, theirs / ours)
