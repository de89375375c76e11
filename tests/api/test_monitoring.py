"""Warnings at prediction, drift and comparisons, over HTTP."""

import json
from pathlib import Path

import polars as pl
import pytest
from pytest import approx

from tests.api.calls import customers, ok, post, predict, refused, train, upload
from tests.processes import wait_until

ROWS = customers(1500)
GOLDEN = Path(__file__).parents[1] / "golden" / "models"


def codes(answer):
    return [warning["code"] for warning in answer["warnings"]]


def by_column(drift):
    return {each["column"]: each for each in drift["columns"]}


@pytest.fixture(scope="module")
def early(client):
    return upload(client, ROWS[:1000].write_csv())


@pytest.fixture(scope="module")
def late(client):
    return upload(client, ROWS[1000:].write_csv())


@pytest.fixture
def model(client, early):
    return train(client, early, "spend", exclude=["churn"])


def test_every_route_warns_counts_and_logs_alike(service, client, model):
    ok(client.put("/v1/aliases/watched", json={"model_id": model["id"]}))
    rows = [{"tenure": -900, "plan": None}, {"tenure": 5, "plan": "tin"}]
    tensors = [
        {"name": name, "datatype": kind, "shape": [2], "data": [row[name] for row in rows]}
        for name, kind in (("tenure", "FP64"), ("plan", "BYTES"))
    ]
    file = post(client, "watched", "predict-file", content=pl.DataFrame(rows).write_csv())
    inferred = ok(client.post("/v2/models/watched/infer", json={"inputs": tensors}))
    warnings = predict(client, "watched", rows)["warnings"]
    assert warnings == json.loads(file.headers["x-warnings"])
    assert warnings == json.loads(inferred["parameters"]["warnings"])
    messages = {each["code"]: each["message"] for each in warnings}
    assert "'tenure' (1 of 2 rows)" in messages["out_of_range"]
    assert "'plan' (1 of 2 rows)" in messages["newly_missing"]
    assert codes(predict(client, model, rows[1:])) == ["unseen_level"]
    refused(post(client, model, "predict", json={"rows": [{"tenure": "x", "plan": "gold"}]}), 422)

    drift = ok(client.get("/v1/models/watched/drift"))
    plan, tenure = (by_column(drift)[name] for name in ("plan", "tenure"))
    assert (drift["model_id"], drift["n_rows"], codes(drift)) == (model["id"], 7, ["too_few_rows"])
    assert (plan["missing_share"], plan["unseen_share"]) == approx((3 / 7, 4 / 7))
    assert tenure["out_of_range_share"] == approx(3 / 7) and not plan["drifted"]
    assert 'forest_predictions_total{alias="watched"} 6.0' in client.get("/metrics").text

    def logged():
        lines = [json.loads(line) for line in service.log.splitlines() if "watched/" in line]
        return [line.get("model_id") for line in lines if line["method"] == "POST"]

    wait_until(lambda: logged() == [model["id"]] * 3, seconds=5)


def test_served_rows_and_a_dataset_of_them_drift_alike(client, model, early, late):
    for usual in (early, late):
        drift = ok(post(client, model, "drift", json={"dataset_id": usual["id"]}))
        assert not any(each["drifted"] for each in [*drift["columns"], drift["prediction"]])
    in_days = ROWS[1000:].select("plan", tenure=pl.col("tenure") * 30)
    stored = ok(
        post(client, model, "drift", json={"dataset_id": upload(client, in_days.write_csv())["id"]})
    )
    assert [(each["column"], each["drifted"]) for each in stored["columns"]] == [
        ("tenure", True),
        ("plan", False),
    ]
    ok(client.put("/v1/aliases/drifting", json={"model_id": model["id"]}))
    answers = [predict(client, model, part.to_dicts()) for part in in_days.iter_slices(250)]
    served = ok(client.get(f"/v1/models/{model['id']}/drift?days=1"))
    assert served["columns"] == stored["columns"] and served["prediction"]["drifted"]
    assert served["prediction"]["mean"] == approx(sum(sum(a["predictions"]) for a in answers) / 500)
    assert {day["drifted_columns"][0] for day in served["days"]} == {"tenure"}
    assert 'forest_drift_columns{alias="drifting"} 1.0' in client.get("/metrics").text
    lacking = upload(client, ROWS.drop("plan").write_csv())
    refused(post(client, model, "drift", json={"dataset_id": lacking["id"]}), 422, "'plan'")


def test_a_model_of_the_first_format_says_what_it_can(client):
    old = ok(
        client.post("/v1/models/import", content=(GOLDEN / "v1_regression.forest").read_bytes()),
        201,
    )
    answer = predict(client, old, [dict.fromkeys(old["features"])] * 200)
    drift = ok(client.get(f"/v1/models/{old['id']}/drift"))
    assert (codes(answer), codes(drift)) == ([], ["no_drift_reference"])
    assert {(each["psi"], each["missing_share"], each["drifted"]) for each in drift["columns"]} == {
        (None, 1, False)
    }
    assert drift["prediction"]["mean"] == approx(answer["predictions"][0])


def test_training_rows_are_recognised_here_and_after_an_export(client, model, early, late):
    file = client.get(f"/v1/models/{model['id']}/export").content
    copy = ok(client.post("/v1/models/import", content=file), 201)
    mixed = upload(client, ROWS[800:].sample(fraction=1, shuffle=True, seed=0).write_csv())
    found = ok(post(client, model, "evaluate", json={"dataset_id": mixed["id"]}))
    assert "200 of the dataset's 700 rows" in found["warnings"][0]["message"]
    for each in (model, copy):
        fresh = ok(post(client, each, "evaluate", json={"dataset_id": late["id"]}))
        assert (fresh["model_id"], codes(fresh)) == (each["id"], [])
        assert fresh["headline"]["value"] == fresh["r2"] and fresh["headline"]["std_error"] > 0
    repeating = train(client, early, "spend", holdout_dataset_id=mixed["id"])
    assert "seen_in_training" in codes(repeating)


def test_a_comparison_is_on_rows_that_neither_has_seen(client, model, early, late, classifier):
    def compared(first, second, dataset):
        request = {"model_ids": [first["id"], second["id"]], "dataset_id": dataset["id"]}
        return client.post("/v1/comparisons", json=request)

    blind = train(client, early, "spend", features=["tenure"])
    verdict = ok(compared(blind, model, late))
    scores = [
        ok(post(client, m, "evaluate", json={"dataset_id": late["id"]}))["r2"]
        for m in (blind, model)
    ]
    assert (verdict["metric"], verdict["scores"], verdict["winner"]) == ("r2", scores, model["id"])
    assert -verdict["difference"] == approx(scores[1] - scores[0])
    assert ok(compared(model, model, late))["winner"] is None

    whole = ok(compared(blind, model, upload(client, ROWS.write_csv())))
    assert (whole["n_rows"], whole["flattered"], whole["scores"]) == (500, [], approx(scores))
    assert set(codes(whole)) == {"seen_in_training"}
    own = ok(compared(blind, model, early))
    assert own["flattered"] == [blind["id"], model["id"]]
    assert own["winner"] is None and -own["difference"] > own["margin"]
    refused(compared(model, classifier, late), 422, "'churn'", code="not_comparable")
