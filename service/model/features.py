import numpy as np

from service.tabular.encoding.schema import Schema


def n_levels_of(schema: Schema) -> np.ndarray:
    """Per feature; 0 for a number or a date."""
    counts = [0 if spec.levels is None else max(len(spec.levels), 1) for spec in schema.columns]
    return np.array(counts, np.int32)
