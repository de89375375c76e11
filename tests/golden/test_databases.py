import json
import shutil
from contextlib import closing

import numpy as np
import pytest
from alembic import command
from sqlalchemy import MetaData, create_engine, func, select

from service.settings import Settings
from service.store.database import Database
from service.store.migrating import alembic_config
from service.store.tables import REVISION
from tests.acceptance.user import User, body
from tests.golden.make_database import FOLDER


def restore(path, url):
    """Put the file's contents in the database, at the schema that the file has."""
    with closing(Database(Settings(database_url=url))) as database:
        if database.is_sqlite:
            shutil.copy(path, database.url.database)
            return
        source = create_engine(f"sqlite:///file:{path}?immutable=1&uri=true")
        with source.connect() as file, database.write() as connection:
            config, schema = alembic_config(), MetaData()
            config.attributes["connection"] = connection
            command.upgrade(config, path.stem)
            schema.reflect(connection, only=lambda name, _: name != "alembic_version")
            for table in schema.sorted_tables:
                rows = file.exec_driver_sql(f"SELECT * FROM {table.name}").mappings().all()
                if rows:
                    connection.execute(table.insert(), rows)
                if "sequence" in table.c:
                    counter = func.pg_get_serial_sequence(table.name, "sequence")
                    connection.execute(select(func.setval(counter, func.max(table.c.sequence))))
        source.dispose()


@pytest.mark.parametrize("revision", sorted({REVISION, *(p.stem for p in FOLDER.glob("*.db"))}))
def test_a_stored_database_still_serves_and_trains(revision, database_url, processes):
    restore(FOLDER / f"{revision}.db", database_url)
    expected = json.loads((FOLDER / f"{revision}.json").read_text())
    user = User(processes.serve(database_url=database_url).client)

    for name, answer in expected["predictions"].items():
        found = user.predict(name)
        assert found["model_id"] == answer["model_id"]
        assert found["predictions"] == pytest.approx(answer["predictions"])
        if answer.get("probabilities"):
            np.testing.assert_allclose(found["probabilities"], answer["probabilities"])
        for route in ("", "/importances", "/importances?method=impurity", "/oob-curve"):
            assert body(user.client.get(f"/v1/models/{name}{route}"))
    history = body(user.client.get("/v1/aliases/live"))["history"]
    assert [move["model_id"] for move in history] == expected["history"]
    rows = body(user.client.get(f"/v1/datasets/{expected['dataset_id']}/rows?limit=3"))["rows"]
    assert rows == expected["rows"]
    assert user.finish(expected["queued_job"])["attempt"] == 1

    def found(resource, field, **query):
        return [
            each[field] for each in body(user.client.get(f"/v1/{resource}", params=query))["items"]
        ]

    assert found("models", "id", q="X") == expected["history"][:1]
    assert found("jobs", "model_id", q="live y") == expected["history"][1:]
    assert found("models", "id", tag="team:risk") == expected.get("tagged", [])
    assert body(user.client.get("/v1/models/live/drift?days=1"))["n_rows"] > 0
    assert body(user.client.post("/v1/aliases/live/rollback"))["model_id"] == expected["history"][1]


def test_a_model_without_keys_is_not_flattered_by_the_rows_that_were_appended_to(
    database_url, processes
):
    restore(FOLDER / "0001.db", database_url)
    client = processes.serve(database_url=database_url).client
    model = body(client.get("/v1/models/live"))
    grown = model["dataset_id"]
    rows = body(client.get(f"/v1/datasets/{grown}/rows?limit=100000"))["rows"]
    for month in (1, 2):
        later = [row | {"z": row["z"] + month / 100} for row in rows]
        grown = body(client.post("/v1/datasets", params={"append_to": grown}, json=later))["id"]
    asked = {"model_ids": ["live", "live"], "dataset_id": grown}
    assert body(client.post("/v1/comparisons", json=asked))["n_rows"] == 2 * len(rows)
