"""Free text as its length and the words that it holds. Every route uses this one tokeniser."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache, reduce
from itertools import chain
from operator import or_

import numpy as np

# A float64 holds every whole number of this many bits.
WORDS_PER_CELL = 52
MOST_WORDS = 1_000
LONGEST_WORD = 40
# A word in fewer rows teaches little, and may be someone's name.
_FEWEST_ROWS = 5
_FEW_TEXTS = 50
_CACHED_CHUNKS = 200_000

# Chinese and Japanese have no spaces between words, so each character is a token.
UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
# Accents and the vowel signs of Indic scripts are parts of a word, but are not in `\w`.
_JOINING = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0981-\u0dff"
_LETTER = rf"[^\W_{UNSPACED}]"
_TOKEN = re.compile(rf"{_LETTER}+(?:[{_JOINING}]+{_LETTER}*)*|\S")


def tokens(text: str) -> list[str]:
    """Runs of letters and digits, and single other marks, in lower case. None spans a space."""
    return _TOKEN.findall(text.lower())


def commonest_words(texts: Iterable[str]) -> list[str]:
    """The tokens that are in most texts, the commonest first."""
    cached = lru_cache(_CACHED_CHUNKS)(tokens)
    counts = Counter(
        chain.from_iterable(set(chain.from_iterable(map(cached, text.split()))) for text in texts)
    )
    words = [w for w, n in counts.items() if n >= _FEWEST_ROWS and len(w) <= LONGEST_WORD]
    return sorted(words, key=lambda word: (-counts[word], word))[:MOST_WORDS]


def cells_for(n_words: int) -> int:
    return -(-n_words // WORDS_PER_CELL)


class WordIndex:
    """Word `i` is bit `i % WORDS_PER_CELL` of cell `i // WORDS_PER_CELL`."""

    def __init__(self, words: Sequence[str], cells: slice) -> None:
        self.cells, self.n_cells = cells, cells_for(len(words))
        # A text's flags are gathered in one integer, with 64 bits for each cell.
        self._bits = {
            word: 1 << (i // WORDS_PER_CELL * 64 + i % WORDS_PER_CELL)
            for i, word in enumerate(words)
        }

    def _flags(self, text: str) -> int:
        return sum(map(self._bits.__getitem__, self._bits.keys() & tokens(text)))

    def encode(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Each text's length, and its flags as (texts, cells). An empty text has length NaN.

        A run of white space counts as one character, so line ends make no difference.
        """
        many = len(texts) > _FEW_TEXTS
        # Most of what stands between two spaces comes again, and need be tokenised only once.
        cached = lru_cache(_CACHED_CHUNKS)(self._flags) if many else self._flags
        lengths, packed = [], bytearray()
        for text in texts:
            chunks = text.split()
            lengths.append(len(" ".join(chunks)) or np.nan)
            flags = reduce(or_, map(cached, chunks), 0) if many else self._flags(text)
            packed += flags.to_bytes(8 * self.n_cells, "little")
        cells = np.frombuffer(packed, "<i8").reshape(len(texts), self.n_cells)
        return np.array(lengths, np.float64), cells
