"""Calls every method of a model. Each must give strict JSON, or the refusal that is expected."""

from contextlib import nullcontext

import numpy as np
import orjson
import pytest

from service.errors import InvalidInput
from service.model.curves import calendar_parts, member_curves, partial_dependence
from service.model.explanation import explain, explanation_work, reasons_for
from service.model.file.onnx_export import OUTPUTS, to_onnx
from service.model.params import count_members, learner_of
from service.model.readable import readable_tree
from service.model.thresholds import thresholds_of


def as_json(report):
    """Reports refuse NaN and infinity themselves; orjson refuses integers past 64 bits."""
    return orjson.dumps(report.model_dump())


def refused_if(condition):
    if not condition:
        return nullcontext()
    return pytest.raises(InvalidInput, check=lambda error: error.code == "not_applicable")


def exercise(model, matrix):
    as_json(model.summary), as_json(model.details)
    params, columns = model.summary.params, model.schema.columns
    has_linear = count_members(params, "linear") > 0
    outputs = model.predict(matrix)
    assert np.isfinite(outputs).all()
    if model.classes:
        assert outputs.min() >= 0 and np.allclose(outputs.sum(axis=1), 1)
    orjson.dumps([model.labels(outputs), model.member_predictions(matrix)])
    assert model.table(outputs).height == len(matrix)
    assert model.nbytes > 0 and model.work(1) > 0
    with refused_if(model.interval_model is None):
        low, high = model.intervals(matrix, outputs, 0.9).T
        assert np.isfinite([low, high]).all() and (low <= high).all()
    with refused_if(model.details.threshold_counts is None or len(model.classes or ()) != 2):
        as_json(thresholds_of(model.summary, model.details))
    with refused_if(has_linear):
        assert explanation_work(model, 1) >= 0
        assert all(np.isfinite(part).all() for part in explain(model, matrix, 1))
        orjson.dumps(reasons_for(model, matrix, outputs, 2, 1).rows(model.summary.features))
    with refused_if(model.summary.parts is None and learner_of(params, 0) == "linear"):
        as_json(readable_tree(model, 0, 50))
    with refused_if(has_linear or any(c.kind == "text" or c.name in OUTPUTS for c in columns)):
        assert to_onnx(model)
    for place, column in enumerate(columns):
        is_empty = not column.levels and np.isnan(model.quantiles[place, 1:]).any()
        with refused_if(is_empty):
            as_json(member_curves(model, column.name))
        with refused_if(is_empty or has_linear):
            as_json(partial_dependence(model, column.name))
        for part in [] if has_linear else calendar_parts(model, place):
            as_json(partial_dependence(model, column.name, part))
    return outputs
