"""Small requests that stand for much memory or work, each against a service with capped memory."""

import json
import re
import socket
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import pytest

from tests.api.calls import customers, ok, parquet, post, predict, refused, train, upload
from tests.model.file.test_archive import arrays_of, with_manifest
from tests.processes import Processes, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit and /proc")

MIB = 1 << 20
ROW = {"tenure": 3, "plan": "basic"}
STALL_SECONDS = 2
SHORT_DRAIN = (
    "from service.api.server import running; running.DRAIN_SECONDS = 1; "
    "from service.cli import main; main()"
)


def capped(service):
    process = psutil.Process(service.pid)
    cap = process.memory_info().data + 2048 * MIB
    process.rlimit(psutil.RLIMIT_DATA, (cap, cap))
    return service


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with Processes(tmp_path_factory.mktemp("api"), max_stall_seconds=STALL_SECONDS) as processes:
        yield capped(processes.serve("--no-worker"))


def exported(client, frame, target, **fields):
    model = train(client, upload(client, frame.write_csv()), target, **fields)
    return client.get(f"/v1/models/{model['id']}/export").content


def imported(service, file):
    return ok(service.client.post("/v1/models/import", content=file), 201)


@pytest.fixture(scope="module")
def many_trees_file(client):
    return exported(client, customers().drop("churn"), "spend", params={"n_estimators": 10_000})


@pytest.fixture(scope="module")
def many_trees(api, many_trees_file):
    model = imported(api, many_trees_file)
    predict(api.client, model, [ROW])
    return model


def constant_rows(n_rows):
    return parquet(pl.select(tenure=pl.repeat(3, n_rows, dtype=pl.Int8), plan=None))


def memory(service, name):
    status = Path(f"/proc/{service.pid}/status").read_text()
    return int(re.search(rf"{name}:\s+(\d+)", status)[1]) * 1024


def cpu_seconds(service):
    return sum(psutil.Process(service.pid).cpu_times()[:2])


@contextmanager
def spending_under(service, mebibytes, seconds):
    """Bounds the rise of the peak of memory, and the CPU time."""
    Path(f"/proc/{service.pid}/clear_refs").write_text("5")
    memory_before, cpu_before = memory(service, "VmRSS"), cpu_seconds(service)
    yield
    assert memory(service, "VmHWM") - memory_before < mebibytes * MIB
    assert cpu_seconds(service) - cpu_before < seconds


def sent(service, method, path, body=b"", length=None):
    """A connection on which a request has gone out, and nothing has been read."""
    connection = socket.create_connection(("127.0.0.1", service.port), timeout=30)
    head = f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length or len(body)}"
    connection.sendall(head.encode() + b"\r\n\r\n" + body)
    return connection


def read_to_end(connection):
    with connection.makefile("rb") as answer:
        return answer.read()


def wait_until_busy(service):
    before = cpu_seconds(service)
    wait_until(lambda: cpu_seconds(service) > before + 0.7)


def wait_until_idle(service):
    def is_idle():
        before = cpu_seconds(service)
        time.sleep(0.3)
        return cpu_seconds(service) - before < 0.02

    wait_until(is_idle, 20)


def n_clients(service):
    connections = psutil.Process(service.pid).net_connections()
    return sum(each.status != psutil.CONN_LISTEN for each in connections)


def test_a_small_file_that_is_hours_of_work_is_refused_at_once(api, many_trees):
    file = constant_rows(30_000_000)
    assert len(file) < MIB
    with spending_under(api, 100, 2):
        response = post(api.client, many_trees, "predict-file", content=file)
    refused(response, 413, "FOREST_MAX_WORK_SECONDS", "Send at most", code="too_much_work")


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("predict-file", lambda: constant_rows(4_000_000)),
        ("predict", lambda: json.dumps({"rows": [ROW] * 500_000}).encode()),
        ("explain", lambda: json.dumps({"rows": [ROW] * 20_000}).encode()),
    ],
)
def test_work_stops_when_its_client_leaves(api, many_trees, route, body):
    path, content = f"/v1/models/{many_trees['id']}/{route}", body()
    with ExitStack() as clients:
        # Two take the threads, and one waits.
        for _ in range(3):
            clients.enter_context(sent(api, "POST", path, content))
        wait_until_busy(api)
    with spending_under(api, 1000, 6):
        wait_until_idle(api)
    wait_until(lambda: api.log.count(f'{route}","status":499') == 3)
    assert upload(api.client, "x,y\n1,a")["n_rows"] == 1


def test_work_without_an_estimate_stops_at_the_limit(processes):
    client = processes.serve("--no-worker", max_work_seconds=0.02).client
    response = client.post("/v1/datasets", content=customers(2_000_000).write_csv())
    refused(response, 413, "was stopped", "FOREST_MAX_WORK_SECONDS", code="too_much_work")
    assert not ok(client.get("/v1/datasets"))["items"]


def test_shutdown_stops_work_and_uploads_with_a_503(processes, many_trees_file):
    service = processes.serve("--no-worker", program=(sys.executable, "-c", SHORT_DRAIN))
    path = f"/v1/models/{imported(service, many_trees_file)['id']}/predict-file"
    with (
        sent(service, "POST", path, constant_rows(4_000_000)) as scoring,
        sent(service, "POST", "/v1/datasets", b"x,y\n", length=100) as uploading,
    ):
        wait_until_busy(service)
        service.popen.terminate()
        for connection in (scoring, uploading):
            head, _, body = read_to_end(connection).partition(b"\r\n\r\n")
            assert head.startswith(b"HTTP/1.1 503") and b"retry-after" in head
            assert json.loads(body)["code"] == "shutting_down"
    assert service.popen.wait(15) == 0
    assert "traceback" not in service.log


@pytest.mark.parametrize("item", [b"{},", b"[],", b"0,"])
@pytest.mark.parametrize("path", ["/v1/models/{}/predict", "/v2/models/{}/infer"])
def test_json_that_would_swell_is_refused_unparsed(api, many_trees, item, path):
    body = b'{"rows": [' + item * (64 * MIB // len(item)) + b"{}]}"
    with spending_under(api, 100, 3):
        response = api.client.post(path.format(many_trees["id"]), content=body)
    assert response.status_code == 413 and "FOREST_MAX_PARSED_BYTES" in response.text


def test_a_body_of_countless_faults_gets_one_message_and_is_freed(api, many_trees):
    fields = json.dumps(dict.fromkeys(map(str, range(1_000_000)), 0))
    with spending_under(api, 400, 20):
        for _ in range(6):
            refused(post(api.client, many_trees, "predict", content=fields), 422, "fields at most")
        job = {"dataset_id": "a", "target": "y", "exclude": [0] * 500_000}
        refused(api.client.post("/v1/jobs", json=job), 422, "500,000 faults")


def test_long_labels_count_towards_the_size_of_an_answer(api, client):
    # Uploads now refuse so long a cell, but a stored model may hold one.
    frame = pl.DataFrame({"x": [1, 2] * 20, "y": ["<a>", "<b>"] * 20})
    arrays = arrays_of(exported(client, frame, "y"))
    manifest = re.sub(
        "<([ab])>", lambda label: label[1] * 100_000, bytes(arrays["manifest"]).decode()
    )
    model = imported(api, with_manifest(arrays, json.loads(manifest)))
    assert len(predict(api.client, model, [{"x": 1}], members=True)["members"][0][0]) == 100_000
    tensor = {"name": "x", "shape": [9_000], "datatype": "FP64", "data": [1] * 9_000}
    with spending_under(api, 50, 2):
        for response in (
            post(api.client, model, "predict", json={"rows": [{"x": 1}] * 100, "members": True}),
            post(api.client, model, "predict", json={"rows": [{"x": 1}] * 9_000}),
            api.client.post(f"/v2/models/{model['id']}/infer", json={"inputs": [tensor]}),
            post(api.client, model, "predict-file", content="x\n" + "1\n" * 200_000),
        ):
            assert response.status_code == 413 and "at most" in response.text


def test_many_reasons_take_little_more_memory_than_their_text(api, client):
    random = np.random.default_rng(0)
    notes = [" ".join(random.choice(list("abcdefgh"), 5).astype(object) * 4) for _ in range(300)]
    frame = pl.DataFrame(random.normal(size=(300, 99))).with_columns(note=pl.Series(notes))
    frame = frame.with_columns(y=pl.col("note").str.contains("aaaa") * 1.5)
    fields = {"task": "regression", "kinds": {"note": "text"}, "params": {"n_estimators": 4}}
    model = imported(api, exported(client, frame, "y", **fields))
    row = frame.drop("y").row(0, named=True) | {"note": "aaaa"}
    (alone,) = predict(api.client, model, [row], reasons=100)["reasons"]
    assert alone[0]["words"] == ["aaaa"]
    with spending_under(api, 250, 20):
        reasons = predict(api.client, model, [{}] * 10_000 + [row], reasons=100)["reasons"]
    assert len(reasons) == 10_001 and reasons[-1] == alone and reasons[-2] == reasons[0]


@pytest.mark.parametrize(
    ("limit", "value"), [("max_decoded_bytes", 4 * MIB), ("max_work_seconds", 2)]
)
def test_scoring_a_stored_dataset_is_refused_beforehand(processes, client, limit, value):
    random = np.random.default_rng(0)
    words = ["".join(random.choice(list("abcdefgh"), 6)) for _ in range(400)]
    notes = pl.Series([" ".join(random.choice(words, 20)) for _ in range(400)])
    frame = pl.DataFrame({"note": notes, "y": notes.str.contains_any(words[:10])})
    file = exported(client, frame, "y", kinds={"note": "text"}, params={"n_estimators": 2_000})
    service = processes.serve("--no-worker", **{limit: value})
    id = imported(service, file)["id"]
    rows = pl.select(note=None, y=pl.int_range(150_000) % 2 == 0)
    dataset = {"dataset_id": upload(service.client, parquet(rows))["id"]}
    for path, body in (
        (f"models/{id}/drift", dataset),
        (f"models/{id}/evaluate", dataset),
        ("comparisons", dataset | {"model_ids": [id, id]}),
    ):
        response = service.client.post(f"/v1/{path}", json=body)
        refused(response, 413, f"FOREST_{limit.upper()}", "Send at most")


def test_a_large_body_and_its_large_answer_arrive_whole(api, model_files):
    model, rows = imported(api, model_files[0]), customers(200_000).to_dicts()
    answer = predict(api.client, model, rows)
    assert len(answer["predictions"]) == len(rows)
    for part in (slice(0, 5), slice(-5, None)):
        alone = predict(api.client, model, rows[part])
        assert answer["probabilities"][part] == alone["probabilities"]


def test_clients_that_do_not_read_hold_no_memory_and_are_dropped(client, api):
    noise = pl.DataFrame(np.random.default_rng(0).normal(size=(40_000, 2)), ["x", "y"])
    file = exported(client, noise, "y", params={"min_samples_split": 2, "n_estimators": 60})
    assert len(file) > 12 * MIB
    path = f"/v1/models/{imported(api, file)['id']}/export"
    with spending_under(api, 15 * len(file) / MIB, 20), ExitStack() as clients:
        for _ in range(30):
            # A byte shows that the answer has begun.
            assert clients.enter_context(sent(api, "GET", path)).recv(1) == b"H"
        assert api.client.get(path).content == file
        wait_until(lambda: n_clients(api) <= 1, 20)


def test_senders_that_stall_hold_no_memory_and_get_a_408(api, many_trees):
    paths = [f"/v1/models/{many_trees['id']}/predict", "/v1/datasets"] * 10
    with spending_under(api, 100, 20), ExitStack() as clients:
        stalled = [
            clients.enter_context(sent(api, "POST", path, b" " * 20 * MIB, length=21 * MIB))
            for path in paths
        ]
        for connection in stalled:
            answer = read_to_end(connection)
            assert answer.startswith(b"HTTP/1.1 408") and b"FOREST_MAX_STALL_SECONDS" in answer


def test_a_slow_sender_and_an_idle_connection_are_not_stalled(api):
    lines = [b"x,y\n", *[b"1,a\n"] * 2 * (STALL_SECONDS + 1)]
    with (
        sent(api, "GET", "/health/live") as idle,
        sent(api, "POST", "/v1/datasets", length=4 * len(lines)) as slow,
    ):
        for line in lines:
            time.sleep(0.5)
            slow.sendall(line)
        assert slow.recv(12) == b"HTTP/1.1 201"
        idle.sendall(b"GET /health/live HTTP/1.1\r\nConnection: close\r\n\r\n")
        assert read_to_end(idle).count(b"HTTP/1.1 200") == 2


def test_headers_that_never_end_are_cut_off(api):
    with ExitStack() as clients:
        silent, halting, endless = (
            clients.enter_context(socket.create_connection(("127.0.0.1", api.port), timeout=20))
            for _ in range(3)
        )
        halting.sendall(b"GET /health/live HTTP/1.1\r\n")
        with spending_under(api, 20, 2), pytest.raises(ConnectionError):
            endless.sendall(b"GET /health/live HTTP/1.1\r\nX: " + b"x" * 100 * MIB)
        assert silent.recv(1) == halting.recv(1) == b""
