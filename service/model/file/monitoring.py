"""What a model knows of its training rows as a file's arrays, and back."""

import numpy as np

from service.model.file.arrays import ArrayReader, Arrays
from service.model.model import Model
from service.model.monitoring.fingerprints import N_KEYS, Fingerprints, n_buckets
from service.model.monitoring.reference import ColumnHistograms, histogram_shapes
from service.tabular.encoding.schema import Schema

DTYPES = ("f4", "f4", "f4", "f8")


def monitoring_arrays(model: Model) -> Arrays:
    if model.histograms is None or model.sketch is None:
        return {}
    return {f"histograms.{name}": array for name, array in model.histograms._asdict().items()} | {
        "sketch.buckets": model.sketch.buckets,
        "sketch.sizes": np.array([len(model.sketch.buckets), *model.sketch[1:]], np.int64),
    }


def read_monitoring(
    reader: ArrayReader, schema: Schema
) -> tuple[ColumnHistograms, Fingerprints] | tuple[None, None]:
    if "histograms.edges" not in reader.arrays:
        return None, None
    fields = zip(ColumnHistograms._fields, DTYPES, histogram_shapes(schema), strict=True)
    histograms = ColumnHistograms._make(
        reader.take(f"histograms.{name}", dtype, shape) for name, dtype, shape in fields
    )
    n_filled, width, n_rows, n_twins = reader.take("sketch.sizes", "i8", (4,)).tolist()
    buckets = reader.take("sketch.buckets", "u4", (n_filled,))
    sound = (
        all(((counts >= 0) & (counts < 1e15)).all() for counts in histograms[1:3])
        and (np.abs(histograms.moments[0]) < 1e150).all()
        and np.isfinite(histograms.moments).all()
        and 1 < width < N_KEYS
        and 0 <= n_twins <= n_rows > 0
        and n_filled < n_buckets(width)
    )
    if not sound:
        raise ValueError("its counts of the training rows are not valid")
    return histograms, Fingerprints(buckets, width, n_rows, n_twins)
