"""The page's forms, sent as a browser without scripts sends them."""

import html
import re

import polars as pl
import pytest

from service.api.pages import fields
from service.api.pages.job_form import form_of, job_request
from service.api.pages.messages import in_page_words
from service.api.routes.datasets import Dataset
from service.training.request import JobRequest
from tests.api.calls import customers, ok, predict, train, upload
from tests.api.pages.reading import words_of


@pytest.fixture(scope="module")
def with_ids(client):
    """Its columns: tenure, plan, spend, churn, id."""
    ids = pl.Series([f"customer-{row}" for row in range(300)])
    return upload(client, customers().with_columns(id=ids).write_csv())


def request_made_by(client, dataset, **form):
    answer = client.post(f"/datasets/{dataset['id']}", data=form)
    assert answer.status_code == 303, words_of(answer, answer.status_code)
    return ok(client.post(f"/v1{answer.headers['location']}/cancel"))["request"]


def test_an_empty_form_asks_for_the_apis_defaults(client, with_ids):
    form = dict.fromkeys((field.name for field in fields.JOB), "") | {"target": "3"}
    expected = JobRequest(dataset_id=with_ids["id"], target="churn")
    assert request_made_by(client, with_ids, **form) == expected.model_dump()


def test_each_option_reaches_the_job_and_comes_back_to_the_form(client, with_ids):
    form = {
        "target": "3",
        "task": "classification",
        "weight_column": "0",
        "exclude": ["2"],
        "features": ["4"],
        "holdout_fraction": "0.25",
        "cv_folds": "3",
        "learners": "tree, linear",
        "bootstrap": "false",
        "max_samples": ".5",
        "max_features": "Sqrt",
        "grid.n_estimators": "5,10 20",
        "grid.max_depth": "4; none",
        "name": "First try",
        "positive_class": "no",
        "decision.top": "12,5 %",
        "kinds.2": "categorical",
        "backtest_folds": "2",
    }
    expected = JobRequest(
        dataset_id=with_ids["id"],
        target="churn",
        task="classification",
        weight_column="tenure",
        exclude=["spend"],
        features=["plan", "spend", "id"],
        holdout_fraction=0.25,
        cv_folds=3,
        name="First try",
        positive_class="no",
        decision={"top": 0.125},
        kinds={"spend": "categorical"},
        backtest_folds=2,
        params={
            "learners": ["tree", "linear"],
            "bootstrap": False,
            "max_samples": 0.5,
            "max_features": "sqrt",
        },
        grid={"n_estimators": [5, 10, 20], "max_depth": [4, None]},
    )
    assert request_made_by(client, with_ids, **form) == expected.model_dump()
    dataset = Dataset(**with_ids)
    assert job_request(form_of(expected, dataset), dataset) == expected


@pytest.mark.parametrize(
    "more",
    [
        {"params": {"class_weight": {"yes": 2.0}}},
        {"features": ["plan"]},
        {"holdout_fraction": 0.33},
    ],
)
def test_settings_that_the_form_lacks_are_not_dropped_in_silence(client, with_ids, more):
    model = train(client, with_ids, "churn", **more)
    again = client.get(f"/datasets/{with_ids['id']}", params={"job": model["job_id"]})
    assert "starts from the defaults" in words_of(again)


@pytest.mark.parametrize(
    ("name", "typed", "words"),
    [
        ("target", "", "Column to predict is required"),
        ("target", "99", "Choose one of the columns"),
        ("n_estimators", "lots", "Trees must be a valid integer"),
        ("n_estimators", "9" * 5_000, "Trees must be"),
        ("max_features", '"><script>', "Columns per split must be"),
        ("grid.n_estimators", "100, 1,500", "In Trees to try, '1,500' could be one number or two"),
        ("grid.max_depth", "nan", "In the grid"),
        ("holdout_dataset_id", "gone", "That dataset has been deleted"),
    ],
    ids=lambda value: value[:12],
)
def test_a_refused_job_keeps_what_was_typed(client, with_ids, name, typed, words):
    form = {"target": "3", "alias": "kept", name: typed}
    answer = client.post(f"/datasets/{with_ids['id']}", data=form)
    assert words in words_of(answer, 422)
    values = set(map(html.unescape, re.findall(r'value="([^"]*)"', answer.text)))
    assert "kept" in values and (typed in values or name == "target")
    assert answer.text.count(f'id="{name}"') == 1


@pytest.mark.parametrize(
    ("form", "name"),
    [
        ({"weight_column": "1"}, "weight_column"),
        ({"holdout_fraction": "0.2", "holdout_dataset_id": "other"}, "holdout_fraction"),
        ({"holdout_dataset_id": "gone"}, "holdout_dataset_id"),
        ({"decision.top": "10", "decision.threshold": "0.3"}, "decision.top"),
        ({"decision.top": "110%"}, "decision.top"),
        ({"max_features": "0.5"}, "max_features"),
        ({"validation": "time"}, "time_column"),
        ({"task": "regression"}, "task"),
        ({"alias": "two words"}, "alias"),
    ],
)
def test_a_refused_job_has_its_field_beside_the_message(client, with_ids, form, name):
    answer = client.post(f"/datasets/{with_ids['id']}", data={"target": "3"} | form)
    assert answer.text.index(f'id="{name}"') < answer.text.index('id="target"')
    message = re.search("Training did not start</h2>(.*?)</p>", answer.text, re.S)[1]
    assert "_" not in message and "`" not in message


def test_an_unknown_category_column_has_its_field_beside_the_message(client):
    answer = client.post("/", files={"file": "x,y\n1,2\n"}, data={"categorical": "z"})
    assert answer.text.index('id="categorical"') < answer.text.index("<details")


def test_a_refused_upload_offers_the_option_that_settles_it(client):
    file = {"file": ("prices.csv", "é,y\n1,a\n2,b\n".encode("cp1252"))}
    answer = client.post("/", files=file, data={"missing": "-999\r\n-1"})
    assert "Name its Encoding" in words_of(answer, 422)
    assert answer.text.index('id="encoding"') < answer.text.index("<details")
    assert ">-999\r\n-1</textarea>" in answer.text
    answer = client.post("/", files=file, data={"missing": "-999\r\n1", "encoding": "cp1252"})
    column = ok(client.get(f"/v1{answer.headers['location']}"))["columns"][0]
    assert (column["name"], column["n_missing"]) == ("é", 1)


def test_a_scored_files_warnings_are_shown_before_its_download(client, classifier):
    path = f"/models/{classifier['id']}/score"
    clean, odd = ({"file": ("new.csv", f"tenure,plan\n3,{plan}\n")} for plan in ("gold", "tin"))
    assert client.post(path, files=clean).text.startswith("prediction,")
    assert "tin" in words_of(client.post(path, files=odd))
    assert client.post(path, files=odd, data={"despite_warnings": "on"}).text.startswith("predict")
    titled = {"file": ("new.csv", "Export\ntenure,plan\n3,gold\n")}
    warnings = client.post(path, files=titled, data={"despite_warnings": "on"}).headers[
        "x-warnings"
    ]
    assert "Header row" in warnings and "header_row" not in warnings
    short = {"file": ("new.csv", "tenure\n3\n")}
    assert "The model needs 'plan'" in words_of(client.post(path, files=short), 422)


def test_a_dataset_with_decimal_commas_is_tried_with_them(client):
    rows = "".join(f"{row},125;{row * 10},5\n" for row in range(100))
    model = train(client, upload(client, "x;y\n" + rows))
    expected = predict(client, model, [{"x": 50.125}], interval=0.8)
    path = f"/models/{model['id']}/predict"
    assert re.search(r'value="\d+,\d250"', client.get(path).text)
    assert "Write 50125 or 50.1250" in words_of(client.post(path, data={"column.0": "50.125"}), 422)
    words = words_of(client.post(path, data={"column.0": "50,1250", "interval": "0.8"}))
    low, high = expected["intervals"][0]
    assert f"{expected['predictions'][0]:.2f}" in words
    assert re.search(rf"80% of such rows lie between {int(low)}\S* and {int(high)}", words)


@pytest.mark.parametrize("typed", ["many", "1e999", "9" * 400, "\0"], ids=repr)
def test_a_bad_cell_is_refused_on_the_page(client, regressor, typed):
    path = f"/models/{regressor['id']}/predict"
    assert "No prediction was made" in words_of(client.post(path, data={"interval": typed}), 422)
    assert client.post(path, data={"column.0": typed, "column.1": typed}).status_code in (200, 422)


def test_every_kind_of_model_predicts_its_typical_row(client, models):
    for model in models.values():
        path = f"/models/{model['id']}/predict"
        shown = client.get(path).text
        form = dict(re.findall(r'name="(column\.\d+)"[^>]* value="([^"]*)"', shown))
        assert f"Predicted {model['target']}" in words_of(client.post(path, data=form))


def test_a_model_behind_an_alias_is_deleted_in_two_steps(client, dataset, classifier):
    model = train(client, dataset, "churn", alias="shown", params={"n_estimators": 2})
    path = f"/models/{model['id']}"
    again = client.get(f"/datasets/{dataset['id']}", params={"job": model["job_id"]})
    assert 'value="2"' in again.text and 'value="shown"' not in again.text
    assert "An alias points at this model" in words_of(client.post(f"{path}/delete"), 409)
    client.post("/aliases/shown/delete", params={"model": classifier["id"]})
    assert f"/aliases/shown/delete?model={model['id']}" in client.get(path).text
    assert client.post("/aliases/shown/delete", params={"model": model["id"]}).status_code == 303
    assert client.post(f"{path}/delete").status_code == 303
    assert "may have been deleted" in words_of(client.get(path), 404)


def test_a_wide_dataset_is_described_a_page_at_a_time(client, models):
    path = f"/datasets/{models['wide']['dataset_id']}"
    assert "9,901 to 10,000 of 10,001" in words_of(client.get(path, params={"first": 9_900}))
    assert "first" in words_of(client.get(path, params={"first": -1}), 422)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Set `date_order` to `dmy`.", "Set <b>Date order</b> to <code>dmy</code>."),
        ("`preset` 'best' is", "<b>Model</b> &#39;Most accurate&#39; is"),
        ("`sheet` to 'best'", "<b>Sheet</b> to &#39;best&#39;"),
        ("Set `header_row=0` if", "Set <b>Header row</b> = 0 if"),
        ("'<b>`sheet`' isn't `max_depth`", "&#39;&lt;b&gt;`sheet`&#39; isn&#39;t "
         "<b>Depths to try</b>"),
    ],
)  # fmt: skip
def test_messages_call_options_by_their_labels(message, expected):
    assert in_page_words(message, ["grid.max_depth"]) == expected


def test_a_report_gives_settings_in_the_forms_words(client, models):
    words = words_of(client.get(f"/models/{models['no OOB']['id']}"))
    assert "Draw columnsAt each split" in words and "BootstrapNo" in words


def test_rows_that_a_model_was_trained_on_give_it_no_verdict(client, dataset):
    weak, strong = (train(client, dataset, "spend", exclude=out) for out in (["plan"], None))
    query = {"model": [weak["id"], strong["id"]], "dataset_id": dataset["id"]}
    words = words_of(client.get("/compare", params=query))
    assert "No verdict: B scores higher" in words and "B is better" not in words


def test_drift_that_cannot_be_judged_is_not_called_absent(client, dataset):
    train(client, dataset, "spend", alias="seldom")
    few = upload(client, customers()[:20].with_columns(pl.col("tenure") * 30).write_csv())
    words = words_of(client.get("/aliases/seldom", params={"rows": few["id"]}))
    assert "Drift cannot be judged, in 20 rows" in words
