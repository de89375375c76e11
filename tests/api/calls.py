"""The calls that most tests of the API begin with."""

import io

import numpy as np
import polars as pl


def ok(response, status=200):
    assert response.status_code == status, response.text
    return response.json() if response.content else None


def refused(response, status, *words, code=None):
    """Checks that the answer is a problem whose detail holds all the words."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    problem = response.json()
    assert problem["status"] == status
    assert code in (None, problem["code"])
    for word in words:
        assert word in problem["detail"]
    return problem


def upload(client, content, **options):
    return ok(client.post("/v1/datasets", content=content, params=options), 201)


def submit(client, dataset, target="y", **fields):
    return client.post("/v1/jobs", json={"dataset_id": dataset["id"], "target": target, **fields})


def finish(client, submitted):
    return ok(client.get(f"/v1/jobs/{ok(submitted, 202)['id']}", params={"wait": 600}))


def train(client, dataset, target="y", **fields):
    job = finish(client, submit(client, dataset, target, **fields))
    assert job["status"] == "succeeded", job
    return ok(client.get(f"/v1/models/{job['model_id']}"))


def post(client, model, route, **arguments):
    """`model` is a model as the service shows it, or an alias."""
    name = model if isinstance(model, str) else model["id"]
    return client.post(f"/v1/models/{name}/{route}", **arguments)


def predict(client, model, rows, **fields):
    return ok(post(client, model, "predict", json={"rows": rows, **fields}))


def predict_file(client, model, content, **options):
    response = post(client, model, "predict-file", content=content, params=options)
    assert response.status_code == 200, response.text
    if options.get("output") == "parquet":
        return pl.read_parquet(response.content)
    return pl.read_csv(response.content, infer_schema=False)


def customers(n_rows=300):
    """`churn` and `spend` both follow from `tenure` and `plan`, with some noise."""
    random = np.random.default_rng(0)
    tenure = random.integers(0, 72, n_rows)
    plan = random.choice(["basic", "gold", "silver"], n_rows)
    spend = tenure + 30 * (plan == "gold") + random.normal(0, 5, n_rows)
    churn = np.where(spend + random.normal(0, 5, n_rows) < 40, "yes", "no")
    return pl.DataFrame({"tenure": tenure, "plan": plan, "spend": spend, "churn": churn})


def parquet(frame):
    file = io.BytesIO()
    frame.write_parquet(file)
    return file.getvalue()
