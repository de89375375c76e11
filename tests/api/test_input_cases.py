"""Small tables that other tools get silently wrong, from upload to prediction."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.api.calls import (
    customers,
    finish,
    ok,
    post,
    predict,
    predict_file,
    refused,
    submit,
    train,
    upload,
)

WORDS = "one two three four five six seven eight nine ten eleven twelve"


def repeated(header, *rows):
    return "\n".join([header, *rows * 20])


def predictions(client, model, name, *values):
    return predict(client, model, [{name: value} for value in values])["predictions"]


def test_columns_match_by_name_in_any_order(client):
    model = train(client, upload(client, repeated("z,a,y", "1,0,yes", "0,1,no")))
    answer = predict(client, model, [{"z": 1, "a": 0}])
    assert answer["predictions"] == ["yes"]
    assert predict(client, model, [{"a": 0, "z": 1}]) == answer
    for file in ("z,a\n1,0", "a,z\n0,1"):
        label, *shares = predict_file(client, model, file).row(0)
        assert (label, list(map(float, shares))) == ("yes", answer["probabilities"][0])


def test_a_level_has_one_value_alone_and_in_a_batch(client):
    model = train(client, upload(client, repeated("tier,y", "a,1.5", "b,50", "c,100")))
    (alone,) = predictions(client, model, "tier", "c")
    assert alone == predictions(client, model, "tier", "a", "b", "c")[2]
    assert alone == pytest.approx(100, abs=1)


def test_codes_keep_their_zeros(client):
    dataset = upload(client, repeated("branch,y", "007,a", "07,b", "7,c"))
    assert dataset["columns"][0]["n_distinct"] == 3
    model = train(client, dataset)
    assert predictions(client, model, "branch", "007", "07", "7") == ["a", "b", "c"]
    assert predict_file(client, model, "branch\n007")["prediction"].to_list() == ["a"]


@pytest.mark.parametrize("options", [{}, {"categorical": "n"}])
def test_every_spelling_of_a_number_gives_one_answer(client, options):
    model = train(client, upload(client, repeated("n,y", "1,a", "2,b"), **options))
    first, *others = (predict(client, model, [{"n": value}]) for value in (2, 2.0, "2"))
    assert (first["predictions"], first["warnings"]) == (["b"], [])
    assert others == [first, first]


def test_null_is_missing_and_a_word_among_numbers_is_refused(client):
    model = train(client, upload(client, repeated("kids,y", "2,a", ",b", "0,a")))
    assert predictions(client, model, "kids", None) == ["b"]
    response = post(client, model, "predict", json={"rows": [{"kids": 1}, {"kids": "many"}]})
    assert "row" in refused(response, 422, "kids", "many")["detail"].lower()


def test_namibia_is_a_level_and_none_a_class(client):
    model = train(client, upload(client, repeated("country,y", "NA,high", ",None", "DE,low")))
    assert model["n_rows"] == 60
    assert predictions(client, model, "country", "NA", None, "DE") == ["high", "None", "low"]


def test_a_blank_line_is_no_row_and_a_quoted_line_break_is_text(client):
    dataset = upload(client, 'note,y\n"two\nlines",a\n\nplain,b\n')
    rows = ok(client.get(f"/v1/datasets/{dataset['id']}/rows"))["rows"]
    assert rows == [{"note": "two\nlines", "y": "a"}, {"note": "plain", "y": "b"}]


def test_an_unseen_level_is_named_and_a_known_one_matches_in_any_case(client):
    model = train(client, upload(client, repeated("city,y", "Oslo,1", "Rome,9")))
    answer = predict(client, model, [{"city": city} for city in ("Lima", "oslo", "Oslo")])
    (warning,) = answer["warnings"]
    assert "Lima" in warning["message"] and "oslo" not in warning["message"]
    assert answer["probabilities"][1] == answer["probabilities"][2]


@pytest.mark.parametrize(("common", "rare"), [(1, 9), (9, 1)])
def test_a_missing_value_never_seen_takes_the_larger_child(client, common, rare):
    model = train(client, upload(client, "x,y\n" + f"{common},a\n" * 90 + f"{rare},b\n" * 10))
    assert predictions(client, model, "x", None) == ["a"]


def test_labels_keep_their_values_and_types_also_after_a_restart(processes):
    service = processes.serve()
    trained = []
    for labels in ([-3, 10, 2], [True, False], ["01", "1"], WORDS.split()):
        rows = [f"{x},{str(label).lower()}" for x, label in enumerate(labels)]
        dataset = upload(service.client, repeated("x,y", *rows))
        trained.append((train(service.client, dataset, task="classification"), labels))

    def check(client):
        for model, labels in trained:
            # repr tells 1 from 1.0 and True.
            assert repr(predictions(client, model, "x", *range(len(labels)))) == repr(labels)
            classes = ok(client.get(f"/v1/models/{model['id']}"))["classes"]
            assert repr(classes) == repr(sorted(labels))

    check(service.client)
    service.stop()
    check(processes.serve("--no-worker").client)


@pytest.mark.parametrize(
    "values", [(1e-9, 2e-9, 8e-9, 9e-9), (1700000001, 1700000002, 1700000030, 1700000031)]
)
def test_tiny_numbers_and_close_timestamps_are_told_apart(client, values):
    rows = [f"{value},{label}" for value, label in zip(values, "aabb", strict=True)]
    model = train(client, upload(client, repeated("x,y", *rows)))
    assert predictions(client, model, "x", *values) == list("aabb")


@pytest.mark.parametrize("content", ["", "x,y\n"], ids=["empty", "header only"])
def test_a_file_without_rows_is_refused(client, content):
    refused(client.post("/v1/datasets", content=content), 422)


@pytest.mark.parametrize(
    ("content", "task"),
    [
        (repeated("x,y", "1,5.5", "2,5.5"), "regression"),
        (repeated("x,y", "1,a", "2,a"), "classification"),
        ("x,y\n1,2.5", "regression"),
        ("x,y\n1,a", "classification"),
    ],
    ids=["constant", "one class", "one number", "one label"],
)
def test_a_target_with_nothing_to_learn_is_refused_or_scored_as_null(client, content, task):
    response = submit(client, upload(client, content), task=task)
    if response.status_code != 202:
        refused(response, 422)
        return
    model = ok(client.get(f"/v1/models/{finish(client, response)['model_id']}"))
    scores = model["metrics"]["oob"] or {}
    assert scores.get("r2") is None and scores.get("roc_auc") is None


def test_prices_as_classes_are_refused_before_training(client):
    dataset = upload(client, "x,y\n" + "".join(f"{n % 7},{n}.99\n" for n in range(5_000)))
    refused(submit(client, dataset, task="classification"), 422, "regression")


def test_concurrent_requests_each_get_the_answer_they_get_alone(client, classifier, regressor):
    rows = customers(3_000).to_dicts()

    def ask(number):
        model = (classifier, regressor)[number % 2]
        fields = {"members": number % 3 == 0} | ({"interval": 0.8} if number % 4 == 1 else {})
        return predict(client, model, rows[number : number + 1 + number**3 // 4], **fields)

    alone = list(map(ask, range(20)))
    with ThreadPoolExecutor(20) as pool:
        assert list(pool.map(ask, range(20))) == alone
