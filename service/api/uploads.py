"""A file in a request, raw or multipart, spooled to a temporary file as it arrives."""

import hashlib
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from typing import IO, Any

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.requests import Request

from service.api.bodies import allow_body, body_pieces
from service.api.spooling import clear_disk_errors, discard, temporary_file
from service.api.thread_pools import ThreadPool
from service.errors import InvalidInput, TooLarge

LARGEST_FIELD = 64 * 1024
MOST_PARTS = 1_000


@dataclass
class Upload:
    file: IO[bytes]
    filename: str | None = None
    content_type: str | None = None
    fields: list[tuple[str, str]] = field(default_factory=list)
    # The SHA-256 of what has come, if it was asked for.
    digest: Any = None

    def write(self, data: bytes | memoryview) -> None:
        """Blocks. Hashing here overlaps with the client's sending."""
        self.file.write(data)
        if self.digest:
            self.digest.update(data)

    def read(self) -> bytes:
        """Blocks; an upload takes no memory until its turn comes."""
        self.file.seek(0)
        return self.file.read()


@asynccontextmanager
async def receive_upload(
    request: Request, pool: ThreadPool, fields: Collection[str] = (), *, hashed: bool = False
) -> AsyncIterator[Upload]:
    """The whole file, or an error. `fields` names the form fields that may come with it."""
    allow_body(request.scope, "max_upload_bytes")
    content_type = request.headers.get("content-type")
    media_type, options = parse_options_header(content_type)
    upload = Upload(temporary_file(), content_type=content_type)
    upload.digest = hashlib.sha256() if hashed else None
    is_form = media_type.lower() == b"multipart/form-data"
    try:
        with _clear_form_errors(), clear_disk_errors():
            form = _Form(options.get(b"boundary", b""), upload, fields) if is_form else None
            write = form.parser.write if form else upload.write
            async for piece in body_pieces(request):
                await pool.run(write, piece)
            if form:
                form.check_whole()
            await pool.run(upload.file.flush)
        yield upload
    finally:
        await pool.run(discard, upload.file)


def _invalid_form(cause: str) -> InvalidInput:
    return InvalidInput(
        "invalid_multipart", f"{cause} Send one part named 'file', or the file as the raw body."
    )


@contextmanager
def _clear_form_errors() -> Iterator[None]:
    try:
        yield
    except FormParserError as error:
        raise _invalid_form("The multipart body is malformed.") from error


class _Form:
    """Sorts the parts of a multipart body.

    Starlette's form parser takes a body that ends early for a whole one, and reads a part
    without a file name as text.
    """

    def __init__(self, boundary: bytes, upload: Upload, fields: Collection[str]) -> None:
        if not boundary:
            raise _invalid_form("The Content-Type header names no multipart boundary.")
        self._upload = upload
        self._fields = fields
        self._has_file = self._has_ended = False
        self._headers: dict[bytes, bytes] = {}
        self._header_name, self._header_value = bytearray(), bytearray()
        self._name, self._value = "", bytearray()
        self.parser = MultipartParser(
            boundary,
            {
                "on_header_field": lambda data, a, b: self._header_name.extend(data[a:b]),
                "on_header_value": lambda data, a, b: self._header_value.extend(data[a:b]),
                "on_header_end": self._end_header,
                "on_headers_finished": self._begin_part,
                "on_part_data": self._add_data,
                "on_part_end": self._end_part,
                "on_end": self._end,
            },
        )

    def check_whole(self) -> None:
        if not self._has_ended:
            raise _invalid_form("The multipart body ends before its closing boundary.")
        if not self._has_file:
            raise _invalid_form("The form has no file.")

    def _end_header(self) -> None:
        self._headers[bytes(self._header_name).lower()] = bytes(self._header_value)
        self._header_name.clear()
        self._header_value.clear()

    def _begin_part(self) -> None:
        headers, self._headers = self._headers, {}
        _, disposition = parse_options_header(headers.get(b"content-disposition"))
        self._name = disposition.get(b"name", b"").decode(errors="replace")
        if self._name == "file":
            if self._has_file:
                raise _invalid_form("The form has more than one file.")
            self._has_file = True
            self._upload.filename = disposition.get(b"filename", b"").decode(errors="replace")
            self._upload.content_type = headers.get(b"content-type", b"").decode("latin-1")
        elif self._name not in self._fields:
            raise _invalid_form(
                f"The form has a part named {self._name[:100]!r}; options go in the query string."
            )
        elif len(self._upload.fields) >= MOST_PARTS:
            raise TooLarge("form_too_large", f"A form may have {MOST_PARTS} fields at most.")

    def _add_data(self, data: bytes, start: int, end: int) -> None:
        if self._name == "file":
            self._upload.write(memoryview(data)[start:end])
            return
        self._value += data[start:end]
        if len(self._value) > LARGEST_FIELD:
            raise TooLarge(
                "form_too_large", f"Field {self._name!r} may hold {LARGEST_FIELD} bytes at most."
            )

    def _end_part(self) -> None:
        if self._name != "file":
            self._upload.fields.append((self._name, self._value.decode(errors="replace")))
            self._value.clear()

    def _end(self) -> None:
        self._has_ended = True
