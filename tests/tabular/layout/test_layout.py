"""Delimiters, quotes, headers, and rows that are not data."""

import pytest

from service.errors import InvalidInput

CLEAN = {"name": ["ann", "bob", "cy"], "x": [1.5, 2, 30]}


@pytest.mark.parametrize(
    ("content", "warnings"),
    [
        ("name,x / ann,1.5 / bob,2 / cy,30", []),
        ("\ufeffname,x\r\nann,1.5\r\nbob,2\r\ncy,30\r\n", []),
        ("name,x\rann,1.5\rbob,2\rcy,30\r", []),
        ("name;x / ann;1,5 / bob;2 / cy;30", []),
        ("name\tx / ann\t1,5 / bob\t2 / cy\t30", []),
        ("name|x / ann|1.5 / bob|2 / cy|30", []),
        ("sep=; / name;x / ann;1.5 / bob;2 / cy;30", []),
        ('"name","x" / "ann","1.5" / "bob","2" / "cy","30"', []),
        (' name , x / "ann" , 1.5 /  "bob", 2 / cy\xa0,  30', []),
        ('"name" "x" / "ann" 1.5 / "bob" 2 / "cy" 30', []),
        ("name,x, / ann,1.5, / bob,2, / cy,30,", ["dropped_columns"]),
        ("name,x / ann,1.5, / bob,2, / cy,30,", []),
        ("name,x / ann,1.5 /  / , / bob,2 / cy,30", ["blank_rows"]),
        ("Sales /  / name,x / ann,1.5 / bob,2 / cy,30", ["skipped_title"]),
        ("Sales, by person / name;x / ann;1,5 / bob;2 / cy;30", ["skipped_title"]),
        ("Report,Sales /  / name,x / ann,1.5 / bob,2 / cy,30", ["skipped_title"]),
        ("# made by R / # v2 / name,x / ann,1.5 / bob,2 / cy,30", ["skipped_title"]),
        ("name,x / ----,- / ann,1.5 / bob,2 / cy,30", ["skipped_rule"]),
        (" name | x / ------+---- / ann | 1.5 / bob | 2 / cy | 30", ["skipped_rule"]),
        ("name,x / ann,1.5 / name,x / bob,2 / cy,30", ["repeated_header"]),
        ("name,x / ann,1.5 / Part two, / name,x / bob,2 / cy,30", ["repeated_header"]),
        ("name,x / ann,1.5 / bob,2 / cy,30 / Total,33.5", ["skipped_total"]),
        ("name,x / ann,1.5 / bob,2 / cy,30 / (3 rows)", ["skipped_footer"]),
    ],
)
def test_ordinary_layouts_read_as_the_clean_file(read, columns, content, warnings):
    assert columns(content) == CLEAN
    assert [warning.code for warning in read(content).warnings] == warnings


@pytest.mark.parametrize("again", ["né,x", "ne\u0301,x", " né , x", "\xa0né,x"])
def test_a_repeated_header_is_compared_as_tidied(columns, again):
    assert columns(f"né,x / a,1 / {again} / \xa0, / b,2") == {"né": ["a", "b"], "x": [1, 2]}


@pytest.mark.parametrize("again", ["y,size,city", "city,y,size"])
def test_a_header_repeated_in_another_order_is_refused(refusal, again):
    error = refusal(f"city,size,y / Oslo,big,no / Rome,small,yes / {again} / no,big,Lima")
    assert (error.code, "line 4" in error.detail) == ("reordered_header", True)


def test_rows_that_rank_the_columns_names_are_data(columns):
    assert columns("tea,milk,beer / milk,tea,beer / beer,tea,milk")["tea"] == ["milk", "beer"]


def test_a_total_that_is_no_sum_is_data(columns):
    assert columns("firm,x / Shell,1 / BP,2 / Total,7")["firm"] == ["Shell", "BP", "Total"]


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        ('"one\n\ntwo, three"', "one\n\ntwo, three"),
        ('5" nail', '5" nail'),
        ('"say ""hi"""', 'say "hi"'),
        (r'"say \"hi\", now"', 'say "hi", now'),
        (r'"C:\dir\"', "C:\\dir\\"),
        ('"Big" Jim', '"Big" Jim'),
        ("e\u0301", "é"),
    ],
)
def test_text_stays_intact(columns, cell, text):
    content = f'a,x\n{cell},1\n"p,q",2\n{cell},3\n'
    assert columns(content) == {"a": [text, "p,q", text], "x": [1, 2, 3]}


@pytest.mark.parametrize(
    ("content", "code", "words"),
    [
        ('a,b / "x\ny",1 / z,2 / z,3,4 / z,5', "long_row", "line 5"),
        ("a,b / 5,2,3 / 7,5,6", "long_row", "line 2"),
        ('a,b / x,1 / "y,2 / z,3', "open_quote", "line 3"),
        ('a,b / x,1 / "y,2 / "z",3', "open_quote", "line 3"),
        ("1,2,a / 3,4,b", "no_header", "header_row"),
        ("0,1,a / 3,4,a / 3,4,b", "no_header", "header_row"),
        ("Oslo,2019,a / Rome,2020,b", "no_header", "header_row"),
        ("y,n,dem / n,n,rep / y,y,dem", "no_header", "header_row"),
        ("a,b", "no_rows", "no rows"),
        (b"", "empty_file", "empty"),
        (" \n,,\n", "empty_file", "blank"),
        (b"a,b\nx,1\n\xe9,2\n", "wrong_encoding", "line 3"),
        ("a,b\n1,2\n".encode("utf-16-le"), "wrong_encoding", "`encoding`"),
        (b"\x1f\x8b\x08", "unsupported_format", "gzip"),
    ],
)
def test_refusals_name_the_cause(refusal, content, code, words):
    error = refusal(content)
    assert error.code == code
    assert words in error.detail


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("0,1,2 / 5.5,6,7 / 8,9,1", ["0", "1", "2"]),
        ("0,1,y / 5.5,6,a / 8,9,b", ["0", "1", "y"]),
        ("country,2019,2020 / NO,1,2 / IT,3,4", ["country", "2019", "2020"]),
        ("place,2020-01-01 / NO,1 / IT,3", ["place", "2020-01-01"]),
        (",x / 0,5 / 1,6", ["column_1", "x"]),
        ("x,x,x_2,x / 1,2,3,4", ["x", "x_3", "x_2", "x_4"]),
        ("*,^a.*$,a b / 1,x,2024-01-02", ["*", "^a.*$", "a b"]),
        ("Made, today / a,b,c / 1,2,3 / 2,3,4", ["a", "b", "c"]),
    ],
)
def test_names(columns, content, names):
    assert list(columns(content)) == names


@pytest.mark.parametrize(
    "content",
    [
        '"x" "y" / "1" 1.5 "a b" / "2" NA "c"',
        '"x";"y" / "Fiat";1,5;"a b" / "Audi";NA;"c"',
        "x\ty / 1\t1.5\ta b / 2\tNA\tc",
    ],
)
def test_the_header_of_r_is_one_name_short(read, columns, content):
    found = columns(content)
    assert (found["x"], found["y"]) == ([1.5, None], ["a b", "c"])
    assert read(content).columns[0].identifier


def test_options_settle_the_layout(columns, refusal):
    assert columns("1,a / 2", header_row=0) == {"column_1": [1, 2], "column_2": ["a", None]}
    assert columns("p,q / r,s / 1,2", header_row=2) == {"r": [1], "s": [2]}
    assert columns("a:b / 1:2", delimiter=":") == {"a": [1], "b": [2]}
    assert columns("é\n1".encode("cp1252"), encoding="cp1252") == {"é": [1]}
    assert refusal("a / 1", encoding="zlib").code == "unknown_encoding"
    assert "header_row" in refusal("a / 1", header_row=9).detail
    assert "Did you mean 'amount'" in refusal("amount / 1", categorical=["amont"]).detail


def test_one_column_with_decimal_commas(columns):
    assert columns("x / 1,5 / 2,25 / 3") == {"x": [1.5, 2.25, 3]}


@pytest.mark.usefixtures("small_pieces")
def test_a_late_cell_changes_the_whole_column(columns):
    found = columns("a,b,c,d / " + "1,2,3,1.50 / " * 300 + "2.7,70000,007,0x / " * 20)
    assert found["a"] == [1] * 300 + [2.7] * 20
    assert found["b"] == [2] * 300 + [70000] * 20
    assert found["c"] == ["3"] * 300 + ["007"] * 20
    assert found["d"] == ["1.50"] * 300 + ["0x"] * 20


@pytest.mark.usefixtures("small_pieces")
def test_repeated_headers_and_lines_across_blocks(columns, refusal):
    part = 'Region / a,b / 1,"x\ny" / 2,z / '
    assert columns(part * 60)["a"] == [1, 2] * 60
    assert "line 301" in refusal(part * 60 + "oops,z").detail


@pytest.mark.parametrize("mark", ";\t|")
def test_a_comma_in_every_line_may_be_punctuation(columns, mark):
    content = "name;city, country / a;Oslo, NO / b;Rome, IT".replace(";", mark)
    assert columns(content) == {"name": ["a", "b"], "city, country": ["Oslo, NO", "Rome, IT"]}


@pytest.mark.parametrize(
    ("head", "count"),
    [
        ("id,smoker,sex / ,Response,Response", 1),
        ('id,smoker,sex / Your number,"Do you\nsmoke?",Your sex / {a},{b},{c}', 2),
        ("id,smoker,sex / count,,word", 1),
        ("id,smoker,sex / ,Response,", 1),
        ("id,smoker,sex / ,Response,Open-Ended Response", 1),
        ("id,smoker,male / ,Response,M", 1),
    ],
)
def test_more_header_rows_are_refused_until_skipped(
    refusal, columns, encoder_for, score, head, count
):
    content = f"{head} / 1,Yes,M / 2,No,F / 3,No,M / 4,Yes,F"
    error = refusal(content)
    assert error.fields == ("skip_rows",)
    assert f"`skip_rows` to {count} " in error.detail
    assert columns(content, skip_rows=count)["id"] == [1, 2, 3, 4]
    assert len(columns(content, skip_rows=0)["id"]) > 4
    encoder = encoder_for(content, skip_rows=count)
    assert score(encoder, content, skip_rows=count)[0][:, 0].tolist() == [1, 2, 3, 4]


def test_a_first_row_with_gaps_and_a_name_is_data(columns):
    assert columns("name,age / Ann, / Bo,3 / Cy,4 / Di,5")["age"] == [None, 3, 4, 5]


def test_a_column_of_padding_is_dropped(columns):
    assert columns("a;b;,,, / 1,5;x; / 2,5;y;,,") == {"a": [1.5, 2.5], "b": ["x", "y"]}


def test_arff_is_refused(refusal):
    assert "ARFF" in refusal("% toy /  / @RELATION t / @attribute x real / @data / 1").detail


def test_a_file_to_score_may_repeat_a_name_only_as_its_training_file_did(encoder_for, score):
    with pytest.raises(InvalidInput, match="more than one column 'a'"):
        score(encoder_for("a,b / 1,2"), "a,a,b / 1,2,3")
    assert score(encoder_for("a,a,b / 1,2,3"), "a,a,b / 4,5,6")[0].tolist() == [[4, 5, 6]]
