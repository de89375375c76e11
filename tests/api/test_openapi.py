import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.api.calls import customers, ok, train, upload

CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_headers_conformance,response_schema_conformance,ignored_auth"
)
# Real ids and names, or nearly every request would end at a 404.
CONFIGURATION = """
[parameters]
"query.wait" = 0
"query.feature" = "tenure"
"path.index" = 0
"path.version" = "{model}"
[[operations]]
include-path-regex = "^/v./models/"
exclude-method = "DELETE"
parameters = {{ "path.id" = "{model}", "path.name" = "{model}" }}
[[operations]]
include-path-regex = "^/v1/datasets/"
exclude-method = "DELETE"
parameters = {{ "path.id" = "{dataset}" }}
[[operations]]
include-path-regex = "^/v1/jobs/"
parameters = {{ "path.id" = "{job}" }}
[[operations]]
include-path = "/v1/jobs"
parameters = {{ "body.dataset_id" = "{dataset}", "body.target" = "churn" }}
"""


@pytest.fixture(scope="module")
def document(client):
    return ok(client.get("/openapi.json"))


@pytest.fixture(scope="module")
def operations(document):
    return [operation for path in document["paths"].values() for operation in path.values()]


def test_operations_have_short_names_of_their_own(operations):
    names = [operation["operationId"] for operation in operations]
    assert len(set(names)) == len(names)
    assert all(re.fullmatch("[a-z_]{1,25}", name) for name in names)


def test_only_types_that_generators_know_are_declared(operations):
    parts = [
        part
        for operation in operations
        for part in (operation.get("requestBody", {}), *operation["responses"].values())
    ]
    assert {media_type for part in parts for media_type in part.get("content", ())} == {
        "application/json",
        "application/problem+json",
        "application/octet-stream",
        "multipart/form-data",
    }


def test_the_manual_names_every_route(document):
    folder = Path(__file__).parents[2] / "docs"
    manual = (folder / "api.md").read_text() + (folder / "clients.md").read_text()
    for path in document["paths"]:
        short = path.removeprefix("/v1/models/{id}").replace("/versions/{version}", "")
        assert re.search(f"[ `]({re.escape(path)}|{re.escape(short or path)})[`?]", manual), path


def test_the_interactive_page_needs_nothing_from_outside(client):
    links = re.findall(r"""(?:src=|href=|url: )["']([^"']+)""", client.get("/docs").text)
    assert len(links) >= 3
    for link in links:
        assert re.match("/[a-z]", link) and client.get(link).status_code == 200


def test_schemathesis_finds_no_failure_and_no_departure_from_the_schema(processes, tmp_path):
    # A service of its own, since this fills the queue and deletes what it finds.
    service = processes.serve(api_keys="key", max_members=100, max_job_seconds=5)
    client = service.client
    client.headers["authorization"] = "Bearer key"
    dataset = upload(client, customers().drop("spend").write_csv())
    fields = {"grid": {"max_depth": [2, None]}, "variance_repeats": 2, "cv_folds": 2}
    model = train(client, dataset, "churn", holdout_fraction=0.2, alias="kept", **fields)
    (tmp_path / "schemathesis.toml").write_text(
        CONFIGURATION.format(model=model["id"], dataset=dataset["id"], job=model["job_id"])
    )
    done = subprocess.run(
        [
            *(Path(sys.executable).with_name("schemathesis"), "run", f"{service.url}/openapi.json"),
            *("--header", "Authorization: Bearer key"),
            *("--header", "Accept: application/octet-stream"),
            *("--checks", CHECKS, "--phases", "examples,coverage,fuzzing"),
            *("--seed", "1", "--max-examples", "10", "--generation-database", "none"),
        ],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert '"level":"error"' not in service.log
    answered = re.findall(r'status="20\d"', client.get("/metrics").text)
    assert len(answered) >= 30, "too few routes were taken as far as a success"
