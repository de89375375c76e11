"""Calls every method of a model. Each must give strict JSON or a clear refusal."""

from contextlib import suppress

import numpy as np
import orjson

from service.errors import InvalidInput
from service.model.curves import member_curves, partial_dependence
from service.model.explanation import explain, explanation_work
from service.model.file.onnx_export import to_onnx
from service.model.readable import readable_tree


def as_json(finding):
    """Findings refuse NaN and infinity themselves; orjson refuses integers past 64 bits."""
    return orjson.dumps(finding.model_dump())


def exercise(model, matrix):
    as_json(model.summary), as_json(model.details)
    outputs = model.predict(matrix)
    assert np.isfinite(outputs).all()
    if model.classes:
        assert outputs.min() >= 0 and np.allclose(outputs.sum(axis=1), 1)
    orjson.dumps([model.labels(outputs), model.member_predictions(matrix)])
    assert model.table(outputs).height == len(matrix)
    assert model.nbytes > 0 and model.work(1) > 0
    with suppress(InvalidInput):
        low, high = model.intervals(matrix, outputs, 0.9).T
        assert np.isfinite([low, high]).all() and (low <= high).all()
    with suppress(InvalidInput):
        assert explanation_work(model, 1) >= 0
        assert all(np.isfinite(part).all() for part in explain(model, matrix, 1))
    with suppress(InvalidInput):
        as_json(readable_tree(model, 0, 50))
    with suppress(InvalidInput):
        to_onnx(model)
    for feature in model.summary.features:
        for along in (partial_dependence, member_curves):
            with suppress(InvalidInput):
                as_json(along(model, feature))
    return outputs
