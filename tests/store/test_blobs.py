import io
import random
from functools import partial
from pathlib import Path

import pytest
from sqlalchemy import event

from service.errors import Damaged, NotFound, Unavailable
from service.store.blobs import NewBlob


class Killed(BaseException):
    """Like a kill, this runs no clean-up."""


def on_statement(store, beginning, nth, action):
    seen = []

    @event.listens_for(store.database.engine, "before_cursor_execute")
    def count(connection, cursor, statement, *_):
        if statement.startswith(beginning):
            seen.append(statement)
            if len(seen) == nth:
                action()


def die():
    raise Killed


def test_any_length_comes_back(store, small_chunks):
    for length in (0, 1, 99, 100, 101, 400, 401, 800, 1234):
        data = random.Random(length).randbytes(length)
        assert store.datasets.parquet(store.datasets.add({}, data).id) == data


def test_a_large_dataset_comes_as_a_file_if_there_is_room(store, monkeypatch, small_chunks):
    monkeypatch.setattr("service.store.datasets.HELD_IN_MEMORY", 500)
    data = random.Random(0).randbytes(1000)
    dataset = store.datasets.add({}, io.BytesIO(data))
    with store.datasets.parquet(dataset.id) as file:
        file.seek(0)
        assert file.read() == data
    monkeypatch.setattr("service.store.datasets.TemporaryFile", partial(open, "/dev/full", "wb"))
    assert store.datasets.parquet(dataset.id) == data


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM blob_chunks WHERE position = 3",
        "UPDATE blob_chunks SET data = substr(data, 2) WHERE position = 9",
        "UPDATE blob_chunks SET data = (SELECT data FROM blob_chunks WHERE position = 0)",
    ],
)
def test_damage_is_named_and_the_owner_can_be_deleted(store, sql, small_chunks, damage):
    dataset = store.datasets.add({}, random.Random(0).randbytes(1000))
    sql(damage)
    with pytest.raises(Damaged, match=dataset.id):
        store.datasets.parquet(dataset.id)
    store.datasets.delete(dataset.id)
    assert sql("SELECT count(*) FROM blob_chunks") == 0


def test_deletion_during_a_read_is_not_damage(store, small_chunks):
    dataset = store.datasets.add({}, bytes(1000))
    on_statement(store, "SELECT blob_chunks.data", 3, lambda: store.datasets.delete(dataset.id))
    with pytest.raises(NotFound):
        store.datasets.parquet(dataset.id)


def test_a_failed_publication_leaves_nothing(store, sql, small_chunks):
    with pytest.raises(ZeroDivisionError), store.blobs.publishing(NewBlob(bytes(1000))):
        raise ZeroDivisionError
    assert sql("SELECT count(*) FROM blobs") == sql("SELECT count(*) FROM blob_chunks") == 0


def test_a_killed_writer_is_swept_once_it_has_expired(store, sql, small_chunks):
    kept = store.datasets.add({}, b"kept")
    on_statement(store, "INSERT INTO blob_chunks", 6, die)
    with pytest.raises(Killed):
        store.datasets.add({}, bytes(1000))
    assert store.datasets.page(10).items == [kept]
    assert store.blobs.remove_orphans() == 0

    sql("UPDATE blobs SET expires_at = expires_at - 3600")
    assert store.blobs.remove_orphans() == 1
    assert sql("SELECT count(*) FROM blob_chunks") == 1
    assert store.datasets.parquet(kept.id) == b"kept"


def test_a_killed_deletion_is_finished_by_the_sweep(store, sql, small_chunks):
    dataset = store.datasets.add({}, bytes(1000))
    on_statement(store, "DELETE FROM blob_chunks", 2, die)
    with pytest.raises(Killed):
        store.datasets.delete(dataset.id)
    assert store.blobs.remove_orphans() == 1
    assert sql("SELECT count(*) FROM blobs") == 0


def test_a_writer_that_was_swept_publishes_nothing(store, sql, small_chunks):
    def remove_orphans():
        sql("UPDATE blobs SET expires_at = 1")
        store.blobs.remove_orphans()

    on_statement(store, "BEGIN", 2, remove_orphans)
    with pytest.raises(Unavailable, match="stalled"):
        store.datasets.add({}, bytes(1000))
    assert store.datasets.page(10).items == []


def size_of(store, sql):
    if store.database.is_sqlite:
        return Path(store.database.url.database).stat().st_size
    return sql("SELECT pg_total_relation_size('blob_chunks')")


def test_deleted_data_frees_its_space(store, sql, model):
    data = random.Random(0).randbytes(20_000_000)
    dataset = store.datasets.add({}, data)
    stored = store.models.add(model._replace(archive=data, oob_predictions=data))
    assert size_of(store, sql) > 3 * len(data)
    store.datasets.delete(dataset.id)
    store.models.delete(stored.id)
    assert size_of(store, sql) < 2_000_000


def test_a_write_that_is_rolled_back_frees_its_space(store, sql):
    data = random.Random(0).randbytes(10_000_000)
    with pytest.raises(ZeroDivisionError), store.blobs.publishing(NewBlob(data)) as connection:
        if not store.database.is_sqlite:
            # What a full disk gets back at the rollback, and VACUUM cannot do without.
            spare = connection.exec_driver_sql("SELECT pg_relation_size('spare_space')").scalar()
            assert spare > 500_000
        raise ZeroDivisionError
    assert size_of(store, sql) < 2_000_000
