"""Which models may take an alias, and finding them again."""

import hashlib

import polars as pl
import pytest

from tests.api.calls import customers, finish, ok, post, refused, submit, train, upload

CHURN = {"target": "churn", "exclude": ["spend"]}
POOR = {"params": {"max_depth": 1, "n_estimators": 1, "max_features": 2}}


def serving(client, alias):
    return ok(client.get(f"/v1/aliases/{alias}"))["model_id"]


def point(client, alias, model, **fields):
    return client.put(f"/v1/aliases/{alias}", json={"model_id": model["id"], **fields})


def why_not_promoted(answer):
    return " ".join(
        each["message"] for each in answer["warnings"] if each["code"] == "not_promoted"
    )


@pytest.fixture(scope="module")
def shuffled(client):
    return upload(client, customers().with_columns(pl.col("churn").shuffle(0)).write_csv())


def test_a_model_no_better_than_guessing_takes_only_a_free_alias(client, dataset, shuffled):
    first = train(client, shuffled, **CHURN, alias="guessing")
    assert serving(client, "guessing") == first["id"]
    sound = train(client, dataset, **CHURN, alias="guessing")
    job = finish(client, submit(client, shuffled, **CHURN, alias="guessing"))
    assert (job["status"], serving(client, "guessing")) == ("succeeded", sound["id"])
    assert "no better than guessing" in why_not_promoted(job)
    assert why_not_promoted(ok(client.get(f"/v1/models/{job['model_id']}"))) == why_not_promoted(
        job
    )

    unscored = train(client, dataset, **CHURN, alias="guessing", params={"bootstrap": False})
    assert "no OOB" in why_not_promoted(unscored)
    forced = train(client, shuffled, **CHURN, alias="guessing", promote="always")
    history = ok(client.get("/v1/aliases/guessing"))["history"]
    assert [move["job_id"] for move in history] == [m["job_id"] for m in (forced, sound, first)]


def test_if_better_needs_a_win_on_rows_that_neither_has_seen(client):
    rows = customers(3000)
    old, grown = (upload(client, part.write_csv()) for part in (rows[:1000], rows))
    fields = {"target": "spend", "exclude": ["churn"], "alias": "better"}
    contest = fields | {"promote": "if_better", "holdout_fraction": 0.3}
    refused(submit(client, grown, **fields, promote="if_better"), 422, "holdout")
    train(client, old, **fields, **POOR)
    best = train(client, grown, **contest)
    assert serving(client, "better") == best["id"]
    for params in ({"params": {"n_estimators": 101}}, POOR):
        assert "not better" in why_not_promoted(train(client, grown, **contest, **params))
    own_rows = fields | {"promote": "if_better", "holdout_dataset_id": grown["id"]}
    cheat = train(client, grown, **own_rows, params={"min_samples_split": 2})
    assert "trained on the holdout's rows" in why_not_promoted(cheat)
    assert serving(client, "better") == best["id"]


def test_a_move_that_would_break_callers_is_refused(client, dataset, classifier, regressor):
    renamed = customers().with_columns(pl.col("churn").replace("yes", "gone"))
    ok(point(client, "guarded", classifier))
    for table, fields, words in [
        (dataset, {"target": "spend", "exclude": ["churn"]}, "predicts 'spend'"),
        (dataset, {"target": "churn", "promote": "always"}, "needs 'spend'"),
        (upload(client, renamed.write_csv()), CHURN, "'gone'"),
    ]:
        refused(submit(client, table, **fields, alias="guarded"), 409, words)
        refused(point(client, "guarded", train(client, table, **fields)), 409, words, "force")
    narrower = train(client, dataset, "churn", features=["tenure"], alias="guarded")
    assert serving(client, "guarded") == narrower["id"]

    ok(point(client, "guarded", regressor, force=True, comment="a new\0use"))
    alias = ok(client.post("/v1/aliases/guarded/rollback"))
    assert alias["model_id"] == narrower["id"]
    assert (alias["history"][1]["comment"], alias["history"][1]["rolled_back"]) == (
        "a new\0use",
        True,
    )
    answer = ok(post(client, "guarded", "predict", json={"rows": [{"tenure": 1}]}))
    assert answer["model_id"] == narrower["id"]


def test_a_job_leaves_an_alias_that_took_another_use_while_it_waited(processes, model_files):
    client = processes.serve("--no-worker").client
    queued = submit(client, upload(client, customers().write_csv()), **CHURN, alias="late")
    other = ok(client.post("/v1/models/import", content=model_files[1]), 201)
    ok(point(client, "late", other))
    processes.worker()
    assert "break the alias's callers" in why_not_promoted(finish(client, queued))
    assert serving(client, "late") == other["id"]


def test_names_tags_and_lineage_are_found_and_travel_with_the_file(client):
    content = customers().write_csv(separator=";").encode()
    dataset = upload(client, content, name="Ledger één", delimiter=";")
    assert dataset["sha256"] == hashlib.sha256(content).hexdigest()
    assert dataset["options"] == {"delimiter": ";"}
    request = {"dataset_id": dataset["id"], "name": "Quarterly", "tags": {"cycle": "q1"}} | CHURN
    job = ok(client.post("/v1/jobs?wait=60", json=request), 202)
    assert job["status"] == "succeeded"

    def found(resource, **query):
        return [each["id"] for each in ok(client.get(f"/v1/{resource}", params=query))["items"]]

    for query in ({"q": "QUARTERLY ÉÉN"}, {"tag": "cycle:q1"}, {"dataset_id": dataset["id"]}):
        assert found("models", **query) == [job["model_id"]]
    assert found("jobs", tag="cycle", status="succeeded") == [job["id"]]
    assert found("jobs", tag="cycle", status=["failed", "queued"]) == []
    tagged = ok(client.patch(f"/v1/datasets/{dataset['id']}", json={"tags": {"cycle": "q2"}}))
    assert tagged == dataset | {"tags": {"cycle": "q2"}}
    assert found("datasets", tag="cycle=q2", q="ledger") == [dataset["id"]]

    route = f"/v1/models/{job['model_id']}"
    refused(client.patch(route, json={"tags": {"cycle": 1}}), 422, "tags")
    for change in ({"name": "Renamed"}, {"name": None}):
        model = ok(client.patch(route, json=change))
        copy = ok(
            client.post("/v1/models/import", content=client.get(f"{route}/export").content), 201
        )
        for each in (model, copy):
            assert (each["name"], each["tags"]) == (change["name"], {"cycle": "q1"})
            assert (each["dataset_name"], each["dataset_sha256"]) == (
                "Ledger één",
                dataset["sha256"],
            )
