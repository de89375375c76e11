"""Stored models. Wherever a method takes `name`, that is an id or an alias."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, delete, insert, select, update

from service.errors import Conflict, Notice
from service.store.aliases import LISTING, resolve_model, resolve_models
from service.store.blobs import Blobs, NewBlob
from service.store.database import Database
from service.store.listing import (
    EVERYTHING,
    Search,
    forget_tags,
    index_tags,
    read_page,
    search_text,
)
from service.store.records import (
    Json,
    ModelRecord,
    Page,
    columns_of,
    not_found,
    to_record,
)
from service.store.tables import AliasRow, ModelRow, new_id

COLUMNS = columns_of(ModelRecord, ModelRow)
LISTED_COLUMNS = [*COLUMNS[:-1], LISTING.label("summary")]
MOST_LISTED_CLASSES = 20
PER_CLASS_SCORES = ("confusion_matrix", "per_class")


class NewModel(NamedTuple):
    summary: Json
    details: Json
    archive: bytes
    oob_predictions: bytes | None = None
    fingerprints: bytes | None = None


def listing_of(summary: Json) -> Json | None:
    """The summary without the scores that grow with the classes. None if those are few."""

    def shortened(value: Any) -> Any:
        if isinstance(value, dict):
            return {k: None if k in PER_CLASS_SCORES else shortened(v) for k, v in value.items()}
        return list(map(shortened, value)) if isinstance(value, list) else value

    if len(summary.get("classes") or ()) <= MOST_LISTED_CLASSES:
        return None
    return summary | {"metrics": shortened(summary["metrics"])}


def summary_columns(summary: Json) -> Json:
    return {"summary": summary, "listing": listing_of(summary), "search_text": search_text(summary)}


class Models:
    def __init__(self, database: Database, blobs: Blobs) -> None:
        self._database = database
        self._blobs = blobs

    def add(self, model: NewModel) -> ModelRecord:
        """Store a model that no job made."""
        with self.publishing(model) as (_, record):
            return record

    @contextmanager
    def publishing(
        self, model: NewModel, dataset_id: str | None = None, job_id: str | None = None
    ) -> Iterator[tuple[Connection, ModelRecord]]:
        """Yield the transaction that adds the model, so that more can be published with it."""
        archive = NewBlob(model.archive)
        oob, fingerprints = (
            None if data is None else NewBlob(data)
            for data in (model.oob_predictions, model.fingerprints)
        )
        statement = insert(ModelRow).values(
            id=new_id("model"),
            created_at=self._database.now,
            job_id=job_id,
            dataset_id=dataset_id,
            archive_blob_id=archive.id,
            oob_blob_id=oob and oob.id,
            fingerprints_blob_id=fingerprints and fingerprints.id,
            size_bytes=len(model.archive),
            details=model.details,
            **summary_columns(model.summary),
        )
        with self._blobs.publishing(*filter(None, (archive, oob, fingerprints))) as connection:
            row = connection.execute(statement.returning(*COLUMNS)).one()
            index_tags(connection, row.id, model.summary.get("tags"))
            yield connection, to_record(ModelRecord, row)

    def add_warning(self, connection: Connection, model: ModelRecord, warning: Notice) -> None:
        """Within the transaction that publishes the model."""
        summary = model.summary | {"warnings": [*model.summary["warnings"], vars(warning)]}
        connection.execute(
            update(ModelRow).where(ModelRow.id == model.id).values(summary_columns(summary))
        )

    def relabel(self, name: str, labels: Json) -> ModelRecord:
        """`labels` holds a new `name`, new `tags`, or both."""
        with self._database.write(serial=True) as connection:
            model_id = resolve_model(connection, name)
            this = ModelRow.id == model_id
            summary = connection.execute(select(ModelRow.summary).where(this)).scalar_one() | labels
            change = (
                update(ModelRow)
                .where(this)
                .values(relabelled_at=self._database.now, **summary_columns(summary))
            )
            forget_tags(connection, model_id)
            index_tags(connection, model_id, summary.get("tags"))
            return to_record(ModelRecord, connection.execute(change.returning(*COLUMNS)).one())

    def resolve(self, names: Collection[str]) -> dict[str, str]:
        """The model's id for each of the names that has one. One query, cheap enough to poll."""
        with self._database.read() as connection:
            return resolve_models(connection, names)

    def get(self, name: str) -> ModelRecord:
        return to_record(ModelRecord, self._row(name, *COLUMNS))

    def listed(self, name: str) -> ModelRecord:
        """As a list shows it, which is quicker to read."""
        return to_record(ModelRecord, self._row(name, *LISTED_COLUMNS))

    def details(self, name: str) -> Json:
        return self._row(name, ModelRow.details).details

    def archive(self, name: str) -> bytes:
        return self._blob(name, self._row(name, ModelRow.archive_blob_id).archive_blob_id)

    def oob_predictions(self, name: str) -> bytes | None:
        blob_id = self._row(name, ModelRow.oob_blob_id).oob_blob_id
        return None if blob_id is None else self._blob(name, blob_id)

    def fingerprints(self, name: str) -> bytes | None:
        blob_id = self._row(name, ModelRow.fingerprints_blob_id).fingerprints_blob_id
        return None if blob_id is None else self._blob(name, blob_id)

    def page(
        self,
        limit: int,
        cursor: str | None = None,
        search: Search = EVERYTHING,
        dataset_id: str | None = None,
    ) -> Page[ModelRecord]:
        conditions = search.conditions(ModelRow)
        if dataset_id is not None:
            conditions.append(ModelRow.dataset_id == dataset_id)
        with self._database.read() as connection:
            return read_page(
                connection, ModelRecord, ModelRow, LISTED_COLUMNS, limit, cursor, conditions
            )

    def delete(self, name: str) -> str:
        """Returns the model's id."""
        with self._database.write(serial=True) as connection:
            model_id = resolve_model(connection, name)
            aliases = connection.scalars(
                select(AliasRow.name).where(AliasRow.model_id == model_id).order_by(AliasRow.name)
            ).all()
            if aliases:
                raise Conflict(
                    "model_in_use",
                    f"An alias points at this model: {', '.join(aliases)}. "
                    "Point it elsewhere, or delete it, first.",
                )
            row = connection.execute(
                delete(ModelRow)
                .where(ModelRow.id == model_id)
                .returning(
                    ModelRow.archive_blob_id, ModelRow.oob_blob_id, ModelRow.fingerprints_blob_id
                )
            ).one()
            blob_ids = [blob_id for blob_id in row if blob_id]
            forget_tags(connection, model_id)
            self._blobs.condemn(connection, blob_ids)
        self._blobs.purge(blob_ids)
        return model_id

    def _row(self, name: str, *columns: Any) -> Row[Any]:
        with self._database.read() as connection:
            model_id = resolve_model(connection, name)
            row = connection.execute(select(*columns).where(ModelRow.id == model_id)).first()
        if row is None:
            raise not_found("model", name)
        return row

    def _blob(self, name: str, blob_id: str) -> bytes:
        data = self._blobs.read(blob_id, f"model {name}")
        if data is None:
            raise not_found("model", name)
        return data
