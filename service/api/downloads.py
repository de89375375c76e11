"""Files as answers."""

import io
import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import IO, Literal

import polars as pl
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from service.api.spooling import file_pieces, filling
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
    with filling() as file:
        write_table(frames, file, format)
    return file


def download_response(request: Request, download: Download) -> Response:
    file, pool = download.file, request.scope["backend"].pools.spool
    headers = {
        "content-disposition": f'attachment; filename="{download.name}"',
        "x-warnings": warnings_header(download.warnings),
    }
    own_type = TYPE_BY_EXTENSION.get(download.name.rpartition(".")[2], BYTES_TYPE)
    media_type = accepted_type(request, own_type)
    if isinstance(file, io.BytesIO):
        # The gateway moves it to disk if it is large.
        return Response(file.getvalue(), headers=headers, media_type=media_type)
    headers["content-length"] = str(file.seek(0, io.SEEK_END))
    return StreamingResponse(file_pieces(file, pool), headers=headers, media_type=media_type)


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
