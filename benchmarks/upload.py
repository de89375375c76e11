"""The whole upload of a file over HTTP, beside a library's bare read and the same job with it."""

import hashlib
import io
import os
import tempfile
import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas
import polars as pl
import polars.selectors as cs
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
    read: Callable[[io.BytesIO], pl.DataFrame | pandas.DataFrame]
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


def same_job(format: Format, data: bytes) -> None:
    """What an upload does, with the peer's read and Polars, but with no HTTP, guards or database.

    It hashes the file, reads it, describes each column as a dataset does, and writes the table to
    disk with the service's Parquet settings.
    """
    hashlib.sha256(data).hexdigest()
    frame = pl.DataFrame(format.read(io.BytesIO(data)))
    numbers, everything = cs.numeric(), pl.all()
    facts = [everything.null_count(), everything.n_unique()]
    facts += [numbers.min(), numbers.max(), numbers.mean()]
    facts.append(cs.string().value_counts(sort=True).head(5).implode())
    frame.select(fact.name.suffix(f" {i}") for i, fact in enumerate(facts))
    with tempfile.TemporaryFile() as file:
        frame.write_parquet(file, compression="lz4", statistics=False)
        os.fsync(file.fileno())


def added_memory(client: Client, data: bytes) -> int:
    """How far an upload raises the resident memory of the service's processes, at its peak."""
    parent = psutil.Process(client.process.pid)
    processes = [parent, *parent.children(recursive=True)]

    def resident() -> int:
        return sum(process.memory_info().rss for process in processes)

    before = peak = resident()
    sender = threading.Thread(target=client.upload_file, args=(data,))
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
        client.upload_file(b"x,y\n1,a\n")
        memory = added_memory(client, data)
        ours = best(lambda: client.upload_file(data))
        small = best(lambda: client.upload_file(tenth))
    theirs = best(lambda: format.read(io.BytesIO(data)))
    job = best(lambda: same_job(format, data))
    return (
        len(data) / 1e6,
        ours,
        format.peer,
        theirs,
        ours / theirs,
        job,
        ours / job,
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
        *("file", "MB", "upload, s", "peer", "bare read, s", "upload / read"),
        *("same job, s", "upload / job", "memory / file", "time / a tenth's"),
    )
    for name, (make, format) in FILES.items():
        if options.only in name:
            n_bytes = options.megabytes * 1e6
            table.row(name, *measure(make, format, n_bytes, options.threads, options.repeats))
