import asyncio
import re
import socket
import threading
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest

from service.api.thread_pools import ThreadPools
from service.errors import Busy
from service.settings import Settings
from tests.api.calls import customers, finish, ok, parquet, post, predict, refused, submit, upload
from tests.processes import Processes

LIMITS = {
    "max_upload_bytes": 2_000_000,
    "max_prediction_bytes": 500_000,
    "max_request_bytes": 2_000,
    "max_decoded_bytes": 1_000_000,
    "max_columns": 10,
    "max_json_depth": 6,
    "max_answer_values": 1_000,
    "max_explanation_seconds": 0.0005,
    "max_queued_jobs": 1,
    "max_classes": 3,
    "max_members": 200,
    "max_grid_trials": 3,
    "max_polynomial_terms": 10,
}
ROW = {"tenure": 3, "plan": "basic"}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    with Processes(tmp_path_factory.mktemp("small"), **LIMITS) as processes:
        yield processes.serve("--no-worker")


@pytest.fixture(scope="module")
def model(small, model_files):
    return ok(small.client.post("/v1/models/import", content=model_files[0]), 201)


@pytest.fixture(scope="module")
def table(small):
    return upload(small.client, customers().write_csv())


@pytest.mark.parametrize(
    ("path", "setting"),
    [
        ("/v1/datasets", "max_upload_bytes"),
        ("/v1/models/import", "max_upload_bytes"),
        ("/v1/models/{id}/predict-file", "max_upload_bytes"),
        ("/v1/models/{id}/predict", "max_prediction_bytes"),
        ("/v1/models/{id}/explain", "max_prediction_bytes"),
        ("/v2/models/{id}/infer", "max_prediction_bytes"),
        ("/v1/models/{id}/evaluate", "max_request_bytes"),
        ("/v1/jobs", "max_request_bytes"),
    ],
)
def test_a_body_is_bounded_with_or_without_a_declared_length(small, model, path, setting):
    path, body = path.format(id=model["id"]), b" " * LIMITS[setting]
    assert small.client.post(path, content=body).status_code == 422
    for content in (body + b" ", iter([body, b" "])):
        response = small.client.post(path, content=content)
        assert response.status_code == 413
        assert f"FOREST_{setting.upper()}" in response.text


@pytest.mark.parametrize(
    "start",
    [
        b"Content-Length: 99999999999\r\nExpect: 100-continue\r\n\r\n",
        b"Transfer-Encoding: chunked\r\n\r\nffffff\r\n" + b"1,a\n" * 510_000,
    ],
    ids=["declared", "streamed"],
)
def test_the_refusal_does_not_wait_for_the_end_of_the_body(small, start):
    with socket.create_connection(("127.0.0.1", small.port), timeout=10) as connection:
        connection.sendall(b"POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\n" + start)
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_tables_are_bounded(small):
    wide = pl.DataFrame({f"c{number}": [1] for number in range(11)}).write_csv()
    refused(small.client.post("/v1/datasets", content=wide), 422, "FOREST_MAX_COLUMNS")
    long = parquet(pl.DataFrame({"x": [0] * 1_000_000}))
    refused(small.client.post("/v1/datasets", content=long), 413, "FOREST_MAX_DECODED_BYTES")


def test_json_nesting_is_bounded_but_brackets_in_text_are_free(small, model):
    assert predict(small.client, model, [ROW | {"note": "[" * 50, "extra": [[[1]]]}])["predictions"]
    deep = {"rows": [ROW | {"extra": [[[[1]]]]}]}
    refused(post(small.client, model, "predict", json=deep), 422, "FOREST_MAX_JSON_DEPTH")
    refused(small.client.post("/v1/jobs", content="[" * 1_999), 422, "FOREST_MAX_JSON_DEPTH")


def test_answers_are_bounded(small, model, table):
    client, setting = small.client, "FOREST_MAX_ANSWER_VALUES"
    assert len(predict(client, model, [ROW] * 9, members=True)["members"]) == 9
    members = {"rows": [ROW] * 10, "members": True}
    refused(post(client, model, "predict", json=members), 413, setting, "at most 9 rows")
    refused(post(client, model, "predict", json={"rows": [ROW] * 501}), 413, "at most 500 rows")
    refused(client.get(f"/v1/datasets/{table['id']}/rows?limit=251"), 413, setting)


def test_explanations_are_bounded_by_their_cost(small, model):
    response = post(small.client, model, "explain", json={"rows": [ROW] * 200})
    refused(response, 413, "FOREST_MAX_EXPLANATION_SECONDS")


@pytest.mark.parametrize(
    ("fields", "setting"),
    [
        ({"target": "tenure", "task": "classification"}, "FOREST_MAX_CLASSES"),
        ({"params": {"n_estimators": 201}}, "FOREST_MAX_MEMBERS"),
        ({"grid": {"max_depth": [1, 2, 3, 4]}}, "FOREST_MAX_GRID_TRIALS"),
        ({"params": {"learners": ["linear"], "degree": 9}}, "FOREST_MAX_POLYNOMIAL_TERMS"),
    ],
)
def test_jobs_are_bounded_before_the_queue(small, table, fields, setting):
    refused(submit(small.client, table, **{"target": "churn", **fields}), 422, setting)


def test_the_queue_is_bounded(small, table):
    ok(submit(small.client, table, "churn"), 202)
    response = submit(small.client, table, "churn")
    refused(response, 429, "FOREST_MAX_QUEUED_JOBS")
    assert int(response.headers["retry-after"]) > 0


def test_a_job_past_its_size_or_time_fails_alone(processes):
    client = processes.serve(max_model_bytes=200_000, max_job_seconds=3).client
    few, many = (upload(client, parquet(customers(n_rows))) for n_rows in (2_000, 200_000))
    large = finish(client, submit(client, few, "spend", params={"min_samples_split": 2}))
    assert "FOREST_MAX_MODEL_BYTES" in large["error"]["detail"]
    # Few enough members to be accepted. Most of its time goes on dividing and binning the rows.
    slow_fields = {"cv_folds": 100, "params": {"max_depth": 2, "n_estimators": 30}}
    slow = finish(client, submit(client, many, "spend", **slow_fields))
    assert "FOREST_MAX_JOB_SECONDS" in slow["error"]["detail"]
    modest = finish(client, submit(client, few, "spend", params={"max_depth": 2}))
    assert [job["status"] for job in (large, slow, modest)] == ["failed", "failed", "succeeded"]


def test_heavy_work_is_bounded_and_leaves_predictions_their_threads():
    release = threading.Event()

    async def run(pools):
        heavy = [asyncio.create_task(pools.analysis.run(release.wait, 30)) for _ in range(3)]
        await asyncio.sleep(0)
        with pytest.raises(Busy, match="FOREST_MAX_WAITING_REQUESTS"):
            await pools.analysis.run(int)
        assert await pools.prediction.run(int, "1") == await pools.files.run(int, "1") == 1
        assert not any(task.done() for task in heavy)
        release.set()
        assert await asyncio.gather(*heavy) == [True] * 3
        assert await pools.analysis.run(int) == 0

    with closing(ThreadPools(Settings(max_heavy_requests=1, max_waiting_requests=2))) as pools:
        asyncio.run(run(pools))


def test_the_manual_has_a_row_for_every_setting_and_no_other():
    page = (Path(__file__).parents[2] / "docs" / "settings.md").read_text()
    rows = re.findall(r"^\| `FOREST_(\w+)` \|", page, re.MULTILINE)
    assert sorted(rows) == sorted(name.upper() for name in Settings.model_fields)
