"""Names that point at models, and where they pointed before."""

import re
from collections.abc import Collection

from sqlalchemy import Connection, delete, insert, select, union_all, update

from service.errors import InvalidInput
from service.store.database import Database
from service.store.records import (
    AliasMove,
    AliasRecord,
    Page,
    columns_of,
    not_found,
    read_page,
    to_record,
)
from service.store.tables import (
    ID_BYTES,
    KEY_PATTERN,
    AliasMoveRow,
    AliasRow,
    ModelRow,
)

COLUMNS = columns_of(AliasRecord, AliasRow)
MODEL_ID_PATTERN = re.compile(f"model_[0-9a-f]{{{2 * ID_BYTES}}}")


def check_alias_name(name: str) -> None:
    if not KEY_PATTERN.fullmatch(name):
        raise InvalidInput(
            "invalid_alias",
            "An alias has up to 100 letters, digits, dots, dashes and underscores, "
            "and starts with a letter or digit.",
        )
    if MODEL_ID_PATTERN.fullmatch(name):
        raise InvalidInput("invalid_alias", "An alias must not look like a model's id.")


def resolve_models(connection: Connection, names: Collection[str]) -> dict[str, str]:
    """The model's id for each name that is an id or an alias."""
    query = union_all(
        select(ModelRow.id, ModelRow.id.label("model_id")).where(ModelRow.id.in_(names)),
        select(AliasRow.name, AliasRow.model_id).where(AliasRow.name.in_(names)),
    )
    return dict(connection.execute(query).all())


def resolve_model(connection: Connection, name: str) -> str:
    if found := resolve_models(connection, [name]):
        return found[name]
    raise not_found("model", name)


class Aliases:
    def __init__(self, database: Database) -> None:
        self._database = database

    def set(self, name: str, model: str) -> AliasRecord:
        """Point `name` at a model, given by its id or by another alias."""
        check_alias_name(name)
        with self._database.write(serial=True) as connection:
            self.point(connection, name, resolve_model(connection, model))
            return self._get(connection, name)

    def point(self, connection: Connection, name: str, model_id: str) -> None:
        """The same, within a serial transaction."""
        before = connection.scalar(select(AliasRow.model_id).where(AliasRow.name == name))
        if before == model_id:
            return
        now = connection.scalar(select(self._database.now))
        statement = (
            insert(AliasRow).values(name=name, created_at=now)
            if before is None
            else update(AliasRow).where(AliasRow.name == name)
        )
        connection.execute(statement.values(model_id=model_id, updated_at=now))
        connection.execute(
            insert(AliasMoveRow).values(name=name, model_id=model_id, created_at=now)
        )

    def get(self, name: str) -> AliasRecord:
        with self._database.read() as connection:
            return self._get(connection, name)

    def history(self, name: str, limit: int = 1000) -> list[AliasMove]:
        """Newest first, starting with the present model."""
        query = (
            select(*columns_of(AliasMove, AliasMoveRow))
            .where(AliasMoveRow.name == name)
            .order_by(AliasMoveRow.sequence.desc())
            .limit(limit)
        )
        with self._database.read() as connection:
            return [to_record(AliasMove, row) for row in connection.execute(query).all()]

    def page(self, limit: int, cursor: str | None = None) -> Page[AliasRecord]:
        with self._database.read() as connection:
            return read_page(connection, AliasRecord, AliasRow, limit, cursor)

    def delete(self, name: str) -> None:
        with self._database.write(serial=True) as connection:
            if not connection.execute(delete(AliasRow).where(AliasRow.name == name)).rowcount:
                raise not_found("alias", name)

    def _get(self, connection: Connection, name: str) -> AliasRecord:
        row = connection.execute(select(*COLUMNS).where(AliasRow.name == name)).first()
        if row is None:
            raise not_found("alias", name)
        return to_record(AliasRecord, row)
