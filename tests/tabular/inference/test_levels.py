"""Which texts are levels, and which may be classes."""

import numpy as np
import pytest

from service.errors import InvalidInput
from service.tabular.encoding.encoder import Encoder
from service.tabular.encoding.schema import Schema
from service.tabular.table import StoredTable


@pytest.mark.parametrize(
    ("content", "values"),
    [
        ('"x","y" / 1,NA / 2,"no" / 3,"NA" / 4,"a,NA,b"', [None, "no", "NA", "a,NA,b"]),
        ("x,y / NA,NA / 2,no / 3,yes", [None, "no", "yes"]),
        ("x,y / NA,NA / $2,NO / $3,YES", [None, "NO", "YES"]),
        ("x,y / NULL,NULL / 2024-01-01,NA", [None, "NA"]),
        ("x,y / NA,NA / 2,DE / 3,ZA", ["NA", "DE", "ZA"]),
        ("x,y / NA,NA / 2,EMEA / 3,APAC", ["NA", "EMEA", "APAC"]),
        ("x,y / 1,NA / 2,no / 3,yes", ["NA", "no", "yes"]),
        ('"x","y" / "a,b",NA / c,DE', ["NA", "DE"]),
        ("x,y / 1,M / 2,m / 3,M / 4,F", ["M", "M", "M", "F"]),
        ("x,y / 1,M / 2,m / 3,M", ["M", "m", "M"]),
        ("x,y / 1,Y / 2,y / 3,N / 4,n / 5,Y / 6,n", ["Y", "Y", "n", "n", "Y", "n"]),
    ],
)
def test_levels_on_upload_and_at_prediction(read, columns, encoder_for, score, content, values):
    assert columns(content)["y"] == values
    encoder = encoder_for(content)
    matrix, warnings, _ = score(encoder, content)
    np.testing.assert_array_equal(matrix, encoder.encode_table(read(content)).matrix)
    assert not warnings


def test_levels_of_one_row_are_pooled_where_there_are_many(read):
    codes = [f"c{n}" for n in range(60)] + ["a", "b"] * 20
    table = read("code / " + " / ".join(codes))
    schema = Schema.from_table(table, ["code"])
    assert schema.columns[0].levels == ["a", "b"]
    assert "60 in 'code'" in schema.warnings()[0].message
    encoded = Encoder(schema).encode_columns({"code": ["c1", "new", "new", "a", None]})
    assert "too rarely" in encoded.warnings[0].message
    assert encoded.unseen == {0: 3}


def test_the_commonest_levels_are_kept(read, monkeypatch):
    monkeypatch.setattr("service.tabular.encoding.schema.MOST_LEVELS", 2)
    schema = Schema.from_table(read("x / a / z / z / z / m / m"), ["x"])
    assert (schema.columns[0].levels, schema.columns[0].n_pooled) == (["m", "z"], 1)


def test_a_huge_cell_is_stored_but_is_no_level_or_class(read):
    huge = "x" * 100_000
    stored = StoredTable(read(f"n,y / 1,{huge} / 2,{huge} / 3,a").to_parquet())
    assert stored.rows(0, 1)[0]["y"] == huge
    assert len(stored.column("y").model_dump_json()) < 1_000
    assert Schema.from_table(stored.select(), ["y"]).columns[0].levels == ["a"]
    with pytest.raises(InvalidInput, match="500 characters"):
        stored.with_target("y", None)


def test_a_target_of_numbers_with_a_few_words_is_refused(read):
    cells = [f"{n}.5" for n in range(30)] + ["<2.0"] * 9
    stored = StoredTable(read("y / " + " / ".join(cells)).to_parquet())
    with pytest.raises(InvalidInput, match=r"9 of its cells.*'<2\.0' on row 31"):
        stored.with_target("y", None)
    assert stored.with_target("y", "classification").column("y").n_distinct == 31


def test_a_target_of_clock_times_is_a_duration(read):
    content = "y / 3:05:10 / 0:00:30"
    table = StoredTable(read(content).to_parquet()).with_target("y", None).select()
    assert table.frame["y"].to_list() == [11_110, 30]
    encoder = Encoder(Schema.from_table(table, ["y"]))
    assert encoder.encode_table(read(content)).matrix[:, 0].tolist() == [11_110, 30]
