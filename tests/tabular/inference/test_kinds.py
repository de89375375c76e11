"""What a column of text is taken to hold."""

import re

import pytest


@pytest.fixture
def typed(columns):
    def typed(cells, **options):
        return columns(
            "x\tk\n" + "".join(f"{cell}\tk{i}\n" for i, cell in enumerate(cells)), **options
        )["x"]

    return typed


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1e-9", "-.5", "+3", "5."], [1e-9, -0.5, 3, 5]),
        (["1700000001", "1700000002"], [1700000001, 1700000002]),
        (["1,234.5", "12,34,567", "1 000", "1'000"], [1234.5, 1234567, 1000, 1000]),
        (["1.234,5", "2,5", "1.000", "1,5e3"], [1234.5, 2.5, 1000, 1500]),
        (["1,234", "5"], [1234, 5]),
        (["1.234", "5"], [1.234, 5]),
        (["$1,200.50", "-$3", "$-4", "($5.00)", "\u22126", "7-"], [1200.5, -3, -4, -5, -6, -7]),
        (["12,5 €", "3\xa0€"], [12.5, 3]),
        (["12%", "0.5 %"], [12, 0.5]),
        (["1", "", "?", "NA", "n/a", "NaN", "NULL", "#N/A", "-", "\\N"], [1] + [None] * 9),
        (["NA", "", "None", "?", "-"], ["NA", None, "None", None, "-"]),
        (["NA", "NA"], ["NA", "NA"]),
        (["007", "07", "7"], ["007", "07", "7"]),
        (["1234567890123456", "2"], ["1234567890123456", "2"]),
        (["1e20", "0", "0.5"], [1e20, 0, 0.5]),
        (["TRUE", "false", "NA", "True"], [True, False, None, True]),
        (["yes", "no"], ["yes", "no"]),
        (["Oslo", "oslo", "OSLO", "Oslo ", "No", "no", "no"], ["Oslo"] * 4 + ["no"] * 3),
        (["a", "A", "AA", "Aa", "hid", "hId"], ["a", "A", "AA", "Aa", "hid", "hId"]),
        (["1.2.3", "1.2.10"], ["1.2.3", "1.2.10"]),
        (["2011-12", "2012-13"], ["2011-12", "2012-13"]),
        (["inf", "art"], ["inf", "art"]),
    ],
)
def test_values(typed, cells, values):
    found = typed(cells)
    assert found == values
    assert [isinstance(v, bool) for v in found] == [isinstance(v, bool) for v in values]


DAYS = ["2024-01-31", "2024/1/31", "31/01/2024", "1/31/2024", "31.01.2024", "31-01-24"]
DAYS += ["31 Jan 2024", "31-JAN-24", "Jan 31, 2024", "Wednesday, January 31st, 2024", "31JAN2024"]
MOMENTS = ["2024-01-31 14:05:00", "2024-01-31T14:05", "1/31/2024 2:05 PM", "31.01.2024, 14.05.00"]
MOMENTS += ["1/31/24 2:05\u202fp.m.", "31JAN2024:14:05:00", "Jan 31, 2024 at 2:05pm"]
ZONED = ["2024-01-31T14:05:00Z", "2024-01-31 15:05:00+01", "2024-02-01T00:35:00.000+10:30"]
ZONED += ["Wed, 31 Jan 2024 14:05:00 GMT", "2024-01-31 09:05:00 -0500", "2024-01-31 14:05:00 UTC"]
SPELLINGS = [
    *((text, "2024-01-31") for text in DAYS),
    *((text, "2024-01-31T14:05:00") for text in MOMENTS),
    *((text, "2024-01-31T14:05:00+00:00") for text in ZONED),
    *((text, "2024-02-01") for text in ["2024-02", "Feb 2024", "02/2024"]),
    *((text, "18:00:00") for text in ["18:00", "6:00 PM", "18.00.00", "6pm"]),
    ("12:30 AM", "00:30:00"),
    ("1969-12-31 23:59:58.1234567", "1969-12-31T23:59:58.123456"),
    ("0001-01-01", "0001-01-01"),
    ("9999-12-31 23:59:59", "9999-12-31T23:59:59"),
]


@pytest.mark.parametrize(("text", "iso"), SPELLINGS)
def test_dates_read_alike_on_upload_and_at_prediction(typed, encoder_for, text, iso):
    assert typed([text, "NA"]) == [iso, None]
    encoder = encoder_for(f"x\n{iso}\n")
    matrix = encoder.encode_rows([{"x": text}]).matrix
    assert matrix == encoder.encode_rows([{"x": iso}]).matrix


def test_the_whole_column_decides_the_date_order(typed):
    assert typed(["01/02/2024", "13/02/2024"]) == ["2024-02-01", "2024-02-13"]
    assert typed(["01/02/2024", "01/13/2024"]) == ["2024-01-02", "2024-01-13"]
    assert typed(["01/02/2024"], date_order="dmy") == ["2024-02-01"]
    assert typed(["01/01/2024"]) == ["2024-01-01"]


@pytest.mark.parametrize(
    ("content", "code", "words"),
    [
        ("x;y / 5;a / 1,234;b", "ambiguous_decimal", ["line 3", "'x'", "`decimal`"]),
        ("x;y / 1.234;a", "ambiguous_decimal", ["line 2"]),
        ("x;y / 1,5;1.5", "mixed_conventions", ["`decimal`"]),
        ("x;y / 1,5;a / 1.5;b", "mixed_conventions", ["line 2", "line 3"]),
        ("x,y / 01/02/2024,a", "ambiguous_date", ["line 2", "'x'", "`date_order`"]),
        ("x,y / 13/02/2024,a / 02/13/2024,a", "mixed_conventions", ["line 2", "line 3"]),
        ("x,y / 1,a / -Inf,b", "infinite_value", ["line 3", "'x'"]),
        ("x,y / 1e999,a", "infinite_value", ["line 2"]),
        (
            "x / " + "1 / " * 19 + "oops",
            "stray_text",
            ["line 21", "oops", "`missing`", "`categorical`"],
        ),
        ("x / " + "2024-02-01 / " * 19 + "2024-02-30", "stray_text", ["line 21", "date"]),
    ],
)
def test_doubt_is_refused_with_its_place(refusal, content, code, words):
    error = refusal(content)
    assert error.code == code
    assert [word for word in words if word not in error.detail] == []
    assert set(re.findall("`(.*?)`", error.detail)) == set(error.fields)


def test_the_decimal_mark_is_decided_once_per_file(columns):
    assert columns("a;b / 1,234;0,5") == {"a": [1.234], "b": [0.5]}
    assert columns("a;b / 1.234;0,5") == {"a": [1234], "b": [0.5]}
    assert columns('a,b / 1.234,"0,5"') == {"a": [1234], "b": [0.5]}
    assert columns("a;b / 1,234;0.5") == {"a": [1234], "b": [0.5]}
    assert columns("a;b / 1,234;1", decimal=",") == {"a": [1.234], "b": [1]}


def test_options_settle_the_types(typed):
    assert (
        typed(["1,5", "-200", "-200,0", "unknown", "Unknown"], missing=["-200", "unknown"])
        == [1.5] + [None] * 4
    )
    assert typed(["1", "inf"], missing=["inf"]) == [1, None]
    assert typed(["NA", "DE"], missing=["NA"]) == [None, "DE"]
    assert typed(["1", "2", "2.0", "2"], categorical=["X"]) == ["1", "2", "2", "2"]
    assert typed(["Oslo", "oslo"], case_sensitive=True) == ["Oslo", "oslo"]


def test_profiles(read):
    table = read("n,t,d,e / 1,red,2024-01-02, / 4,RED,, / 4,red,2023-05-06, / ,blue,2024-01-02,")
    number, text, date, empty = table.columns
    assert (number.min, number.max, number.mean, number.integral) == (1, 4, 3, True)
    assert [(c.n_missing, c.n_distinct) for c in table.columns] == [(1, 2), (0, 2), (1, 2), (4, 0)]
    assert [(level.value, level.count) for level in text.top_levels] == [("red", 3), ("blue", 1)]
    assert (date.kind, date.min, date.max) == ("datetime", "2023-05-06", "2024-01-02")
    assert (empty.min, empty.mean) == (None, None)
    assert "'RED' into 'red'" in table.warnings[0].message


def test_columns_of_mostly_distinct_text_follow_the_same_rules(read):
    n = 25_000
    lines = [f"user{i},${i}.5,{1 + i % 28}/1/{1900 + i // 28}" for i in range(n)]
    table = read("\n".join(["a,b,c", *lines, "USER7,NA,NA", "user7,,"]))
    assert [(c.kind, c.n_distinct, c.n_missing) for c in table.columns] == [
        ("categorical", n, 0),
        ("numeric", n, 2),
        ("datetime", n, 2),
    ]
    assert table.rows(29, 1) == [{"a": "user29", "b": 29.5, "c": "1901-01-02"}]
    assert table.rows(n, 1)[0]["a"] == "user7"


@pytest.mark.parametrize(
    ("name", "cell", "n_rows", "expected"),
    [
        *((name, "{}", 30, True) for name in ["id", "PassengerId", "customer_no", "userid", ""]),
        *((name, "{}", 30, True) for name in ["tweetid", "CustNUm", "ordernumber"]),
        ("Unnamed: 0", "{}", 5, True),
        ("comment", "text {}", 30, True),
        ("ID", "c{}", 5, True),
        *((name, "{}", 30, False) for name in ["x", "paid", "num_rooms", "price_index"]),
        *((name, "{}", 30, False) for name in ["salary_per_annum", "aluminum", "plasmid"]),
        *((name, "{}", 30, False) for name in ["PLATINUM", "payperannum", "wavenumber"]),
        *((name, "{}", 30, True) for name in ["docnum", "SAMPLENUM", "eventnumber"]),
        ("id", "{}.5", 30, False),
        ("id", "7", 30, False),
        ("", "2024-01-01 00:{:02}", 30, False),
        ("city", "town {}", 8, False),
    ],
)
def test_identifiers(read, name, cell, n_rows, expected):
    table = read(f"{name},y\n" + "".join(f"{cell.format(i)},a\n" for i in range(n_rows)))
    assert table.columns[0].identifier == expected


@pytest.mark.parametrize(
    ("cells", "values"),
    [([" $ -   ", " $ 5.25 ", " $ (3.00)"], [0, 5.25, -3]), (["-   €", "1,5 €"], [0, 1.5])],
)
def test_an_accounting_dash_is_zero(columns, cells, values):
    assert columns("x;y / " + " / ".join(f"{cell};a" for cell in cells))["x"] == values


@pytest.mark.parametrize("n_rows", [100, 30_000])
@pytest.mark.parametrize("tenths", [1, 7])
def test_numbers_that_one_word_makes_text_are_named(read, n_rows, tenths):
    cells = ("None" if row % 10 < tenths else f"{row}.5" for row in range(n_rows))
    (warning,) = read("x,y / " + " / ".join(f"{cell},1" for cell in cells)).warnings
    assert warning.code == "read_as_text"
    assert "'None' on line 2" in warning.message


@pytest.mark.parametrize(
    "content",
    [
        'income,picked / "$30,000",1 / "$31,000","1,3" / "$32,000",2',
        'income,picked / "30,000","2,4" / "31,000","1,3"',
        'income,picked / "$30,000","3,1" / "$31,000","1,3" / "$32,000",2',
        "income;picked / 30,000;1 / 31,000;1,3 / 32,000;2",
        "income;section / 30.000;1 / 31.000;1.3 / 32.000;2",
    ],
)
def test_odd_cells_of_one_column_never_rescale_another(refusal, content):
    error = refusal(content)
    assert (error.code, error.fields) == ("ambiguous_decimal", ("decimal",))
    assert "'income'" in error.detail


@pytest.mark.parametrize("n_levels", [50, 6_000])
@pytest.mark.parametrize("format", ["json", "parquet"])
def test_equally_common_levels_are_listed_alphabetically(read, files, format, n_levels):
    levels = [f"k{n:04}" for n in reversed(range(n_levels))]
    (column,) = read(getattr(files, format)({"x": levels * 2 + ["k0040"]})).columns
    top = [(level.value, level.count) for level in column.top_levels]
    assert top == [("k0040", 3), ("k0000", 2), ("k0001", 2), ("k0002", 2), ("k0003", 2)]
