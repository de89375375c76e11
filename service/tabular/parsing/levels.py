"""When two spellings are one level: within a file, and between a request and a model."""

import re
from collections.abc import Hashable, Iterable, Sequence
from decimal import Decimal
from functools import cached_property

from service.tabular.names import tidy

_WHOLE = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.0+)?")
# No leading zeros: `007` is a code, and not the number 7.
_NUMBER = re.compile(r"[+-]?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]{1,3})?")
_BOOLEAN_SPELLINGS = {"false": False, "true": True}


def case_variants(text: str) -> set[str]:
    """`text` in lower, upper and title case. A short code has no variants: its case may matter."""
    lower = text.lower()
    if sum(map(str.isalpha, text)) < 3 and lower != "no":
        return {text}
    words = " ".join(word.capitalize() for word in lower.split(" "))
    variants = {lower, text.upper(), lower.title(), lower.capitalize(), words}
    return variants if text in variants else {text}


def merge_key(text: str, case_sensitive: bool) -> str:
    """Equal for the texts of one column that are one level."""
    if _WHOLE.fullmatch(text):
        return text.partition(".")[0]
    return text.lower() if not case_sensitive and len(case_variants(text)) > 1 else text


def number_key(text: str) -> Decimal | None:
    return Decimal(text) if _NUMBER.fullmatch(text) else None


def spelled(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


class LevelIndex:
    """Finds a model's code for a value."""

    def __init__(self, levels: Sequence[str | bool], case_sensitive: bool) -> None:
        self.boolean = bool(levels) and isinstance(levels[0], bool)
        self.exact: dict[object, float] = {level: float(i) for i, level in enumerate(levels)}
        self._levels = levels
        self._case_sensitive = case_sensitive

    @cached_property
    def _folded(self) -> dict[Hashable, float | None]:
        return _unambiguous(spelled(level).casefold() for level in self._levels)

    @cached_property
    def _numbers(self) -> dict[Hashable, float | None]:
        return _unambiguous(number_key(spelled(level)) for level in self._levels)

    def find(self, value: object) -> float | None:
        if type(value) is str and value in self.exact:
            return self.exact[value]
        text = tidy(spelled(value))
        number = number_key(text)
        if self.boolean:
            # Decimal 0 and 1 hash as False and True.
            return self.exact.get(_BOOLEAN_SPELLINGS.get(text.lower(), number))
        code = self.exact.get(text)
        if code is None and number is not None:
            code = self._numbers.get(number)
        if code is None and (not self._case_sensitive or isinstance(value, bool)):
            code = self._folded.get(text.casefold())
        return code


def _unambiguous(keys: Iterable[Hashable]) -> dict[Hashable, float | None]:
    codes: dict[Hashable, float | None] = {}
    for code, key in enumerate(keys):
        codes[key] = None if key in codes else float(code)
    return codes
