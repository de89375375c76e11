"""Numbers that are written with a unit."""

import io

import numpy as np
import pytest
import xlsxwriter

from service.errors import InvalidInput
from service.tabular.encoding.encoder import Encoder
from service.tabular.table import StoredTable


def one_column(cells):
    return "x\tk\n" + "".join(f"{cell}\ta\n" for cell in cells)


def percent_workbook(fractions):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["x", "k"])
        sheet.write_column(1, 0, fractions, book.add_format({"num_format": "0.0%"}))
        sheet.write_column(1, 1, ["a"] * len(fractions))
    return file.getvalue()


@pytest.mark.parametrize(
    ("cells", "values", "unit"),
    [
        (["141.9 bhp", "83 bhp", "NA", "0", "1,200.5bhp"], [141.9, 83, None, 0, 1200.5], "bhp"),
        (["-3,5 °C", "12 °C", "7 °C"], [-3.5, 12, 7], "°C"),
        (["50 km/h", "60 km/h", "75 km/h"], [50, 60, 75], "km/h"),
        (["50 m2", "61 m2", "75 m2"], [50, 61, 75], "m2"),
        (["2h 50m", "19h", "5m", "1d 2h"], [10_200, 68_400, 300, 93_600], "duration"),
        (["3:05:10", "27:00:01", ""], [11_110, 97_201, None], "duration"),
        (["0 days 00:01:00", "1 days 00:00:00.5"], [60, 86_400.5], "duration"),
        (["12%", "0.5%"], [12, 0.5], "%"),
    ],
)
def test_one_unit_is_read_on_every_route(read, encoder_for, score, cells, values, unit):
    content = one_column(cells)
    table, encoder = read(content), encoder_for(content)
    assert (table.frame["x"].to_list(), table.columns[0].unit) == (values, unit)
    for matrix in (
        score(encoder, content)[0],
        encoder.encode_columns({"x": cells, "k": ["a"] * len(cells)}).matrix,
        encoder.encode_columns({"x": values, "k": ["a"] * len(cells)}).matrix,
    ):
        np.testing.assert_array_equal(matrix[:, 0], np.array(values, float))


@pytest.mark.parametrize(
    "spellings", [("{} kg", "{} lb"), ("{}.2k", "9{}"), ("{}k", "{}k"), ("Jan-{}", "Feb-{}")]
)
def test_what_has_no_one_unit_stays_levels_with_a_warning(read, spellings):
    table = read(one_column(spellings[n % 2].format(n) for n in range(10, 25)))
    assert table.columns[0].kind == "categorical"
    assert [warning.code for warning in table.warnings] == ["units_as_text"]


def test_a_few_values_with_a_unit_stay_levels_unless_a_job_asks(read):
    stored = StoredTable(read(one_column(["36 months", "60 months"] * 3)).to_parquet())
    assert stored.column("x").kind == "categorical"
    assert stored.with_kinds({"x": "numeric"}).column("x").max == 60


def test_another_unit_is_refused_at_prediction(read, encoder_for):
    encoder = encoder_for(one_column(["1 kg", "2 kg", "3 kg"]))
    with pytest.raises(InvalidInput, match="'5 lb' on row 1") as caught:
        encoder.encode_rows([{"x": "5 lb", "k": "a"}])
    assert caught.value.fields == ("rows.x",)
    with pytest.raises(InvalidInput, match="'lb'"):
        encoder.encode_table(read(one_column(["1 lb", "2 lb", "3 lb"])))


def test_percentages_take_the_scale_of_the_training_file(read, encoder_for, score):
    text, workbook = one_column(["7%", "50%"]), percent_workbook([0.07, 0.5])
    for training, expected in ((text, [7, 50]), (workbook, [0.07, 0.5])):
        encoder = encoder_for(training)
        for new in (text, workbook):
            assert score(encoder, new)[0][:, 0].tolist() == expected
            assert encoder.encode_table(read(new)).matrix[:, 0].tolist() == expected
        assert encoder.encode_rows([{"x": "7%", "k": "a"}]).matrix[0, 0] == expected[0]


def test_percentages_where_training_had_plain_numbers_are_warned_of(encoder_for, score):
    encoder = encoder_for(one_column([1, 2]))
    for new, expected in ((one_column(["7%"]), 7), (percent_workbook([0.07]), 0.07)):
        matrix, warnings, _ = score(encoder, new)
        assert (matrix[0, 0], [warning.code for warning in warnings]) == (
            expected,
            ["percent_scale"],
        )


def test_a_stored_model_keeps_its_reading_of_percentages(encoder_for, score):
    schema = encoder_for(one_column([1, 2])).schema
    stored = schema.model_dump(exclude={"conventions": {"version"}})
    matrix, warnings, _ = score(Encoder(schema.model_validate(stored)), percent_workbook([0.07]))
    assert (matrix[0, 0], warnings) == (0.07, [])


@pytest.mark.parametrize("cells", [["10d", "3m", "6m"], ["30D", "1M", "12M"]])
def test_months_beside_days_are_not_minutes(columns, cells):
    assert columns(one_column(cells))["x"] == cells
