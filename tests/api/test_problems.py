import json
import logging

import pytest

from service.api.access_log import log_failure
from service.api.problems import error_response
from service.logs import JsonFormatter
from tests.api.calls import ok, post, refused

JOB = {"dataset_id": "d", "target": "y"}
ROW = {"tenure": 1, "plan": "basic"}


@pytest.mark.parametrize(
    ("body", "detail"),
    [
        ({"dataset_id": "d", "traget": "y"}, "Unknown field 'traget'. Did you mean 'target'?"),
        ({"dataset_id": "d"}, "Field 'target' is required."),
        (JOB | {"params": {"n_estimator": 5}}, "'n_estimator'. Did you mean 'n_estimators'?"),
        (JOB | {"n_estimators": 5}, "It belongs inside 'params'."),
        (JOB | {"zzz": 5}, "Use one of: dataset_id, target,"),
        (
            JOB | {"params": {"max_depth": "5"}},
            "'params.max_depth' must be a valid integer, not '5'",
        ),
        (JOB | {"params": {"n_estimators": 0}}, "greater than or equal to 1, not 0"),
        (JOB | {"params": {"max_features": 1.0}}, "max_features_fraction"),
        (JOB | {"params": {"min_samples_split": "x"}}, "a valid integer or 'auto', not 'x'"),
        (JOB | {"features": ["a", None]}, "'features[1]' must be a valid string, not null"),
        (JOB | {"holdout_fraction": 0.2, "holdout_dataset_id": "d"}, "not both"),
        (JOB | {"params": {"random_state": None}}, "not null. Leave it out to get its default."),
        (JOB | {"grid": {"max_depth": None}}, "'grid.max_depth' must be a list, not null."),
        (JOB | {"features": []}, "Field 'features' is empty."),
        ([], "The body must be an object, not a list."),
    ],
)
def test_a_faulty_field_is_named_with_its_remedy(client, body, detail):
    refused(client.post("/v1/jobs", json=body), 422, detail, code="invalid_request")


@pytest.mark.parametrize(
    ("body", "detail"),
    [
        (b"", "empty"),
        (b"tenure,plan\n3,gold\n", "/predict-file"),
        (b'{"rows": [{"tenure": NaN}]}', "send null"),
        (b'{"rows": [{"tenure": -Infinity}]}', "send null"),
        (b'{"rows": [{"tenure": 1e999}]}', "column 22"),
        (b'{\n"rows": [{}],}', "line 2"),
        (b'{"rows": [{"plan": "\xff"}]}', "UTF-8"),
        (b'{"rows": [{"plan": "\\ud800"}]}', "surrogate"),
    ],
)
def test_only_strict_json_is_taken(client, classifier, body, detail):
    refused(post(client, classifier, "predict", content=body), 422, detail, code="invalid_json")


@pytest.mark.parametrize("body", [ROW, [ROW]])
def test_rows_sent_bare_are_shown_their_place(client, classifier, body):
    refused(post(client, classifier, "predict", json=body), 422, '{"rows": [{')


def test_null_leaves_a_predictions_options_off(client, classifier):
    nulls = dict.fromkeys(["columns", "data", "interval", "members"])
    answer = ok(post(client, classifier, "predict", json={"rows": [ROW]} | nulls))
    assert answer == ok(post(client, classifier, "predict", json={"rows": [ROW]}))


def test_json_as_curl_and_windows_send_it_is_taken(client, classifier):
    body = b'\xef\xbb\xbf{"rows": [{"tenure": 1, "plan": "basic"}]}\r\n'
    headers = {"content-type": "application/x-www-form-urlencoded"}
    answer = ok(post(client, classifier, "predict", content=body, headers=headers))
    assert answer["predictions"] == ["yes"]


@pytest.mark.parametrize(
    ("method", "path", "detail"),
    [
        ("GET", "/v1/jobs?limt=1", "Unknown query parameter 'limt'. Did you mean 'limit'?"),
        ("POST", "/v1/datasets?delimeter=;", "Did you mean 'delimiter'?"),
        ("POST", "/v1/models/m/predict?interval=0.9", "this route takes none"),
        ("GET", "/v1/jobs?limit=x", "Query parameter 'limit' must be a valid integer, not 'x'."),
        ("GET", "/v1/jobs/j?wait=-1", "'wait' must be greater than or equal to 0"),
        ("GET", "/v1/jobs/j?wait=nan", "'wait'"),
        ("POST", "/v1/datasets?decimal=x", "must be '.' or ','"),
        ("GET", "/v1/models/m/partial-dependence", "'feature' is required"),
    ],
)
def test_a_faulty_query_is_named_with_its_remedy(client, method, path, detail):
    refused(client.request(method, path), 422, detail)


@pytest.mark.parametrize(
    ("path", "body", "fields"),
    [
        ("/v1/jobs", {"dataset_id": "d", "traget": "y"}, ["traget", "target"]),
        ("/v1/jobs", JOB | {"params": {"max_features": "x"}}, ["params.max_features"]),
        ("/v1/jobs", JOB | {"features": [1, 2], "cv_folds": 1}, ["features", "cv_folds"]),
        ("/v1/jobs", [], []),
        ("/v1/datasets?decimal=x", {}, ["decimal"]),
        ("/v1/datasets?delimeter=x", {}, ["delimeter"]),
    ],
)
def test_a_problem_lists_the_fields_that_it_is_about(client, path, body, fields):
    assert refused(client.post(path, json=body), 422)["fields"] == fields


def test_unknown_paths_and_methods_are_problems(client):
    refused(client.get("/v1/nothing"), 404, code="unknown_route")
    refused(client.get("/static-offline-docs/nothing"), 404)
    response = client.put("/v1/jobs")
    refused(response, 405, "GET, POST")
    assert response.headers["allow"] == "GET, POST"


def test_a_compressed_body_is_refused(client):
    response = client.post("/v1/datasets", content=b"x", headers={"content-encoding": "gzip"})
    refused(response, 415, "Content-Encoding")


def test_an_unexpected_error_shows_its_message_to_neither_client_nor_log(caplog):
    value = "-".join(["private", "value"])
    try:
        float(value)
    except ValueError as error:
        response = error_response(error, {"path": "/v1/x", "request_id": "r1"})
        with caplog.at_level(logging.ERROR):
            log_failure("request failed", error, request_id="r1")
    line = JsonFormatter().format(caplog.records[0])
    assert (response.status_code, json.loads(response.body)["request_id"]) == (500, "r1")
    assert json.loads(line)["error"] == "ValueError"
    assert "float(value)" in line
    assert value not in line + response.body.decode()
