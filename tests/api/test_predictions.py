import json

import numpy as np
import polars as pl
import pytest

from service.api.downloads import WARNINGS_HEADER_BYTES, warnings_header
from service.errors import Notice
from tests.api.calls import (
    customers,
    ok,
    parquet,
    post,
    predict,
    predict_file,
    refused,
    train,
    upload,
)

ROWS = [{"tenure": 3, "plan": "basic"}, {"tenure": None, "plan": "gold"}]


@pytest.mark.parametrize("n_rows", [1, 100, 60_000], ids=["inline", "thread", "sliced"])
def test_every_layout_and_format_gives_the_same_bits(client, classifier, n_rows):
    frame = customers(n_rows).select("plan", "tenure")
    answer = predict(client, classifier, frame.to_dicts())
    as_data = {"columns": frame.columns, "data": frame.rows()}
    assert ok(post(client, classifier, "predict", json=as_data)) == answer
    assert (answer["model_id"], answer["classes"]) == (classifier["id"], ["no", "yes"])
    for table in (
        predict_file(client, classifier, frame.write_csv()),
        predict_file(client, classifier, parquet(frame), output="parquet"),
    ):
        assert table.columns == ["prediction", "probability_no", "probability_yes"]
        assert table["prediction"].to_list() == answer["predictions"]
        shares = table.drop("prediction").cast(pl.Float64).to_numpy()
        assert shares.tolist() == answer["probabilities"]


def test_intervals_and_members_come_when_asked_for(client, regressor):
    plain = predict(client, regressor, ROWS)
    assert plain["probabilities"] is None
    assert not {"intervals", "members"} & set(plain)
    answer = predict(client, regressor, ROWS, interval=0.9, members=True)
    low, high = np.transpose(answer["intervals"])
    assert all(low < plain["predictions"]) and all(high > plain["predictions"])
    assert np.mean(answer["members"], axis=1) == pytest.approx(plain["predictions"])
    table = predict_file(client, regressor, "tenure,plan\n3,basic\n,gold", interval=0.9)
    assert table.select("low", "high").cast(pl.Float64).to_numpy().tolist() == answer["intervals"]


@pytest.mark.parametrize(
    ("body", "detail"),
    [
        ({}, "either 'rows', or both 'columns' and 'data'"),
        ({"rows": ROWS, "data": [[1]]}, "either 'rows'"),
        ({"columns": ["tenure"]}, "either 'rows'"),
        ({"rows": []}, "at least 1"),
        ({"rows": ROWS[0]}, "'rows' must be a list, not an object"),
        ({"rows": [ROWS[0], [3, "basic"]]}, "'rows[1]' must be an object, not a list"),
        ({"rows": [{"tenure": 3}]}, "plan"),
        ({"rows": [{"tenure": [3], "plan": "gold"}]}, "tenure"),
        ({"rows": [{"tenure": 3, "plan": {}}]}, "plan"),
        ({"columns": ["tenure", "plan"], "data": [[3]]}, "2"),
        ({"rows": ROWS, "interval": 90}, "less than 1"),
        ({"rows": ROWS, "interval": 0.9}, "regression"),
        ({"rows": ROWS, "member": True}, "Did you mean 'members'?"),
    ],
)
def test_a_faulty_request_is_refused_with_its_cause(client, classifier, body, detail):
    refused(post(client, classifier, "predict", json=body), 422, detail)


def test_an_unknown_model_is_not_found(client):
    for route in ("predict", "predict-file", "explain"):
        refused(post(client, "nothing", route, json={"rows": ROWS}), 404, code="model_not_found")


def test_kept_columns_come_through_as_text_that_no_spreadsheet_runs(client, classifier):
    file = "id,prediction,tenure,plan\n007,a,3,basic\n=1+1,b,,\n"
    table = predict_file(client, classifier, file, keep=["id", "prediction"])
    assert table.columns[:3] == ["id", "prediction_input", "prediction"]
    assert table["id"].to_list() == ["007", "'=1+1"]
    response = post(client, classifier, "predict-file?keep=idd", content=file)
    refused(response, 422, "Did you mean 'id'?")


@pytest.mark.parametrize("output", ["csv", "parquet"])
def test_a_fault_in_the_last_row_of_a_long_file_is_a_clean_refusal(client, classifier, output):
    file = "tenure,plan\n" + "3,basic\n" * 1_200_000 + "many,gold\n"
    response = post(client, classifier, "predict-file", content=file, params={"output": output})
    refused(response, 422, "tenure", "many")


def test_a_files_warnings_come_in_a_header(client, classifier):
    file = 'tenure,plan\n3,"Zoë\r\nset-cookie: a"\n'
    response = post(client, classifier, "predict-file", files={"file": ("a.csv", file)})
    assert response.headers["content-type"] == "text/csv; charset=utf-8"
    assert response.headers["x-model-id"] == classifier["id"]
    assert "set-cookie" not in response.headers
    assert any("Zoë" in entry["message"] for entry in json.loads(response.headers["x-warnings"]))


def test_the_warnings_header_is_bounded_and_says_what_it_left_out():
    header = warnings_header([Notice("code", "é\x7f\n" * 500)] * 100)
    assert len(header) <= WARNINGS_HEADER_BYTES and header.isascii() and header.isprintable()
    *shown, rest = json.loads(header)
    assert shown and rest["message"].startswith(f"{100 - len(shown)} more")


def test_explanations_add_up_to_the_predictions(client, classifier, regressor):
    for model in (classifier, regressor):
        explained = ok(post(client, model, "explain", json={"rows": ROWS}))
        answer = predict(client, model, ROWS)
        outputs = answer["probabilities"] or np.reshape(answer["predictions"], (-1, 1))
        totals = np.sum(explained["contributions"], axis=1) + explained["base_values"]
        assert explained["features"] == ["tenure", "plan"]
        assert totals == pytest.approx(np.array(outputs), abs=1e-5)


def test_dates_are_taken_as_they_were_uploaded_and_in_iso(client):
    days = [f"{day}.03.2024,{'late' if day > 14 else 'early'}" for day in range(1, 29)]
    model = train(client, upload(client, "\n".join(["day,y", *days * 3])))
    rows = [{"day": "02.03.2024"}, {"day": "2024-03-02"}, {"day": "2024-03-27"}]
    assert predict(client, model, rows)["predictions"] == ["early", "early", "late"]
