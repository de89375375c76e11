"""Files as answers."""

import io
import json
from collections.abc import AsyncIterator, Iterable
from dataclasses import asdict, dataclass, field
from typing import IO, Literal

import polars as pl
from starlette.requests import Request
from starlette.responses import StreamingResponse

from service.api.uploads import SPOOL_BYTES, clear_disk_errors, discard, temporary_file
from service.errors import Notice
from service.tabular.formats.writing import write_table

TableFormat = Literal["csv", "parquet"]

BYTES_TYPE = "application/octet-stream"
TYPE_BY_EXTENSION = {"csv": "text/csv; charset=utf-8", "parquet": "application/vnd.apache.parquet"}
# nginx by default refuses an answer whose headers exceed 4 kB in all.
WARNINGS_HEADER_BYTES = 3_000
LONGEST_HEADER_MESSAGE = 300


@dataclass(frozen=True)
class Download:
    """A finished file. Its name is made by the service, never by a user."""

    file: IO[bytes]
    name: str
    warnings: list[Notice] = field(default_factory=list)


def spool_table(frames: Iterable[pl.DataFrame], format: TableFormat) -> IO[bytes]:
    """Blocks. The whole table is written before the answer starts, so a late error is still one."""
    file = temporary_file()
    try:
        with clear_disk_errors():
            write_table(frames, file, format)
            file.flush()
    except BaseException:
        discard(file)
        raise
    return file


def download_response(request: Request, download: Download) -> StreamingResponse:
    file, pool = download.file, request.scope["backend"].pools.spool
    headers = {
        "content-length": str(file.seek(0, io.SEEK_END)),
        "content-disposition": f'attachment; filename="{download.name}"',
        "x-warnings": warnings_header(download.warnings),
    }
    media_type = TYPE_BY_EXTENSION.get(download.name.rpartition(".")[2], BYTES_TYPE)

    async def pieces() -> AsyncIterator[bytes]:
        with file:
            file.seek(0)
            while piece := await pool.run(file.read, SPOOL_BYTES):
                yield piece

    return StreamingResponse(
        pieces(), headers=headers, media_type=accepted_type(request, media_type)
    )


def accepted_type(request: Request, media_type: str) -> str:
    """A file's own type, unless the client asks for the one that the OpenAPI document declares."""
    return BYTES_TYPE if request.headers.get("accept") == BYTES_TYPE else media_type


def warnings_header(warnings: list[Notice]) -> str:
    """JSON in printable ASCII, of bounded size."""
    shown: list[dict[str, str]] = []
    for warning in warnings:
        entry = asdict(warning)
        if len(warning.message) > LONGEST_HEADER_MESSAGE:
            entry["message"] = warning.message[:LONGEST_HEADER_MESSAGE] + "..."
        if len(json.dumps([*shown, entry])) > WARNINGS_HEADER_BYTES - 100:
            rest = f"{len(warnings) - len(shown)} more warnings did not fit in this header."
            shown.append({"code": "more_warnings", "message": rest})
            break
        shown.append(entry)
    return json.dumps(shown)
