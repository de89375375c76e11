"""The examples of docs/clients.md, run as they are printed."""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from tests.api.calls import customers, ok, post, predict, train

PAGE = (Path(__file__).parents[2] / "docs" / "clients.md").read_text()
IMPORT_EVERY_MODULE = """
import importlib, pkgutil, forest_service_client as package
for module in pkgutil.walk_packages(package.__path__, "forest_service_client."):
    print(importlib.import_module(module.name).__name__)
"""
READ_EVERY_ANSWER = """
import json, sys, forest_service_client.models as models
for shape, answer in json.load(open("answers.json")):
    read = getattr(models, shape).from_dict(answer)
    assert json.dumps(read.to_dict(), sort_keys=True) == json.dumps(answer, sort_keys=True), shape
"""


def example(language, word):
    (found,) = [code for code in re.findall(f"```{language}\n(.*?)```", PAGE, re.S) if word in code]
    return found


def command(start):
    (line,) = [line for line in PAGE.splitlines() if line.startswith(start)]
    return shlex.split(line)


@pytest.fixture
def run(service, client, tmp_path):
    """Runs a command in a folder that holds what the examples expect, and returns its lines."""
    (tmp_path / "openapi.json").write_bytes(client.get("/openapi.json").content)
    customers().drop("spend").write_csv(tmp_path / "customers.csv")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"FOREST_URL": service.url, "FOREST_KEY": "unused", "PATH": path}

    def run(*arguments):
        done = subprocess.run(
            arguments, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.splitlines()

    return run


def check_main_job(printed, client, folder):
    (model,) = ok(client.get("/v1/models?limit=1"))["items"]
    assert model["params"]["n_estimators"] == 200
    assert (float(printed[0]), printed[1]) == (model["metrics"]["oob"]["roc_auc"], "yes")
    expected = predict(client, model, customers().to_dicts())["predictions"]
    assert pl.read_csv(folder / "scored.csv")["prediction"].to_list() == expected


def test_the_generated_python_client_does_the_main_job(run, client, tmp_path):
    run(*command("openapi-python-client generate"), "--fail-on-warning")
    modules = {name.rpartition(".")[2] for name in run(sys.executable, "-c", IMPORT_EVERY_MODULE)}
    paths = ok(client.get("/openapi.json"))["paths"]
    assert modules > {entry["operationId"] for path in paths.values() for entry in path.values()}
    printed = run(sys.executable, "-c", example("python", "forest_service_client"))
    check_main_job(printed, client, tmp_path)


def test_the_generated_python_client_reads_answers_without_loss(run, client, dataset, tmp_path):
    grid = {
        "max_features": [1, "all"],
        "class_weight": [None, {"yes": 2.0}],
        "learners": [["tree"]],
    }
    model = train(client, dataset, "churn", grid=grid, cv_folds=2, variance_repeats=2)
    rows = {"rows": customers(2).to_dicts()}
    paths = {
        "Dataset": f"/v1/datasets/{dataset['id']}",
        "DatasetRows": f"/v1/datasets/{dataset['id']}/rows",
        "Job": f"/v1/jobs/{model['job_id']}",
        "Sweep": f"/v1/models/{model['id']}/sweep",
        "ReadableTree": f"/v1/models/{model['id']}/trees/0",
        "PartialDependence": f"/v1/models/{model['id']}/partial-dependence?feature=plan",
    }
    answers = [
        ("Model", model),
        ("Prediction", ok(post(client, model, "predict", json=rows | {"members": True}))),
        ("Explanation", ok(post(client, model, "explain", json=rows))),
        *((shape, ok(client.get(path))) for shape, path in paths.items()),
    ]
    # The client spells UTC in its own way, and drops no other detail.
    text = re.sub(r'(\d)Z"', r'\1+00:00"', json.dumps(answers))
    (tmp_path / "answers.json").write_text(text)
    run(*command("openapi-python-client generate"))
    run(sys.executable, "-c", READ_EVERY_ANSWER)


@pytest.mark.skipif(not shutil.which("npm"), reason="Node.js and npm are not installed")
def test_the_generated_typescript_client_does_the_main_job(run, client, tmp_path):
    (tmp_path / "package.json").write_text("{}")
    (tmp_path / "main.mts").write_text(example("typescript", "openapi-fetch"))
    run(*command("npm install"), "--no-audit", "--no-fund", "--ignore-scripts")
    run(*command("npx openapi-typescript"))
    run(*command("npx tsc --strict"))
    check_main_job(run(*command("node ")), client, tmp_path)


@pytest.fixture
def churn(client, classifier):
    """Sets the examples' alias. Returns what they should print for some rows."""
    ok(client.put("/v1/aliases/churn", json={"model_id": classifier["id"]}))

    def lines(*rows):
        named = [{"tenure": tenure, "plan": plan} for tenure, plan in rows]
        expected = predict(client, classifier, named)
        return [str(expected["predictions"]), str(expected["probabilities"])]

    return lines


def test_tritons_client_gets_the_answers_of_predict(run, churn):
    printed = run(sys.executable, "-c", example("python", "tritonclient"))
    assert printed == churn((3, "basic"), (60, "gold"))


def python_with(run, package):
    """In an environment of its own, as these packages need other versions than the service."""
    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    packages = re.search(f"`pip install ({package}.*?)`", PAGE)[1].split()
    python = "venv/bin/python"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", *packages)
    return python


def test_kserves_client_gets_them_too(run, churn):
    printed = run(python_with(run, "kserve"), "-c", example("python", "from kserve"))
    assert printed == churn((3, "basic"), (60, "gold"))


def test_mlservers_codecs_get_them_too(run, churn):
    python, code = python_with(run, "mlserver"), example("python", "from mlserver")
    assert run(python, "-c", code) == churn((3, "basic"), (None, "gold"))
    # A column of mixed objects travels as pd_json.
    mixed = code.replace("[3, None]", '[3, "60"]')
    assert run(python, "-c", mixed) == churn((3, "basic"), (60, "gold"))


@pytest.mark.skipif(not shutil.which("javac"), reason="no JDK is installed")
def test_javas_client_is_answered(run, churn, tmp_path):
    (tmp_path / "Main.java").write_text(example("java", "HttpClient"))
    answer = json.loads(*run("java", "Main.java"))
    assert [str(answer["predictions"]), str(answer["probabilities"])] == churn((3, "basic"))


@pytest.mark.parametrize(
    "header", ["Expect:", "Expect: 100-continue", "Transfer-Encoding: chunked"]
)
def test_curl_may_offer_http2_with_any_kind_of_body(run, service, header, tmp_path):
    customers(50_000).write_csv(tmp_path / "large.csv")
    url = f"{service.url}/v1/datasets"
    options = ("-sS", "--http2", "-H", header, "--data-binary", "@large.csv", "-w", "\\n")
    # The second request reuses the connection.
    assert [json.loads(line)["n_rows"] for line in run("curl", *options, url, url)] == [50_000] * 2


def test_requests_that_offer_an_upgrade_may_follow_each_other_at_once(service):
    head = "POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: 7\r\nUpgrade: h2c\r\n"
    requests = [f"{head}Connection: Upgrade{more}\r\n\r\nx,y\n1,a" for more in ("", "", ", close")]
    with socket.create_connection(("127.0.0.1", service.port), timeout=30) as connection:
        connection.sendall("".join(requests).encode())
        with connection.makefile("rb") as answers:
            assert re.findall(rb"HTTP/1.1 (\d+)", answers.read()) == [b"201"] * 3
