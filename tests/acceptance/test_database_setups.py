"""Databases as other people set them up."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import quote

import pytest

from service.errors import InvalidInput
from service.settings import Settings
from service.store.database import parse_url
from service.store.store import Store
from tests.api.calls import customers, ok, train, upload
from tests.postgres import free_port


def test_an_old_sqlite_is_refused_at_start(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(InvalidInput, match=r"3\.35 or later"):
        Store(Settings(database_url=f"sqlite:///{tmp_path}/forest.db"))


@pytest.mark.parametrize(
    ("hosts", "query"),
    [
        ("127.0.0.1:{closed},127.0.0.1:{port}", "?target_session_attrs=read-write"),
        ("[::1]:{closed},127.0.0.1:{port}", ""),
        ("{socket}:{port}", ""),
        ("{socket}", "?port={port}"),
        ("", "?host={socket}&port={port}"),
        ("", "?host={socket}%2Fnothing,127.0.0.1&port={port}"),
    ],
)
def test_libpqs_ways_to_name_hosts(postgres, hosts, query):
    url = postgres.create_database().replace(f"127.0.0.1:{postgres.port}", hosts) + query
    socket = quote(str(postgres.folder), safe="")
    url = url.format(port=postgres.port, closed=free_port(), socket=socket)
    with closing(Store(Settings(database_url=url))) as store:
        assert store.migrate()


def test_a_comma_or_percent_in_a_password_is_no_host():
    url = parse_url("postgresql://me:a,b%2F/c@db/forest")
    assert (url.password, url.host) == ("a,b//c", "db")


def test_sql_ascii_and_a_strict_default_isolation(processes, postgres):
    url = postgres.create_database("ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0")
    url += "?options=-c%20default_transaction_isolation%3Drepeatable%5C%20read"
    client = processes.serve(database_url=url).client
    dataset = upload(client, customers().rename({"churn": "kündigt"}).write_csv(), name="顧客")
    assert ok(client.get(f"/v1/datasets/{dataset['id']}"))["name"] == "顧客"
    assert train(client, dataset, "kündigt")["target"] == "kündigt"

    def submit(number):
        job = {"dataset_id": dataset["id"], "target": "spend"}
        key = {"idempotency-key": str(number // 8)}
        return ok(client.post("/v1/jobs", json=job, headers=key), 202)["id"]

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(submit, range(40)))) == 5
