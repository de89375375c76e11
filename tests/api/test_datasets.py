import socket

import pytest

from tests.api.calls import customers, ok, parquet, refused, upload
from tests.processes import wait_until

CSV = "x,y\n1,a\n2,b\n3,\n"
ROWS = [{"x": 1, "y": "a"}, {"x": 2, "y": "b"}, {"x": 3, "y": None}]
FORM = {"content-type": "multipart/form-data; boundary=b"}
FILE_PART = f'--b\r\nContent-Disposition: form-data; name="file"\r\n\r\n{CSV}\r\n'


def rows_of(client, dataset, **query):
    return ok(client.get(f"/v1/datasets/{dataset['id']}/rows", params=query))["rows"]


def newest_id(client):
    return [item["id"] for item in ok(client.get("/v1/datasets?limit=1"))["items"]]


@pytest.mark.parametrize(
    "request_",
    [
        {"content": CSV},
        {"content": CSV, "headers": {"content-type": "application/x-www-form-urlencoded"}},
        {"content": iter([CSV[:5].encode(), CSV[5:].encode()])},
        {"files": {"file": ("a.csv", CSV)}},
        {"content": FILE_PART + "--b--\r\n", "headers": FORM},
        {"json": ROWS},
        {"files": {"file": ("a.jsonl", '{"x":1,"y":"a"}\n{"x":2,"y":"b"}\n{"x":3}')}},
    ],
    ids=["raw", "curl", "chunked", "multipart", "no file name", "json", "json lines"],
)
def test_every_way_to_send_a_file_gives_the_same_rows(client, request_):
    response = client.post("/v1/datasets", **request_)
    dataset = ok(response, 201)
    assert rows_of(client, dataset) == ROWS
    assert ok(client.get(response.headers["location"])) == dataset


def test_a_multipart_file_larger_than_the_spool_arrives_whole(client):
    frame = customers(200_000)
    dataset = ok(client.post("/v1/datasets", files={"file": ("größe.pq", parquet(frame))}), 201)
    assert (dataset["name"], dataset["n_rows"]) == ("größe.pq", 200_000)
    assert rows_of(client, dataset, offset=199_998) == frame.tail(2).to_dicts()
    assert rows_of(client, dataset, offset=10**30) == []


def test_options_reach_the_reader(client):
    dataset = upload(
        client, "x,y\n-9,1\n-8,2\n5,3", missing=["-9", "-8"], categorical="y", name="n"
    )
    x, y = dataset["columns"]
    assert (dataset["name"], x["n_missing"], y["kind"]) == ("n", 2, "categorical")


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({"content": FILE_PART, "headers": FORM}, "closing boundary"),
        ({"content": CSV, "headers": FORM}, "boundary"),
        ({"content": CSV, "headers": {"content-type": "multipart/form-data"}}, "boundary"),
        ({"content": FILE_PART * 2 + "--b--\r\n", "headers": FORM}, "more than one"),
        ({"files": {"data": ("a.csv", CSV)}}, "'data'"),
        ({"files": {"file": ("a.csv", CSV)}, "data": {"decimal": ","}}, "query string"),
    ],
)
def test_a_faulty_form_is_refused_and_stores_nothing(client, request_, cause):
    before = newest_id(client)
    refused(client.post("/v1/datasets", **request_), 422, cause, code="invalid_multipart")
    assert newest_id(client) == before


def test_a_broken_off_upload_leaves_nothing(service, client):
    before = newest_id(client)
    with socket.create_connection(("127.0.0.1", service.port)) as connection:
        connection.sendall(
            b"POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\nX-Request-Id: broken-off\r\n"
            b"Content-Length: 9000000\r\n\r\nx,y\n" + b"1,a\n" * 500_000
        )
    line = wait_until(lambda: [line for line in service.log.splitlines() if "broken-off" in line])
    assert '"status":499' in line[0]
    assert newest_id(client) == before


def test_pages_run_from_newest_to_oldest(client):
    ids = [upload(client, CSV)["id"] for _ in range(3)]
    first = ok(client.get("/v1/datasets?limit=2"))
    second = ok(client.get("/v1/datasets", params={"limit": 1, "cursor": first["next_cursor"]}))
    assert [item["id"] for item in first["items"] + second["items"]] == ids[::-1]
    refused(client.get("/v1/datasets?cursor=x"), 422, "next_cursor")


def test_a_deleted_dataset_is_gone(client):
    path = f"/v1/datasets/{upload(client, CSV)['id']}"
    ok(client.delete(path), 204)
    for response in (client.get(path), client.get(f"{path}/rows"), client.delete(path)):
        refused(response, 404, code="dataset_not_found")


def test_rows_are_appended_as_a_new_dataset(client):
    options = {"name": "sales", "encoding": "cp1252", "missing": "-9"}
    first = client.post("/v1/datasets", params=options, content=b"n;zip\n1,5;007\n").json()
    answer = client.post(
        "/v1/datasets", params={"append_to": first["id"]}, content=b"zip;n\n12;1.234\n\xe9;-9\n"
    ).json()
    assert (answer["name"], answer["appended_to"]) == ("sales", first["id"])
    assert client.get(f"/v1/datasets/{answer['id']}/rows").json()["rows"] == [
        {"n": 1.5, "zip": "007"},
        {"n": 1234, "zip": "12"},
        {"n": None, "zip": "é"},
    ]
    assert client.get(f"/v1/datasets/{first['id']}").json() == first
    assert client.post("/v1/datasets?append_to=ds_none", content=b"n\n1\n").status_code == 404
