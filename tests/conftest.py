import os
import signal
from contextlib import closing
from pathlib import Path

import pytest

from service.settings import Settings
from service.store.store import Store
from tests.postgres import Postgres, find_binaries
from tests.processes import Processes


def pytest_configure():
    # A run that is stopped from outside still ends the servers that it started.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def forbid_skip(report):
    if report.skipped and os.environ.get("FOREST_TEST_NO_SKIP") == "1":
        report.outcome = "failed"
        report.longrepr = f"FOREST_TEST_NO_SKIP=1 allows no skip: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return forbid_skip((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return forbid_skip((yield))


@pytest.fixture(scope="session")
def real_data():
    """The folder of real tables, which are not part of the repository."""
    if not (folder := os.environ.get("FOREST_TEST_DATA")):
        pytest.skip("FOREST_TEST_DATA does not name the folder of real tables")
    return Path(folder)


@pytest.fixture(scope="session")
def postgres():
    if (binaries := find_binaries()) is None:
        pytest.skip("Postgres is not installed: pg_ctl was not found")
    server = Postgres(binaries)
    yield server
    server.remove()


@pytest.fixture(scope="session", params=["sqlite", "postgres"])
def new_database(request, tmp_path_factory):
    """A function that returns the URL of an empty database. Its users run once on each kind."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres").create_database
    return lambda: f"sqlite:///{tmp_path_factory.mktemp('database')}/forest.db"


@pytest.fixture
def database_url(new_database):
    return new_database()


@pytest.fixture
def store(database_url):
    with closing(Store(Settings(database_url=database_url))) as opened:
        opened.migrate()
        yield opened


@pytest.fixture
def processes(tmp_path):
    """Starts real processes, by default on a SQLite file in the test's folder."""
    with Processes(tmp_path) as started:
        yield started
