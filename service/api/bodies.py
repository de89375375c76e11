"""Request bodies: bounded while they arrive, and read as strict JSON."""

import codecs
from typing import Literal, TypeVar

import orjson
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect, Request
from starlette.types import Message, Receive, Scope

from service.api.problems import UnsupportedEncoding
from service.api.validation import invalid_body
from service.errors import InvalidInput, TooLarge
from service.settings import Settings
from service.tabular.limits import check_json_depth

Shape = TypeVar("Shape", bound=BaseModel)
BodyLimit = Literal["max_request_bytes", "max_prediction_bytes", "max_upload_bytes"]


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
    """`Request.body` without its generator, which is a twentieth of a one-row prediction."""
    chunks = []
    while True:
        message = await request.receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunks.append(message.get("body", b""))
        if not message.get("more_body"):
            return b"".join(chunks)


def parse_json(body: bytes, shape: type[Shape], settings: Settings) -> Shape:
    """Whatever the content type says: `curl -d` calls its JSON a form."""
    check_json_depth(body, settings)
    try:
        value = orjson.loads(body.removeprefix(codecs.BOM_UTF8))
    except orjson.JSONDecodeError as error:
        raise InvalidInput("invalid_json", _json_fault(body, error)) from None
    try:
        return shape.model_validate(value)
    except ValidationError as error:
        raise invalid_body(error, shape, value) from None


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
    body = await read_body(request)
    return await backend.pools.spool.run(parse_json, body, shape, backend.settings)
