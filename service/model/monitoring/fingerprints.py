"""Recognising the rows that a model was trained on.

The service that trained a model keeps a 32-bit key of each row, with its target. A model file must
not tell whether some row was among them, so it holds a sketch that two in five of all possible rows
match, and that leaves the target out. It shows only in bulk that rows have been seen.
"""

from typing import NamedTuple, Self

import numpy as np

from service.errors import Notice
from service.forest.counting import hash_rows
from service.threads import blocks, for_each

N_KEYS = 1 << 32
# A sketch has two buckets a row, up to this many. Past that it covers a sample of the keys.
MOST_BUCKETS = 1 << 15
ROWS_PER_TASK, VALUES_PER_TASK = 1 << 9, 1 << 19
# Matches count as seen rows if they pass chance by this many standard errors, and this share.
LEAST_Z, LEAST_SHARE = 4.0, 0.01


class Overlap(NamedTuple):
    n_seen: int
    # Which rows match, if that is known of each.
    rows: np.ndarray | None

    def notice(self, model: str, n_rows: int, table: str, are_scored: bool = True) -> Notice:
        about = "about " * (self.rows is None)
        effect = (
            "so its scores there are too good. Use rows that it has not seen"
            if are_scored
            else "which were left out of the comparison"
        )
        return Notice(
            "seen_in_training",
            f"{model} was trained on {about}{min(self.n_seen, n_rows):,} of the {table}'s "
            f"{n_rows:,} rows, {effect}.",
        )


class Fingerprints(NamedTuple):
    buckets: np.ndarray  # uint32, distinct and sorted: the training rows' keys, over `width`
    width: int  # 1 for exact keys
    n_rows: int
    # The training rows that equal another one. As many new rows, in proportion, match by chance.
    n_twins: int

    @classmethod
    def of(cls, keys: np.ndarray, width: int) -> Self:
        keys = np.sort(keys)
        repeats = keys[1:] == keys[:-1]
        n_twins = np.count_nonzero(np.append(repeats, False) | np.append(False, repeats))
        buckets = keys // np.uint32(width)
        buckets = buckets[np.append(True, buckets[1:] != buckets[:-1])]
        return cls(buckets[buckets < n_buckets(width)], width, len(keys), int(n_twins))

    def to_bytes(self) -> bytes:
        return np.append(np.array(self[1:], "<u4"), self.buckets).astype("<u4").tobytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        numbers = np.frombuffer(data, "<u4")
        return cls(numbers[3:], *numbers[:3].tolist())

    def overlap(self, matrix: np.ndarray, targets: np.ndarray, threads: int) -> Overlap | None:
        """None if no more rows match than chance explains."""
        is_exact, hashes = self.width == 1, row_hashes(matrix, threads)
        buckets = keys_of(hashes, targets if is_exact else None) // np.uint32(self.width)
        tested = np.sort(buckets[buckets < n_buckets(self.width)])
        if not len(tested) or not len(self.buckets):
            return None
        n_tested, n_matches = len(tested), np.count_nonzero(self._holds(tested))
        fill = len(self.buckets) / n_buckets(self.width)
        twins = min((self.n_twins + 2) / self.n_rows, 1)
        chance = twins + (1 - twins) * fill
        # Rows in one bucket match or miss together, and the share of twins is itself an estimate.
        sizes = np.diff(np.flatnonzero(np.diff(tested, prepend=-1, append=-1)))
        variance = fill * (1 - fill) * (sizes**2).sum()
        variance += twins * (1 - twins) * (n_tested + 2 * n_tested**2 / self.n_rows)
        excess = n_matches - chance * n_tested
        if excess <= max(LEAST_Z * variance**0.5, LEAST_SHARE * n_tested):
            return None
        if is_exact:
            return Overlap(int(n_matches), self._holds(buckets))
        return Overlap(round(len(matrix) * excess / n_tested / (1 - chance)), None)

    def _holds(self, buckets: np.ndarray) -> np.ndarray:
        return self.buckets.take(np.searchsorted(self.buckets, buckets), mode="clip") == buckets


def n_buckets(width: int) -> int:
    return N_KEYS if width == 1 else min(N_KEYS // width, MOST_BUCKETS)


def row_hashes(matrix: np.ndarray, threads: int) -> np.ndarray:
    hashes, bits = np.ones(len(matrix), np.uint64), matrix.view(np.uint64)
    parts = blocks(len(matrix), max(ROWS_PER_TASK, VALUES_PER_TASK // matrix.shape[1]))
    for_each(lambda rows: hash_rows(bits[rows], hashes[rows]), parts, threads)
    return hashes


def keys_of(hashes: np.ndarray, targets: np.ndarray | None) -> np.ndarray:
    last = np.zeros((len(hashes), 2))
    if targets is not None:
        last[:, 0] = targets
    hashes = hashes.copy()
    hash_rows(last.view(np.uint64), hashes)
    return (hashes >> np.uint64(32)).astype(np.uint32)


def take_fingerprints(
    matrix: np.ndarray, targets: np.ndarray, threads: int
) -> tuple[Fingerprints, Fingerprints]:
    """The exact keys, and the sketch."""
    hashes = row_hashes(matrix, threads)
    plain = keys_of(hashes, None)
    n_distinct = len(Fingerprints.of(plain, 1).buckets)
    width = max(N_KEYS // (2 * n_distinct), 2)
    return Fingerprints.of(keys_of(hashes, targets), 1), Fingerprints.of(plain, width)
