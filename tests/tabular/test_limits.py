"""Input past a limit is refused before it is decoded."""

import io
import re
import subprocess
import sys
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from service.errors import InvalidInput
from service.settings import Settings
from service.tabular.formats.workbook_size import _at_most
from service.tabular.limits import check_json_depth

# Reads each file with far too little memory to decode it, and prints the refusal's code.
CAPPED_READER = """
import resource, sys
from pathlib import Path
from service.errors import ServiceError
from service.settings import Settings
from service.tabular.options import ReadOptions
from service.tabular.reading import read_table

resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
for path in sorted(Path(sys.argv[1]).iterdir()):
    try:
        read_table(path.read_bytes(), ReadOptions(), Settings())
    except ServiceError as error:
        print(path.name, error.code)
"""


def workbook(*cells):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        sheet = book.add_worksheet()
        for cell in cells:
            sheet.write(*cell)
    return file.getvalue()


def rewritten(data, part, change):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(file, "w", 8) as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if part in name else old.read(name))
    return file.getvalue()


def constant_parquet(n_groups):
    file = io.BytesIO()
    group = pa.table({f"c{i}": pa.nulls(1_000_000, pa.int64()) for i in range(20)})
    with pq.ParquetWriter(file, group.schema) as writer:
        for _ in range(n_groups):
            writer.write_table(group)
    return file.getvalue()


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on a process's memory")
def test_small_files_that_decode_to_gigabytes(files, tmp_path):
    far = workbook((0, 0, "x"), (1_000_000, 2_000, 1))
    repeated = workbook(*((row, 0, "QQ") for row in range(3_000)))
    long_text = pa.DictionaryArray.from_arrays(np.zeros(10_000, np.int32), ["a" * 1_000_000])
    bombs = {
        "far_cell.xlsx": far,
        "far_row.xlsx": rewritten(
            workbook((0, 2_000, "x"), (1_000_000, 0, 1)),
            "sheet1",
            lambda xml: xml.replace(b' r="A1000001"', b""),
        ),
        **{
            f"understated_{n}.xlsx": rewritten(
                far,
                "sheet1",
                lambda xml, cell=cell: xml.replace(b'"A1:BXY1000001"', b'"A1:B2"').replace(
                    b'<c r="BXY1000001"><v>1</v></c>', cell
                ),
            )
            for n, cell in enumerate(
                [
                    b'<c r="BXY1000001"><v>1</v></c>',
                    b'<c s="0" r="BXY1000001"><v>1</v></c>',
                    b'<x:c r="BXY1000001"><v>1</v></x:c>',
                ]
            )
        },
        "shared.xlsx": rewritten(repeated, "shared", lambda xml: xml.replace(b"QQ", b"a" * 10**6)),
        "claimed.xlsx": rewritten(
            repeated, "shared", lambda xml: xml.replace(b'Count="1"', b'Count="99999999999"')
        ),
        "dictionary.parquet": files.parquet({"x": long_text}, store_schema=False),
        "runs.parquet": constant_parquet(12),
        "short_rows.csv": b"a," * 20_000 + b"b\n" + b"1\n" * 100_000,
        "sparse.json": b"\n".join(b'{"k%d": 1}' % key for key in range(30_000)),
    }
    for name, data in bombs.items():
        assert len(data) < 1_100_000
        (tmp_path / name).write_bytes(data)
    result = subprocess.run(
        [sys.executable, "-c", CAPPED_READER, tmp_path], capture_output=True, text=True, timeout=60
    )
    assert result.stdout.splitlines() == [f"{name} decoded_too_large" for name in sorted(bombs)]


def test_a_far_cell_with_only_a_style_is_harmless(read):
    data = workbook((0, 0, "x"), (1, 0, 1))
    styled = b'<row r="1000000"><c r="XFD1000000" s="0"/></row></sheetData>'
    assert (
        read(rewritten(data, "sheet1", lambda xml: xml.replace(b"</sheetData>", styled))).n_rows
        == 1
    )


@pytest.mark.parametrize("limit", ["1", "9", "10", "307", "1000", "4839"])
def test_a_stated_extent_admits_the_rows_up_to_it(limit):
    pattern = re.compile(_at_most(limit, "0", "9"))
    assert [n for n in range(1, 11_000) if pattern.fullmatch(str(n))] == [*range(1, int(limit) + 1)]


def test_an_overstated_extent_is_harmless(read):
    data = workbook((0, 0, "x"), (1, 0, 1))
    data = rewritten(data, "sheet1", lambda xml: xml.replace(b'"A1:A2"', b'"A1:XFD1048576"'))
    assert read(data).n_rows == 1


@pytest.mark.parametrize("text", [b"<t>1.234</t>", b"<r><t>1.2</t></r><r><t>34</t></r>"])
def test_shared_text_that_looks_like_a_number_keeps_its_decimal_mark(columns, text):
    data = workbook((0, 0, "x"), (1, 0, "QQ"), (2, 0, "2,5"))
    data = rewritten(data, "shared", lambda xml: xml.replace(b"<t>QQ</t>", text))
    assert columns(data) == {"x": [1234, 2.5]}


def test_limits_are_settings_and_name_themselves(refusal, read, files):
    table = {name: [1] * 500 for name in "abcd"}
    for data in (
        b"a,b,c,d\n" + b"1,1,1,1\n" * 500,
        files.parquet(table),
        files.xlsx(table),
        files.json(table),
    ):
        assert read(data, settings=Settings(max_columns=4)).n_rows == 500
        assert "FOREST_MAX_COLUMNS" in refusal(data, settings=Settings(max_columns=3)).detail
        small = Settings(max_decoded_bytes=10_000)
        assert "FOREST_MAX_DECODED_BYTES" in refusal(data, settings=small).detail


def test_one_enormous_row(refusal):
    assert refusal(b"a,b\n" + b"," * 10_000_000).code == "too_many_columns"


def test_json_nesting(refusal):
    settings = Settings(max_json_depth=3)
    check_json_depth(rb'[{"a": [1], "[[[[": "\"[[[[", "\\": "", "b": ["]"]}]', settings)
    with pytest.raises(InvalidInput, match="FOREST_MAX_JSON_DEPTH"):
        check_json_depth(rb'[{"]]]\\": [[1]]}]', settings)
    for depth in (20, 100_000):
        assert refusal(b'[{"a":' + b"[" * depth + b"]" * depth + b"}]").code == "json_too_deep"
