"""The quick reader of JSON gives what the general one does, or leaves the file to it."""

import json
import random

import pytest

from service.errors import ServiceError
from service.settings import Settings
from service.tabular.formats import json_columns as quick

VALUES = [
    [0, 1, -7, 32_767, None],
    [1, -32_768, 10**14, None],
    [0.1, 2, -1.5e-7, -200, None],
    ["Oslo", "oslo ", "NA", "", "Zürich", 'a "b"', "},{", None],
    ["1", "2.5", "NA", "007"],
    ["2024-01-31", "2024-02-01", None],
    [True, False, None],
    [None] * 20 + [3],
    [None],
    [1, 2, 3, 4, 5, "x", True, 10**17 + 1, float("nan"), float("inf"), [1], {"a": 1}],
]
DAMAGE = [
    *(bytes([byte]) for byte in b'{}[]",:\\\n\r\t 0-+.eE\0\xff'),
    *(b"", b"null", b"NaN", b"\\ud800", b"\\udc00", b"\\u0000", b'"c0":1,', b'],"rows":['),
]
OPTIONS = [{}, {}, {"missing": ["-200", "Oslo"]}, {"categorical": ["c0"]}, {"decimal": ","}]


@pytest.fixture(autouse=True)
def short_runs(monkeypatch):
    monkeypatch.setattr(quick, "_FIRST_RUN_BYTES", 30)
    monkeypatch.setattr(quick, "_RUN_BYTES", 100)


def random_file(rng):
    pools = {f"c{i}": rng.choice(VALUES) for i in range(rng.randint(1, 4))}
    rows = [
        {key: rng.choice(pool) for key, pool in pools.items() if rng.random() < 0.9}
        for _ in range(rng.randint(1, 20))
    ]
    if rng.random() < 0.5:
        data = json.dumps(rows, indent=rng.choice([None, 1]), ensure_ascii=False).encode()
    else:
        data = rng.choice(["\n", "\r\n"]).join(map(json.dumps, rows)).encode() + b"\n"
    if rng.random() < 0.5:
        at = rng.randrange(len(data))
        data = data[:at] + rng.choice(DAMAGE) + data[at + rng.randint(0, 1) :]
    return data


def outcome(read, data, options):
    try:
        table = read(data, format="json", **options)
    except ServiceError as error:
        return error.code, error.detail
    frame = table.frame
    return frame.schema, frame.rows(), table.columns, table.warnings, table.conventions


def test_both_readers_agree_on_whole_and_damaged_files(read):
    rng, n_quick = random.Random(0), 0
    for _ in range(300):
        data, options = random_file(rng), rng.choice(OPTIONS)
        if quick.json_columns(data, Settings(), 2):
            n_quick += 1
            general = outcome(read, data, options | {"encoding": "utf-8-sig"})
            assert outcome(read, data, options) == general, data
    assert n_quick > 100


def test_keys_and_types_may_first_appear_late():
    rows = [{"a": None}] * 30 + [{"a": 1.5}] * 30 + [{"b": "x", "a": 2}]
    columns = quick.json_columns(json.dumps(rows).encode(), Settings(), 2)
    assert columns["a"].to_list() == [None] * 30 + [1.5] * 30 + [2]
    assert columns["b"].to_list() == [None] * 60 + ["x"]


def test_large_files_are_read_quickly_too(monkeypatch):
    monkeypatch.undo()
    data = json.dumps([{"a": n, "b": "x" * 100} for n in range(20_000)]).encode()
    assert quick.json_columns(data, Settings(), 2)["a"].to_list() == list(range(20_000))
