import csv
import io
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from service.errors import InvalidInput
from service.tabular.encoding.encoder import Encoder
from service.tabular.encoding.schema import Schema
from service.tabular.options import Conventions
from service.tabular.parsing.words import WORDS_PER_CELL, tokens
from service.tabular.table import StoredTable

WORDS = [a + b for a in "bcdfghklmn" for b in ("at", "en", "ill", "ox", "ump", "ay", "ear", "ö")]


def messages(n, seed=0):
    random = np.random.default_rng(seed)
    return [" ".join(random.choice(WORDS, 6)).capitalize() + "!" for _ in range(n)]


def as_csv(columns):
    text = io.StringIO()
    csv.writer(text).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return text.getvalue().encode()


def encoder_of(stored):
    schema = Schema.from_table(stored.select(), [column.name for column in stored.columns])
    return Encoder(Schema.model_validate_json(schema.model_dump_json()))


def words_in(schema, row, column):
    cells = row[schema.word_cells(column)].astype(np.int64)
    words = enumerate(schema.columns[column].words)
    return {word for i, word in words if cells[i // WORDS_PER_CELL] >> i % WORDS_PER_CELL & 1}


@pytest.fixture
def stored(read):
    return lambda content, **options: StoredTable(read(content, **options).to_parquet())


def test_tokens_are_words_and_single_marks():
    assert tokens("WIN £50, don't_wait! Über 好吃 हिन्दी") == [
        *["win", "£", "50", ",", "don", "'", "t", "_", "wait", "!", "über", "好", "吃", "हिन्दी"]
    ]


def test_every_route_gives_a_text_its_length_and_words(stored, files, score, read):
    training = {"a": [*messages(299), "Bat Zebulon"], "x": range(300), "b": messages(300, 1)}
    encoder = encoder_of(stored(as_csv(training)).with_kinds({"a": "text", "b": "text"}))
    schema = encoder.schema
    assert set(schema.columns[0].words) == {*WORDS, "!"}
    assert schema.width == 3 + 2 + 2

    new = {
        "a": [" BAT\r\ncen,  zebulon ", None, "?", "bo\u0308", *messages(96, 2)],
        "x": list(range(100)),
        "b": messages(100, 3),
    }
    matrix = encoder.encode_rows(files.rows(new)).matrix
    np.testing.assert_array_equal(matrix[:4, 0], [16, np.nan, np.nan, 2])
    assert [words_in(schema, row, 0) for row in matrix[:4]] == [
        {"bat", "cen"},
        set(),
        set(),
        {"bö"},
    ]
    assert [words_in(schema, row, 2) for row in matrix] == [set(tokens(t)) for t in new["b"]]
    others = [
        np.vstack([encoder.encode_rows([row]).matrix for row in files.rows(new)]),
        encoder.encode_columns(new).matrix,
        encoder.encode_table(read(as_csv(new))).matrix,
        *(score(encoder, write(new))[0] for write in (as_csv, files.parquet, files.jsonl)),
    ]
    for other in others:
        np.testing.assert_array_equal(other, matrix)


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("note", messages(100), "text"),
        ("note", messages(40) * 3, "text"),
        ("note", [f"{text} {text}".upper() for text in messages(100)], "text"),
        ("note", [f"这家餐厅的菜非常好吃{n}" for n in range(100)], "text"),
        ("answer", messages(5) * 20, "categorical"),
        ("passenger", [text.title()[:18] for text in messages(100)], "categorical"),
        ("full_name", [text.lower()[:14] for text in messages(100)], "categorical"),
        ("link", ["https://a.org/" + t.replace(" ", "/") for t in messages(100)], "categorical"),
    ],
)
def test_prose_is_told_from_names_and_levels(read, name, values, kind):
    (column,) = read(as_csv({name: values}), header_row=1).columns
    assert column.kind == kind
    assert not (kind == "text" and column.identifier)


def test_prose_that_an_earlier_release_stored_as_an_identifier_is_text(read):
    table = read(as_csv({"note": messages(100)}), header_row=1, categorical=["note"])
    assert table.columns[0].identifier
    (column,) = StoredTable(replace(table, conventions=Conventions()).to_parquet()).columns
    assert (column.kind, column.identifier) == ("text", False)
    assert StoredTable(table.to_parquet()).columns == table.columns


def test_a_target_of_sentences_is_classes(stored):
    table = stored(as_csv({"y": messages(30) * 3}), header_row=1)
    assert table.column("y").kind == "text"
    assert table.with_target("y", None).column("y").kind == "categorical"


def test_kinds_makes_numbers_of_codes(stored, score, read):
    content = "n,y / 05,a / 7,b / NA,a / 1.5,b"
    table = stored(content).with_kinds({"N": "numeric"})
    assert (table.column("n").kind, table.column("n").n_missing) == ("numeric", 1)
    assert table.select(["y", "n"]).frame["n"].to_list() == [5, 7, None, 1.5]
    encoder = encoder_of(table)
    for matrix in (score(encoder, content)[0], encoder.encode_table(read(content)).matrix):
        np.testing.assert_array_equal(matrix[:, 0], [5, 7, np.nan, 1.5])


@pytest.mark.parametrize(
    ("content", "levels", "value"),
    [
        ("n;y / 1.200,5 €;a / 3 €;b / NA;b", ["1200.5", "3"], 3.0),
        ("n,y / 01/02/2024,a / 31/03/2024,b / NA,b", ["2024-02-01", "2024-03-31"], "31 Mar 2024"),
        ("n,y / 9:05 AM,a / 2:00 PM,b / NA,b", ["09:05:00", "14:00:00"], "14:00"),
    ],
)
def test_levels_made_of_numbers_or_dates_match_any_spelling(
    stored, score, read, content, levels, value
):
    table = stored(content).with_kinds({"n": "categorical"})
    encoder = encoder_of(table)
    assert encoder.schema.columns[0].levels == levels
    tables = map(encoder.encode_table, (table.select(), read(content)))
    for matrix, warnings in (score(encoder, content)[:2], *tables):
        np.testing.assert_array_equal(matrix[:, 0], [0, 1, np.nan])
        assert not warnings
    assert encoder.encode_rows([{"n": value, "y": "a"}]).matrix[0, 0] == 1


def test_a_column_named_in_kinds_is_no_identifier(stored):
    table = stored("id,y / 1,a / 2,b / 3,a")
    assert not table.with_kinds({"id": "numeric"}).column("id").identifier
    assert table.column("id").identifier
    assert table.with_kinds({"id": "categorical"}).select().frame["id"].dtype == pl.Enum


@pytest.mark.parametrize(("name", "words"), [("n", "'many' on row 2"), ("m", "no column 'm'")])
def test_kinds_that_cannot_be_met_are_refused(stored, name, words):
    with pytest.raises(InvalidInput, match=words) as caught:
        stored("n,y / 05,a / many,b").with_kinds({name: "numeric"})
    assert caught.value.fields == ("kinds",)
