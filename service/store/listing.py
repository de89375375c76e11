"""Lists: finding rows by words and tags, and handing them out in pages of bounded size."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, and_, delete, func, insert, or_, select

from service.errors import InvalidInput
from service.store.records import Json, Page, Record, to_record
from service.store.tables import Listed, Searchable, TagRow

# A page ends early rather than hold more than this, but always has one item.
PAGE_BYTES = 4 << 20
SEARCHED_FIELDS = ("name", "target", "alias", "dataset_name")
# A shorter word would be found in ids by chance.
SHORTEST_ID_PART = 6
HEX_AS_CONTROLS = str.maketrans("0123456789abcdef", "".join(map(chr, range(16, 32))))


class Search(NamedTuple):
    """A row must have all the words and tags. A tag is `key`, `key:value` or `key=value`."""

    words: str | None = None
    tags: Sequence[str] | None = None

    def conditions(self, table: type[Searchable]) -> list[ColumnElement[bool]]:
        found = [has_word(table, folded(word)) for word in (self.words or "").split()]
        return found + [has_tag(table, tag) for tag in self.tags or ()]


EVERYTHING = Search()


def has_word(table: type[Searchable], word: str) -> ColumnElement[bool]:
    text = table.search_text
    if len(word) >= SHORTEST_ID_PART:
        return (text + " " + table.id).contains(word, autoescape=True)
    return text.contains(word, autoescape=True)


def has_tag(table: type[Searchable], tag: str) -> ColumnElement[bool]:
    pairs = [
        and_(TagRow.key == tag[: mark.start()], TagRow.value == tag[mark.end() :])
        for mark in re.finditer("[:=]", tag[:101])
    ]
    return table.id.in_(select(TagRow.owner_id).where(or_(TagRow.key == tag, *pairs)))


def folded(text: str) -> str:
    """Without case, and in ASCII, which a database of any encoding holds and compares alike.

    Other characters are spelled in control codes, so that no typed word matches a part of one.
    """
    return re.sub(
        "[^ -~]",
        lambda found: f"\1{ord(found[0]):06x}".translate(HEX_AS_CONTROLS),
        unicodedata.normalize("NFKC", text).casefold(),
    )


def search_text(document: Json) -> str:
    """What words are looked for in, given a dataset's description, a request or a summary."""
    texts = [document.get(field) or "" for field in SEARCHED_FIELDS]
    texts += [f"{key} {value}" for key, value in (document.get("tags") or {}).items()]
    return folded(" ".join(text[:1000] for text in texts))


def index_tags(connection: Connection, owner_id: str, tags: Mapping[str, str] | None) -> None:
    if tags:
        rows = [{"owner_id": owner_id, "key": key, "value": value} for key, value in tags.items()]
        connection.execute(insert(TagRow), rows)


def forget_tags(connection: Connection, owner_id: str) -> None:
    connection.execute(delete(TagRow).where(TagRow.owner_id == owner_id))


def read_page(
    connection: Connection,
    kind: type[Record],
    table: type[Listed],
    columns: Sequence[Any],
    limit: int,
    cursor: str | None,
    conditions: Sequence[ColumnElement[bool]] = (),
) -> Page[Record]:
    """Newest first. The cursor is a position, so rows that come and go move no other row.

    The last of the `columns` is the one that may be large.
    """
    if cursor:
        if not re.fullmatch(r"[0-9]{1,18}", cursor):
            raise InvalidInput(
                "invalid_cursor", "The cursor is not one that a list returned as `next_cursor`."
            )
        conditions = [*conditions, table.sequence < int(cursor)]
    # Postgres knows the bytes without reading them; SQLite reads only the rows that are fetched.
    length = func.length if connection.dialect.name == "sqlite" else func.octet_length
    newest_first = table.sequence.desc()
    sizes = select(table.sequence, length(columns[-1])).where(*conditions).order_by(newest_first)
    chosen: list[int] = []
    total, next_cursor = 0, None
    with closing(connection.execute(sizes.limit(limit + 1))) as candidates:
        for sequence, size in candidates:
            total += size
            if len(chosen) == limit or (chosen and total > PAGE_BYTES):
                next_cursor = str(chosen[-1])
                break
            chosen.append(sequence)
    query = select(*columns).where(table.sequence.in_(chosen)).order_by(newest_first)
    return Page([to_record(kind, row) for row in connection.execute(query).all()], next_cursor)
