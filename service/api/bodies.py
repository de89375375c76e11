"""Request bodies: bounded while they arrive, and read as strict JSON."""

import codecs
import mmap
from collections.abc import AsyncIterator
from itertools import chain
from typing import Literal, TypeVar

import orjson
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect, Request
from starlette.types import Message, Receive, Scope

from service.api.problems import UnsupportedEncoding
from service.api.spooling import SPOOL_BYTES, clear_disk_errors, discard, temporary_file
from service.api.validation import invalid_body
from service.errors import InvalidInput, TooLarge
from service.settings import Settings
from service.tabular.limits import check_json_depth

Shape = TypeVar("Shape", bound=BaseModel)
BodyLimit = Literal["max_request_bytes", "max_prediction_bytes", "max_upload_bytes"]
# A large body is a mapped temporary file, which takes no memory until `bytes` is called on it.
Body = bytes | mmap.mmap

# Roughly the memory that parsed JSON takes for each of these marks: an object, a list, a member's
# place in its object, either end of a text, and any value.
PARSED_BYTES_BY_MARK = {b"{": 240, b"[": 120, b":": 16, b'"': 16, b",": 48}
MOST_PARSED_PER_BYTE = 1 + max(PARSED_BYTES_BY_MARK.values())
# Pydantic makes an error for each unknown field or wrong item, and rewording one is slow.
MOST_FIELDS, MOST_FAULTS = 100_000, 10_000


def allow_body(scope: Scope, limit: BodyLimit) -> None:
    """Names the setting that bounds this request's body, in place of `max_request_bytes`."""
    scope["body_limit"] = limit


def bounded(
    receive: Receive, scope: Scope, headers: dict[bytes, bytes], settings: Settings
) -> Receive:
    """Refuses a body by its declared length if it has one, else once too much has come."""
    declared = int(headers.get(b"content-length", 0))
    received = 0

    async def receive_within_limit() -> Message:
        nonlocal received
        setting = scope.get("body_limit", "max_request_bytes")
        limit = getattr(settings, setting)
        if headers.get(b"content-encoding", b"identity") != b"identity":
            raise UnsupportedEncoding(
                "unsupported_encoding", "Send the body as it is, without a Content-Encoding."
            )
        if declared <= limit:
            message = await receive()
            received += len(message.get("body", b""))
            if received <= limit:
                return message
        raise TooLarge(
            "body_too_large",
            f"The body is larger than {limit:,} bytes, the limit of this route "
            f"(FOREST_{setting.upper()}). Send less at a time, or raise the limit.",
        )

    return receive_within_limit


async def read_body(request: Request) -> bytes:
    """For a body within `max_request_bytes`."""
    return bytes(await receive_body(request))


async def receive_body(request: Request) -> Body:
    # Most bodies are one piece, and a generator is a twentieth of a one-row prediction.
    piece, has_more = await _next_piece(request)
    if not has_more:
        return piece
    file, pool = temporary_file(), request.scope["backend"].pools.spool
    try:
        with clear_disk_errors():
            await pool.run(file.write, piece)
            async for piece in body_pieces(request):
                await pool.run(file.write, piece)
            await pool.run(file.flush)
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    finally:
        await pool.run(discard, file)


async def body_pieces(request: Request) -> AsyncIterator[bytes]:
    has_more = True
    while has_more:
        piece, has_more = await _next_piece(request)
        yield piece


async def _next_piece(request: Request) -> tuple[bytes, bool]:
    """Enough of the body to be worth a hop to a thread, and whether more follows."""
    chunks, size = [], 0
    while True:
        message = await request.receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunks.append(chunk := message.get("body", b""))
        size += len(chunk)
        has_more = message.get("more_body", False)
        if not has_more or size > SPOOL_BYTES:
            return b"".join(chunks), has_more


def parse_json(received: Body, shape: type[Shape], settings: Settings) -> Shape:
    """Whatever the content type says: `curl -d` calls its JSON a form."""
    if len(received) * MOST_PARSED_PER_BYTE > settings.max_parsed_bytes:
        _check_parsed_size(received, settings)
    body = bytes(received)
    check_json_depth(body, settings)
    try:
        value = orjson.loads(body.removeprefix(codecs.BOM_UTF8))
    except orjson.JSONDecodeError as error:
        raise InvalidInput("invalid_json", _json_fault(body, error)) from None
    if len(body) > MOST_FIELDS and _most_fields(value) > MOST_FIELDS:
        raise InvalidInput("invalid_request", f"An object may have {MOST_FIELDS:,} fields at most.")
    try:
        return shape.model_validate(value)
    except ValidationError as error:
        if error.error_count() > MOST_FAULTS:
            detail = f"The body has {error.error_count():,} faults. /docs shows its fields."
            raise InvalidInput("invalid_request", detail) from None
        raise invalid_body(error, shape, value) from None


def _check_parsed_size(body: Body, settings: Settings) -> None:
    """Three bytes of JSON can become hundreds. Marks inside text count too, which errs on the safe
    side."""
    size = len(body)
    for start in range(0, len(body), SPOOL_BYTES):
        piece = body[start : start + SPOOL_BYTES]
        size += sum(piece.count(mark) * each for mark, each in PARSED_BYTES_BY_MARK.items())
        if size > settings.max_parsed_bytes:
            raise TooLarge(
                "body_too_large",
                f"Once parsed, this JSON would take more than {settings.max_parsed_bytes:,} bytes "
                "(FOREST_MAX_PARSED_BYTES). Send fewer rows at a time, or use /predict-file.",
            )


def _most_fields(body: object) -> int:
    """Of the body, and the objects in its lists."""
    if not isinstance(body, dict):
        return 0
    items = chain.from_iterable(value for value in body.values() if type(value) is list)
    return max(len(each) for each in chain([body], items) if type(each) is dict)


def _json_fault(body: bytes, error: orjson.JSONDecodeError) -> str:
    if not body.strip():
        return "The body is empty. Send a JSON object."
    remedy = "Send one JSON object, in UTF-8."
    if not body.removeprefix(codecs.BOM_UTF8).lstrip().startswith((b"{", b"[")):
        remedy += " A file goes to /v1/datasets, or to a model's /predict-file."
    if error.doc[error.pos :][:4].removeprefix("-")[:3].lower() in ("nan", "inf"):
        remedy = "JSON has no NaN or Infinity; send null for a missing value."
    return (
        f"The body is not JSON at line {error.lineno}, column {error.colno}: {error.msg}. {remedy}"
    )


async def read_json(request: Request, shape: type[Shape]) -> Shape:
    backend = request.scope["backend"]
    body = await receive_body(request)
    return await backend.pools.spool.run(parse_json, body, shape, backend.settings)
