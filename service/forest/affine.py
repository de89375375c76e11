"""Linear members' sums of products."""

import numpy as np

from service.forest.compiling import kernel
from service.forest.simd import WIDTH, fill, load, total


@kernel
def multiply(terms: np.ndarray, coefficients: np.ndarray, products: np.ndarray) -> None:
    """`terms @ coefficients.T`, in a fixed order: BLAS would round a row by the batch's shape."""
    n_terms = terms.shape[1]
    in_lanes = n_terms - n_terms % WIDTH
    for row in range(len(terms)):
        for output in range(len(coefficients)):
            sums = fill(0.0)
            for first in range(0, in_lanes, WIDTH):
                sums = sums + load(terms[row], first) * load(coefficients[output], first)
            product = total(sums)
            for term in range(in_lanes, n_terms):
                product += terms[row, term] * coefficients[output, term]
            products[row, output] = product
