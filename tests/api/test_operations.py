import json

import httpx
import polars as pl
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from service.api.spooling import SPOOL_BYTES
from tests.api.calls import customers, ok, parquet, post, predict, refused, submit, upload
from tests.processes import wait_until

ROWS = [{"tenure": 3, "plan": "basic"}]
PREDICT_ROUTE = "/v1/models/{id}/predict"


def metric(client, name, **labels):
    return sum(
        sample.value
        for family in text_string_to_metric_families(client.get("/metrics").text)
        for sample in family.samples
        if sample.name == f"forest_{name}" and labels.items() <= sample.labels.items()
    )


def test_every_answer_has_an_id_and_the_safety_headers(client, classifier):
    responses = [
        post(client, classifier, "predict", json={"rows": ROWS}),
        client.get("/v1/jobs"),
        client.get("/nothing"),
        client.get("/v1/jobs", headers={"host": "forest.example"}),
        client.get("/v1/jobs", headers={"x-request-id": 'a "quoted" id'}),
    ]
    ids = {response.headers["x-request-id"] for response in responses}
    assert len(ids) == len(responses) and 'a "quoted" id' not in ids
    for response in responses:
        assert response.headers["x-content-type-options"] == "nosniff"
        assert "frame-ancestors 'none'" in response.headers["content-security-policy"]


def test_a_request_is_logged_as_one_json_line_under_the_clients_id(service, client):
    response = client.get('/v1/jobs/a%0A"b', headers={"x-request-id": "trace-1"})
    assert refused(response, 404)["request_id"] == response.headers["x-request-id"] == "trace-1"
    (line,) = wait_until(lambda: [line for line in service.log.splitlines() if "trace-1" in line])
    expected = {"method": "GET", "path": '/v1/jobs/a\n"b', "status": 404, "code": "job_not_found"}
    assert expected.items() <= json.loads(line).items()


def test_metrics_count_by_route_and_cover_jobs_and_the_cache(client, classifier):
    before = metric(client, "requests_total", route=PREDICT_ROUTE, status="200")
    predict(client, classifier, ROWS)
    client.get("/no-such-path")
    assert metric(client, "requests_total", route=PREDICT_ROUTE, status="200") == before + 1
    assert metric(client, "request_duration_seconds_count", route="/v1/jobs/{id}") >= 1
    assert metric(client, "job_duration_seconds_count") == metric(
        client, "jobs", status="succeeded"
    )
    assert metric(client, "job_duration_seconds_sum") > 0
    assert metric(client, "model_cache_bytes") > 0
    assert "no-such-path" not in client.get("/metrics").text


def test_metrics_add_up_over_the_processes_of_a_server(processes, model_files):
    service = processes.serve("--no-worker", "--processes", 2)
    wait_until(lambda: service.log.count('"listening"') == 2)
    model = ok(service.client.post("/v1/models/import", content=model_files[0]), 201)
    ok(submit(service.client, upload(service.client, customers().write_csv()), "churn"), 202)
    # Each request has a connection of its own, so that both processes get some.
    with httpx.Client(base_url=service.url, headers={"connection": "close"}) as client:
        sent = []

        def both_have_answered():
            sent.append(post(client, model, "predict", json={"rows": ROWS}))
            return len({response.headers["x-request-id"][:12] for response in sent}) == 2

        wait_until(both_have_answered, pause=0)
        for _ in range(6):
            assert metric(client, "requests_total", route=PREDICT_ROUTE) == len(sent)
        assert metric(client, "model_cache_models") == 2
        assert metric(client, "queue_depth") == 1


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="needs Linux's prlimit")
def test_a_full_temporary_folder_is_a_clear_503(processes, model_files):
    service = processes.serve("--no-worker")
    model = ok(service.client.post("/v1/models/import", content=model_files[1]), 201)
    psutil.Process(service.pid).rlimit(psutil.RLIMIT_FSIZE, (100_000, 100_000))
    frame = customers(500_000).select("tenure", "plan")
    # As Parquet the rows stay in memory, but their answers do not.
    scoring = {"content": parquet(frame)}
    # The same holds for this table, and its stored form.
    swelling = pl.DataFrame({"n": pl.int_range(500_000, eager=True)})
    assert len(parquet(swelling)) < SPOOL_BYTES
    for response in (
        service.client.post("/v1/datasets", content=frame.write_csv()),
        service.client.post("/v1/datasets", content=parquet(swelling)),
        post(service.client, model, "predict-file?interval=0.9", **scoring),
        post(service.client, model, "predict-file?interval=0.9&output=parquet", **scoring),
    ):
        refused(response, 503, "TMPDIR", code="temporary_storage_failed")
    assert predict(service.client, model, ROWS)["predictions"]


def test_while_the_database_is_away_cached_models_serve_and_the_rest_is_a_503(
    processes, postgres, model_files
):
    client = processes.serve("--no-worker", database_url=postgres.create_database()).client
    model = ok(client.post("/v1/models/import", content=model_files[0]), 201)
    expected = predict(client, model, ROWS)
    postgres.stop()
    try:
        for response in (
            client.get("/health/ready"),
            client.get("/v1/jobs"),
            client.post("/v1/datasets", content="x,y\n1,a"),
        ):
            refused(response, 503, code="database_unavailable")
            assert int(response.headers["retry-after"]) > 0
        assert list(ok(client.get("/v2/health/ready"), 503)) == ["error"]
        ok(client.get("/health/live"))
        assert "forest_database_up 0.0" in client.get("/metrics").text
        assert predict(client, model, ROWS) == expected
    finally:
        postgres.start()
    ok(client.get("/health/ready"))
