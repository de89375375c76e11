import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
from sqlalchemy import event

from service.errors import Busy, Conflict, NotFound, ServiceError
from service.settings import Settings
from service.store.leases import LeaseLost
from service.store.store import Store


def test_each_job_is_claimed_once_and_oldest_first(store, job_request):
    ids = [store.jobs.add(job_request).id for _ in range(30)]

    def claim_all(worker):
        return [lease.job_id for lease in iter(lambda: store.leases.claim(worker), None)]

    with ThreadPoolExecutor(4) as pool:
        claimed = list(pool.map(claim_all, "abcd"))
    assert sorted(job_id for share in claimed for job_id in share) == sorted(ids)
    assert all(share == sorted(share, key=ids.index) for share in claimed)


def test_success_publishes_model_and_alias_together(store, job_request, model):
    job = store.jobs.add(job_request | {"alias": "live"})
    lease = store.leases.claim("a")
    store.leases.renew(lease, 0.4)
    assert store.jobs.get(job.id).progress == 0.4
    assert store.jobs.finished([job.id]) == []

    model_id = store.leases.succeed(lease, model)
    [done] = store.jobs.finished([job.id])
    assert (done.status, done.progress, done.model_id) == ("succeeded", 1, model_id)
    stored = store.models.get("live")
    assert (stored.id, stored.job_id, stored.dataset_id) == (model_id, job.id, lease.dataset_id)
    assert store.jobs.cancel(job.id) == done


def test_an_old_attempt_can_write_nothing(store, sql, job_request, model, small_chunks):
    job = store.jobs.add(job_request | {"alias": "live"})
    old = store.leases.claim("a")
    store.leases.renew(old, 0.9)
    assert store.leases.claim("b") is None
    sql("UPDATE jobs SET lease_expires_at = lease_expires_at - 31")
    assert store.leases.claim("b").attempt == 2
    before = store.jobs.get(job.id)
    assert before.progress == 0

    for write in (
        lambda: store.leases.renew(old, 0.5),
        lambda: store.leases.succeed(old, model),
        lambda: store.leases.fail(old, ServiceError("code", "detail")),
        lambda: store.leases.hand_back(old),
    ):
        with pytest.raises(LeaseLost):
            write()
    assert store.jobs.get(job.id) == before
    assert store.models.page(1).items == store.aliases.page(1).items == []
    assert sql("SELECT count(*) FROM blobs") == 1


def test_only_lost_workers_use_up_attempts(store, job_request):
    doomed, following = store.jobs.add(job_request), store.jobs.add(job_request)
    for _ in range(4):
        store.leases.hand_back(store.leases.claim("polite"))
    for _ in range(3):
        assert store.leases.claim("killed").job_id == doomed.id
        store.leases.expire("killed")
    assert store.leases.claim("next").job_id == following.id
    failed = store.jobs.get(doomed.id)
    assert (failed.status, failed.error["code"]) == ("failed", "worker_lost")


def test_cancel_racing_with_success_gives_one_final_state(store, job_request, model):
    def succeed(lease):
        with suppress(LeaseLost):
            return store.leases.succeed(lease, model)

    def cancel(job_id, delay):
        time.sleep(delay)
        return store.jobs.cancel(job_id)

    published = set()
    with ThreadPoolExecutor(2) as pool:
        for turn in range(20):
            job = store.jobs.add(job_request)
            success = pool.submit(succeed, store.leases.claim("a"))
            answer = pool.submit(cancel, job.id, turn / 4000).result()
            model_id = success.result()
            assert store.jobs.get(job.id) == answer
            assert answer.status == ("succeeded" if model_id else "cancelled")
            published |= {model_id} - {None}
    assert {stored.id for stored in store.models.page(100).items} == published


def test_a_key_makes_one_job_even_under_a_race(store, job_request):
    key = "\0\ud800" * 5000
    with ThreadPoolExecutor(6) as pool:
        jobs = list(pool.map(lambda _: store.jobs.add(job_request, key), range(6)))
    assert store.jobs.page(10).items == [store.jobs.with_key(key)] == jobs[:1]
    assert len({job.id for job in jobs}) == 1
    assert store.jobs.with_key("another") is None


def test_a_full_queue_refuses_new_jobs_but_answers_a_repeat(store, database_url, job_request):
    with closing(Store(Settings(database_url=database_url, max_queued_jobs=1))) as small:
        first = small.jobs.add(job_request, "key")
        with pytest.raises(Busy, match="FOREST_MAX_QUEUED_JOBS"):
            small.jobs.add(job_request)
        assert small.jobs.add(job_request, "key") == first


def test_an_unfinished_job_keeps_its_datasets(store, job_request):
    holdout = store.datasets.add({}, b"")
    job = store.jobs.add(job_request | {"holdout_dataset_id": holdout.id})
    for dataset_id in (job_request["dataset_id"], holdout.id):
        with pytest.raises(Conflict, match=job.id):
            store.datasets.delete(dataset_id)
    store.jobs.cancel(job.id)
    store.datasets.delete(holdout.id)
    assert store.leases.claim("a") is None


def test_submission_racing_with_deletion_has_one_winner(store):
    with ThreadPoolExecutor(2) as pool:
        for _ in range(15):
            dataset_id = store.datasets.add({}, b"").id
            submission = pool.submit(store.jobs.add, {"dataset_id": dataset_id})
            deletion = pool.submit(store.datasets.delete, dataset_id)
            outcome = type(submission.exception()), type(deletion.exception())
            assert outcome in [(NotFound, type(None)), (type(None), Conflict)]


def test_statistics(store, sql, job_request, model):
    for _ in range(3):
        store.jobs.add(job_request)
    store.leases.succeed(store.leases.claim("a"), model)
    store.leases.claim("a")
    sql("UPDATE jobs SET created_at = 0, started_at = 2, finished_at = 22 WHERE progress = 1")
    sql("UPDATE jobs SET created_at = created_at - 500 WHERE status = 'queued'")
    found = store.jobs.statistics()
    assert found.counts == {"queued": 1, "running": 1, "succeeded": 1, "failed": 0, "cancelled": 0}
    assert 500 <= found.oldest_queued_seconds < 560
    assert (found.waiting.total_seconds, found.running.total_seconds) == (2, 20)
    assert all(count == (bound >= 20) for bound, count in found.running.buckets)


def test_an_idle_worker_only_reads(store):
    statements = []
    event.listen(
        store.database.engine, "before_cursor_execute", lambda *call: statements.append(call[2])
    )
    store.leases.claim("a")
    store.blobs.remove_orphans()
    assert [statement.split()[0] for statement in statements] == ["SELECT", "SELECT"]


def test_the_wakeup_is_silent_until_a_job_arrives(store, job_request):
    with closing(store.leases.wakeup()) as wakeup, ThreadPoolExecutor(1) as pool:
        wakeup.wait(0.01)
        waiting = pool.submit(wakeup.wait, 60)
        time.sleep(0.1)
        assert not waiting.done()
        store.jobs.add(job_request)
        waiting.result(timeout=20)
