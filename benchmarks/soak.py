"""Many jobs on many workers, under random kills and steady predictions.

Exits with 1 unless no job is lost or doubled, no request fails, and memory stays flat.
"""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import polars as pl
import psutil

from benchmarks.live import Client, live_service
from benchmarks.report import options_parser

SEEDS = 5
JOBS_IN_FLIGHT = 12
ALLOWED_GROWTH = 1.15
ROWS = {"rows": [{f"column_{index}": 0.1 * index for index in range(10)}]}


class Soak:
    """The client raises on any error, so one failed request ends the run."""

    def __init__(self, client: Client, start_worker: Callable[[], subprocess.Popen]) -> None:
        self.client = client
        self.start_worker = start_worker
        self.done = threading.Event()

    def call(self, method: str, path: str, **options: object) -> dict:
        return self.client.request(method, path, **options).json()

    def run_job(self, dataset_id: str, number: int) -> dict:
        params = {"random_state": number % SEEDS, "n_estimators": 200}
        request = {"dataset_id": dataset_id, "target": "y", "alias": "live", "params": params}
        job = self.call("POST", "/v1/jobs", json=request)
        deadline = time.monotonic() + 600
        while job["finished_at"] is None and time.monotonic() < deadline:
            job = self.call("GET", f"/v1/jobs/{job['id']}?wait=30")
        return job

    def keep_predicting(self) -> int:
        count = 0
        while not self.done.wait(0.01):
            self.call("POST", "/v1/models/live/predict", json=ROWS)
            count += 1
        return count

    def keep_killing(self, workers: list[subprocess.Popen], draw: random.Random) -> int:
        count = 0
        while workers and not self.done.wait(draw.uniform(1, 4)):
            # A third lost worker fails a job by design, which is not what is on trial here.
            jobs = self.call("GET", "/v1/jobs?limit=100")["items"]
            if not any(job["status"] == "running" and job["attempt"] > 1 for job in jobs):
                workers.pop(draw.randrange(len(workers))).kill()
                workers.append(self.start_worker())
                count += 1
        return count

    def watch_memory(self, process: subprocess.Popen) -> tuple[float, float]:
        """Median resident MB over the second quarter of the run, and over the last."""
        sizes = []
        while not self.done.wait(0.1):
            sizes.append(psutil.Process(process.pid).memory_info().rss / 1e6)
        quarter = max(len(sizes) // 4, 1)
        return statistics.median(sizes[quarter : 2 * quarter]), statistics.median(sizes[-quarter:])

    def model_ids(self) -> set[str]:
        ids, query = set(), {"limit": 100}
        while query.get("cursor", True):
            page = self.call("GET", "/v1/models", params=query)
            ids |= {model["id"] for model in page["items"]}
            query["cursor"] = page["next_cursor"]
        return ids

    def run(self, n_jobs: int, n_workers: int, seed: int) -> dict[str, bool]:
        # One worker is spared, to show what memory does over a whole run.
        spared, *workers = (self.start_worker() for _ in range(n_workers))
        dataset_id = self.client.upload(table(seed))
        self.run_job(dataset_id, 0)
        models_before, began = self.model_ids(), time.monotonic()
        with ThreadPoolExecutor(4) as background, ThreadPoolExecutor(JOBS_IN_FLIGHT) as users:
            predictions = background.submit(self.keep_predicting)
            kills = background.submit(self.keep_killing, workers, random.Random(seed))
            memory = {
                "API": background.submit(self.watch_memory, self.client.process),
                "worker": background.submit(self.watch_memory, spared),
            }
            try:
                jobs = list(users.map(self.run_job, [dataset_id] * n_jobs, range(n_jobs)))
            finally:
                self.done.set()

        answers = defaultdict(set)
        for number, job in enumerate(jobs):
            if job["model_id"]:
                answer = self.call("POST", f"/v1/models/{job['model_id']}/predict", json=ROWS)
                answers[number % SEEDS].add(answer["predictions"][0])
        print(f"{n_jobs} jobs on {n_workers} workers in {time.monotonic() - began:.0f} s")
        print(f"{kills.result()} kills, {predictions.result()} predictions, no failed request")
        print("jobs by attempts:", dict(Counter(job["attempt"] for job in jobs)))
        sizes = {name: watch.result() for name, watch in memory.items()}
        for name, (early, late) in sizes.items():
            print(f"{name} memory: {early:.0f} MB in the second quarter, {late:.0f} MB in the last")
        return {
            "no job lost": all(job["status"] == "succeeded" for job in jobs),
            "one model a job": self.model_ids() - models_before == {j["model_id"] for j in jobs},
            "equal jobs predict alike": all(len(found) == 1 for found in answers.values()),
            "flat memory": all(late <= ALLOWED_GROWTH * early for early, late in sizes.values()),
        }


def table(seed: int) -> pl.DataFrame:
    generator = np.random.default_rng(seed)
    values = generator.normal(size=(5000, 10))
    target = values[:, 0] * values[:, 1] + values[:, 2] + generator.normal(size=len(values))
    return pl.DataFrame(values).with_columns(y=target)


def main(argv: list[str]) -> None:
    parser = options_parser(__doc__)
    parser.add_argument("--jobs", type=int, default=200)
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--database-url", default="sqlite:///forest.db", help="a scratch database")
    options = parser.parse_args(argv)
    environment = {
        "FOREST_DATABASE_URL": options.database_url,
        "FOREST_THREADS": str(max(options.threads // options.workers, 1)),
        "FOREST_LEASE_SECONDS": "3",
        # Small enough to fill early, after which the API's memory should stand still.
        "FOREST_CACHE_BYTES": str(16 << 20),
    }
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        client = stack.enter_context(live_service("--no-worker", folder=folder, **environment))

        def start_worker() -> subprocess.Popen:
            command = [sys.executable, "-m", "service", "worker"]
            worker = subprocess.Popen(
                command, cwd=folder, env=os.environ | environment, stderr=subprocess.DEVNULL
            )
            stack.enter_context(worker)
            stack.callback(worker.kill)
            return worker

        verdicts = Soak(client, start_worker).run(options.jobs, options.workers, options.seed)
    for claim, holds in verdicts.items():
        print(f"{'ok  ' if holds else 'FAIL'} {claim}")
    if not all(verdicts.values()):
        raise SystemExit(1)
