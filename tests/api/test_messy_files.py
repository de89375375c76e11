"""Real files as people saved them."""

import pytest

from tests.api.calls import predict_file, refused, train, upload

# The options that the file needs, the target's name or position, and the shape of the table.
FILES = {
    "acute_inflammations_utf16.data": ({"encoding": "utf-16", "header_row": 0}, -1, (120, 8)),
    "adult_comma_space.csv": ({"header_row": 0}, -1, (2_380, 15)),
    "air_quality_semicolon.csv": ({"missing": "-200"}, "CO(GT)", (3_460, None)),
    "algerian_forest_fires.csv": (
        {"missing": "14.6 9", "categorical": "FWI"},
        "Classes",
        (244, 14),
    ),
    "county_unemployment_2016.csv": ({}, -1, (3_035, 9)),
    "lending_club_loans.csv": ({}, "Interest.Rate", (2_500, 15)),
    "montreal_bikes_cp1252.csv": ({"encoding": "cp1252"}, 1, (310, 10)),
    "stock_portfolio.xlsx": ({}, -1, (63, 19)),
    "telco_churn.csv": ({}, "Churn", (2_106, 21)),
    "titanic.csv": ({}, "Survived", (891, 12)),
}


def test_every_file_is_listed(real_data):
    assert {path.name for path in (real_data / "messy").iterdir()} == set(FILES)


@pytest.mark.parametrize("name", FILES)
def test_a_file_uploads_trains_and_is_scored(client, real_data, name):
    options, target, (n_rows, n_columns) = FILES[name]
    content = (real_data / "messy" / name).read_bytes()
    dataset = upload(client, content, **options)
    assert dataset["n_rows"] == n_rows
    assert n_columns in (None, len(dataset["columns"]))
    target = target if isinstance(target, str) else dataset["columns"][target]["name"]
    model = train(client, dataset, target)
    headline = model["metrics"]["headline"]
    assert headline["value"] > headline["baseline"] + 0.1
    assert not {"PassengerId", "Name", "customerID"} & set(model["features"])
    n_scored = predict_file(client, model, content, **options).height
    assert n_scored == n_rows if name.startswith("algerian") else n_scored >= n_rows


def test_a_damaged_line_is_named(client, real_data):
    content = (real_data / "messy" / "algerian_forest_fires.csv").read_bytes()
    refused(client.post("/v1/datasets", content=content), 422, "171", "14.6 9")
