import re

import pytest
from fastapi.routing import iter_route_contexts

from service.api.app import create_app
from service.settings import Settings
from tests.api.calls import ok, post, refused
from tests.api.pages.reading import words_of
from tests.processes import Processes, wait_until

FULL, OTHER_FULL, PREDICT = "full-key-1", "full-key-2", "predict-key"
OPEN = {"/health/live", "/health/ready", "/v2/health/live", "/v2/health/ready"}
ROWS = {"rows": [{"tenure": 3, "plan": "basic"}]}


def bearer(key):
    return {"authorization": f"Bearer {key}"}


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    with Processes(tmp_path_factory.mktemp("keyed")) as processes:
        yield processes.serve(
            "--no-worker", api_keys=f"{FULL}, {OTHER_FULL},", predict_keys=PREDICT
        )


@pytest.fixture(scope="module")
def routes():
    """The method and a path of every route and mount, whether it is in the schema or not."""
    found = {
        (method, re.sub(r"\{[^}]+\}", "1", route.path) + ("" if route.methods else "/favicon.png"))
        for route in iter_route_contexts(create_app(Settings()).api.routes)
        for method in route.methods or ["GET"]
    }
    assert found > {
        ("POST", "/v1/models/1/predict"),
        ("GET", "/metrics"),
        ("GET", "/openapi.json"),
        ("GET", "/static-offline-docs/favicon.png"),
    }
    return found


def let_through(client, routes, headers, refusal):
    return {
        (method, path)
        for method, path in routes
        if client.request(method, path, headers=headers).status_code != refusal
    }


@pytest.mark.parametrize(
    "authorization", ["", "Bearer", "Bearer full-key", f"Token {FULL}", "Basic x", f"Basic {FULL}"]
)
def test_only_the_health_routes_answer_without_a_valid_key(keyed, routes, authorization):
    passed = let_through(keyed.client, routes, {"authorization": authorization}, 401)
    assert passed == {("GET", path) for path in OPEN}


def test_a_full_key_opens_every_route(keyed, routes):
    for refusal in (401, 403):
        assert let_through(keyed.client, routes, bearer(OTHER_FULL), refusal) == routes


def test_a_predict_key_opens_prediction_alone(keyed, routes, model_files):
    assert let_through(keyed.client, routes, bearer(PREDICT), 403) == {
        *(("GET", path) for path in OPEN),
        *((method, path) for method, path in routes if path.startswith("/v2")),
        ("POST", "/v1/models/1/predict"),
        ("POST", "/v1/models/1/predict-file"),
    }
    imported = keyed.client.post("/v1/models/import", content=model_files[0], headers=bearer(FULL))
    answer = ok(post(keyed.client, ok(imported, 201), "predict", json=ROWS, auth=("", PREDICT)))
    assert answer["predictions"] == ["yes"]


def test_the_members_own_predictions_need_a_full_key(keyed, model_files):
    client = keyed.client
    model = ok(client.post("/v1/models/import", content=model_files[1], auth=("", FULL)), 201)
    few, many = (ROWS["rows"] * n_rows for n_rows in (1, 6_000))
    for rows in (few, many):
        body = {"rows": rows, "members": True}
        response = post(client, model, "predict", json=body, headers=bearer(PREDICT))
        refused(response, 403, "`members`", code="predict_only_key")
    body = {"rows": few, "members": True}
    assert ok(post(client, model, "predict", json=body, headers=bearer(FULL)))["members"]


def test_a_browser_is_asked_for_the_key_as_a_password(keyed):
    response = keyed.client.get("/docs")
    refused(response, 401, "Bearer", "Basic", code="missing_key")
    assert response.headers.get_list("www-authenticate")[0].startswith("Basic realm=")
    assert keyed.client.get("/docs", auth=("anyone", FULL)).status_code == 200
    refused(keyed.client.get("/docs", auth=(FULL, "")), 401)


def test_a_refusal_is_a_page_for_a_browser_and_a_problem_on_the_api(keyed):
    browser = {"accept": "text/html,*/*;q=0.8"}
    asked = keyed.client.get("/", headers=browser)
    assert "your key as the password" in words_of(asked, 401)
    assert asked.headers.get_list("www-authenticate")[0].startswith("Basic realm=")
    assert "/static" not in asked.text
    limited = keyed.client.get("/models", headers=browser, auth=("", PREDICT))
    assert "may only predict" in words_of(limited, 403)
    assert "mistyped" in words_of(keyed.client.get("/nothing", headers=browser | bearer(FULL)), 404)
    for path in ("/v1/models", "/metrics", "/openapi.json"):
        refused(keyed.client.get(path, headers=browser), 401, code="missing_key")


def test_without_keys_no_route_answers_to_a_foreign_host(client, routes):
    passed = let_through(client, routes, {"host": "forest.example"}, 403)
    assert passed == {("GET", path) for path in OPEN}


def test_the_host_must_be_loopback_unless_there_are_keys(client, keyed):
    for host in ("localhost", "LOCALHOST:8000", "127.0.0.1:1", "[::1]:8000"):
        ok(client.get("/v1/aliases", headers={"host": host}))
    for host in ("localhost.example", "127.0.0.1.example:80", "example"):
        refused(client.get("/v1/aliases", headers={"host": host}), 403, code="foreign_host")
        ok(keyed.client.get("/v1/aliases", headers={"host": host, **bearer(FULL)}))


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://forest.example"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"origin": "null", "x-forwarded-host": ""},
        {"origin": "http://other.example", "x-forwarded-host": "forest.example"},
        {"sec-fetch-site": "cross-site"},
    ],
)
def test_no_write_is_taken_from_a_foreign_origin(client, keyed, routes, headers):
    reads = {(method, path) for method, path in routes if method in ("GET", "HEAD")}
    assert let_through(client, routes, headers, 403) == reads
    assert let_through(keyed.client, routes, headers | bearer(FULL), 403) == reads


def test_the_services_own_page_may_write(service, client, classifier):
    behind_proxy = {"origin": "https://forest.example", "sec-fetch-site": "same-origin"}
    without_tls = {"origin": "http://forest.example", "x-forwarded-host": "forest.example"}
    for headers in ({"origin": service.url}, behind_proxy, without_tls):
        ok(post(client, classifier, "predict", json=ROWS, headers=headers))


def test_the_log_holds_no_key_and_no_row_value(keyed, model_files):
    client = keyed.client
    model = ok(client.post("/v1/models/import", content=model_files[0], auth=("", FULL)), 201)
    client.get("/v1/jobs", headers=bearer("mistyped-key"), params={"key": FULL})
    rows = {"rows": [{"tenure": "private-value", "plan": "gold"}]}
    response = post(client, model, "predict", json=rows, headers=bearer(PREDICT))
    request_id = refused(response, 422, "private-value")["request_id"]
    wait_until(lambda: request_id in keyed.log)
    for secret in (FULL, PREDICT, "mistyped-key", "private-value"):
        assert secret not in keyed.log
