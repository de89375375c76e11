"""Random tables in random styles read back as they were; random damage is refused."""

import contextlib
import csv
import io
import random
from datetime import datetime, timedelta

import pytest
from numpy.testing import assert_array_equal

from service.errors import ServiceError
from service.tabular.table import StoredTable

WORDS = [
    "Oslo",
    "New York",
    "a,b",
    "x;y",
    'the "best"',
    "two\nlines",
    "Zürich",
    "N/A",
    "5'",
    "東京",
]
DATE_FORMATS = ["%Y-%m-%d %H:%M:%S", "%d.%m.%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d %b %Y %H:%M"]
MAKERS = {
    "whole": lambda rng: rng.randint(-50_000, 50_000),
    "amount": lambda rng: rng.randint(-(10**7), 10**7) / 100,
    "word": lambda rng: rng.choice(WORDS),
    "code": lambda rng: f"{rng.randrange(1000):05}",
    "flag": lambda rng: rng.random() < 0.5,
    "moment": lambda rng: datetime(2020, 1, 1) + timedelta(minutes=rng.randrange(10**6)),
}
# The first row leaves no doubt about a column's type, decimal mark or order of day and month.
FIRST = {"amount": 0.25, "word": "Oslo", "moment": datetime(2021, 3, 25, 1, 2)}


def random_table(rng):
    n_rows = rng.randint(2, 60)
    table = {"key": [f"k{row}" for row in range(n_rows)]}
    for kind in rng.sample(sorted(MAKERS), rng.randint(1, len(MAKERS))):
        rest = [None if rng.random() < 0.15 else MAKERS[kind](rng) for _ in range(n_rows - 1)]
        table[kind] = [FIRST.get(kind) or MAKERS[kind](rng), *rest]
    return dict(rng.sample(sorted(table.items()), len(table)))


def random_csv(rng, table):
    marks = str.maketrans(".,", rng.choice([".,", ",.", ", "]))
    grouping = rng.choice(["", ","]) if "amount" in table else ""
    money, date_format = rng.choice(["{}", "{} €"]), rng.choice(DATE_FORMATS)
    absent, padding = rng.choice(["", "NA", "null", "?"]), rng.choice(["", "", " "])

    def cell(kind, value):
        if value is None:
            return "" if kind in ("word", "code") else absent
        if kind == "whole":
            return format(value, grouping).translate(marks)
        if kind == "amount":
            return money.format(format(value, grouping + ".2f").translate(marks))
        return value.strftime(date_format) if kind == "moment" else str(value)

    text = io.StringIO()
    writer = csv.writer(
        text,
        delimiter=rng.choice(",;\t|"),
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        lineterminator=rng.choice(["\n", "\r\n"]),
    )
    if rng.random() < 0.3:
        writer.writerow(["Monthly report"] + [""] * rng.choice([0, len(table) - 1]))
    writer.writerow(table)
    for row in zip(*table.values(), strict=True):
        writer.writerow([padding + cell(kind, v) for kind, v in zip(table, row, strict=True)])
        if rng.random() < 0.05:
            writer.writerow([])
    return text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig"]))


@pytest.mark.parametrize("seed", range(120))
def test_a_table_reads_back_in_any_style(read, encoder_for, score, files, request, seed):
    rng = random.Random(seed)
    if seed % 2:
        request.getfixturevalue("small_pieces")
    table = random_table(rng)
    writer = rng.choice([files.parquet, files.xlsx, files.json, files.jsonl, *[None] * 8])
    data = writer(table) if writer else random_csv(rng, table)
    expected = files.rows(
        {
            name: [value and value.isoformat() for value in values] if name == "moment" else values
            for name, values in table.items()
        }
    )
    stored = StoredTable(read(data).to_parquet())
    assert stored.rows(0, 100) == expected

    encoder = encoder_for(data)
    matrix = encoder.encode_table(stored.select()).matrix
    assert_array_equal(score(encoder, data)[0], matrix)
    assert_array_equal(encoder.encode_rows(expected).matrix, matrix)
    assert_array_equal(encoder.encode_rows(expected[-1:]).matrix, matrix[-1:])


def damaged(rng, data):
    start = rng.randrange(len(data))
    noise = rng.choice([rng.randbytes(3), bytes(rng.choices(b'",;\n\\{}[]0.-', k=2)), b"\xff\x7f"])
    return rng.choice(
        [
            data[:start],
            data[:4] + rng.randbytes(rng.randrange(200)) + data[-4:],
            data[:start] + noise + data[start:],
            *[data[:start] + noise + data[start + len(noise) :]] * 3,
        ]
    )


def test_a_damaged_parquet_footer_never_aborts_the_process(read, files):
    data = files.parquet({"x": [1, None]}, store_schema=False)
    footer = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    outcomes = set()
    for position in range(footer, len(data) - 8):
        try:
            outcomes.add(read(data[:position] + b"\0" + data[position + 1 :]).n_rows)
        except ServiceError as error:
            outcomes.add(error.code)
    assert {2, "unreadable_file"} <= outcomes


@pytest.mark.parametrize("format", ["csv", "parquet", "xlsx", "json", "jsonl"])
def test_damaged_files_are_read_or_refused(read, encoder_for, score, files, format):
    rng = random.Random(format)
    table = {kind: [FIRST.get(kind) or make(rng)] * 3 for kind, make in MAKERS.items()}
    data = random_csv(rng, table) if format == "csv" else getattr(files, format)(table)
    encoder = encoder_for(data)
    n_refused = 0
    for _ in range(120):
        broken = damaged(rng, data)
        try:
            StoredTable(read(broken, format=format).to_parquet()).rows(0, 10)
        except ServiceError:
            n_refused += 1
        with contextlib.suppress(ServiceError):
            score(encoder, broken, keep=["word"], format=format)
    assert n_refused > 10
