"""Predictions over HTTP from one process, beside the fastest peers. Needs `wrk`.

The model is 100 full trees on `adult`, or on a synthetic table without real data.
"""

import http.client
import io
import json
import multiprocessing
import pickle
import re
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.live import Client, free_port, live_server, live_service, parquet
from benchmarks.peers import Arrays, equal_forest, equal_job
from benchmarks.report import Table, options_parser, seconds_of
from benchmarks.tables import Problem, real_problems, synthetic

ROUNDS, BATCH_ROWS = 3, 1_000_000
PREDICT = "/v1/models/live/predict"
INFER = "/v2/models/live/infer"
WRK_SCRIPT = """
wrk.method = "POST"
wrk.headers["Content-Type"] = "application/json"
wrk.body = io.open("body.json"):read("*a")
"""


def requests_a_second(client: Client, path: str, body: dict, folder: Path) -> float:
    (folder / "post.lua").write_text(WRK_SCRIPT)
    (folder / "body.json").write_text(json.dumps(body))
    answer = client.post(path, json=body).json()
    if "rows" in body:
        assert len(answer["predictions"]) == len(body["rows"])
    else:
        assert answer["outputs"][0]["shape"] == body["inputs"][0]["shape"]
    command = ["wrk", "-t1", "-c8", "-d3s", "-s", "post.lua", str(client.base_url.join(path))]
    output = subprocess.check_output(command, cwd=folder, text=True)
    assert "Non-2xx" not in output, output
    return float(re.findall(r"Requests/sec:\s+([\d.]+)", output)[0])


def as_tensors(rows: list[dict]) -> dict:
    inputs = []
    for name in rows[0]:
        data = [row[name] for row in rows]
        datatype = "BYTES" if any(isinstance(value, str) for value in data) else "FP64"
        inputs.append({"name": name, "shape": [len(rows)], "datatype": datatype, "data": data})
    return {"inputs": inputs}


def save_peer(problem: Problem, arrays: Arrays, forest: Any, folder: Path) -> None:
    from skl2onnx import to_onnx

    example = arrays.test[0][:1].astype(np.float32)
    model = to_onnx(forest, example, options={"zipmap": False})
    (folder / "peer.onnx").write_bytes(model.SerializeToString())
    features = []
    for name in problem.features:
        column = problem.frame[name].drop_nulls()
        if column.dtype.is_numeric():
            features.append((name, {}, column.min() - 1))
        else:
            levels = column.cast(pl.String).unique().sort()
            features.append((name, {level: code + 1 for code, level in enumerate(levels)}, 0))
    (folder / "peer.json").write_text(json.dumps(features))


def compare_rates(client: Client, rows: list[dict], folder: Path, table: Table) -> None:
    port, root = free_port(), Path(__file__).parent.parent
    command = [sys.executable, "-m", "uvicorn", "benchmarks.onnx_peer:app", "--no-access-log"]
    with live_server([*command, "--port", str(port)], port, folder, PYTHONPATH=root) as peer:
        for n_rows in (1, 1_000):
            body, tensors = {"rows": rows[:n_rows]}, as_tensors(rows[:n_rows])
            calls = ((client, PREDICT, body), (peer, "/predict", body), (client, INFER, tensors))
            rates = [[requests_a_second(*call, folder) for call in calls] for _ in range(ROUNDS)]
            ours, theirs, inferred = np.median(rates, axis=0)
            what = f"{n_rows:,}-row JSON requests a second"
            table.row(what, ours, "FastAPI with ONNX Runtime", theirs, ours / theirs)
            what = f"{n_rows:,}-row inference protocol requests a second"
            table.row(what, inferred, "our own `/predict`", ours, inferred / ours)


def compare_batches(
    client: Client, problem: Problem, arrays: Arrays, threads: int, table: Table
) -> None:
    picks = np.random.default_rng(0).integers(0, problem.test.height, BATCH_ROWS)
    file, matrix = parquet(problem.test.select(problem.features)[picks]), arrays.test[0][picks]
    forest = equal_forest("intelex", problem, threads).fit(*arrays.train)
    score = partial(client.post, f"{PREDICT}-file?output=parquet", content=file)
    assert pl.read_parquet(io.BytesIO(score().content)).height == BATCH_ROWS
    pairs = [
        [seconds_of(score), seconds_of(partial(forest.predict_proba, matrix))]
        for _ in range(ROUNDS)
    ]
    ours, theirs = np.median(pairs, axis=0)
    what = f"seconds for {BATCH_ROWS:,} rows, Parquet in and out"
    table.row(what, ours, "intelex's bare `predict_proba`", theirs, theirs / ours)
    text = pl.read_parquet(file).write_csv().encode()
    as_csv = min(
        seconds_of(partial(client.post, f"{PREDICT}-file", content=text)) for _ in range(2)
    )
    table.row("the same, CSV in and out", as_csv, "our own Parquet", ours, ours / as_csv)


def compare_intervals(client: Client, problem: Problem, threads: int, table: Table) -> None:
    """Beside the usual way to get them from a forest: the quantiles of its trees' predictions."""
    model, arrays = (
        client.train(**equal_job(problem, client.upload(problem.train))),
        Arrays(problem),
    )
    forest = equal_forest("scikit-learn", problem, threads).fit(*arrays.train)
    route, file = f"/v1/models/{model['id']}/predict-file", parquet(problem.test)

    def from_trees() -> np.ndarray:
        return np.quantile([tree.predict(arrays.test[0]) for tree in forest], [0.05, 0.95], axis=0)

    score = partial(client.post, route, content=file, params={"output": "parquet", "interval": 0.9})
    ours, theirs = np.median(
        [[seconds_of(score), seconds_of(from_trees)] for _ in range(ROUNDS)], 0
    )
    what = f"seconds for {problem.test.height:,} rows with intervals"
    table.row(what, ours, "quantiles of scikit-learn's trees", theirs, theirs / ours)


def latencies(port: int, row: dict, stop: Path) -> list[tuple[float, float]]:
    """When each request was due, and how long after that its answer came.

    One is due every 5 ms, so a stall counts against every request that it held up.
    """
    connection, body = http.client.HTTPConnection("127.0.0.1", port), json.dumps({"rows": [row]})
    found, due = [], time.time()
    while not stop.exists():
        due += 0.005
        time.sleep(max(due - time.time(), 0))
        connection.request("POST", PREDICT, body.encode(), {"Content-Type": "application/json"})
        response = connection.getresponse()
        assert response.read() and response.status == 200
        found.append((due, time.time() - due))
    return found


def latency_under_load(client: Client, row: dict, folder: Path, table: Table) -> None:
    problem = synthetic(400_000)
    job = equal_job(problem, client.upload(problem.train))
    csv = problem.train.write_csv(float_precision=6).encode()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(time.time).result()
        probing = pool.submit(latencies, client.base_url.port, row, folder / "stop")
        time.sleep(3)
        started, job_id = time.time(), client.post("/v1/jobs", json=job).json()["id"]
        while client.get(f"/v1/jobs/{job_id}").json()["status"] in ("queued", "running"):
            client.upload_file(csv)
        (folder / "stop").touch()
        during = [seconds for due, seconds in probing.result() if due > started]
    what = f"one-row p99 ms, during a job and uploads of {len(csv) / 1e6:.0f} MB"
    table.row(what, 1000 * float(np.quantile(during, 0.99)), None, None, None)


def compare_starts(row: dict, forest: Any, example: np.ndarray, folder: Path, table: Table) -> None:
    (folder / "peer.pickle").write_bytes(pickle.dumps(forest.set_params(n_jobs=1)))

    def unpickle_and_predict() -> None:
        with (folder / "peer.pickle").open("rb") as file:
            pickle.load(file).predict_proba(example)

    starts, firsts, peers = [], [], []
    for _ in range(ROUNDS):
        with live_service(folder=folder) as client:
            starts.append(client.start_seconds)
            time.sleep(3)  # until the worker has started, too
            firsts.append(seconds_of(partial(client.post, PREDICT, json={"rows": [row]})))
        peers.append(seconds_of(unpickle_and_predict))
    ours, theirs = statistics.median(firsts), statistics.median(peers)
    table.row("seconds until ready, with compiled kernels", statistics.median(starts), *[None] * 3)
    what = "seconds for a stored model's first prediction"
    table.row(what, ours, "unpickling scikit-learn's", theirs, theirs / ours)


def main(argv: list[str]) -> None:
    options = options_parser(__doc__).parse_args(argv)
    problem = (
        real_problems(options.data)["adult"]() if options.data else synthetic(40_000, 14, text=0.5)
    )
    arrays, rows = Arrays(problem), problem.test.select(problem.features).head(1_000).to_dicts()
    forest = equal_forest("scikit-learn", problem, options.threads).fit(*arrays.train)
    table = Table("what", "ours", "peer", "peer's", "times better")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        save_peer(problem, arrays, forest, folder)
        with live_service(folder=folder, FOREST_THREADS=options.threads) as client:
            client.train(**equal_job(problem, client.upload(problem.train)), alias="live")
            compare_rates(client, rows, folder, table)
            compare_batches(client, problem, arrays, options.threads, table)
            compare_intervals(client, synthetic(20_000, n_classes=0), options.threads, table)
            latency_under_load(client, rows[0], folder, table)
        compare_starts(rows[0], forest, arrays.test[0][:1], folder, table)
