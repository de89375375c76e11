"""What a sheet's XML says of its cells, and the decoder does not pass on.

Cells that the decoder would misread are rewritten as text that starts with a marker, and it is
given a copy of the workbook with that sheet.
"""

import io
import re
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field
from xml.etree import ElementTree

# Characters for private use. The first two are followed by the cell's number.
AS_PERCENT, AS_DURATION, NOT_COMPUTED = "\uf8f0", "\uf8f1", "\uf8f2"

_BUILT_IN_FORMATS = {"9": "0%", "10": "0.00%", "46": "[h]:mm:ss"}
_LITERAL = re.compile(r'"[^"]*"|[\\_*].')
_ELAPSED = re.compile(r"\[(?:h+|m+|s+)\]", re.IGNORECASE)
_TYPE = re.compile(rb"""\st=["'](\w+)["']""")
_STYLE = re.compile(rb"""\ss=["']([0-9]+)""")
# A cell up to its closing tag: its namespace prefix, attributes, formula and value.
_CELL = re.compile(
    rb"<((?:\w{1,20}:)?)c((?:\s[^<>/]*+)?)>\s*+"
    rb"((?:<\1f\b[^<>/]*+(?:/>|>[^<]*+</\1f>))?)\s*+"
    rb"(?:<\1v\s*+/?>([^<]*+)(?:</\1v>)?)?(?=\s*+</\1c>)"
)
_FORMULA_WITHOUT_VALUE = re.compile(rb"f>\s*+<(?:/(?:\w+:)?c>|(?:\w+:)?v\s*+(?:/>|></))")
# The decoder fails on errors that are newer than it is, such as `#SPILL!`.
_NEW_ERROR = re.compile(rb"v>#(?!N/A<|DIV/0!|NAME\?|NULL!|NUM!|REF!|VALUE!)")
# Shared text that may read as `1.234`, in one piece or several, or by way of escapes.
_LIKE_GROUPED = re.compile(rb"[0-9>]\.(?:[0-9]{3}|[0-9]{0,2}<)|&#|_x00|<!")
_MERGED = re.compile(rb"""mergeCell\s+ref=["']([A-Z]{1,3})([0-9]{1,7}):([A-Z]{1,3})([0-9]{1,7})""")


@dataclass
class SheetNotes:
    workbook: bytes
    # False if it is certain that no cell holds text such as `1.234`.
    has_grouped_text: bool
    starts_in_1904: bool = False
    # Top row, left column, bottom row and right column, counted from 0.
    merged: list[tuple[int, int, int, int]] = field(default_factory=list)


def sheet_notes(data: bytes, position: int, errors_only: bool) -> SheetNotes:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = {name.lower().rpartition("/")[2]: name for name in archive.namelist()}

        def parsed(name: str) -> ElementTree.Element:
            return ElementTree.fromstring(archive.read(parts[name]) if name in parts else "<_/>")

        book = parsed("workbook.xml")
        attributes = book.findall("{*}sheets/{*}sheet")[position].attrib
        key = next(value for name, value in attributes.items() if name.endswith("}id"))
        target = next(r.attrib["Target"] for r in parsed("workbook.xml.rels") if r.get("Id") == key)
        part = parts[target.lower().rpartition("/")[2]]
        sheet = archive.read(part)
        marked = _without_new_errors(sheet)
        shared = (name for name in archive.namelist() if "sharedstrings" in name.lower())
        notes = SheetNotes(
            data,
            has_grouped_text=b"str" in sheet
            or b"inlineStr" in sheet
            or any(_LIKE_GROUPED.search(archive.read(name)) for name in shared),
        )
        if not errors_only:
            marked = _with_markers(marked, _style_markers(parsed("styles.xml")))
            settings = book.findall("{*}workbookPr")
            notes.starts_in_1904 = any(s.get("date1904") in ("1", "true") for s in settings)
            notes.merged = [
                (
                    int(top) - 1,
                    column_number(a.decode()) - 1,
                    int(end) - 1,
                    column_number(b.decode()) - 1,
                )
                for a, top, b, end in _MERGED.findall(sheet)
            ]
        if marked != sheet:
            copy = io.BytesIO()
            with zipfile.ZipFile(copy, "w") as rewritten:
                for name in dict.fromkeys(archive.namelist()):
                    rewritten.writestr(name, marked if name == part else archive.read(name))
            notes.workbook = copy.getvalue()
    return notes


def column_number(letters: str) -> int:
    """From 1. Only the last eight letters count."""
    return sum((ord(letter) - 64) * 26**i for i, letter in enumerate(letters[:-9:-1]))


def _style_markers(styles: ElementTree.Element) -> dict[bytes, str]:
    formats = _BUILT_IN_FORMATS | {
        entry.get("numFmtId", ""): entry.get("formatCode", "")
        for entry in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    markers = {}
    for key, code in formats.items():
        code = _LITERAL.sub("", code[:255])
        markers[key] = AS_PERCENT if "%" in code else AS_DURATION if _ELAPSED.search(code) else ""
    return {
        b"%d" % index: marker
        for index, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
        if (marker := markers.get(style.get("numFmtId", "")))
    }


def _rewritten(
    sheet: bytes, rewrite: Callable[[bytes, bytes, bytes | None], bytes | None]
) -> bytes:
    """`rewrite` takes a cell's attributes, formula and value, and may give a text in its place."""

    def cell(match: re.Match[bytes]) -> bytes:
        prefix, attributes, formula, value = match.groups()
        text = rewrite(attributes, formula, value)
        if text is None:
            return match[0]
        attributes = _TYPE.sub(b"", attributes)
        return b'<%bc%b t="str"><%bv>%b</%bv>' % (prefix, attributes, prefix, text, prefix)

    return _CELL.sub(cell, sheet)


def _without_new_errors(sheet: bytes) -> bytes:
    if not _NEW_ERROR.search(sheet):
        return sheet
    return _rewritten(sheet, lambda attributes, *_: b"" if _type(attributes) == b"e" else None)


def _with_markers(sheet: bytes, markers: dict[bytes, str]) -> bytes:
    if not markers and not _FORMULA_WITHOUT_VALUE.search(sheet):
        return sheet

    def marked(attributes: bytes, formula: bytes, value: bytes | None) -> bytes | None:
        if not value:
            # A formula that gives empty text has that as its stored value.
            computed = not formula or (value is not None and _type(attributes) == b"str")
            return None if computed else NOT_COMPUTED.encode()
        style = _STYLE.search(attributes)
        if style and style[1] in markers and _type(attributes) == b"n":
            return markers[style[1]].encode() + value
        return None

    return _rewritten(sheet, marked)


def _type(attributes: bytes) -> bytes:
    return found[1] if (found := _TYPE.search(attributes)) else b"n"
