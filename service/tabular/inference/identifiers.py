"""Columns that name their row. In a file sorted by label they give a perfect, false score."""

import re

from service.tabular.columns import Column

# What pandas, readr and Spark call an index that had no name, once it is saved again.
_INDEX_NAME = re.compile(r"Unnamed: [0-9]+(\.[0-9]+)?|__index_level_[0-9]+__|\.\.\.1|_c0")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|#")
_ID_WORDS = {"id", "uid", "uuid", "guid", "pk", "idx", "key", "rowid", "rownames", "rownum", "#"}
# These also begin or end the names of quantities: `num_rooms`, `price_index`, `page_number`.
_COUNTER_WORDS = {"no", "nr", "num", "number", "code", "identifier", "serial", "ref"}
_WHOLE_NAMES = {"index", "row", "record", "obs", "instant", "sno", "level0"}
# A name in one case has no word breaks. `customerid` and `ordernum` are ids unless they are words
# themselves, as `aluminum` is. Too many words end in `no`, so that depends on what it counts.
_RUN_TOGETHER = re.compile(
    "[a-z]*(id|num|number)|(account|acct|case|client|cust|customer|emp|employee|id|invoice|item"
    "|loan|member|order|part|patient|phone|policy|record|ref|row|seq|serial|student|ticket)no"
)
_ORDINARY_WORDS = re.compile(
    ".*(aid|acid|valid|liquid|fluid|solid|lipid|rapid|grid|brid|oid|bid|mid|covid|rigid)"
    "|arid|kid|lid|orchid|skid|squid|vivid|(.*per)?annum|.*wavenumber"
    "|.*(alumi|duode|jeju|lantha|molybde|plati)num|laudanum|magnum|plenum|sphagnum|sternum"
)
# In fewer rows than this, any column may be distinct by chance.
_ENOUGH_ROWS = 20
_NEARLY_ALL = 0.95


def is_identifier(column: Column, n_rows: int, unnamed_first: bool, named_index: bool) -> bool:
    if not (column.kind == "categorical" or column.integral) or column.n_distinct < 2:
        return False
    present = n_rows - column.n_missing
    distinct = column.n_distinct >= _NEARLY_ALL * present and 2 * present >= n_rows
    if unnamed_first or _INDEX_NAME.fullmatch(column.name):
        # Joined frames repeat their index, which still follows the file's order.
        return distinct or (column.integral and column.n_distinct >= _ENOUGH_ROWS)
    if not distinct:
        return False
    is_text = column.kind == "categorical" and present >= _ENOUGH_ROWS
    return is_text or named_index or _named_like_id(column.name)


def words_of_name(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def _named_like_id(name: str) -> bool:
    words = words_of_name(name)
    if not words:
        return False
    joined = re.sub(r"[^a-z0-9]", "", name.lower())
    return (
        words[0] == "id"
        or words[-1] in _ID_WORDS | _COUNTER_WORDS
        or joined in _WHOLE_NAMES
        or bool(_RUN_TOGETHER.fullmatch(joined) and not _ORDINARY_WORDS.fullmatch(words[-1]))
    )
