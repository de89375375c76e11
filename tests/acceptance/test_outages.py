"""Accepted work survives the database's and the API's bad days, and errors say what happened."""

import io
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
import psutil

from service.settings import Settings
from service.store.store import Store
from tests.acceptance.user import User, body, table
from tests.postgres import Postgres
from tests.processes import wait_until


def execute(store, statement):
    with store.database.write() as connection:
        connection.exec_driver_sql(statement)


def test_postgres_restarts_in_mid_job(postgres, processes, doomed_worker, request):
    server = Postgres(postgres.binaries)
    request.addfinalizer(server.remove)
    processes.settings |= {"database_url": server.create_database(), "lease_seconds": 1}
    api = processes.serve("--no-worker")
    user = User(api.client)
    worker = doomed_worker("linger")
    go = processes.folder / "go"
    go.touch()
    cached = user.train()
    undisturbed = user.probabilities(cached)
    go.unlink()
    job_id = user.submit()
    user.see_training(job_id)

    server.stop()
    try:
        go.touch()
        worker.wait_for(lambda: "job waits" in worker.log)
        for path in ("/health/ready", f"/v1/jobs/{job_id}", "/v1/models"):
            response = api.client.get(path)
            assert (response.status_code, "retry-after" in response.headers) == (503, True)
        assert api.client.get("/health/live").is_success
        assert user.probabilities(cached) == undisturbed
    finally:
        server.start()

    job = user.finish(job_id)
    assert (job["attempt"], user.count("models")) == (1, 2)
    assert user.probabilities(job["model_id"]) == undisturbed
    user.train()
    assert server.password not in api.log + worker.log


def test_the_api_restarts_in_mid_job(site, crew, doomed_worker):
    api = crew.serve("--no-worker")
    user = User(api.client)
    doomed_worker("linger")
    job_id = user.submit()
    user.see_training(job_id)
    api.kill()
    (crew.folder / "go").touch()

    user.client = crew.serve("--no-worker", port=api.port).client
    job = user.finish(job_id)
    assert (job["attempt"], user.probabilities(job["model_id"])) == (1, site.undisturbed)


def test_a_broken_off_upload_stores_nothing(site):
    datasets_before, log_before = site.user.count("datasets"), len(site.api.log)
    # What arrives is a sound table by itself.
    data = table(100) + b"\n"
    head = (
        f"POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: {2 * len(data)}\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", site.api.port)) as connection:
        connection.sendall(head.encode() + data)
    wait_until(lambda: '"method":"POST"' in site.api.log[log_before:])
    assert site.user.count("datasets") == datasets_before
    assert '"level":"error"' not in site.api.log[log_before:]


@contextmanager
def full_disk(store, processes):
    """SQLite's file cannot grow; Postgres answers a new chunk as it does on a full disk."""
    if store.database.is_sqlite:
        limit = Path(store.database.url.database).stat().st_size
        writers = [psutil.Process(process.pid) for process in processes]
        for writer in writers:
            writer.rlimit(psutil.RLIMIT_FSIZE, (limit, psutil.RLIM_INFINITY))
        yield
        for writer in writers:
            writer.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY, psutil.RLIM_INFINITY))
    else:
        execute(
            store,
            "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql"
            " AS 'BEGIN RAISE disk_full; END';"
            "CREATE TRIGGER refuse BEFORE INSERT ON blob_chunks EXECUTE FUNCTION refuse()",
        )
        yield
        execute(store, "DROP TRIGGER refuse ON blob_chunks")


def test_a_full_disk_refuses_uploads_and_a_job_waits_for_space(store, database_url, processes):
    processes.settings["database_url"] = database_url
    service = processes.serve()
    user = User(service.client)
    wait_until(lambda: "worker ready" in service.log, 600)
    with full_disk(store, [service, *service.workers()]):
        refusal = service.client.post("/v1/datasets", content=table(10_000))
        assert refusal.status_code in (503, 507)
        assert "full" in refusal.json()["detail"]
        job_id = user.submit()
        assert "full" in wait_until(lambda: user.job(job_id)["error"])["detail"]
        assert (user.job(job_id)["status"], user.count("models")) == ("running", 0)
    job = user.finish(job_id)
    assert (job["attempt"], job["error"], user.count("datasets")) == (1, None, 1)


def test_damaged_blobs_give_clear_errors_and_harm_nothing_else(site, crew):
    user = site.user
    worker = crew.worker()
    model_id = user.train()
    worker.stop()
    dataset_id = user.upload(200)
    doomed, following = user.submit(dataset_id=dataset_id), user.submit()
    execute(
        site.store,
        "UPDATE blob_chunks SET data = substr(data, 2) WHERE blob_id IN ("
        f"SELECT blob_id FROM datasets WHERE id = '{dataset_id}' UNION "
        f"SELECT archive_blob_id FROM models WHERE id = '{model_id}')",
    )
    crew.worker()
    assert user.probabilities(user.finish(following)["model_id"]) == site.undisturbed
    assert user.job(doomed)["error"]["code"] == "damaged_blob"
    refusal = user.client.post(f"/v1/models/{model_id}/predict", json={"rows": [{"x": 1}]})
    assert (refusal.json()["code"], model_id in refusal.json()["detail"]) == ("damaged_blob", True)
    for path in (f"/v1/models/{model_id}", f"/v1/datasets/{dataset_id}"):
        assert user.client.delete(path).is_success


def test_a_large_upload_to_sqlite_costs_no_job_its_lease(processes, doomed_worker):
    url, lease_seconds = f"sqlite:///{processes.folder}/forest.db", 2
    processes.settings |= {"database_url": url, "lease_seconds": lease_seconds}
    user = User(processes.serve("--no-worker").client)
    doomed_worker("linger")
    job_id = user.submit()
    user.see_training(job_id)
    file = io.BytesIO()
    noise = np.random.default_rng(0).random((1_000_000, 40))
    pl.DataFrame(noise).write_parquet(file, compression="uncompressed")

    def upload_and_delete():
        dataset = body(user.client.post("/v1/datasets", content=file.getvalue()))
        assert user.client.delete(f"/v1/datasets/{dataset['id']}").is_success

    expiries = []
    with closing(Store(Settings(database_url=url))) as store, ThreadPoolExecutor(1) as pool:

        def note_expiry():
            with store.database.read() as connection:
                query = "SELECT lease_expires_at FROM jobs"
                expiries.append(connection.exec_driver_sql(query).scalar())
            return upload.done()

        upload = pool.submit(upload_and_delete)
        wait_until(note_expiry, 300)
        upload.result()
        wait_until(lambda: note_expiry() and expiries[-1] > expiries[-2])
    assert max(later - earlier for earlier, later in pairwise(expiries)) < lease_seconds
    (processes.folder / "go").touch()
    assert user.finish(job_id)["attempt"] == 1
