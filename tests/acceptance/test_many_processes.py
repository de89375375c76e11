import re
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil

from tests.acceptance.user import ROWS, User, body
from tests.cluster import Cluster
from tests.processes import wait_until


def test_concurrent_starts_migrate_once(database_url, processes):
    starts = [processes.start("migrate", database_url=database_url) for _ in range(4)]
    assert [start.popen.wait(120) for start in starts] == [0] * 4
    assert sum("schema migrated" in start.log for start in starts) == 1


def test_promotion_rollback_and_deletion_reach_every_process_with_no_failed_request(site, crew):
    service = crew.serve("--processes", 2)
    wait_until(lambda: service.log.count('"listening"') == 2)
    old = site.user.train(alias="live")
    new = site.user.train(params={"random_state": 1})
    answers, done = [], threading.Event()

    def predict(model):
        # A new connection each time, so that both processes answer.
        request = {"json": {"rows": ROWS}, "headers": {"Connection": "close"}}
        return service.client.post(f"/v1/models/{model}/predict", **request)

    def keep_predicting():
        while not done.wait(0.005):
            answers.append(body(predict("live"))["model_id"])

    with ThreadPoolExecutor(1) as pool:
        predicting = pool.submit(keep_predicting)
        try:
            wait_until(lambda: len(answers) > 20 or predicting.done())
            for model_id in (new, old):
                body(site.user.client.put("/v1/aliases/live", json={"model_id": model_id}))
                wait_until(lambda now=model_id: answers[-20:] == [now] * 20, seconds=3)
            assert all(predict(new).is_success for _ in range(10))
            assert site.user.client.delete(f"/v1/models/{new}").is_success
            wait_until(lambda: all(predict(new).status_code == 404 for _ in range(20)), seconds=3)
        finally:
            done.set()
        predicting.result()

    def counted():
        lines = service.client.get("/metrics", headers={"Connection": "close"}).text
        pattern = r'requests_total\{(?=.*/predict")(?=.*"200").*\} (\S+)'
        return sum(map(float, re.findall(pattern, lines)))

    wait_until(lambda: all(counted() >= len(answers) + 10 for _ in range(6)), seconds=10)
    children = psutil.Process(service.pid).children()
    assert service.stop() == 0
    assert not any(child.is_running() for child in children)


def test_one_idempotency_key_makes_one_job_across_processes(site, crew):
    urls = [site.api.url, crew.serve("--no-worker").url] * 4

    def submit(url):
        request = {"dataset_id": site.user.dataset_id, "target": "y"}
        headers = {"Idempotency-Key": "once"}
        return httpx.post(
            f"{url}/v1/jobs", json=request, headers=headers, trust_env=False, timeout=60
        )

    with ThreadPoolExecutor(len(urls)) as pool:
        assert len({body(response)["id"] for response in pool.map(submit, urls)}) == 1


def test_dask_gives_the_same_bits_as_threads_also_when_a_worker_is_killed(
    site, crew, doomed_worker
):
    user = User(site.api.client)
    user.dataset_id = user.upload(4000)
    jobs = [
        {"params": {"n_estimators": 400}},
        {"grid": {"max_features": [1, 3], "n_estimators": [10, 30]}},
        {
            "params": {
                "n_estimators": 6,
                "learners": ["tree", "linear", "boosted"],
                "max_rounds": 20,
            }
        },
    ]

    def outcome(model_id):
        model = body(user.client.get(f"/v1/models/{model_id}"))
        importances = body(user.client.get(f"/v1/models/{model_id}/importances"))
        return user.probabilities(model_id), model["metrics"], importances

    cluster = Cluster(crew)
    threads = crew.worker()
    expected = [outcome(user.train(**job)) for job in jobs]
    threads.stop()

    victim, _ = cluster.add_workers(2)
    doomed_worker("linger", dask_scheduler=cluster.address)
    job_id = user.submit(**jobs[0])
    user.see_training(job_id)
    wait_until(lambda: user.job(job_id)["progress"] > 0.1)
    victim.kill()
    (crew.folder / "go").touch()
    job = user.finish(job_id)
    assert (job["attempt"], outcome(job["model_id"])) == (1, expected[0])
    assert "lose scattered data" in cluster.scheduler.log
    assert [outcome(user.train(**job)) for job in jobs[1:]] == expected[1:]
