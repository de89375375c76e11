import json

import numpy as np
import pytest

from tests.api.calls import ok, predict, train, upload

ROWS = [{"tenure": 3, "plan": "basic"}, {"tenure": None, "plan": "gold"}]


def tensor(name, shape, data, datatype="BYTES"):
    return {"name": name, "shape": shape, "datatype": datatype, "data": data}


TENURE = tensor("tenure", [2], [3, None], "FP64")
PLAN = tensor("plan", [2], ["basic", "gold"])
AS_JSON = {"datatype": "BYTES", "parameters": {"content_type": "pd_json"}}


def infer(client, model, inputs, **fields):
    return client.post(f"/v2/models/{model['id']}/infer", json={"inputs": inputs, **fields})


def test_the_server_and_its_models_describe_themselves(client, classifier):
    assert set(ok(client.get("/v2"))) == {"name", "version", "extensions"}
    assert ok(client.get("/v2/health/live")) == {"live": True}
    assert ok(client.get("/v2/health/ready"))["ready"]
    name = classifier["id"]
    for path in (f"/v2/models/{name}", f"/v2/models/{name}/versions/{name}"):
        assert ok(client.get(f"{path}/ready")) == {"name": name, "ready": True}
        metadata = ok(client.get(path))
        assert [tuple(entry.values()) for entry in metadata["inputs"] + metadata["outputs"]] == [
            ("tenure", "FP64", [-1]),
            ("plan", "BYTES", [-1]),
            ("predict", "BYTES", [-1]),
            ("predict_proba", "FP64", [-1, 2]),
        ]


@pytest.mark.parametrize(
    "inputs",
    [
        [PLAN, TENURE, tensor("extra", [2], [1, 2], "INT8")],
        [TENURE | {"shape": [2, 1]}, tensor("plan", [2, 1], [["basic"], ["gold"]])],
        [tensor("input-0", [2, 2], [3, "basic", None, "gold"])],
        [tensor("input-0", [2, 2], [["3", "basic"], [None, "gold"]])],
        [
            TENURE | AS_JSON | {"data": ["3", "null"]},
            PLAN | AS_JSON | {"data": ['"basic"', '"gold"']},
        ],
    ],
    ids=["named", "columns", "flat", "nested", "pd_json"],
)
def test_every_layout_answers_like_predict(client, classifier, inputs):
    expected = predict(client, classifier, ROWS)
    answer = ok(infer(client, classifier, inputs, id="42"))
    labels, shares = answer["outputs"]
    assert (answer["id"], answer["model_version"]) == ("42", classifier["id"])
    assert (labels["name"], labels["data"]) == ("predict", expected["predictions"])
    assert np.reshape(shares["data"], shares["shape"]).tolist() == expected["probabilities"]


def test_outputs_can_be_chosen(client, classifier, regressor):
    shares = [{"name": "predict_proba"}]
    (output,) = ok(infer(client, classifier, [TENURE, PLAN], outputs=shares))["outputs"]
    assert output["name"] == "predict_proba"
    (output,) = ok(infer(client, regressor, [TENURE, PLAN]))["outputs"]
    assert output == tensor("predict", [2], predict(client, regressor, ROWS)["predictions"], "FP64")
    assert "regression" in infer(client, regressor, [TENURE, PLAN], outputs=shares).json()["error"]


@pytest.mark.parametrize(
    ("low", "high", "datatype"), [(-3, 10, "INT64"), (False, True, "BOOL"), (0.5, 1.5, "FP64")]
)
def test_labels_keep_their_type(client, low, high, datatype):
    model = train(client, upload(client, "x,y\n" + f"1,{low}\n2,{high}\n" * 20))
    labels, _ = ok(infer(client, model, [tensor("input-0", [2, 1], [1, 2], "INT32")]))["outputs"]
    assert (labels["datatype"], repr(labels["data"])) == (datatype, repr([low, high]))


def test_warnings_come_as_a_parameter(client, classifier):
    answer = ok(infer(client, classifier, [TENURE, PLAN | {"data": ["gold", "lead"]}]))
    assert "lead" in json.loads(answer["parameters"]["warnings"])[0]["message"]


def test_a_version_is_a_model_that_the_name_stands_or_stood_for(client, classifier, regressor):
    def ask(model):
        path = f"/v2/models/versioned/versions/{model['id']}/infer"
        return client.post(path, json={"inputs": [TENURE, PLAN]})

    ok(client.put("/v1/aliases/versioned", json={"model_id": classifier["id"]}))
    assert "no version" in ok(ask(regressor), 404)["error"]
    ok(client.put("/v1/aliases/versioned", json={"model_id": regressor["id"], "force": True}))
    for model in (classifier, regressor):
        answer = ok(ask(model))
        assert (answer["model_name"], answer["model_version"]) == ("versioned", model["id"])


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ([TENURE], "plan"),
        ([TENURE, PLAN, PLAN], "same name"),
        ([TENURE, tensor("plan", [1], ["gold"])], "number of rows"),
        ([TENURE, PLAN | {"data": ["gold"]}], "holds 1 values"),
        ([TENURE, PLAN | {"datatype": "STRING"}], "'BYTES'"),
        ([TENURE, PLAN | {"parameters": {"content_type": "base64"}}], "base64"),
        ([TENURE, PLAN | AS_JSON], "pd_json"),
        ([TENURE | AS_JSON, PLAN], "pd_json"),
        ([TENURE | AS_JSON | {"data": ["1", " [2]"]}, PLAN], "pd_json"),
        ([TENURE | {"data": [1, "many"]}, PLAN], "many"),
        ([tensor("input-0", [1, 3], [1, 2, 3])], "[n, 2]"),
        ([tensor("input-0", [2, 2], [[1, 2, 3], [4]])], "nested"),
        ([TENURE | {"dat": []}, PLAN], "Did you mean 'data'?"),
    ],
)
def test_errors_have_the_protocols_shape(client, classifier, inputs, cause):
    answer = ok(infer(client, classifier, inputs), 422)
    assert list(answer) == ["error"] and cause in answer["error"]


def test_unknown_models_and_routes_have_it_too(client):
    for path in ("/v2/models/nothing", "/v2/models/nothing/ready", "/v2/nothing"):
        assert list(ok(client.get(path), 404)) == ["error"]
