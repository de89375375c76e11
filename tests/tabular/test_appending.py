import pytest

from service.errors import InvalidInput
from service.tabular.appending import appended_table
from service.tabular.options import ReadOptions
from service.tabular.table import StoredTable
from tests.tabular.conftest import SETTINGS, as_bytes


@pytest.fixture
def append(read):
    def append(first, second, then=None, **options):
        stored = StoredTable(read(first, **options).to_parquet())
        return appended_table(stored, as_bytes(second), ReadOptions(**then or {}), SETTINGS)

    return append


def test_two_parts_give_what_the_whole_file_gives(read, append):
    header = "amount;day;zip;city;ok;weight;note;clock"
    first = "1,5;31/01/2024;007;Oslo;true;3 kg;;10:30 / 2,5;13/01/2024;12;Oslo;false;4 kg;;11:00"
    second = "1.234;01/02/2024;12;OSLO;true;4 kg;new;12:00 / -9;;13;Rome;NA;;;"
    table = append(f"{header} / {first}", f"{header} / {second}", missing=["-9"])
    whole = read(f"{header} / {first} / {second}", missing=["-9"])
    assert table.rows(0, 4) == whole.rows(0, 4)
    assert table.columns == whole.columns
    assert table.rows(2, 1)[0]["amount"] == 1234


def test_options_are_inherited_unless_given(append, files):
    first = "x,y / m,kind / 1,é".encode("cp1252").replace(b" / ", b"\n")
    options = {"encoding": "cp1252", "skip_rows": 1}
    assert append(first, first, **options).frame["y"].to_list() == ["é", "é"]
    table = append(first, "x,y / 2,é", {"encoding": "utf-8", "skip_rows": 0}, **options)
    assert table.frame["y"].to_list() == ["é", "é"]
    table = append(first, files.parquet({"Y": [5], "extra": [0], "x": [2.5]}), **options)
    assert table.rows(1, 1) == [{"x": 2.5, "y": "5"}]
    assert "'extra'" in table.warnings[0].message


@pytest.mark.parametrize(
    ("second", "words"),
    [
        ("n,d,b / many,2024-01-01,true", "'many' on line 2"),
        ("n,d,b / 1,soon,true", "'d' holds dates"),
        ("n,d,b / 1,10:30,true", "times of day"),
        ("n,d,b / 1,2024-01-01,maybe", "true and false"),
        ("n,d / 1,2024-01-01", "'b', which the file lacks"),
    ],
)
def test_rows_that_do_not_fit_are_refused(append, second, words):
    with pytest.raises(InvalidInput, match=words):
        append("n,d,b / 1,2024-01-01,true", second)


def test_a_level_of_the_dataset_is_not_missing_in_the_new_rows(append):
    table = append("n,region,ok / 1,NA,yes / 2,Asia,no", "n,region,ok / NA,NA,NA / 4,Asia,no")
    assert table.rows(2, 1) == [{"n": None, "region": "NA", "ok": None}]


COMMAS, POINTS = "a;b / 1,5;2,25 / 2,5;3,75", "a,b / 1.5,2.25 / 2.5,3.75"


@pytest.mark.parametrize(
    ("first", "second", "mark"),
    [
        (COMMAS, "a,b / 1.234,7 / -2.345,8", "."),
        (COMMAS, "a\tb / 1.234\t7 / -2.345\t8", "."),
        (COMMAS, '[{"a": "1.234", "b": 7.5}, {"a": "-2.345", "b": 8}]', "."),
        (POINTS, "a;b / 1,234;7 / -2,345;8", ","),
    ],
)
def test_the_datasets_decimal_mark_is_not_forced_on_another_dialect(append, first, second, mark):
    with pytest.raises(InvalidInput, match=r"1.234.*Set `decimal`") as refusal:
        append(first, second)
    assert (refusal.value.code, list(refusal.value.fields)) == ("ambiguous_decimal", ["decimal"])
    assert append(first, second, {"decimal": mark}).frame["a"].to_list()[2:] == [1.234, -2.345]
    other = "," if mark == "." else "."
    assert append(first, second, {"decimal": other}).frame["a"].to_list()[2:] == [1234, -2345]


@pytest.mark.parametrize(
    ("first", "second", "value"),
    [
        (COMMAS, "a;b / 1.234;7", 1234),
        (COMMAS, 'a,b / 1.234,"7,5"', 1234),
        (COMMAS, 'a,b / 1.234,"1.007,5"', 1234),
        (COMMAS, "a\tb / 1,234\t7", 1.234),
        (COMMAS, '[{"a": 1.234, "b": 7}]', 1.234),
        (POINTS, 'a,b / "1,234",7', 1234),
        (POINTS, "a;b / 1,234;7.5", 1234),
        (POINTS, "a;b / 1.234;7", 1.234),
    ],
)
def test_a_file_that_fits_the_datasets_decimal_mark_takes_it(append, first, second, value):
    assert append(first, second).frame["a"][2] == value
