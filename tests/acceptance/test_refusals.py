"""A start that cannot work ends with one line that says why."""

import socket

import pytest

from tests.postgres import free_port


def refusal(processes, *arguments, **settings):
    process = processes.start(*arguments, **settings)
    assert process.popen.wait(60) == 1
    [line] = process.log.splitlines()
    return line


@pytest.mark.parametrize(
    ("arguments", "settings", "cause"),
    [
        (["serve", "--host", "0.0.0.0"], {}, "without a key"),
        (["serve", "--host", "::"], {"api_keys": " , "}, "without a key"),
        (["serve", "--port", "70000"], {}, "--port"),
        (["serve", "--processes", "0"], {}, "--processes"),
        (["worker"], {"threads": "many"}, "FOREST_THREADS"),
        (["migrate"], {"database_url": "mysql://db/forest"}, "FOREST_DATABASE_URL"),
        (["migrate"], {"database_url": "sqlite:///no/such/folder.db"}, "unable to open"),
    ],
)
def test_bad_settings(processes, arguments, settings, cause):
    assert cause in refusal(processes, *arguments, **settings)
    assert not (processes.folder / "forest.db").exists()


def test_a_taken_port(processes):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        assert "in use" in refusal(processes, "serve", "--port", holder.getsockname()[1])


def test_a_database_from_a_newer_release(processes, store, database_url):
    with store.database.write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    line = refusal(processes, "serve", "--port", free_port(), database_url=database_url)
    assert "newer release" in line


def test_a_wrong_password_is_named_but_not_shown(processes, postgres):
    url = postgres.url("postgres").replace(postgres.password, "hunter2")
    line = refusal(processes, "migrate", database_url=url)
    assert "password authentication failed" in line
    assert "hunter2" not in line
