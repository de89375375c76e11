import numpy as np
import onnxruntime
import polars as pl
import pytest

from tests.api.calls import ok, post, predict, refused, train

ROWS = [{"tenure": 3, "plan": "basic"}, {"tenure": 60, "plan": "gold"}]


def get(client, model, route, **query):
    return client.get(f"/v1/models/{model['id']}/{route}", params=query)


def test_a_model_shows_its_summary(client, dataset, classifier):
    assert classifier["dataset_id"] == dataset["id"]
    assert (classifier["classes"], classifier["features"]) == (["no", "yes"], ["tenure", "plan"])
    assert classifier["metrics"]["oob"]["roc_auc"] > 0.9
    assert isinstance(classifier["params"]["min_samples_split"], int)
    assert classifier["size_bytes"] == len(get(client, classifier, "export").content)
    assert classifier in ok(client.get("/v1/models?limit=1000"))["items"]


def test_each_finding_has_its_route(client, dataset, classifier):
    for query, method in (({}, "permutation"), ({"method": "impurity"}, "impurity")):
        answer = ok(get(client, classifier, "importances", **query))
        assert (answer["method"], answer["importances"][0]["feature"]) == (method, "tenure")
    assert ok(get(client, classifier, "oob-curve"))["points"][-1]["n_estimators"] == 100
    assert ok(get(client, classifier, "roc"))["oob"]["auc"] > 0.9
    assert sum(part["n_rows"] for part in ok(get(client, classifier, "reliability"))["bins"]) == 300
    assert len(ok(get(client, classifier, "trees/99", depth=1))["nodes"]) == 3
    dependence = ok(get(client, classifier, "partial-dependence", feature="plan"))
    assert dependence["grid"] == ["basic", "gold", "silver"]
    scores = ok(post(client, classifier, "evaluate", json={"dataset_id": dataset["id"]}))
    assert scores["n_rows"] == 300
    assert scores["roc_auc"] >= classifier["metrics"]["oob"]["roc_auc"]


def test_oob_predictions_are_the_same_in_both_formats(client, regressor):
    exact = pl.read_parquet(get(client, regressor, "oob-predictions", format="parquet").content)
    text = pl.read_csv(get(client, regressor, "oob-predictions").content)
    assert exact.height == 300
    assert text["prediction"].to_list() == exact["prediction"].to_list()


def test_a_grid_and_a_variance_study_have_their_routes(client, dataset):
    model = train(client, dataset, "spend", grid={"max_depth": [1, 6]}, variance_repeats=3)
    sweep = ok(get(client, model, "sweep"))
    assert sweep["trials"][sweep["best"]]["params"] == {"max_depth": 6}
    assert ok(get(client, model, "variance"))["repeats"] == 3


def test_an_absent_finding_says_why(client, dataset, regressor):
    refused(get(client, regressor, "sweep"), 404, "`grid`")
    refused(get(client, regressor, "variance"), 404, "`variance_repeats`")
    refused(get(client, regressor, "roc"), 422, "regression")
    refused(get(client, regressor, "reliability"), 422, "regression")
    refused(get(client, regressor, "partial-dependence", feature="tenur"), 422, "'tenure'")
    assert get(client, regressor, "trees/100").status_code in (404, 422)
    unbagged = train(client, dataset, "churn", params={"bootstrap": False, "n_estimators": 2})
    for route in ("oob-curve", "oob-predictions", "reliability"):
        refused(get(client, unbagged, route), 422, unbagged["metrics"]["oob_unavailable"])


def test_an_imported_model_answers_like_the_original(client, classifier, model_files):
    for request in ({"content": model_files[0]}, {"files": {"file": model_files[0]}}):
        copy = ok(client.post("/v1/models/import", **request), 201)
        assert copy["id"] != classifier["id"]
        assert (copy["metrics"], copy["job_id"]) == (classifier["metrics"], None)
        original = predict(client, classifier, ROWS)
        assert predict(client, copy, ROWS) == original | {"model_id": copy["id"]}
        assert ok(get(client, copy, "roc")) == ok(get(client, classifier, "roc"))
    refused(get(client, copy, "oob-predictions"), 404, "imported")


def test_an_altered_or_truncated_model_file_is_refused(client, model_files):
    file = model_files[0]
    before = ok(client.get("/v1/models?limit=1"))
    for place in np.linspace(0, len(file) - 1, 30, dtype=int):
        altered = file[:place] + bytes([file[place] ^ 1]) + file[place + 1 :]
        for damaged in (altered, file[:place], file + file[: place + 1]):
            refused(client.post("/v1/models/import", content=damaged), 422)
    assert ok(client.get("/v1/models?limit=1")) == before


def test_the_onnx_export_agrees_with_the_service(client, classifier):
    session = onnxruntime.InferenceSession(get(client, classifier, "export", format="onnx").content)
    inputs = {"tenure": np.array([[3.0], [60.0]]), "plan": np.array([["basic"], ["gold"]], object)}
    (shares,) = session.run(["probabilities"], inputs)
    expected = np.array(predict(client, classifier, ROWS)["probabilities"])
    assert shares == pytest.approx(expected, abs=1e-5)


def test_findings_are_the_same_whether_or_not_the_model_is_loaded(client, model_files):
    model = ok(client.post("/v1/models/import", content=model_files[0]), 201)
    routes = ("importances", "oob-curve", "roc", "reliability")
    stored = [ok(get(client, model, route)) for route in routes]
    predict(client, model, ROWS)
    assert [ok(get(client, model, route)) for route in routes] == stored
    ok(client.delete(f"/v1/models/{model['id']}"), 204)
    refused(get(client, model, "importances"), 404)
