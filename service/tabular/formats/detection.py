"""Telling a file's format, and what to say when it holds no usable table."""

import re

from service.errors import InvalidInput, Notice
from service.tabular.formats.source import Source
from service.tabular.names import listed, quoted
from service.tabular.options import Format, ReadOptions

_SIGNATURES: dict[bytes, Format] = {b"PAR1\x15": "parquet", b"PK\x03\x04": "xlsx"}
_UNSUPPORTED = {
    rb"\xd0\xcf\x11\xe0": "an old .xls workbook, or one with a password",
    rb"\x1f\x8b": "compressed with gzip",
    rb"\x28\xb5\x2f\xfd": "compressed with zstd",
    rb"%PDF-": "a PDF",
    rb"ARROW1\0": "an Arrow file",
    rb"(?i)(?:\xef\xbb\xbf)?(?:\s|%[^\r\n]*+)*+@relation\s": "in Weka's ARFF format",
    rb"(?i)(?:\xef\xbb\xbf)?\s*+<(?:\?xml|!doctype|html|table)[\s>]": "HTML or XML",
}
# An ARFF file may open with pages of comments.
_HEAD_BYTES = 1 << 16
_JSON_START = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"')


def find_format(
    source: Source, options: ReadOptions, content_type: str | None, filename: str | None
) -> Format:
    head = source.read(0, _HEAD_BYTES)
    if not head:
        raise InvalidInput("empty_file", "The file is empty. Send a header and at least one row.")
    if options.format:
        return options.format
    for signature, format in _SIGNATURES.items():
        if head.startswith(signature):
            return format
    # A text file may start with a column called PAR1, but holds no NUL.
    if head.startswith(b"PAR1") and (source.read(source.size - 4) == b"PAR1" or b"\0" in head):
        return "parquet"
    for signature, description in _UNSUPPORTED.items():
        if re.match(signature, head):
            raise InvalidInput(
                "unsupported_format",
                f"The file is {description}. Send CSV, TSV, xlsx, Parquet, JSON or JSON Lines.",
            )
    media_type = (content_type or "").partition(";")[0].strip().lower()
    if (
        media_type.endswith(("json", "jsonl", "jsonlines", "json-lines"))
        or (filename or "").lower().endswith((".json", ".jsonl", ".ndjson"))
        or _JSON_START.match(head)
    ):
        return "json"
    return "csv"


def nested_columns(names: list[str]) -> list[Notice]:
    message = (
        "Columns of lists, objects or bytes cannot be features, and were left out: "
        f"{listed(map(quoted, names))}. Flatten them to use them."
    )
    return [Notice("unsupported_columns", message)] if names else []


def no_rows() -> InvalidInput:
    return InvalidInput("no_rows", "The file has no rows of data. Send at least one.")
