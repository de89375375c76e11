import logging
import threading
import time

import pytest

from service.errors import InvalidInput, Unavailable
from service.logs import JsonFormatter
from service.settings import Settings
from service.store.leases import LeaseLost
from service.tabular.options import ReadOptions
from service.tabular.reading import read_table
from service.worker import heartbeat, worker
from service.worker.worker import Worker


@pytest.fixture
def job(store):
    table = read_table(b"x,y\n" + b"1,a\n2,b\n" * 20, ReadOptions(), Settings())
    dataset = store.datasets.add({}, table.to_parquet())
    return store.jobs.add({"dataset_id": dataset.id, "target": "y"})


@pytest.mark.parametrize(
    ("failure", "code"),
    [
        (InvalidInput("bad_cell", "Oslo is no number."), "bad_cell"),
        (MemoryError(), "out_of_memory"),
        (KeyError("Oslo"), "internal_error"),
    ],
)
def test_an_error_fails_the_job_once_and_logs_no_value(
    store, job, monkeypatch, caplog, failure, code
):
    def train(*_, **__):
        raise failure

    monkeypatch.setattr(worker, "train", train)
    caplog.set_level(logging.INFO, "service")
    runner = Worker(store, Settings())
    assert [runner.run_next(), runner.run_next()] == [True, False]
    failed = store.jobs.get(job.id)
    assert (failed.status, failed.attempt, failed.error["code"]) == ("failed", 1, code)
    log = "\n".join(map(JsonFormatter().format, caplog.records))
    assert job.id in log
    assert "Oslo" not in log


def test_a_model_past_the_size_limit_fails_its_job(store, job):
    Worker(store, Settings(max_model_bytes=100)).run_next()
    assert "FOREST_MAX_MODEL_BYTES" in store.jobs.get(job.id).error["detail"]
    assert store.models.page(1).items == []


def test_a_job_that_waits_for_space_sweeps_up_what_a_killed_writer_left(store, job, monkeypatch):
    with store.database.write() as connection:
        connection.exec_driver_sql("INSERT INTO blobs VALUES ('orphan', 0, 0, 1)")
    succeed = store.leases.succeed

    def succeed_given_space(*arguments):
        with store.database.read() as connection:
            if connection.exec_driver_sql("SELECT 1 FROM blobs WHERE id = 'orphan'").first():
                raise Unavailable("storage_full", "The disk is full.")
        return succeed(*arguments)

    monkeypatch.setattr(store.leases, "succeed", succeed_given_space)
    monkeypatch.setattr(worker, "RETRY_SECONDS", 0.01)
    monkeypatch.setattr(worker, "PATIENCE_SECONDS", 5)
    Worker(store, Settings()).run_next()
    assert store.jobs.get(job.id).status == "succeeded"


def test_a_worker_takes_no_next_job_while_it_is_being_abandoned(store, job, monkeypatch):
    events, abandoning = [], threading.Event()

    def train(*arguments, **_):
        store.jobs.cancel(job.id)
        assert abandoning.wait(30)
        raise LeaseLost

    def abandon():
        abandoning.set()
        time.sleep(0.2)
        events.append("abandoned")

    monkeypatch.setattr(worker, "train", train)
    monkeypatch.setattr(heartbeat, "GRACE_SECONDS", 0.01)
    Worker(store, Settings(), abandon=abandon).run_next()
    assert events == ["abandoned"]
