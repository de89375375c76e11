"""Bringing a database's schema up to date."""

from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Connection, inspect

from service.errors import Conflict
from service.store.database import Database
from service.store.tables import REVISION, Base

if TYPE_CHECKING:
    from alembic.config import Config

VERSION_TABLE = "alembic_version"


def migrate(database: Database) -> bool:
    """Returns whether this call changed the schema. Of concurrent calls, one does."""
    with database.read() as connection:
        if stored_revision(connection) == REVISION:
            return False

    from alembic import command
    from alembic.script import ScriptDirectory

    config = alembic_config()
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    with database.write(serial=True) as connection:
        revision = stored_revision(connection)
        if revision == REVISION:
            return False
        if revision is None:
            refuse_foreign_tables(connection)
        elif revision not in known:
            raise Conflict(
                "newer_database",
                f"The database has schema {revision!r}, from a newer release; this one knows up to "
                f"{REVISION!r}. Upgrade forest-service, or restore a backup.",
            )
        config.attributes["connection"] = connection
        command.upgrade(config, REVISION)
    return True


def stored_revision(connection: Connection) -> str | None:
    if VERSION_TABLE not in inspect(connection).get_table_names():
        return None
    return connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar()


def refuse_foreign_tables(connection: Connection) -> None:
    if taken := sorted(set(inspect(connection).get_table_names()) & set(Base.metadata.tables)):
        raise Conflict(
            "foreign_database",
            f"The database holds another application's tables ({', '.join(taken)}). "
            "Point FOREST_DATABASE_URL at a database of its own.",
        )


def alembic_config() -> "Config":
    from alembic.config import Config

    package = Path(__file__).parents[1]
    # A wheel carries the migrations inside the package; a checkout has them beside it.
    folder = package / "migrations"
    if not folder.is_dir():
        folder = package.parent / "migrations"
    config = Config()
    config.set_main_option("script_location", str(folder).replace("%", "%%"))
    return config
