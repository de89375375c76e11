"""Telling a row of totals from a row of data."""

import math

import numpy as np
import polars as pl

from service.tabular.cells import matches, tidied
from service.tabular.columns import Column
from service.tabular.options import DecimalMark
from service.tabular.parsing.numbers import read_numbers

_LABEL = r"^\W*(?i-u:(?:grand ?|sub-?)?totals?|sums?|summe|gesamt|totale|totaal|suma|somme|all)\b"


def is_labelled_total(cells: pl.Series) -> bool:
    return bool(matches(cells, _LABEL).any())


def holds_sums(
    cells: pl.Series, names: list[str], columns: list[Column], n_rows: int, mark: DecimalMark | None
) -> bool:
    """Whether a row has a column's sum, and a sum or a mean for at least half of its numbers."""
    texts = tidied(cells)
    values = read_numbers(texts, cells).preferring(mark)
    decimals = texts.str.extract(r"[.,]([0-9]+)[^0-9]*$").str.len_bytes().fill_null(0).to_numpy()
    by_name = {column.name: column for column in columns}
    verdicts = []
    for name, value, n_decimals in zip(names, values, decimals.tolist(), strict=False):
        column = by_name.get(name)
        if column is None or column.mean is None or np.isnan(value):
            continue
        count = n_rows - column.n_missing
        # A spreadsheet sums exact values, then shows each of them rounded.
        rounding = 0.5 * 10.0**-n_decimals
        slack = 0 if column.integral else rounding * (1 + math.sqrt(count))
        is_sum = math.isclose(value, column.mean * count, rel_tol=1e-9, abs_tol=slack)
        is_mean = math.isclose(value, column.mean, abs_tol=rounding)
        verdicts.append((is_sum and count > 1 and value != 0, is_sum or is_mean))
    return any(sums for sums, _ in verdicts) and 2 * sum(v for _, v in verdicts) >= len(verdicts)
