"""How the fit grows with rows and threads, and its peak memory beside intelex's."""

import multiprocessing
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import psutil

from benchmarks.live import Client, live_service, parquet
from benchmarks.peers import Arrays, equal_forest, equal_job
from benchmarks.report import Table, options_parser
from benchmarks.tables import Problem, synthetic


def peak_bytes(pid: int) -> int:
    """The most memory that a process has held, on Linux."""
    status = Path(f"/proc/{pid}/status").read_text()
    return 1024 * int(status.split("VmHWM:")[1].split()[0])


def our_fit(problem: Problem, threads: int, rounds: int) -> tuple[float, int]:
    """The median `fit_seconds`, and the worker's peak memory, in a new service."""
    with live_service(FOREST_THREADS=threads) as client:
        job = equal_job(problem, client.upload(problem.train))
        seconds = [client.train(**job)["timings"]["fit_seconds"] for _ in range(rounds)]
        return statistics.median(seconds), worker_peak(client)


def worker_peak(client: Client) -> int:
    children = psutil.Process(client.process.pid).children()
    (worker,) = (child for child in children if "worker" in child.cmdline())
    return peak_bytes(worker.pid)


def default_job(n_rows: int, threads: int) -> tuple[float, float, float, float]:
    """On 20 float32 columns: the upload's seconds and peak MB, and then the job's."""
    random = np.random.default_rng(0)
    frame = pl.DataFrame({f"x{i}": random.standard_normal(n_rows, np.float32) for i in range(20)})
    noise = pl.Series(random.standard_normal(n_rows, np.float32))
    file = parquet(frame.with_columns(y=pl.col("x0") + pl.col("x1") * pl.col("x2") > noise))
    del frame
    with live_service(FOREST_THREADS=threads) as client:
        small = synthetic(200)
        client.train(**small.job(client.upload(small.frame)))  # so that it is warm
        started = time.perf_counter()
        dataset = client.upload_file(file).json()
        upload = time.perf_counter() - started, peak_bytes(client.process.pid) / 1e6
        _, seconds = client.run_job(dataset_id=dataset["id"], target="y")
        return *upload, seconds, worker_peak(client) / 1e6


def intelex_peak(folder: Path, threads: int) -> int:
    """Runs in a process of its own, which holds the table once, as float64."""
    forest = equal_forest("intelex", synthetic(10), threads)
    forest.fit(np.load(folder / "matrix.npy"), np.load(folder / "targets.npy"))
    return peak_bytes(psutil.Process().pid)


def main(argv: list[str]) -> None:
    parser = options_parser(__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--large-rows", type=int, default=10_000_000, help="0 skips that table")
    options = parser.parse_args(argv)
    threads, n_rows = options.threads, options.rows
    small, large = synthetic(n_rows // 10), synthetic(n_rows)
    alone, _ = our_fit(small, 1, 5)
    together, _ = our_fit(small, threads, 5)
    tenfold, peak = our_fit(large, threads, 1)
    with tempfile.TemporaryDirectory() as name:
        matrix, targets, _ = Arrays(large).train
        np.save(Path(name) / "matrix.npy", matrix)
        np.save(Path(name) / "targets.npy", targets)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            theirs = pool.submit(intelex_peak, Path(name), threads).result()

    table = Table("28 columns, 100 full trees", "first", "second", "ratio")
    table.row(f"fit s: 1 thread, {threads} threads", alone, together, alone / together)
    table.row(f"fit s: {n_rows:,} rows, {n_rows // 10:,}", tenfold, together, tenfold / together)
    table.row(f"peak MB, {n_rows:,} rows: ours, intelex", peak / 1e6, theirs / 1e6, peak / theirs)
    if options.large_rows:
        table = Table(
            "20 float32 columns", "upload s", "API peak MB", "default job s", "worker peak MB"
        )
        for n_rows in (options.large_rows // 10, options.large_rows):
            table.row(f"{n_rows:,} rows", *default_job(n_rows, threads))
