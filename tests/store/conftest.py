import pytest

from service.store import blobs
from service.store.models import NewModel


@pytest.fixture
def small_chunks(monkeypatch):
    """Makes a few kilobytes span several transactions."""
    monkeypatch.setattr(blobs, "CHUNK_BYTES", 100)


@pytest.fixture
def sql(store):
    """Runs a statement behind the store's back, and returns its first value, if any."""

    def run(statement):
        with store.database.write() as connection:
            result = connection.exec_driver_sql(statement)
            return result.scalar() if result.returns_rows else None

    return run


@pytest.fixture
def model():
    return NewModel({"target": "y"}, {"roc": None}, b"archive" * 200, b"oob")


@pytest.fixture
def job_request(store):
    return {"dataset_id": store.datasets.add({}, b"table").id}
