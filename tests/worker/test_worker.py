import logging

import pytest

from service.errors import InvalidInput
from service.logs import JsonFormatter
from service.settings import Settings
from service.tabular.options import ReadOptions
from service.tabular.reading import read_table
from service.worker import worker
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
    def train(*_):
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
