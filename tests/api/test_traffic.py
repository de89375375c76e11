"""Served counts while the database refuses them."""

from contextlib import closing

import numpy as np
import pytest

from service.api import traffic
from service.api.backend import Backend
from service.api.model_cache import Served
from service.model.file.archive import load_model
from service.settings import Settings
from service.store.models import NewModel


@pytest.mark.parametrize(("room", "n_kept"), [(traffic.MOST_PENDING_BYTES, 5), (1, 3)])
def test_counts_wait_for_the_database_within_a_bound(
    tmp_path, model_files, monkeypatch, room, n_kept
):
    monkeypatch.setattr(traffic, "MOST_PENDING_BYTES", room)
    backend = Backend(Settings(database_url=f"sqlite:///{tmp_path}/forest.db"))
    with closing(backend.store) as store:
        store.migrate()
        model = load_model(model_files[0], backend.settings)
        served = Served(store.models.add(NewModel({}, {}, b"")).id, model)
        for n_rows, old, new in ((2, "served_days", "away"), (3, "away", "served_days")):
            with store.database.write() as connection:
                connection.exec_driver_sql(f"ALTER TABLE {old} RENAME TO {new}")
            matrix = np.ones((n_rows, 2))
            backend.traffic.count("live", served, matrix, model.predict(matrix), {})
            backend.traffic.flush()
        assert sum(day.counts[:18].sum() for day in store.served.since(served.id, 0)) == n_kept
        assert b'forest_predictions_total{alias="live"} 5.0' in backend.metrics.render(store)
