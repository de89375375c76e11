"""Datasets, models and aliases."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime

import pytest

from service.errors import Conflict, InvalidInput, NotFound

AWKWARD = ["", "\0", "a\0b", "\ud800", "x" * 10_000, "%", "' OR 1=1 --", "é", "a\n", "٣", "9" * 30]


def test_a_description_holds_any_text(store):
    description = {"names": AWKWARD, "n_rows": 2**70}
    added = store.datasets.add(description, b"table")
    assert store.datasets.get(added.id) == added
    assert (added.description, added.size_bytes) == (description, 5)
    assert abs((datetime.now(UTC) - added.created_at).total_seconds()) < 60


def test_any_text_as_an_id_is_not_found(store, model, job_request):
    store.aliases.set("a", store.models.add(model).id)
    lookups = [
        *(store.datasets.get, store.datasets.parquet, store.datasets.delete),
        *(store.jobs.get, store.jobs.cancel, store.aliases.get, store.aliases.delete),
        *(store.models.get, store.models.details, store.models.archive, store.models.delete),
        lambda text: store.aliases.set("b", text),
        lambda text: store.jobs.add({"dataset_id": text}),
        lambda text: store.jobs.add(job_request | {"holdout_dataset_id": text}),
    ]
    for text in AWKWARD:
        for lookup in lookups:
            with pytest.raises(NotFound) as refusal:
                lookup(text)
            assert len(refusal.value.detail.encode()) < 300
    assert store.models.resolve(AWKWARD) == {}
    assert store.jobs.finished(AWKWARD) == []


def test_pages_run_newest_first_whatever_comes_and_goes(store):
    ids = [store.datasets.add({}, b"").id for _ in range(6)]
    first = store.datasets.page(2)
    store.datasets.delete(ids[4])
    store.datasets.add({}, b"")
    second = store.datasets.page(2, first.next_cursor)
    third = store.datasets.page(2, second.next_cursor)
    assert [item.id for page in (first, second, third) for item in page.items] == ids[::-1]
    assert third.next_cursor is None
    for cursor in AWKWARD[1:]:
        with pytest.raises(InvalidInput):
            store.datasets.page(2, cursor)


def test_a_model_answers_to_its_id_and_its_alias(store, model):
    added = store.models.add(model)
    store.aliases.set("live", added.id)
    for name in (added.id, "live"):
        assert store.models.get(name) == added
        assert store.models.details(name) == model.details
        assert store.models.archive(name) == model.archive
        assert store.models.oob_predictions(name) == model.oob_predictions
    assert store.models.resolve([added.id, "live", "gone"]) == {
        added.id: added.id,
        "live": added.id,
    }
    bare = store.models.add(model._replace(oob_predictions=None))
    assert store.models.oob_predictions(bare.id) is None


def test_history_records_each_move_and_outlives_models(store, model):
    first, second = (store.models.add(model).id for _ in range(2))
    for model_id in (first, second, second, first):
        assert store.aliases.set("live", model_id).model_id == model_id
    store.models.delete(second)
    assert [move.model_id for move in store.aliases.history("live")] == [first, second, first]

    with pytest.raises(Conflict, match="live"):
        store.models.delete(first)
    store.aliases.delete("live")
    store.models.delete(first)
    assert store.aliases.history("live") == []
    assert store.models.resolve([first, "live"]) == {}


def test_an_alias_can_neither_hide_a_model_nor_hold_odd_text(store, model, job_request):
    model_id = store.models.add(model).id
    for name in [model_id, *AWKWARD[:-1]]:
        with pytest.raises(InvalidInput):
            store.aliases.set(name, model_id)
        with pytest.raises(InvalidInput):
            store.jobs.add(job_request | {"alias": name})


def test_promotion_racing_with_deletion_leaves_no_dangling_alias(store, model):
    def promote(model_id):
        with suppress(NotFound):
            return store.aliases.set("live", model_id)

    def delete(model_id):
        with suppress(Conflict):
            return store.models.delete(model_id)

    with ThreadPoolExecutor(2) as pool:
        for _ in range(15):
            model_id = store.models.add(model).id
            promoted, deleted = pool.submit(promote, model_id), pool.submit(delete, model_id)
            assert (promoted.result() is None) != (deleted.result() is None)


def test_each_rollback_goes_further_back_past_deleted_models(store, model):
    a, b, c, d, e = (store.models.add(model).id for _ in range(5))
    for model_id in (a, b, c, d):
        store.aliases.set("live", model_id)
    store.models.delete(c)
    assert store.aliases.roll_back("live", "too many refunds").model_id == b
    store.aliases.set("live", e)
    assert [store.aliases.roll_back("live").model_id for _ in range(2)] == [b, a]
    with pytest.raises(Conflict, match="no earlier model"):
        store.aliases.roll_back("live")
    history = store.aliases.history("live")
    assert [move.model_id for move in history] == [a, b, e, b, d, c, b, a]
    assert [move.model_id for move in history if not move.rolled_back] == [a, a]
    assert history[3].comment == "too many refunds"
