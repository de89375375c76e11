import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import event

from service.api.backend import Backend
from service.errors import NotFound
from service.model.file.archive import load_model
from service.settings import Settings
from service.store.models import NewModel
from tests.api.calls import finish, ok, post, predict, refused, submit
from tests.processes import wait_until

ROWS = [{"tenure": 3, "plan": "basic"}]


@pytest.fixture
def backend(tmp_path, model_files):
    """Its cache has room for two classifiers."""
    room = 2 * load_model(model_files[0], Settings()).nbytes
    backend = Backend(Settings(database_url=f"sqlite:///{tmp_path}/forest.db", cache_bytes=room))
    with closing(backend.store), closing(backend.pools):
        backend.store.migrate()
        yield backend


@pytest.fixture
def ids(backend, model_files):
    return [backend.store.models.add(NewModel({}, {}, model_files[0])).id for _ in range(3)]


def test_concurrent_requests_share_one_load_and_later_ones_make_no_query(backend, ids):
    backend.store.aliases.set("prod", ids[0])
    queries = []

    async def run():
        first = await asyncio.gather(*map(backend.models.get, [ids[0], "prod"] * 10))
        engine = backend.store.database.engine
        event.listen(engine, "before_cursor_execute", lambda *query: queries.append(query))
        return [*first, await backend.models.get(ids[0]), await backend.models.get("prod")]

    assert len({id(served.model) for served in asyncio.run(run())}) == 1
    assert queries == []


def test_the_least_recently_used_model_makes_room(backend, ids):
    async def run():
        a, b, _, _, a_again, b_again = [
            (await backend.models.get(ids[position])).model for position in (0, 1, 0, 2, 0, 1)
        ]
        assert a_again is a
        assert b_again is not b

    asyncio.run(run())


def test_a_model_deleted_while_it_loads_is_not_kept(backend, ids, monkeypatch):
    has_read, may_finish = threading.Event(), threading.Event()

    def slow_load(*arguments):
        has_read.set()
        may_finish.wait(30)
        return load_model(*arguments)

    async def run():
        loading = asyncio.create_task(backend.models.get(ids[0]))
        await asyncio.to_thread(has_read.wait, 30)
        backend.models.notice_deletion(backend.store.models.delete(ids[0]))
        may_finish.set()
        await loading
        with pytest.raises(NotFound):
            await backend.models.get(ids[0])

    monkeypatch.setattr("service.api.model_cache.load_model", slow_load)
    asyncio.run(run())


def test_an_alias_whose_old_model_is_gone_is_followed(backend, ids):
    async def run():
        backend.store.aliases.set("prod", ids[0])
        for name in ("prod", ids[1], ids[2]):
            await backend.models.get(name)
        backend.store.aliases.set("prod", ids[1])
        backend.store.models.delete(ids[0])
        assert (await backend.models.get("prod")).id == ids[1]

    asyncio.run(run())


def test_promotion_rollback_and_deletion_take_effect_at_once(client, model_files):
    old, new = (ok(client.post("/v1/models/import", content=f), 201)["id"] for f in model_files)
    for model_id in (old, new, old):
        alias = ok(client.put("/v1/aliases/live", json={"model_id": model_id, "force": True}))
        assert predict(client, "live", ROWS)["model_id"] == model_id
    assert [move["model_id"] for move in alias["history"]] == [old, new, old]
    assert ok(client.get("/v1/aliases/live")) == alias
    assert ok(client.get("/v1/aliases?limit=1"))["items"][0]["model_id"] == old
    assert ok(client.get("/v1/models/live"))["id"] == old
    refused(client.delete(f"/v1/models/{old}"), 409, "live")
    ok(client.delete("/v1/aliases/live"), 204)
    refused(post(client, "live", "predict", json={"rows": ROWS}), 404)
    ok(client.delete(f"/v1/models/{old}"), 204)
    refused(post(client, old, "predict", json={"rows": ROWS}), 404)
    refused(client.put("/v1/aliases/live", json={"model_id": old}), 404)
    refused(client.put("/v1/aliases/a b", json={"model_id": new}), 422, "letters")


def test_an_alias_set_by_a_job_holds_once_the_job_is_seen_to_succeed(client, dataset):
    for _ in range(4):
        job = finish(client, submit(client, dataset, "churn", exclude=["spend"], alias="latest"))
        assert predict(client, "latest", ROWS)["model_id"] == job["model_id"]


def test_another_process_follows_with_no_failed_request(processes, database_url, model_files):
    one, other = (processes.serve("--no-worker", database_url=database_url).client for _ in "ab")
    old, new = (ok(one.post("/v1/models/import", content=file), 201)["id"] for file in model_files)
    ok(one.put("/v1/aliases/prod", json={"model_id": old}))

    def ask_until_promoted():
        wait_until(lambda: predict(other, "prod", ROWS)["model_id"] == new, seconds=5, pause=0)

    assert predict(other, "prod", ROWS)["model_id"] == old
    with ThreadPoolExecutor(2) as pool:
        asking = [pool.submit(ask_until_promoted) for _ in range(2)]
        ok(one.put("/v1/aliases/prod", json={"model_id": new, "force": True}))
        ok(one.delete(f"/v1/models/{old}"), 204)
        for future in asking:
            future.result()
    wait_until(lambda: post(other, old, "predict", json={"rows": ROWS}).status_code == 404, 5)
