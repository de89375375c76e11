"""The whole upload of a file over HTTP, typed and stored, beside a library's bare read of it."""

import io
import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas
import polars as pl
import psutil

from benchmarks.live import Client, live_service, parquet
from benchmarks.report import Table, options_parser, seconds_of

Maker = Callable[[np.random.Generator, int], pl.DataFrame]


def decimals(n_columns: int) -> Maker:
    return lambda rng, n: pl.DataFrame(rng.normal(size=(n, n_columns)).round(4), orient="row")


def singles(rng: np.random.Generator, n: int) -> pl.DataFrame:
    return pl.DataFrame(rng.standard_normal((20, n), np.float32), orient="col")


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


def xlsx(frame: pl.DataFrame) -> bytes:
    file = io.BytesIO()
    frame.write_excel(file)
    return file.getvalue()


class Format(NamedTuple):
    write: Callable[[pl.DataFrame], bytes]
    peer: str
    read: Callable[[io.BytesIO], object]
    share: float = 1  # Of --megabytes, for formats that are slow to write.


CSV = Format(lambda frame: frame.write_csv().encode(), "pandas", pandas.read_csv)
PARQUET = Format(parquet, "Polars", pl.read_parquet)
JSON = Format(lambda frame: frame.write_json().encode(), "Polars", pl.read_json, 0.5)
XLSX = Format(xlsx, "Polars with calamine", pl.read_excel, 0.03)

FILES: dict[str, tuple[Maker, Format]] = {
    "CSV, long: 20 decimals": (decimals(20), CSV),
    "CSV, wide: 10,000 decimals": (decimals(10_000), CSV),
    "CSV, 100 flags": (flags, CSV),
    "CSV, numbers and levels": (mixed, CSV),
    "CSV, the same with an id and a timestamp": (events, CSV),
    "Parquet, 20 float32": (singles, PARQUET),
    "Parquet, numbers and levels": (mixed, PARQUET),
    "JSON, numbers and levels": (mixed, JSON),
    "xlsx, numbers and levels": (mixed, XLSX),
}


def file_of(make: Maker, format: Format, n_bytes: float) -> bytes:
    rng = np.random.default_rng(0)
    step = 200 if format is CSV else 2_000
    small, large = (len(format.write(make(rng, n))) for n in (step, 2 * step))
    return format.write(make(rng, round(n_bytes * format.share * step / (large - small))))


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


def measure(make: Maker, format: Format, n_bytes: float, threads: int, repeats: int) -> tuple:
    data, tenth = file_of(make, format, n_bytes), file_of(make, format, n_bytes / 10)

    def best(function: Callable[[], object]) -> float:
        return min(seconds_of(function) for _ in range(repeats))

    with live_service("--no-worker", FOREST_THREADS=threads) as client:
        upload(client, b"x,y\n1,a\n")
        memory = added_memory(client, data)
        ours, small = best(lambda: upload(client, data)), best(lambda: upload(client, tenth))
    theirs = best(lambda: format.read(io.BytesIO(data)))
    return (
        len(data) / 1e6,
        ours,
        format.peer,
        theirs,
        ours / theirs,
        memory / len(data),
        ours / small,
    )


def main(argv: list[str]) -> None:
    parser = options_parser(__doc__)
    parser.add_argument("--megabytes", type=float, default=100)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", default="", help="the files whose name has this text")
    options = parser.parse_args(argv)
    table = Table(
        "file", "MB", "upload, s", "peer", "peer, s", "ratio", "memory / file", "time / a tenth's"
    )
    for name, (make, format) in FILES.items():
        if options.only in name:
            n_bytes = options.megabytes * 1e6
            table.row(name, *measure(make, format, n_bytes, options.threads, options.repeats))
