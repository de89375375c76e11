"""URLs, migrations and failures."""

from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from service.errors import Conflict, Damaged, InvalidInput, Unavailable
from service.settings import Settings
from service.store.database import parse_url
from service.store.migrating import alembic_config
from service.store.store import Store
from service.store.tables import REVISION, Base


def opened(url):
    return closing(Store(Settings(database_url=url)))


@pytest.mark.parametrize("scheme", ["postgres", "postgresql", "postgresql+psycopg2"])
def test_postgres_urls_work_as_people_write_them(scheme):
    url = parse_url(f"{scheme}://me:p%40ss@db:5433/forest?sslmode=require&connect_timeout=9")
    assert (url.drivername, url.password, url.port) == ("postgresql+psycopg", "p@ss", 5433)
    assert (url.query["sslmode"], url.query["connect_timeout"]) == ("require", "9")


@pytest.mark.parametrize(
    "url",
    [
        "hunter2",
        "sqlite://",
        "sqlite:///:memory:",
        "mysql://me:hunter2@db/forest",
        "postgres://me:hunter2/forest",
        "postgres://me:a@hunter2@db/forest",
    ],
)
def test_an_unusable_url_is_refused_without_quoting_it(url):
    with pytest.raises(InvalidInput, match="FOREST_DATABASE_URL") as refusal:
        parse_url(url)
    assert "hunter2" not in refusal.value.detail
    assert refusal.value.__cause__ is None


def test_migrations_equal_the_declared_schema(store):
    assert ScriptDirectory.from_config(alembic_config()).get_heads() == [REVISION]
    with store.database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []
    assert not store.migrate()


def test_a_database_from_a_newer_release_is_refused(store, sql):
    sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(Conflict, match="newer release"):
        store.migrate()


def test_another_applications_tables_are_left_alone(database_url):
    with opened(database_url) as store:
        with store.database.write() as connection:
            connection.exec_driver_sql("CREATE TABLE jobs (title TEXT)")
        with pytest.raises(Conflict, match="another application's tables"):
            store.migrate()


def test_a_file_that_is_no_database_is_reported_and_kept(tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("notes " * 100)
    with opened(f"sqlite:///{path}") as store, pytest.raises(Damaged):
        store.migrate()
    assert path.read_text() == "notes " * 100


def test_a_full_sqlite_file_is_named_and_leaves_nothing(tmp_path):
    with opened(f"sqlite:///{tmp_path}/forest.db") as store:
        store.migrate()
        with store.database.read() as connection:
            connection.exec_driver_sql("PRAGMA max_page_count = 1500")
        with pytest.raises(Unavailable, match="disk is full"):
            store.datasets.add({}, bytes(40_000_000))
        assert (tmp_path / "forest.db").stat().st_size < 2_000_000
        assert store.datasets.parquet(store.datasets.add({}, b"small").id) == b"small"


def test_a_postgres_user_without_rights_or_tables_is_told_so(postgres):
    url = postgres.create_database()
    with opened(url) as store:
        with pytest.raises(Unavailable, match="lost its tables"):
            store.ping()
        with store.database.write() as connection:
            connection.exec_driver_sql("CREATE ROLE guest LOGIN PASSWORD 'guest'")
            connection.exec_driver_sql("REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    guest_url = url.replace(f"forest:{postgres.password}", "guest:guest")
    with opened(guest_url) as store, pytest.raises(Unavailable, match="owner"):
        store.migrate()
