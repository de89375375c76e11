"""Column names: tidying them, and finding the one that a user means."""

import difflib
import unicodedata
from collections.abc import Iterable
from functools import cached_property

from service.errors import InvalidInput

# What is trimmed: white space, and the invisible marks that come along with pasted text.
BLANKS = (
    " \t\n\r\x0b\x0c\x1a\x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009"
    "\u200a\u200b\u200e\u200f\u2028\u2029\u202f\u205f\u2060\u3000\ufeff"
)


def tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip(BLANKS))


def quoted(value: object) -> str:
    """A user's value as a message shows it: cut short, with control characters escaped."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(items: Iterable[object], most: int = 5) -> str:
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


class Names:
    """Finds a name as it is spelled, else tidied, else in any case if only one fits."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = list(names)
        self._exact = {name: position for position, name in enumerate(self.names)}

    @cached_property
    def _folded(self) -> dict[str, int | None]:
        folded: dict[str, int | None] = {}
        for position, name in enumerate(self.names):
            key = tidy(name).casefold()
            folded[key] = None if key in folded else position
        return folded

    def find(self, name: str) -> int | None:
        position = self._exact.get(name)
        if position is None:
            name = tidy(name)
            position = self._exact.get(name, self._folded.get(name.casefold()))
        return position

    def require(self, name: str, *fields: str) -> int:
        position = self.find(name)
        if position is None:
            raise InvalidInput(
                "unknown_column",
                f"There is no column {quoted(name)}. {self.suggest(name)}",
                *fields,
            )
        return position

    def nearest(self, name: str) -> str | None:
        # Cut short, because the comparison is slow, and quadratic in the length.
        spellings = {known[:60].casefold(): known for known in self.names[:5_000]}
        close = difflib.get_close_matches(name[:60].casefold(), spellings, n=1)
        return spellings[close[0]] if close else None

    def suggest(self, name: str) -> str:
        nearest = self.nearest(name)
        if nearest is not None:
            return f"Did you mean {quoted(nearest)}?"
        return f"The columns are {listed(map(quoted, self.names), 10) or 'none'}."
