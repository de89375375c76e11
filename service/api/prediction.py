"""The one path from named values to predictions, behind JSON, files and the inference protocol."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
import orjson
import polars as pl

from service.api.backend import Backend
from service.api.bodies import Body, parse_json
from service.api.costs import check_file_rows, check_json_rows, prediction_cost, with_reasons
from service.api.downloads import Download, TableFormat, spool_table
from service.api.model_cache import Served
from service.api.shapes import RowsRequest
from service.api.traffic import Traffic
from service.api.uploads import Upload
from service.errors import Notice
from service.model.explanation import Reasons, reasons_for
from service.model.model import Model
from service.settings import MIB, Settings
from service.tabular.encoding.batches import encode_file
from service.tabular.encoding.encoder import Encoded
from service.tabular.options import ReadOptions
from service.threads import blocks, on_threads

# Up to here a request is answered on the event loop, where it takes less than a hop to a thread.
INLINE_BYTES = 16 * 1024
INLINE_SECONDS = 150e-6
# Past this, starting threads costs less than they save.
SPLIT_SECONDS = 0.5e-3
# Past this, a request is long enough to hold up the predictions behind it.
HEAVY_BYTES = 8 * MIB
HEAVY_SECONDS = 0.05
# Bounds the outputs in memory at a time, and how long one JSON call holds the interpreter's lock.
VALUES_PER_BATCH = 4_000_000
VALUES_PER_DUMP = 50_000
# Rows enough for the cost of starting on them not to count.
LONG_FILE = 10_000


Shape = TypeVar("Shape", bound=RowsRequest)


class Asked(Protocol):
    """What a request may ask for beside the predictions."""

    @property
    def interval(self) -> float | None: ...

    @property
    def threshold(self) -> float | None: ...

    @property
    def reasons(self) -> int | None: ...


class Scored(NamedTuple):
    """A request's rows, and the model's outputs for them."""

    encoded: Encoded
    outputs: np.ndarray


def extras(
    model: Model, matrix: np.ndarray, outputs: np.ndarray, asked: Asked, threads: int
) -> tuple[np.ndarray | None, Reasons | None]:
    """The intervals and the reasons, if they are asked for."""
    model.check_threshold(asked.threshold)
    intervals = reasons = None
    if asked.interval is not None:
        intervals = model.intervals(matrix, outputs, asked.interval, threads)
    if asked.reasons:
        reasons = reasons_for(model, matrix, outputs, asked.reasons, threads)
    return intervals, reasons


def count_served(traffic: Traffic, name: str, served: Served, scored: Scored) -> list[Notice]:
    """Returns all warnings about the rows. `name` is the alias or id that was called."""
    encoded, outputs = scored
    return encoded.warnings + traffic.count(name, served, encoded.matrix, outputs, encoded.unseen)


async def answer_json(
    backend: Backend,
    served: Served,
    body: Body,
    shape: type[Shape],
    answer: Callable[[Served, Shape, Scored, int], dict[str, Any]],
) -> bytes:
    """Parses the body, predicts its rows, and calls `answer(served, request, scored, threads)`.

    The body's size and then its rows decide where: on the event loop, in the prediction pool, or
    with the analyses. Each place parses again, which costs far less than the work passed on.
    """
    settings, pools, model = backend.settings, backend.pools, served.model
    if len(body) <= INLINE_BYTES:
        request, seconds = _admitted(model, body, shape, settings)
        if seconds <= INLINE_SECONDS:
            encoded = request.encode(model.encoder)
            scored = Scored(encoded, await backend.batcher.predict(model, encoded.matrix))
            return dump_json(answer(served, request, scored, 1))

    def answer_within(most_seconds: float, may_split: bool) -> bytes:
        """Nothing if it is too much work."""
        request, seconds = _admitted(model, body, shape, settings)
        if seconds > most_seconds:
            return b""
        threads = settings.threads if may_split and seconds > SPLIT_SECONDS else 1
        encoded = request.encode(model.encoder)
        scored = Scored(encoded, model.predict(encoded.matrix, threads))
        return dump_json(answer(served, request, scored, threads))

    done = b""
    if len(body) <= HEAVY_BYTES:
        # Under load the requests themselves keep the cores busy.
        done = await pools.prediction.run(answer_within, HEAVY_SECONDS, pools.prediction.is_idle)
    return done or await pools.analysis.run(answer_within, math.inf, True)


def _admitted(
    model: Model, body: Body, shape: type[Shape], settings: Settings
) -> tuple[Shape, float]:
    """The request if it is within the limits, and the CPU time that it should take."""
    request = parse_json(body, shape, settings)
    request.check_limits(model, settings)
    return request, check_json_rows(model, request.n_rows, request.row_cost(model), settings)


def dump_json(value: Any) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)


def json_list(rows: np.ndarray | list[Any], values_per_row: int = 1) -> Any:
    """`rows` for `dump_json`. Long ones are written in slices, to let other threads run between."""
    if isinstance(rows, np.ndarray):
        rows = np.ascontiguousarray(rows)
    if len(rows) * values_per_row <= VALUES_PER_DUMP:
        return rows
    return json_slices(rows.__getitem__, len(rows), values_per_row)


def json_slices(rows_in: Callable[[slice], Any], n_rows: int, values_per_row: int) -> Any:
    """A list for `dump_json`, of which only one slice at a time is held as Python objects."""
    parts = blocks(n_rows, VALUES_PER_DUMP // values_per_row)
    slices = on_threads(lambda part: dump_json(rows_in(part))[1:-1], parts, 1)
    return orjson.Fragment(b"".join((b"[", b",".join(slices), b"]")))


def predict_table(
    traffic: Traffic,
    name: str,
    served: Served,
    upload: Upload,
    options: ReadOptions,
    settings: Settings,
    *,
    output: TableFormat,
    keep: Sequence[str],
    keep_if_present: Sequence[str],
    asked: Asked,
) -> Download:
    """Blocks. One row out for each row in, a batch at a time."""
    model = served.model
    # A dictionary as an ordered set.
    warnings: dict[Notice, None] = {}
    cost = with_reasons(prediction_cost(model), model, asked.reasons, LONG_FILE).plus(
        values=len(keep) + len(keep_if_present)
    )
    step = VALUES_PER_BATCH // cost.values
    counts = np.zeros(model.reference.shape)

    def pieces() -> Iterator[tuple[np.ndarray, pl.DataFrame]]:
        batches = encode_file(
            model.encoder,
            upload.file,
            options,
            settings,
            content_type=upload.content_type,
            filename=upload.filename,
            keep=keep,
            keep_if_present=keep_if_present,
            expect_rows=lambda n_rows: check_file_rows(n_rows, cost, settings),
        )
        for encoded, kept in batches:
            warnings.update(dict.fromkeys(encoded.warnings))
            model.reference.mark_unseen(counts, encoded.unseen)
            for rows in blocks(len(encoded.matrix), step):
                yield encoded.matrix[rows], kept[rows]

    def score(piece: tuple[np.ndarray, pl.DataFrame]) -> tuple[pl.DataFrame, np.ndarray]:
        matrix, kept = piece
        outputs = model.predict(matrix, settings.threads)
        intervals, reasons = extras(model, matrix, outputs, asked, settings.threads)
        table = model.table(outputs, intervals, asked.threshold)
        if reasons is not None:
            table = table.hstack(
                reasons.table(model.summary.features, model.features.n_of_text > 0)
            )
        table = _beside(kept, table, warnings) if kept.width else table
        return table, model.reference.counted(matrix, outputs, {})

    def tables() -> Iterator[pl.DataFrame]:
        # One piece is scored while the next is read and the last is written.
        for table, found in on_threads(score, pieces(), settings.threads, ahead=1):
            np.add(counts, found, out=counts)
            yield table

    file = spool_table(tables(), output)
    return Download(file, f"predictions.{output}", [*warnings, *traffic.add(name, served, counts)])


def _beside(kept: pl.DataFrame, table: pl.DataFrame, warnings: dict[Notice, None]) -> pl.DataFrame:
    taken = {*kept.columns, *table.columns}
    for name in [name for name in table.columns if name in kept.columns]:
        new_name = f"{name}_input"
        while new_name in taken:
            new_name += "_"
        kept = kept.rename({name: new_name})
        message = f"The kept column {name!r} is named {new_name!r}, as the output has its own."
        warnings[Notice("renamed_column", message)] = None
    return kept.hstack(table)
