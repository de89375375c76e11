"""Public files, as people saved them."""

import pytest


def described(table):
    return {column.name: column for column in table.columns}


@pytest.mark.parametrize(
    ("name", "options", "shape", "n_numeric", "asks_for"),
    [
        (
            "acute_inflammations_utf16.data",
            {"encoding": "utf-16", "header_row": 0},
            (120, 8),
            8,
            "`encoding`",
        ),
        ("adult_comma_space.csv", {"header_row": 0}, (2380, 15), 6, "header_row"),
        ("air_quality_semicolon.csv", {}, (3460, 15), 13, None),
        ("algerian_forest_fires.csv", {"missing": ["14.6 9"]}, (244, 14), 13, "line 171"),
        ("county_unemployment_2016.csv", {}, (3035, 9), 5, None),
        ("lending_club_loans.csv", {}, (2500, 15), 9, None),
        ("montreal_bikes_cp1252.csv", {"encoding": "cp1252"}, (310, 10), 9, "`encoding`"),
        ("stock_portfolio.xlsx", {}, (63, 19), 19, None),
        ("telco_churn.csv", {}, (2106, 21), 4, None),
        ("titanic.csv", {}, (891, 12), 7, None),
    ],
)
def test_shape(read, refusal, messy, name, options, shape, n_numeric, asks_for):
    table = read(messy(name), **options)
    assert table.frame.shape == shape
    assert sum(column.kind == "numeric" for column in table.columns) == n_numeric
    if asks_for:
        assert asks_for in refusal(messy(name)).detail


@pytest.mark.parametrize(
    ("name", "options", "missing", "identifiers"),
    [
        ("titanic.csv", {}, {"Age": 177, "Cabin": 687, "Embarked": 2}, ["PassengerId", "Name"]),
        ("telco_churn.csv", {}, {"TotalCharges": 5}, ["customerID"]),
        (
            "adult_comma_space.csv",
            {"header_row": 0},
            {"column_2": 151, "column_7": 151, "column_14": 44},
            [],
        ),
    ],
)
def test_missing_values_and_identifiers(read, messy, name, options, missing, identifiers):
    columns = read(messy(name), **options).columns
    assert {column.name: column.n_missing for column in columns if column.n_missing} == missing
    assert [column.name for column in columns if column.identifier] == identifiers


def test_values(read, messy):
    air = read(messy("air_quality_semicolon.csv"), missing=["-200"])
    assert list(air.rows(0, 1)[0].values())[:3] == ["2004-03-10", "18:00:00", 2.6]
    assert min(column.min for column in air.columns if column.kind == "numeric") > -200

    county = read(messy("county_unemployment_2016.csv")).rows(0, 1)[0]
    assert (county["County FIPS Code"], county["Labor Force"]) == ("001", 25649)

    loans = read(messy("lending_club_loans.csv"))
    assert loans.rows(0, 1)[0]["Interest.Rate"] == 8.9
    assert sum(column.n_missing for column in loans.columns if column.kind == "numeric") == 7

    fires = described(read(messy("algerian_forest_fires.csv"), missing=["14.6 9"]))["Classes"]
    assert {level.value: level.count for level in fires.top_levels} == {
        "fire": 138,
        "not fire": 106,
    }
