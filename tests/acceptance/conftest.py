import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from service.settings import Settings
from service.store.store import Store
from tests.acceptance.user import User
from tests.processes import Processes


@pytest.fixture(scope="session")
def site(new_database, tmp_path_factory):
    """An API without a worker, and the predictions of its default job when nothing goes wrong."""
    url = new_database()
    with (
        Processes(tmp_path_factory.mktemp("site"), database_url=url) as processes,
        closing(Store(Settings(database_url=url))) as store,
    ):
        api = processes.serve("--no-worker")
        user = User(api.client)
        worker = processes.worker()
        undisturbed = user.probabilities(user.train())
        assert worker.stop() == 0
        yield SimpleNamespace(url=url, api=api, user=user, store=store, undisturbed=undisturbed)


@pytest.fixture
def crew(site, processes):
    """Starts further processes on the site's database. They end with the test, as do its jobs."""
    processes.settings |= {"database_url": site.url, "lease_seconds": 2}
    yield processes
    for job in site.store.jobs.page(100).items:
        site.store.jobs.cancel(job.id)


@pytest.fixture
def doomed_worker(processes):
    """Starts a worker that meets one of the mishaps in saboteur.py."""
    script = Path(__file__).with_name("saboteur.py")

    def start(mishap, **settings):
        return processes.worker(program=(sys.executable, "-P", script, mishap), **settings)

    return start
