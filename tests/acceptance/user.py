"""What a user does, over HTTP."""

import random

from tests.processes import wait_until

ROWS = [{"x": x / 7 - 1, "z": x % 3 - 1, "plan": "abc"[x % 3]} for x in range(15)]


def table(n_rows):
    draw = random.Random(n_rows)
    lines = ["x,z,plan,y"]
    for _ in range(n_rows):
        x, z, plan = draw.gauss(0, 1), draw.gauss(0, 1), draw.choice("abc")
        churns = x + z * (plan == "a") + draw.gauss(0, 0.5) > 0
        lines.append(f"{x:.4f},{z:.4f},{plan},{'yes' if churns else 'no'}")
    return "\n".join(lines).encode()


def body(response):
    assert response.is_success, response.text
    return response.json()


class User:
    def __init__(self, client):
        self.client = client
        self.dataset_id = self.upload(300)

    def upload(self, n_rows):
        return body(self.client.post("/v1/datasets", content=table(n_rows)))["id"]

    def submit(self, **fields):
        request = {"dataset_id": self.dataset_id, "target": "y"} | fields
        return body(self.client.post("/v1/jobs", json=request))["id"]

    def submit_long(self):
        """A job of minutes."""
        params = {"n_estimators": 5000, "min_samples_split": 50}
        return self.submit(dataset_id=self.upload(30_000), cv_folds=20, params=params)

    def job(self, job_id, wait=0):
        return body(self.client.get(f"/v1/jobs/{job_id}", params={"wait": wait}))

    def see_training(self, job_id, attempt=1):
        def is_training():
            job = self.job(job_id)
            assert job["status"] in ("queued", "running"), job
            return job["attempt"] == attempt and job["progress"] > 0

        wait_until(is_training)

    def finish(self, job_id):
        job = wait_until(lambda: (seen := self.job(job_id, 30))["finished_at"] and seen, 600)
        assert job["status"] == "succeeded", job
        return job

    def train(self, **fields):
        return self.finish(self.submit(**fields))["model_id"]

    def predict(self, model):
        return body(self.client.post(f"/v1/models/{model}/predict", json={"rows": ROWS}))

    def probabilities(self, model):
        return self.predict(model)["probabilities"]

    def count(self, resource):
        return len(body(self.client.get(f"/v1/{resource}", params={"limit": 100}))["items"])
