import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.api.calls import customers, finish, ok, predict, refused, submit, upload
from tests.processes import Processes


@pytest.fixture(scope="module")
def idle(tmp_path_factory):
    """A service whose jobs stay queued."""
    with Processes(tmp_path_factory.mktemp("idle")) as processes:
        yield processes.serve("--no-worker").client


def queue_job(client):
    dataset = upload(client, customers().write_csv())
    return dataset, ok(submit(client, dataset, "churn"), 202)


def test_a_job_makes_a_model_that_outlives_its_dataset(client):
    dataset = upload(client, customers().write_csv())
    job = finish(client, submit(client, dataset, "churn", exclude=["spend"]))
    assert (job["status"], job["progress"], job["attempt"]) == ("succeeded", 1, 1)
    assert ok(client.get("/v1/jobs?limit=1"))["items"] == [job]
    assert ok(client.post(f"/v1/jobs/{job['id']}/cancel")) == job
    ok(client.delete(f"/v1/datasets/{dataset['id']}"), 204)
    rows = [{"tenure": 1, "plan": "basic"}, {"tenure": 70, "plan": "gold"}]
    assert predict(client, job["model_id"], rows)["predictions"] == ["yes", "no"]


def test_what_can_be_checked_is_refused_before_the_queue(client, dataset):
    refused(submit(client, dataset, "chrun"), 422, "Did you mean 'churn'?")
    refused(submit(client, {"id": "ds_0"}), 422, "ds_0")
    refused(submit(client, dataset, "churn", holdout_dataset_id="ds_1"), 422, "ds_1")


def test_a_repeated_idempotency_key_returns_the_first_job(client):
    dataset = upload(client, customers().write_csv())

    def send(**fields):
        body = {"dataset_id": dataset["id"], "target": "churn", **fields}
        return client.post("/v1/jobs", json=body, headers={"idempotency-key": dataset["id"]})

    with ThreadPoolExecutor(4) as pool:
        (job_id,) = {ok(response, 202)["id"] for response in pool.map(lambda _: send(), range(8))}
    refused(send(params={"max_depth": 2}), 422, job_id, code="idempotency_key_reused")
    finish(client, send())
    ok(client.delete(f"/v1/datasets/{dataset['id']}"), 204)
    assert ok(send(params={"n_estimators": 100}), 202)["id"] == job_id


def test_a_wait_that_runs_out_shows_the_job_as_it_stands(idle):
    _, job = queue_job(idle)
    response = idle.get(f"/v1/jobs/{job['id']}?wait=0.3")
    assert ok(response)["status"] == "queued"
    assert response.elapsed.total_seconds() > 0.29


def test_cancelling_answers_everyone_who_waits_and_frees_the_dataset(idle):
    dataset, job = queue_job(idle)
    refused(idle.delete(f"/v1/datasets/{dataset['id']}"), 409, job["id"])
    with ThreadPoolExecutor(20) as pool:
        waits = [pool.submit(idle.get, f"/v1/jobs/{job['id']}?wait=60") for _ in range(20)]
        time.sleep(0.3)
        assert ok(idle.post(f"/v1/jobs/{job['id']}/cancel"))["status"] == "cancelled"
        assert {ok(wait.result(timeout=20))["status"] for wait in waits} == {"cancelled"}
    ok(idle.delete(f"/v1/datasets/{dataset['id']}"), 204)


def test_shutdown_ends_a_long_poll(processes):
    service = processes.serve("--no-worker")
    _, job = queue_job(service.client)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(service.client.get, f"/v1/jobs/{job['id']}?wait=60")
        time.sleep(0.5)
        service.popen.terminate()
        assert ok(waiting.result(timeout=10))["status"] == "queued"
    assert service.popen.wait(10) == 0
