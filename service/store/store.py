"""All of the service's state, behind one object. Its methods block, and are thread-safe."""

from service.settings import Settings
from service.store.aliases import Aliases
from service.store.blobs import Blobs
from service.store.database import Database
from service.store.datasets import Datasets
from service.store.jobs import Jobs
from service.store.leases import Leases
from service.store.migrating import migrate
from service.store.models import Models
from service.store.served import ServedCounts


class Store:
    """Connects on first use. Any method may raise `Unavailable`, and works again afterwards."""

    def __init__(self, settings: Settings) -> None:
        self.database = Database(settings)
        self.blobs = Blobs(self.database)
        self.datasets = Datasets(self.database, self.blobs)
        self.jobs = Jobs(self.database, settings.max_queued_jobs)
        self.models = Models(self.database, self.blobs)
        self.aliases = Aliases(self.database)
        self.served = ServedCounts(self.database)
        self.leases = Leases(self.database, self.models, self.aliases)

    def migrate(self) -> bool:
        """Bring the schema up to date. Returns whether it had to be changed."""
        return migrate(self.database)

    def ping(self) -> None:
        """Raises `Unavailable` unless a table can be read."""
        self.models.resolve(["ping"])

    def close(self) -> None:
        self.database.close()
