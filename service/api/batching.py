"""Predicting together the short requests that reach the event loop in the same turn.

Most of a one-row prediction is the fixed cost of its calls into NumPy and the kernels. No request
waits for another to arrive, and a row's outputs do not depend on the rows beside it.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from service.model.model import Model


@dataclass(slots=True)
class _Batch:
    matrices: list[np.ndarray] = field(default_factory=list)
    n_rows: int = 0
    outputs: np.ndarray | None = None


class Batcher:
    def __init__(self) -> None:
        self._open: dict[Model, _Batch] = {}

    async def predict(self, model: Model, matrix: np.ndarray) -> np.ndarray:
        batch = self._open.get(model) or self._open.setdefault(model, _Batch())
        start = batch.n_rows
        batch.matrices.append(matrix)
        batch.n_rows += len(matrix)
        try:
            await asyncio.sleep(0)
        finally:
            # The first to come back predicts for all, even if its own client has left.
            if self._open.get(model) is batch:
                del self._open[model]
                if len(batch.matrices) > 1:
                    # After any failure each request tries alone, so that none gets another's.
                    with suppress(Exception):
                        batch.outputs = model.predict(np.concatenate(batch.matrices))
        if batch.outputs is None:
            return model.predict(matrix)
        return batch.outputs[start : start + len(matrix)]
