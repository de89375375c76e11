"""Telling free text from levels, names and codes."""

import re

import polars as pl

from service.tabular.columns import Column
from service.tabular.inference.identifiers import words_of_name
from service.tabular.parsing.words import UNSPACED

SAMPLE_ROWS = 2_000
_SAMPLE_TEXTS, _SAMPLE_CHARACTERS = 200, 300
# Letters that stand alone, so that the parts of a code, a path or a URL do not count.
_WORD = re.compile(
    rf"[{UNSPACED}]|(?<!\S)[\"'(]?([^\W\d_])[^\s\d_/@=.\-{UNSPACED}]*+(?=\W*(?:\s|$))"
)
# Mean words in a cell. Names and addresses are short and capitalised.
_WORDS_IN_ANY_CASE, _WORDS_IN_LOWER_CASE = 8, 3


def varies_like_prose(n_distinct: int, n_present: int) -> bool:
    """A survey's few answers are levels, however long they are."""
    return n_distinct >= max(20, min(n_present / 5, 200))


def is_prose(name: str, texts: pl.Series) -> bool:
    sample = texts.gather_every(len(texts) // _SAMPLE_TEXTS + 1).str.head(_SAMPLE_CHARACTERS)
    if not sample.str.contains(f"[ {UNSPACED}]").any():
        return False
    initials = _WORD.findall("\n".join(sample))
    if len(initials) >= _WORDS_IN_ANY_CASE * len(sample):
        return True
    return (
        len(initials) >= _WORDS_IN_LOWER_CASE * len(sample)
        and 2 * sum(map(str.islower, initials)) > len(initials)
        and "name" not in words_of_name(name)
    )


def as_text_column(column: Column) -> Column:
    return column.model_copy(update={"kind": "text", "identifier": False})
