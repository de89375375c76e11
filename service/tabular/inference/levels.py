"""Columns that stay text: booleans, levels and prose."""

from collections import defaultdict

import numpy as np
import polars as pl

from service.tabular.cells import at, dictionary_encoded, matches
from service.tabular.inference.kinds import Inference
from service.tabular.inference.profile import Typed, level_column
from service.tabular.inference.prose import as_text_column, is_prose, varies_like_prose
from service.tabular.inference.survey import TextColumn
from service.tabular.names import quoted
from service.tabular.parsing import vocabulary as trait
from service.tabular.parsing.levels import merge_key

_INITIALS = "^(?i:[yntf]|yes|no)$"
# Countries and regions, among which `NA` is Namibia or North America.
_PLACE_CODE = "^(?:[A-MP-Z][A-Z]|N[A-NP-Z]|APAC|EMEA|LATAM)$"


def drop_placeholders(inference: Inference, column: TextColumn, spellings: set[str]) -> None:
    """Makes these spellings, which are missing elsewhere in the file, missing in this column."""
    codes, counts = column.placeholders
    if not spellings or not len(codes):
        return
    texts, others = column.texts(codes), column.texts(column.used)
    if others.str.contains("^[A-Z]+$").all() and matches(others, _PLACE_CODE).any():
        spellings = spellings - {"NA"}
    dropped = texts.is_in(list(spellings)).to_numpy()
    column.placeholders = codes[~dropped], counts[~dropped]
    for text in texts.filter(dropped).unique():
        inference.remark(
            "read_as_missing",
            "Text that means no value in the file's other columns was read as missing: {}.",
            f"{quoted(text)} in column {quoted(column.name)}",
        )


def prose(inference: Inference, column: TextColumn) -> Typed | None:
    if not varies_like_prose(len(column.used), int(column.counts.sum())):
        return None
    if not is_prose(column.name, column.texts(column.used)):
        return None
    series, described = levels(inference, column, quietly=True)
    return Typed(series, as_text_column(described))


def levels(inference: Inference, column: TextColumn, quietly: bool = False) -> Typed:
    if len(column.used) and (column.traits & (trait.TRUE | trait.FALSE)).all():
        truth = (column.traits & trait.TRUE != 0).astype(np.uint32)
        counts = np.bincount(truth, column.counts, 2).astype(np.int64)
        codes = column.spread(column.used, truth, 2)
        return level_column(column.name, pl.Series([False, True]), counts, codes)
    used, counts = column.used, column.counts
    if len(column.placeholders[0]):
        used = np.concatenate([used, column.placeholders[0]])
        counts = np.concatenate([counts, column.placeholders[1]])
    names, level_of_text = column.texts(used), np.arange(len(used), dtype=np.uint32)
    if (leaders := _leaders(inference, column, used, counts, quietly)) is not None:
        is_leader = leaders == level_of_text
        names = names.filter(is_leader)
        level_of_text = (np.cumsum(is_leader, dtype=np.uint32) - 1).take(leaders)
        counts = np.bincount(level_of_text, counts).astype(np.int64)
    codes = column.spread(used, level_of_text, len(names))
    return level_column(column.name, names, counts, codes)


def _are_initials(texts: pl.Series) -> bool:
    """Case tells grades `A` and `a` apart, but not the answers `Y` and `y`, or `F` and `f`."""
    sexes = len(texts) <= 4 and set(texts.str.to_lowercase()) == {"f", "m"}
    return sexes or bool(texts.str.contains(_INITIALS).all())


def _leaders(
    inference: Inference, column: TextColumn, used: np.ndarray, counts: np.ndarray, quietly: bool
) -> np.ndarray | None:
    """For each text, the position of its level's commonest spelling. None if none are alike."""
    if column.vocabulary.lookalikes is None:
        return None
    likeness = column.vocabulary.lookalikes.take(used)
    positions = np.flatnonzero(likeness)
    if len(positions) < 2 or len(np.unique(likeness[positions])) == len(positions):
        return None
    # Equal texts first, which may be very many; then the few that differ in spelling.
    texts, spelling = dictionary_encoded(column.texts(used[positions]))
    totals = np.bincount(spelling, counts[positions])
    example = np.empty(len(texts), np.int32)
    example[spelling] = positions
    differing = np.flatnonzero(pl.Series(likeness[example]).is_duplicated().to_numpy())
    groups = defaultdict(list)
    case_sensitive = inference.options.case_sensitive
    fold = not case_sensitive and _are_initials(column.texts(column.used))
    for code, text in zip(differing.tolist(), texts[at(differing)], strict=True):
        key = text.lower() if fold else merge_key(text, case_sensitive)
        groups[key].append((-totals[code], text, code))
    for (_, best, leader), *others in map(sorted, groups.values()):
        for _, text, code in others:
            example[code] = example[leader]
            if quietly:
                continue
            inference.remark(
                "merged_levels",
                "Spellings of one level were merged: {}. "
                "Set `case_sensitive` if case tells levels apart.",
                f"{quoted(text)} into {quoted(best)} in column {quoted(column.name)}",
            )
    leaders = np.arange(len(used), dtype=np.uint32)
    leaders[positions] = example[spelling]
    return leaders
