"""What is particular to Parquet, xlsx and JSON."""

import io
import json
import zipfile
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from service.tabular.formats.writing import write_table
from service.tabular.table import StoredTable

MOMENT = datetime(2024, 1, 2, 3, 4, 5)
INTEGERS = [pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.uint8(), pa.uint32(), pa.uint64()]


@pytest.mark.parametrize(
    ("value", "kind", "expected"),
    [
        *((100, kind, 100) for kind in INTEGERS),
        (-32768, pa.int16(), -32768),
        (40_000, pa.int32(), 40_000),
        (2**63 + 1, pa.uint64(), "9223372036854775809"),
        (1.5, pa.float32(), 1.5),
        (np.float16(1.5), pa.float16(), 1.5),
        (float("nan"), pa.float64(), None),
        (Decimal("12.30"), pa.decimal128(10, 2), 12.3),
        (Decimal("12.30"), pa.decimal256(50, 2), 12.3),
        (Decimal(2**53 + 1), pa.decimal64(18, 0), "9007199254740993"),
        (Decimal(10**40 + 1), pa.decimal256(50, 0), str(10**40 + 1)),
        (UUID(int=255).bytes, pa.uuid(), str(UUID(int=255))),
        (7, pa.dictionary(pa.int8(), pa.int64()), "7"),
        (True, pa.bool_(), True),
        (" a ", pa.large_string(), "a"),
        ("a", pa.string_view(), "a"),
        ("1.5", pa.string(), 1.5),
        ("1", pa.dictionary(pa.int8(), pa.string()), "1"),
        (MOMENT.date(), pa.date32(), "2024-01-02"),
        (MOMENT.date(), pa.date64(), "2024-01-02"),
        *((MOMENT, pa.timestamp(u), "2024-01-02T03:04:05") for u in ("s", "ms", "us", "ns")),
        (MOMENT.replace(tzinfo=UTC), pa.timestamp("ns", "Asia/Tokyo"), "2024-01-02T03:04:05+00:00"),
        (MOMENT.replace(tzinfo=UTC), pa.timestamp("us", "+05:30"), "2024-01-02T03:04:05+00:00"),
        (MOMENT.time(), pa.time32("ms"), "03:04:05"),
        (MOMENT.time(), pa.time64("ns"), "03:04:05"),
        (timedelta(minutes=2), pa.duration("s"), 120),
        (timedelta(seconds=1.5), pa.duration("ns"), 1.5),
        (None, pa.null(), None),
    ],
    ids=str,
)
def test_parquet_types(columns, encoder_for, score, files, value, kind, expected):
    data = files.parquet({"x": pa.array([value, None], kind)})
    assert columns(data) == {"x": [expected, None]}
    encoder = encoder_for(data)
    as_json = encoder.encode_columns({"x": [expected, None]}).matrix
    np.testing.assert_array_equal(score(encoder, data)[0], as_json)
    for output in ("csv", "parquet"):
        file = io.BytesIO()
        write_table([score(encoder, data, keep=["x"])[2].with_columns(k=1)], file, output)
        assert columns(file.getvalue())["k"] == [1, 1]
    assert np.isnan(as_json[0, 0]) == (expected is None)


def test_parquet_text_in_any_encoding_and_row_groups(columns, files):
    values = {"x": ["b", "a", None, "c"] * 3}
    for encoding in ("PLAIN", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"):
        data = files.parquet(values, use_dictionary=False, column_encoding=encoding)
        assert columns(data) == values
    assert columns(files.parquet(values, row_group_size=5)) == values


def test_nested_columns_are_left_out_with_a_warning(read, files):
    values = {"s": [{"p": 1, "q": [2]}], "x": [7], "l": [[1, 2]], "t": ["a"]}
    extra = {"b": [b"\xff"], "m": pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int8()))}
    for data in (files.parquet(extra | values), files.json(values)):
        table = read(data)
        assert table.rows(0, 1) == [{"x": 7, "t": "a"}]
        assert "'l'" in table.warnings[0].message


def test_the_index_of_pandas_is_an_identifier(read, files):
    table = read(files.parquet({"x": [1, 2, 3], "__index_level_0__": [7, 3, 9]}))
    assert [column.identifier for column in table.columns] == [False, True]


def test_parquet_values_that_cannot_be_held(refusal, files):
    assert "row 2" in refusal(files.parquet({"x": [1, float("inf")]})).detail
    assert "9999" in refusal(files.parquet({"x": pa.array([2**31 - 1], pa.date32())})).detail
    assert refusal(files.parquet({"x": pa.array([], pa.int8())})).code == "no_rows"


def test_xlsx_cells(columns, files):
    data = files.xlsx(
        {
            "exact": [1.23456789012345, -1e-12],
            "native": [1.234, 2],
            "text": ["1.234", "2,5"],
            "code": ["007", 7],
            "flag": [True, False],
            "day": [date(2024, 1, 2), "NA"],
            "moment": [MOMENT, None],
            "time": [time(3, 4), time(0, 0, 1)],
        },
        top=2,
    )
    assert (
        columns(data)
        == columns(data, header_row=3, sheet="Data")
        == {
            "exact": [1.23456789012345, -1e-12],
            "native": [1.234, 2],
            "text": [1234, 2.5],
            "code": ["007", "7"],
            "flag": [True, False],
            "day": ["2024-01-02", None],
            "moment": ["2024-01-02T03:04:05", None],
            "time": ["03:04:00", "00:00:01"],
        }
    )


def test_xlsx_refusals(refusal, files):
    assert "'data'" in refusal(files.xlsx({"x": [1]}), sheet="other").detail
    assert "row 21" in refusal(files.xlsx({"x": [1] * 19 + ["oops"]})).detail
    assert refusal(files.xlsx({})).code == "empty_file"


def test_json_values(columns):
    rows = [{"n": 1.234, "t": "2,5", "c": 1234567890123456789}, {"n": float("nan"), "b": True}]
    assert columns(json.dumps(rows).encode()) == {
        "n": [1.234, None],
        "t": [2.5, None],
        "c": ["1234567890123456789", None],
        "b": [None, True],
    }


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{"a": 1}\n{"a": }', "line 2"),
        ('[{"a": 1}] x', "line 1"),
        ("[[1, 2]]", "row objects"),
        ("[]", "no rows"),
        ('{"a": {"0": 1}}', "row objects"),
        (r'[{"a": "\ud800"}]', "JSON"),
    ],
)
def test_json_refusals(refusal, content, words):
    assert words in refusal(content, format="json").detail


def test_output_is_safe_as_csv_and_exact_as_parquet():
    texts = ["=1+1", "@x", "-2+cmd", "+A1", "\tx", "-3", "+", "-", "a=b", None]
    frame = pl.DataFrame({"=a": texts, "n": [-1.5] * 10})
    csv, parquet = io.BytesIO(), io.BytesIO()
    write_table([frame, frame], csv, "csv")
    write_table([frame, frame], parquet, "parquet")
    safe = ["'" + text for text in texts[:5]] + texts[5:]
    assert pl.read_csv(csv.getvalue()).to_dict(as_series=False) == {
        "'=a": safe * 2,
        "n": [-1.5] * 20,
    }
    assert pl.read_parquet(parquet.getvalue()).equals(pl.concat([frame, frame]))


def test_a_wide_table_is_stored_like_any_other(read):
    names = [f"c{position}" for position in range(1_200)]
    rows = ["1.5,a,2024-01-02,true,7,10:30", "2.5,,2024-01-03,,,11:00"]
    content = "\n".join([",".join(names), *(",".join([row] * 200) for row in rows)])
    table = read(content)
    stored = StoredTable(table.to_parquet())
    assert stored.columns == table.columns
    assert stored.select().frame.equals(table.frame)
    assert stored.select(["c1195"]).frame.dtypes == [pl.Enum(["a"])]


def test_the_last_date_of_spark(columns, files):
    moments = pa.array([datetime(9999, 12, 31), datetime(1, 1, 1)], pa.timestamp("us"))
    data = files.parquet({"x": moments}, use_deprecated_int96_timestamps=True, store_schema=False)
    assert columns(data) == {"x": ["9999-12-31", "0001-01-01"]}


def test_a_missing_number_is_found_in_single_precision(columns, encoder_for, score, files):
    data = files.parquet({"x": pa.array([-99.9, 1.5], pa.float32())})
    assert columns(data, missing=["-99.9"]) == {"x": [None, 1.5]}
    assert np.isnan(score(encoder_for(data, missing=["-99.9"]), data)[0][0, 0])


def test_a_large_parquet_file_is_read_in_batches_from_disk(read, files, monkeypatch):
    monkeypatch.setattr("service.tabular.formats.parquet._HELD_WHOLE", 0)
    values = np.random.default_rng(0).normal(size=140_000).astype(np.float32)
    values[::7] = np.nan
    table = read(files.parquet({"x": values, "n": np.arange(140_000)}, row_group_size=50_000))
    np.testing.assert_array_equal(table.frame["x"].to_numpy(), values)
    assert (table.columns[0].n_missing, table.columns[1].max) == (20_000, 139_999)
    assert table.columns[0].mean == pytest.approx(np.nanmean(values, dtype=float), rel=1e-12)


@pytest.mark.parametrize(
    ("period", "count", "start"),
    [
        ("M", 648, "2024-01-01"),
        ("Y-DEC", 54, "2024-01-01"),
        ("Q-MAR", 219, "2024-01-01"),
        ("W-SUN", 2819, "2024-01-01"),
        ("W-TUE", 2818, "2023-12-27"),
        ("D", 19_723, "2024-01-01"),
        ("h", 473_353, "2024-01-01T01:00:00"),
    ],
)
def test_periods_and_named_indexes_of_pandas(read, period, count, start):
    column = {"field_name": "p", "numpy_type": f"period[{period}]", "pandas_type": "object"}
    notes = json.dumps({"index_columns": ["customer"], "columns": [column]})
    file = io.BytesIO()
    pq.write_table(
        pa.table({"p": [count, None], "customer": [7, 3]}, metadata={"pandas": notes}), file
    )
    table = read(file.getvalue())
    assert [row["p"] for row in table.rows(0, 2)] == [start, None]
    assert table.columns[1].identifier


def workbook(fill, replacing=(b"", b""), **options):
    file, edited = io.BytesIO(), io.BytesIO()
    with xlsxwriter.Workbook(file, options) as book:
        sheet = book.add_worksheet()
        sheet.write_row("B2", ["n", "x"])
        sheet.write_column("B3", [1, 2])
        fill(sheet, lambda code: book.add_format({"num_format": code}))
    with zipfile.ZipFile(file) as source, zipfile.ZipFile(edited, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(*replacing))
    return edited.getvalue()


@pytest.mark.parametrize(
    ("data", "values", "warning"),
    [
        (
            workbook(lambda s, f: s.write_column("C3", [1.5, 0.25], f("[h]:mm"))),
            [129_600, 21_600],
            None,
        ),
        (workbook(lambda s, f: s.write_column("C3", [5, 6], f('0"%"'))), [5, 6], None),
        (
            workbook(lambda s, f: s.write_column("C3", [0.5, 0.25], f("h:mm")), date_1904=True),
            ["12:00:00", "06:00:00"],
            None,
        ),
        (workbook(lambda s, f: s.merge_range("C3:C4", "north")), ["north", "north"], None),
        (workbook(lambda s, f: s.merge_range("C3:D3", "north")), ["north", None], "merged_cells"),
        (
            workbook(lambda s, f: s.write("C3", "=B3"), (b"</f><v>0</v>", b"</f><v/>")),
            [None, None],
            "formulas_not_computed",
        ),
        (
            workbook(lambda s, f: s.write("C3", "=B3"), (b"</f><v>0</v>", b"</f>")),
            [None, None],
            "formulas_not_computed",
        ),
        (workbook(lambda s, f: s.write("C3", "=B3", f("0%"), 0.5)), [0.5, None], None),
        (
            workbook(lambda s, f: s.write("C3", "=B3", None, "#REF!"), (b"#REF", b"#SPILL")),
            [None, None],
            None,
        ),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_xlsx_cells_whose_stored_value_does_not_say_all(read, data, values, warning):
    table = read(data)
    assert [row["x"] for row in table.rows(0, 2)] == values
    assert [w.code for w in table.warnings] == ([warning] if warning else [])


def test_a_refusal_of_the_first_sheet_names_the_others(refusal):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        book.add_worksheet("Cover").write(0, 0, "Annual report")
        book.add_worksheet("Sales").write_column(0, 0, ["x", 1])
    error = refusal(file.getvalue())
    assert "'Sales'" in error.detail
    assert "sheet" in error.fields


def test_parquet_levels_are_read_alike_whatever_each_row_group_holds(
    columns, encoder_for, score, files
):
    values = ["b", None, "A "] * 500 + ["c", "new", "b"] * 500
    data, encoder = files.parquet({"x": values}, row_group_size=1_500), encoder_for("x / a / b / c")
    matrix, warnings, kept = score(encoder, data, keep=["x"])
    np.testing.assert_array_equal(matrix[:, 0], [1, np.nan, 0] * 500 + [2, np.nan, 1] * 500)
    assert kept["x"].to_list() == values
    for cells in (values + ["z"] * 9, ["z"] * 9 + values):
        data = files.parquet({"x": cells}, row_group_size=1_500)
        assert columns(data)["x"] == [cell and cell.strip() for cell in cells]
    assert "'new'" in warnings[0].message


@pytest.mark.parametrize("run", [1, 40, 200])
def test_json_is_cut_into_runs_only_between_rows(columns, refusal, files, monkeypatch, run):
    monkeypatch.setattr("service.tabular.formats.json_rows._RUN_CHARACTERS", run)
    values = {"n": list(range(30)), "t": ["a}, {b", "c}\n{d", "e"] * 10}
    nested = {"l": [[{"p": 1}, {"p": 2}]] * 30}
    for write in (files.json, files.jsonl):
        assert columns(write(values)) == columns(write(values | nested)) == values
    assert "line 11" in refusal(files.jsonl(values).replace(b"10", b"1 0")).detail


def test_parquet_columns_that_change_from_batch_to_batch(read, files):
    n = 150_000
    values = {
        "small": [1, None, 3] * (n // 3),
        "grows": [7] * (n - 1) + [10**12],
        "flag": [True, None, False] * (n // 3),
        "level": ["a", None] * (n // 3) + [f"b{i % 3_000}" for i in range(n // 3)],
    }
    table = read(files.parquet(values, row_group_size=50_000))
    assert table.frame.to_dict(as_series=False) == values
