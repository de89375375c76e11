"""Search, tags and the size of pages."""

import json

import pytest

from service.store import listing
from service.store.listing import Search


def names(store, words=None, *tags):
    page = store.datasets.page(50, None, Search(words, tags))
    return {item.description["name"] for item in page.items}


def test_words_are_found_in_any_case_and_are_never_patterns(store):
    every = ["Straße März", "ДОХОД", "100% a_b", "back\\slash", "nul\0", "plain 2024"]
    ids = [store.datasets.add({"name": name}, b"").id for name in every]
    assert names(store) == names(store, " ") == set(every)
    assert names(store, "MÄRZ strasse") == names(store, ids[0]) == {"Straße März"}
    assert names(store, "доход") == names(store, ids[1][-6:]) == {"ДОХОД"}
    assert names(store, "%") == names(store, "_") == {"100% a_b"}
    assert names(store, "\\") == {"back\\slash"}
    assert names(store, "\0") == {"nul\0"}
    assert names(store, "4") == {"plain 2024"}
    assert names(store, "plain märz") == names(store, "\ud800") == set()


def test_tags_match_whole_and_follow_changes(store, sql):
    first = store.datasets.add({"name": "a", "tags": {"team": "risk", "git:sha": "x=1"}}, b"").id
    store.datasets.add({"name": "b", "tags": {"team": "Risk\0"}}, b"")
    assert names(store, None, "team") == names(store, "risk") == {"a", "b"}
    for tag in ("team:risk", "team=risk", "git:sha", "git:sha:x=1"):
        assert names(store, None, tag, "team") == {"a"}
    assert names(store, None, "team:ris") == names(store, None, "team", "other") == set()

    store.datasets.relabel(first, {"tags": {"stage": "old"}})
    assert (names(store, None, "team"), names(store, None, "stage:old")) == ({"b"}, {"a"})
    store.datasets.delete(first)
    assert sql("SELECT count(*) FROM tags") == 1


@pytest.mark.parametrize(("size", "lengths"), [(400, [2, 2, 1]), (5000, [1] * 5)])
def test_a_page_ends_early_rather_than_grow_and_loses_nothing(store, monkeypatch, size, lengths):
    monkeypatch.setattr(listing, "PAGE_BYTES", 1000)
    ids = [store.datasets.add({"filling": "x" * size}, b"").id for _ in range(5)]
    pages = [store.datasets.page(50)]
    while pages[-1].next_cursor:
        pages.append(store.datasets.page(50, pages[-1].next_cursor))
    assert [len(page.items) for page in pages] == lengths
    assert [item.id for page in pages for item in page.items] == ids[::-1]


def test_a_listed_model_of_many_classes_is_short(store, model):
    scores = {"accuracy": 0.5, "confusion_matrix": [[0] * 300] * 300, "per_class": [{}] * 300}
    summary = {"classes": list(range(300)), "metrics": {"oob": scores, "cv": {"folds": [scores]}}}
    model_id = store.models.add(model._replace(summary=summary)).id
    store.models.relabel(model_id, {"name": "many"})
    (listed,) = store.models.page(50, None, Search("many")).items
    assert len(json.dumps(listed.summary)) < 2000
    assert listed.summary["metrics"]["cv"]["folds"][0]["accuracy"] == 0.5
    assert store.models.get(model_id).summary == summary | {"name": "many"}
