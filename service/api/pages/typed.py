"""The value that someone means by the text in a field.

Numbers are typed into text fields, because a browser's number field drops or misreads what it does
not expect. They are read as the cells of a file are.
"""

import math
import re
from typing import Any

import polars as pl

from service.api.pages.fields import Field
from service.errors import InvalidInput
from service.tabular.names import quoted
from service.tabular.options import DecimalMark
from service.tabular.parsing.numbers import EXACT_INTEGERS, read_numbers

WORDS = {"true": True, "false": False, "none": None}
BARE_NUMBER = re.compile(r"[-+\u2212]?[0-9.,'\u2019\s]+([eE][-+]?[0-9]+)?")
THOUSANDS = re.compile(r"(?<![0-9])[0-9]{1,3}[,\s][0-9]{3}(?![0-9])")


def value_of(field: Field, text: str) -> Any:
    """What cannot be read stays text, for the API's own check to refuse."""
    match field.reads:
        case "lines":
            return [line.strip() for line in text.splitlines() if line.strip()]
        case "value":
            return _value(field.name, text)
        case "values":
            return [_value(field.name, word) for word in _words(field.name, text)]
        case "percent":
            return _share(field.name, text)
    return text


def number_in(name: str, text: str, mark: DecimalMark | None = None) -> float | None:
    """None unless the text is a number with no unit. `mark` is the user's, if it is known."""
    if not BARE_NUMBER.fullmatch(text):
        return None
    numbers = read_numbers(pl.Series([text]))
    # The page writes a decimal point, so 1.500 is in doubt only for those who use a comma.
    if numbers.ambiguous()[0] and ("," in text or mark == ","):
        low, high = sorted((numbers.point[0], numbers.comma[0]), key=abs)
        raise InvalidInput(
            "ambiguous_decimal",
            f"{quoted(text)} could be over a thousand, or have three decimals. "
            f"Write {high:.0f} or {low:.4f}.",
            name,
        )
    number = float(numbers.preferring(".")[0])
    return number if math.isfinite(number) else None


def _value(name: str, text: str) -> Any:
    number = number_in(name, text)
    if number is None:
        return WORDS.get(text.lower(), text.lower())
    is_count = number.is_integer() and abs(number) <= EXACT_INTEGERS and "." not in text
    return int(number) if is_count else number


def _share(name: str, text: str) -> float:
    number = number_in(name, text.removesuffix("%").strip())
    if number is None or not 0 < number < 100:
        message = f"`{name}` must be a percentage above 0 and below 100, not {quoted(text)}."
        raise InvalidInput("invalid_request", message, name)
    return float(f"{number / 100:.12g}")


def _words(name: str, text: str) -> list[str]:
    words = re.findall(r"[^\s,;]+", text)
    if (grouped := THOUSANDS.search(text)) and not _is_even_list(text, words):
        raise InvalidInput(
            "ambiguous_list",
            f"In `{name}`, {quoted(grouped[0])} could be one number or two. Write numbers with no "
            "thousands separator, and put a comma and a space between them.",
            name,
        )
    return words


def _is_even_list(text: str, words: list[str]) -> bool:
    """Such as 50,100,200: three or more rising numbers, with one separator throughout."""
    numbers = [int(word) for word in words if re.fullmatch("[1-9][0-9]{0,9}", word)]
    return len(numbers) > 2 and text in (
        separator.join(map(str, sorted(numbers))) for separator in ", "
    )
