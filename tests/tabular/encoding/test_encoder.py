"""At prediction the stored schema decides everything, whatever the route."""

from math import nan

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pydantic import ValidationError

from service.errors import InvalidInput
from service.tabular.encoding.encoder import Encoder
from service.tabular.encoding.schema import Schema
from service.tabular.table import StoredTable


@pytest.fixture
def routes(score, files):
    """Every way to send {name: values}, each as a function that gives matrix and warnings."""

    def routes(encoder, columns):
        rows = files.rows(columns)
        cells = [["" if value is None else str(value) for value in row.values()] for row in rows]
        csv = "".join("\t".join(row) + "\n" for row in [list(columns), *cells])
        yield lambda: encoder.encode_rows(rows)
        yield lambda: encoder.encode_columns(columns)
        yield lambda: encoder.encode_data(list(columns), [list(row.values()) for row in rows])
        for data in (
            csv.encode(),
            files.json(columns),
            files.xlsx(columns),
            files.parquet(columns),
        ):
            yield lambda data=data: score(encoder, data)[:2]

    return routes


@pytest.mark.parametrize(
    ("training", "options", "value", "expected"),
    [
        ("1 / 2", {}, 2.0, 2),
        ("1 / 2", {}, " 2", 2),
        ("1 / 2", {}, "-2.35", -2.35),
        ("1 / 2", {}, "$1,200.50", 1200.5),
        ("1 / 2", {}, "NA", nan),
        ("1 / 2", {}, None, nan),
        ("1 / 2", {}, 1700000001, 1700000001),
        ("1 / 2", {"missing": ["-200"]}, -200, nan),
        ("1 / 2", {"missing": ["-200"]}, "-200.0", nan),
        ("1,5 / 2", {}, "1,234", 1.234),
        ("1,5 / 2", {}, 2.5, 2.5),
        *(("1 / 2", {"categorical": ["x"]}, value, 1) for value in (2, 2.0, "2", "2.0")),
        ("1.0 / 2.0", {"categorical": ["x"]}, 2, 1),
        ("007 / 07 / 7", {}, "007", 0),
        ("007 / 07 / 7", {}, 7, 2),
        ("a / b / c", {}, "c", 2),
        ("DE / NA", {}, "NA", 1),
        ("DE / NA", {}, "?", nan),
        ("Oslo / Rome", {}, "rome ", 1),
        ("AA / Aa", {}, "Aa", 1),
        *(("true / false", {}, value, 1) for value in (True, "TRUE", 1)),
        ("true / false", {}, "NA", nan),
        ("13/01/2024", {}, "02/01/1970", 86_400),
        ("01/13/2024", {}, "01/02/1970", 86_400),
        ("2024-01-13", {}, "1970-01-01T00:00:01.25Z", 1.25),
        ("12:00", {}, "1:00 AM", 3600),
    ],
)
def test_a_value_encodes_alike_by_every_route(
    encoder_for, routes, training, options, value, expected
):
    encoder = encoder_for(f"x / {training}", delimiter=";", **options)
    for route in routes(encoder, {"extra": ["e"], "X": [value]}):
        matrix, warnings = route()
        assert_array_equal(matrix, [[expected]])
        assert warnings == []


@pytest.mark.parametrize(
    ("training", "good", "bad"),
    [
        ("1", "1", "many"),
        ("1", "1", "inf"),
        ("1", None, True),
        ("2024-01-13", "2024-01-13", "01/02/2024"),
        ("13/01/2024", "2024-01-13", "01/13/2024"),
        ("2024-01-13", "2024-01-13", "2024-02-30"),
        ("2024-01-13", None, 17),
        ("12:00", "12:00", "2024-01-13"),
    ],
)
def test_a_value_that_its_column_cannot_hold_is_named(encoder_for, routes, training, good, bad):
    for route in routes(encoder_for(f"kids / {training}"), {"k": ["a", "b"], "kids": [good, bad]}):
        with pytest.raises(InvalidInput, match=r"'kids' has .* on (row [23]|line 3)"):
            route()


def test_an_unseen_level_is_missing_with_a_warning(encoder_for, routes):
    for route in routes(encoder_for("city / Oslo / Rome"), {"city": ["Lima", "oslo", "Oslo"]}):
        matrix, (warning,) = route()
        assert_array_equal(matrix, [[nan], [0], [0]])
        assert "'Lima'" in warning.message


def test_columns_match_by_name(encoder_for, routes):
    encoder = encoder_for("zone,age / 1,0 / 0,1")
    for route in routes(encoder, {"age": [3], "zone": [4]}):
        assert_array_equal(route()[0], [[4, 3]])
    for route in routes(encoder, {"age": [3], "zome": [4]}):
        with pytest.raises(InvalidInput, match="Is 'zome' meant to be 'zone'"):
            route()


def test_rows_may_leave_out_or_respell_keys(encoder_for, score):
    encoder = encoder_for("a,b / 1,2")
    expected = [[1, nan], [2, 3], [nan, nan]]
    assert_array_equal(encoder.encode_rows([{"a": 1}, {"A": 2, "b ": 3}, {}]).matrix, expected)
    assert_array_equal(score(encoder, '{"a": 1} / {"A": 2, "b ": 3} / {}')[0], expected)


def test_malformed_requests(encoder_for):
    encoder = encoder_for("a,b / 1,x")
    for call in (
        lambda: encoder.encode_rows([{"a": [1], "b": "x"}]),
        lambda: encoder.encode_rows([{"a": 1, "b": {}}]),
        lambda: encoder.encode_rows([{"a": 10**400, "b": "x"}]),
        lambda: encoder.encode_data(["a", "b"], [[1]]),
        lambda: encoder.encode_data(["a", "b", "a"], [[1, "x", 2]]),
        lambda: encoder.encode_columns({"a": [1, 2], "b": ["x"]}),
    ):
        with pytest.raises(InvalidInput):
            call()


def test_no_row_of_a_file_is_dropped(encoder_for, score):
    content = "Title / id,a,b / 007,1,2 / ,, /  / 9,3 / Total,4,2"
    matrix, _, kept = score(encoder_for("a,b / 1,2"), content, keep=["ID"])
    assert_array_equal(matrix, [[1, 2], [nan, nan], [3, nan], [4, 2]])
    assert kept.to_dict(as_series=False) == {"id": ["007", None, "9", "Total"]}
    assert_array_equal(score(encoder_for("a / 1"), "a / 1 /  / 2")[0], [[1], [nan], [2]])


@pytest.mark.parametrize("n_before", range(95, 106))
def test_a_title_above_a_repeated_header_is_not_scored(encoder_for, score, small_pieces, n_before):
    content = "x,y / " + "1,2 / " * n_before + ", / Part two, / x,y / " + "3,4 / " * 150
    matrix, warnings, _ = score(encoder_for(content), content)
    assert matrix.tolist() == [[1, 2]] * n_before + [[3, 4]] * 150
    assert [warning.code for warning in warnings] == ["repeated_header"]


@pytest.mark.parametrize(
    ("first", "last"),
    [("1", ""), ("1", "NA"), ("1", "1e3"), ("2024-01-31", "Jan 2024"), ("a", "b c")],
)
def test_what_may_be_data_above_a_repeated_header_is_scored(encoder_for, score, first, last):
    content = f"x,y / {first},2 / {last}, / x,y / {first},4"
    assert len(score(encoder_for(f"x,y / {first},2"), content)[0]) == 3


def test_a_file_in_another_convention_is_never_misread(encoder_for, score):
    point, comma = encoder_for("a,b / 1.5,2"), encoder_for("a;b / 1,5;2")
    assert_array_equal(score(point, "a;b / 1,5;2")[0], [[1.5, 2]])
    assert_array_equal(score(point, "a;b / 1,5;1,234", decimal=",")[0], [[1.5, 1.234]])
    for encoder, content in [(point, "a;b / 1,5;1,234"), (comma, "a,b / 1.234,2")]:
        with pytest.raises(InvalidInput, match="`decimal`"):
            score(encoder, content)


def test_a_dataset_is_converted_only_where_that_is_exact(encoder_for, read):
    def convert(training, dataset):
        encoder = encoder_for(f"x,k / {training}")
        return encoder.encode_table(read(f"x,k / {dataset}")).matrix[:, 0].tolist()

    assert convert("1,k / 2,k / 3+,k", "2,k / 1,k") == [1, 0]
    assert convert("1,k", "01,k") == [1]
    assert np.isnan(convert("a,k", ",k"))
    for training, dataset in [
        ("1.1,k / 1.10,k / z,k", "1.10,k"),
        ("5%,k / z,k", "5%,k"),
        ("1,k / NA,k / z,k", "1,k / NA,k"),
        ("2024-01-02,k / z,k", "2024-01-02,k"),
    ]:
        with pytest.raises(InvalidInput, match="`categorical`"):
            convert(training, dataset)
    with pytest.raises(InvalidInput, match="'x'"):
        convert("1,k", "many,k")


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        ("-3 / 10 / 2", [-3, 10, 2]),
        ("true / false", [True, False]),
        ("01 / 1", ["01", "1"]),
        ("1.5 / 2", [1.5, 2.0]),
        ("1e30 / 2", [1e30, 2]),
        ("2024-01-02", ["2024-01-02"]),
    ],
)
def test_labels_come_back_in_their_own_type(encoder_for, read, cells, labels):
    encoder = encoder_for(f"y / {cells}")
    numbers = encoder.encode_table(read(f"y / {cells}")).matrix[:, 0]
    assert repr([encoder.schema.columns[0].label(n) for n in numbers]) == repr(labels)


def test_past_max_levels_the_commonest_are_kept(read):
    table = read("x / c / c / b / a / a")
    encoder = Encoder(Schema.from_table(table, ["x"], max_levels=2))
    assert_array_equal(encoder.encode_table(table).matrix[:, 0], [1, 1, nan, 0, 0])


def test_names_that_look_like_patterns_are_only_names(read, score):
    content = "*,^a.*$,ab,^b$ / x,2024-01-02,1,true / y,2024-01-03,2,false"
    table = StoredTable(read(content).to_parquet()).select(["^b$", "^a.*$", "*"])
    encoder = Encoder(Schema.from_table(table, ["*", "^a.*$", "^b$"]))
    matrix, _, kept = score(encoder, content, keep=["*"])
    assert_array_equal(encoder.encode_table(table).matrix, matrix)
    assert kept.to_dict(as_series=False) == {"*": ["x", "y"]}


@pytest.mark.parametrize(
    "columns",
    [
        [{"name": "a", "kind": "categorical"}],
        [{"name": "a", "kind": "categorical", "levels": ["b", "a"]}],
        [{"name": "a", "kind": "categorical", "levels": [True, "a"]}],
        [{"name": "a", "kind": "datetime"}],
        [{"name": "a", "kind": "numeric"}] * 2,
    ],
)
def test_an_altered_schema_is_refused(columns):
    with pytest.raises(ValidationError):
        Schema.model_validate({"columns": columns})
