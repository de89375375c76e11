"""Names that point at models, and where they pointed before."""

import re
from collections.abc import Callable, Collection
from typing import NamedTuple

from sqlalchemy import Connection, delete, func, insert, select, union_all, update

from service.errors import Conflict, InvalidInput
from service.store.database import Database
from service.store.listing import read_page
from service.store.records import (
    AliasMove,
    AliasRecord,
    Json,
    Page,
    columns_of,
    not_found,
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
LISTING = func.coalesce(ModelRow.listing, ModelRow.summary)


class Incumbent(NamedTuple):
    """The model that an alias points at."""

    id: str
    listing: Json


def incumbent(connection: Connection, alias: str) -> Incumbent | None:
    query = select(ModelRow.id, LISTING).join(AliasRow).where(AliasRow.name == alias)
    row = connection.execute(query).first()
    return None if row is None else Incumbent(*row)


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

    def set(
        self,
        name: str,
        model: str,
        comment: str | None = None,
        check: Callable[[Json, Json], None] = lambda present, new: None,
    ) -> AliasRecord:
        """Point `name` at a model, given by its id or by another alias.

        If the alias is in use, `check` gets the two models' listings, and may raise.
        """
        check_alias_name(name)
        with self._database.write(serial=True) as connection:
            model_id = resolve_model(connection, model)
            if present := incumbent(connection, name):
                new = connection.execute(select(LISTING).where(ModelRow.id == model_id))
                check(present.listing, new.scalar_one())
            self.point(connection, name, model_id, comment)
            return self._get(connection, name)

    def roll_back(self, name: str, comment: str | None = None) -> AliasRecord:
        """Undo moves, back to the latest other model that exists and was not itself undone."""
        of_alias = AliasMoveRow.name == name
        with self._database.write(serial=True) as connection:
            earlier = connection.execute(
                select(AliasMoveRow.sequence, AliasMoveRow.model_id)
                .join(ModelRow, ModelRow.id == AliasMoveRow.model_id)
                .where(of_alias, ~AliasMoveRow.rolled_back)
                .where(AliasMoveRow.model_id != self._get(connection, name).model_id)
                .order_by(AliasMoveRow.sequence.desc())
                .limit(1)
            ).first()
            if earlier is None:
                raise Conflict(
                    "no_earlier_model",
                    f"The alias {name!r} has no earlier model to go back to: it had none, or they "
                    "were deleted or rolled back. Point it at the model that you want.",
                )
            undone = update(AliasMoveRow).where(of_alias, AliasMoveRow.sequence > earlier.sequence)
            connection.execute(undone.values(rolled_back=True))
            self.point(connection, name, earlier.model_id, comment)
            return self._get(connection, name)

    def point(
        self,
        connection: Connection,
        name: str,
        model_id: str,
        comment: str | None = None,
        job_id: str | None = None,
    ) -> None:
        """Within a serial transaction. If the alias stays, only a comment adds to its history."""
        before = connection.scalar(select(AliasRow.model_id).where(AliasRow.name == name))
        if before == model_id and not comment:
            return
        now = connection.scalar(select(self._database.now))
        statement = (
            insert(AliasRow).values(name=name, created_at=now)
            if before is None
            else update(AliasRow).where(AliasRow.name == name)
        )
        connection.execute(statement.values(model_id=model_id, updated_at=now))
        connection.execute(
            insert(AliasMoveRow).values(
                name=name, model_id=model_id, created_at=now, comment=comment, job_id=job_id
            )
        )

    def incumbent(self, name: str) -> Incumbent | None:
        with self._database.read() as connection:
            return incumbent(connection, name)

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
            return read_page(connection, AliasRecord, AliasRow, COLUMNS, limit, cursor)

    def delete(self, name: str) -> None:
        with self._database.write(serial=True) as connection:
            if not connection.execute(delete(AliasRow).where(AliasRow.name == name)).rowcount:
                raise not_found("alias", name)

    def _get(self, connection: Connection, name: str) -> AliasRecord:
        row = connection.execute(select(*COLUMNS).where(AliasRow.name == name)).first()
        if row is None:
            raise not_found("alias", name)
        return to_record(AliasRecord, row)
