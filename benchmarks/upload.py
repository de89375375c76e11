"""The whole upload of a CSV file over HTTP, typed and stored, beside a bare pandas.read_csv."""

import io
import threading
from collections.abc import Callable

import numpy as np
import pandas
import polars as pl
import psutil

from benchmarks.live import Client, live_service
from benchmarks.report import Table, options_parser, seconds_of

Maker = Callable[[np.random.Generator, int], pl.DataFrame]


def decimals(n_columns: int) -> Maker:
    return lambda rng, n: pl.DataFrame(rng.normal(size=(n, n_columns)).round(4), orient="row")


def flags(rng: np.random.Generator, n: int) -> pl.DataFrame:
    return pl.DataFrame(rng.integers(0, 2, (n, 100), np.int8), orient="row")


def mixed(rng: np.random.Generator, n: int) -> pl.DataFrame:
    cities = pl.Series(["New York", "Oslo", "Rome, Lazio", None])
    columns = {}
    for i in range(4):
        columns[f"amount_{i}"] = pl.Series(rng.normal(size=n).round(3))
        columns[f"count_{i}"] = pl.Series(rng.integers(0, 1000, n))
        columns[f"city_{i}"] = cities.gather(rng.integers(0, 4, n))
    return pl.DataFrame(columns)


def events(rng: np.random.Generator, n: int) -> pl.DataFrame:
    moments = pl.from_epoch(pl.Series(rng.integers(1_500_000_000, 1_700_000_000, n)))
    return mixed(rng, n).with_columns(
        id="C-" + pl.Series(rng.permutation(n)).cast(pl.String),
        time=moments.dt.strftime("%Y-%m-%d %H:%M:%S"),
    )


SHAPES: dict[str, Maker] = {
    "long: 20 decimals": decimals(20),
    "wide: 10,000 decimals": decimals(10_000),
    "100 flags": flags,
    "numbers and levels": mixed,
    "the same with an id and a timestamp": events,
}


def csv_of(make: Maker, n_bytes: float) -> bytes:
    rng = np.random.default_rng(0)
    row_bytes = len(make(rng, 200).write_csv(include_header=False)) / 200
    return make(rng, round(n_bytes / row_bytes)).write_csv().encode()


def upload(client: Client, data: bytes) -> None:
    # In pieces: given one large body, httpx spends longer slicing it than the service reading it.
    pieces = (data[start : start + 2**20] for start in range(0, len(data), 2**20))
    client.post("/v1/datasets", content=pieces)


def added_memory(client: Client, data: bytes) -> int:
    """How far an upload raises the resident memory of the service's processes, at its peak."""
    parent = psutil.Process(client.process.pid)
    processes = [parent, *parent.children(recursive=True)]

    def resident() -> int:
        return sum(process.memory_info().rss for process in processes)

    before = peak = resident()
    sender = threading.Thread(target=upload, args=(client, data))
    sender.start()
    while sender.is_alive():
        peak = max(peak, resident())
        sender.join(0.005)
    return peak - before


def measure(make: Maker, n_bytes: float, threads: int, repeats: int) -> tuple[float, ...]:
    data, tenth = csv_of(make, n_bytes), csv_of(make, n_bytes / 10)

    def best(function: Callable[[], object]) -> float:
        return min(seconds_of(function) for _ in range(repeats))

    with live_service("--no-worker", FOREST_THREADS=threads) as client:
        upload(client, b"x,y\n1,a\n")
        memory = added_memory(client, data)
        ours, small = best(lambda: upload(client, data)), best(lambda: upload(client, tenth))
    theirs = best(lambda: pandas.read_csv(io.BytesIO(data)))
    return ours, theirs, ours / theirs, memory / len(data), ours / small


def main(argv: list[str]) -> None:
    parser = options_parser(__doc__)
    parser.add_argument("--megabytes", type=float, default=100)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args(argv)
    table = Table("file", "upload, s", "pandas, s", "ratio", "memory / file", "time / a tenth's")
    for name, make in SHAPES.items():
        table.row(name, *measure(make, options.megabytes * 1e6, options.threads, options.repeats))
