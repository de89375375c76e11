"""A stored decision, its override and the reasons give the same answers by every route."""

import io

import numpy as np
import polars as pl
import pytest
from pytest import approx

from tests.api.calls import ok, parquet, post, refused, train, upload
from tests.training.harness import signal_table

ROWS = signal_table(60, seed=1).drop("y")


@pytest.fixture(scope="module")
def decided(client):
    dataset = upload(client, parquet(signal_table(600)))
    return train(client, dataset, target="y", positive_class="class 0", decision={"top": 0.2})


def by_json(client, model, **fields):
    return post(client, model, "predict", json={"rows": ROWS.to_dicts()} | fields)


def by_file(client, model, **params):
    return post(client, model, "predict-file", content=parquet(ROWS), params=params)


@pytest.mark.parametrize("override", [{}, {"threshold": 0.05}])
def test_json_and_files_flag_the_same_rows(client, decided, override):
    answer, threshold = ok(by_json(client, decided, **override)), decided["threshold"]
    flagged = np.array(answer["probabilities"])[:, 0] >= override.get("threshold", threshold)
    assert threshold > 0.7 and 0 < flagged.mean() < 1
    assert answer["predictions"] == np.where(flagged, "class 0", "class 1").tolist()
    scored = pl.read_csv(io.BytesIO(by_file(client, decided, **override).content))
    assert scored["prediction"].to_list() == answer["predictions"]


def test_the_inference_protocol_and_an_exported_model_keep_the_decision(client, decided):
    inputs = [
        {"name": column.name, "datatype": "FP64", "shape": [60], "data": column.to_list()}
        for column in ROWS
    ]
    expected = ok(by_json(client, decided))["predictions"]
    answer = ok(client.post(f"/v2/models/{decided['id']}/infer", json={"inputs": inputs}))
    assert answer["outputs"][0]["data"] == expected
    file = client.get(f"/v1/models/{decided['id']}/export").content
    imported = ok(client.post("/v1/models/import", content=file), 201)
    assert ok(by_json(client, imported))["predictions"] == expected
    points = ok(client.get(f"/v1/models/{imported['id']}/thresholds"))["points"]
    (own,) = [point for point in points if point["threshold"] == decided["threshold"]]
    assert own["flagged_share"] == approx(0.2, abs=0.005)


def test_json_and_files_give_the_same_reasons(client, decided):
    reasons = ok(by_json(client, decided, reasons=2))["reasons"]
    scored = pl.read_csv(io.BytesIO(by_file(client, decided, reasons=2).content))
    assert scored.columns[3:] == ["reason_1", "contribution_1", "reason_2", "contribution_2"]
    for place in range(2):
        own = [row[place] for row in reasons]
        assert scored[f"reason_{place + 1}"].to_list() == [each["column"] for each in own]
        amounts = [each["contribution"] for each in own]
        assert scored[f"contribution_{place + 1}"].to_list() == approx(amounts)


def test_thresholds_are_refused_for_a_regression(client):
    model = train(client, upload(client, parquet(signal_table(80, 0))), target="y")
    refused(by_json(client, model, threshold=0.5), 422, "is a regression")
    refused(by_file(client, model, threshold=0.5), 422, "is a regression")
    refused(client.get(f"/v1/models/{model['id']}/thresholds"), 422, "is a regression")
