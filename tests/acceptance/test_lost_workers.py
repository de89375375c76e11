"""An accepted job is never lost, may run more than once, and publishes at most one model."""

import signal
import time

import psutil
import pytest

from tests.acceptance.user import User, body
from tests.processes import wait_until


def is_frozen(process):
    return psutil.Process(process.pid).status() == psutil.STATUS_STOPPED


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    "mishaps",
    [("die after the claim", "die before the commit"), ("die in training", "die between chunks")],
    ids=" and ".join,
)
def test_killed_workers_leave_one_model_with_the_same_predictions(
    site, crew, doomed_worker, mishaps
):
    user = site.user
    models_before = user.count("models")
    job_id = user.submit(alias="survivor")
    for mishap in mishaps:
        assert doomed_worker(mishap, lease_seconds=0.5).popen.wait(60) == -signal.SIGKILL
        assert (user.job(job_id)["status"], user.count("models")) == ("running", models_before)
    crew.worker()
    job = user.finish(job_id)
    assert (job["attempt"], user.count("models")) == (3, models_before + 1)
    assert site.store.aliases.get("survivor").model_id == job["model_id"]
    assert user.probabilities(job["model_id"]) == site.undisturbed


def test_a_worker_paused_past_its_lease_cannot_write(site, crew, doomed_worker):
    user = site.user
    models_before = user.count("models")
    sleeper = doomed_worker("freeze before publishing", lease_seconds=0.5)
    job_id = user.submit(alias="paused")
    wait_until(lambda: is_frozen(sleeper))
    crew.worker()
    job = user.finish(job_id)

    sleeper.popen.send_signal(signal.SIGCONT)
    sleeper.wait_for(lambda: "taken over" in sleeper.log)
    assert (user.job(job_id), job["attempt"]) == (job, 2)
    assert user.count("models") == models_before + 1
    assert [move.model_id for move in site.store.aliases.history("paused")] == [job["model_id"]]


def test_postgres_takes_the_locks_of_a_frozen_worker(postgres, processes, doomed_worker):
    processes.settings |= {"database_url": postgres.create_database(), "lease_seconds": 1}
    user = User(processes.serve("--no-worker").client)
    sleeper = doomed_worker("freeze before the commit")
    job_id = user.submit(alias="frozen")
    wait_until(lambda: is_frozen(sleeper))
    processes.worker()
    job = user.finish(job_id)

    sleeper.popen.send_signal(signal.SIGCONT)
    sleeper.wait_for(lambda: "taken over" in sleeper.log)
    assert (user.job(job_id), job["attempt"], user.count("models")) == (job, 2, 1)


def test_a_job_that_keeps_losing_its_worker_fails_and_the_queue_moves_on(site, crew):
    user = site.user
    # The supervisor reports each death, so that nobody waits for this lease to run out.
    service = crew.serve(lease_seconds=600)
    doomed, following = user.submit_long(), user.submit()
    for attempt in (1, 2, 3):
        wait_until(lambda attempt=attempt: user.job(doomed)["attempt"] == attempt)
        service.workers()[0].kill()
    user.finish(following)
    job = user.job(doomed)
    assert (job["status"], job["attempt"], job["error"]["code"]) == ("failed", 3, "worker_lost")

    [worker] = service.workers()
    service.popen.kill()
    wait_until(lambda: has_ended(worker))


def test_cancel_stops_the_work_within_two_seconds_and_races_to_one_state(site, crew):
    user = site.user
    worker = crew.worker(lease_seconds=30)
    job_id = user.submit_long()
    user.see_training(job_id)
    assert body(user.client.post(f"/v1/jobs/{job_id}/cancel"))["status"] == "cancelled"
    wait_until(lambda: "job cancelled" in worker.log, seconds=2)

    models_before, started = user.count("models"), time.monotonic()
    user.train()
    duration = time.monotonic() - started
    answers = {}
    for step in range(12):
        job_id = user.submit()
        time.sleep(min(duration, 0.3) * step / 8)
        user.client.post(f"/v1/jobs/{job_id}/cancel")
        answers[job_id] = user.job(job_id)
    user.train()
    assert {job_id: user.job(job_id) for job_id in answers} == answers
    assert {job["status"] for job in answers.values()} <= {"succeeded", "cancelled"}
    n_succeeded = sum(job["status"] == "succeeded" for job in answers.values())
    assert user.count("models") == models_before + 2 + n_succeeded


def test_a_computation_that_will_not_stop_is_left_behind(site, crew, doomed_worker):
    worker = doomed_worker("hang")
    stuck, following = site.user.submit(), site.user.submit()
    worker.wait_for(lambda: "hanging" in worker.log)
    site.store.jobs.cancel(stuck)
    assert site.user.finish(following)["attempt"] == 1


def test_a_job_past_its_time_fails_alone(site, crew):
    crew.worker(max_job_seconds=1.5)
    slow, following = site.user.submit_long(), site.user.submit(params={"n_estimators": 5})
    site.user.finish(following)
    job = site.user.job(slow)
    assert (job["status"], job["attempt"]) == ("failed", 1)
    assert "FOREST_MAX_JOB_SECONDS" in job["error"]["detail"]


def test_shutdown_hands_the_job_back(site, crew):
    service = crew.serve(lease_seconds=600)
    job_id = site.user.submit_long()
    site.user.see_training(job_id)
    [worker] = service.workers()
    assert service.stop() == 0
    assert has_ended(worker)
    assert site.user.job(job_id)["status"] == "queued"
    assert "Traceback" not in service.log
