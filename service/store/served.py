"""Counts of the rows that each model has served, by day. No row is kept."""

import time
import zlib
from typing import NamedTuple

import numpy as np
from sqlalchemy import delete, insert, select, update

from service.store.database import Database
from service.store.tables import AliasRow, ModelRow, ServedDayRow

KEPT_DAYS, DAY_SECONDS = 90, 86_400


class ServedDay(NamedTuple):
    day: int  # since 1970, in UTC
    counts: np.ndarray  # float64, flat
    # The same counts of the training rows, so that the two can be compared without the model.
    reference: np.ndarray


def first_of_last(n_days: int) -> int:
    """The first of so many days that end with today."""
    return int(time.time() // DAY_SECONDS) - n_days + 1


def packed(counts: np.ndarray) -> bytes:
    return zlib.compress(counts.astype("<f8").tobytes(), 1)


def unpacked(data: bytes) -> np.ndarray:
    return np.frombuffer(zlib.decompress(data), "<f8")


class ServedCounts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, days: list[tuple[str, ServedDay]]) -> None:
        """Adds each model's counts to its day's: all of them, or none. Drops days past keeping."""
        with self._database.write(serial=True) as connection:
            for model_id, (day, counts, reference) in days:
                key = ServedDayRow.model_id == model_id, ServedDayRow.day == day
                if before := connection.scalar(select(ServedDayRow.counts).where(*key)):
                    total = packed(unpacked(before) + counts)
                    connection.execute(update(ServedDayRow).where(*key).values(counts=total))
                elif connection.scalar(select(ModelRow.id).where(ModelRow.id == model_id)):
                    values = {"counts": packed(counts), "reference": packed(reference)}
                    connection.execute(
                        insert(ServedDayRow).values(model_id=model_id, day=day, **values)
                    )
            expired = ServedDayRow.day < self._database.now / DAY_SECONDS - KEPT_DAYS
            connection.execute(delete(ServedDayRow).where(expired))

    def since(self, model_id: str, first_day: int) -> list[ServedDay]:
        """Oldest first. A day without rows is left out."""
        query = (
            select(ServedDayRow.day, ServedDayRow.counts, ServedDayRow.reference)
            .where(ServedDayRow.model_id == model_id, ServedDayRow.day >= first_day)
            .order_by(ServedDayRow.day)
        )
        with self._database.read() as connection:
            rows = connection.execute(query).all()
        reference = unpacked(rows[0].reference) if rows else np.empty(0)
        return [ServedDay(row.day, unpacked(row.counts), reference) for row in rows]

    def aliases_in_use(self, first_day: int, limit: int) -> dict[str, str]:
        """The oldest aliases whose models have served rows since that day, with those models."""
        serving = select(ServedDayRow.model_id).where(ServedDayRow.day >= first_day)
        query = select(AliasRow.name, AliasRow.model_id).where(AliasRow.model_id.in_(serving))
        with self._database.read() as connection:
            return dict(connection.execute(query.order_by(AliasRow.sequence).limit(limit)).all())
