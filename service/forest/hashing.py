"""Counts distinct rows."""

import numpy as np

from service.forest.binning import Binned
from service.forest.compiling import kernel, unsigned
from service.forest.sampling import below, derive


def count_distinct_rows(binned: Binned, targets: np.ndarray, shuffled: bool) -> int:
    """If `shuffled`, each feature is first redrawn on its own: the count that chance would give."""
    hashes = (targets + 0.0).view(np.uint64)
    add_feature_hashes(binned, shuffled, hashes)
    hashes.sort()
    return 1 + int(np.count_nonzero(hashes[1:] != hashes[:-1]))


@kernel
def add_feature_hashes(binned: Binned, shuffled: bool, hashes: np.ndarray) -> None:
    for feature in range(binned.n_features):
        ranks, factor = binned.ranks[feature * binned.n_rows :], derive(unsigned(0), feature)
        for row in range(binned.n_rows):
            source = below(derive(factor, row), binned.n_rows) if shuffled else row
            hashes[row] += factor * unsigned(ranks[unsigned(source)])
