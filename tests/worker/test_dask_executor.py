import os
import secrets
import signal
import subprocess
import sys
import time

import dask
import pytest
from distributed import LocalCluster

from service.errors import ServiceError
from service.worker import dask_executor
from service.worker.dask_executor import connect
from tests.cluster import Cluster
from tests.postgres import free_port
from tests.processes import Processes, wait_until


def carry_on():
    pass


def adder():
    """Dask's workers cannot import this file, so they get functions that are pickled by value."""
    return lambda value, item: (time.sleep(0.01), value[0] + item, os.getpid())[1:]


class Marked:
    """Gets a new mark each time that it is sent."""

    def __reduce__(self):
        return secrets.token_hex, ()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Processes(tmp_path_factory.mktemp("dask")) as processes:
        started = Cluster(processes)
        started.add_workers(2)
        yield started


def test_results_come_in_order_and_the_value_goes_once_to_each_worker(cluster):
    with connect(cluster.address, carry_on) as executor:
        shared = executor.share(Marked())
        results = [
            result
            for _ in range(2)
            for result in executor.map(lambda mark, item: (item, mark), shared, range(30))
        ]
    items, marks = zip(*results, strict=True)
    assert items == 2 * tuple(range(30))
    assert len(set(marks)) == 2


def test_a_killed_worker_loses_no_result(cluster):
    [victim] = cluster.add_workers(1)
    totals = []
    with connect(cluster.address, carry_on) as executor:
        for total, pid in executor.map(adder(), executor.share((100,)), range(150)):
            totals.append(total)
            if pid == victim.pid:
                victim.kill()
    assert victim.popen.returncode == -signal.SIGKILL
    assert totals == list(range(100, 250))


def set_paused(executor, workers, is_paused):
    def limit_memory(dask_worker):
        # A worker pauses when its process takes more than this share of its limit.
        dask_worker.memory_manager.memory_pause_fraction = 1e-9 if is_paused else 0.8

    executor._client.run(limit_memory, workers=workers)
    wait_until(lambda: executor._look() or executor._paused == set(workers if is_paused else ()))


@pytest.mark.parametrize("pause_at", [None, 10], ids=["before", "during"])
def test_a_paused_worker_is_passed_over(cluster, pause_at):
    with connect(cluster.address, carry_on) as executor:
        paused, totals = list(executor._workers())[:1], []
        try:
            if pause_at is None:
                set_paused(executor, paused, True)
            for total, _ in executor.map(adder(), executor.share((0,)), range(300)):
                totals.append(total)
                if total == pause_at:
                    set_paused(executor, paused, True)
        finally:
            set_paused(executor, paused, False)
    assert totals == list(range(300))


def test_a_cluster_that_stays_paused_fails_clearly(cluster, monkeypatch):
    monkeypatch.setattr(dask_executor, "WORKER_WAIT_SECONDS", 0.3)
    with connect(cluster.address, carry_on) as executor:
        workers = list(executor._workers())
        set_paused(executor, workers, True)
        try:
            with pytest.raises(ServiceError, match="paused"):
                list(executor.map(adder(), executor.share((0,)), range(3)))
        finally:
            set_paused(executor, workers, False)


def test_an_adaptive_cluster_grows_from_zero():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=0, **options) as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="100ms")
        with connect(cluster.scheduler_address, carry_on) as executor:
            results = list(executor.map(adder(), executor.share((0,)), range(20)))
    assert [total for total, _ in results] == list(range(20))


@pytest.mark.parametrize("failure", [ServiceError("code", "detail"), TimeoutError("own")])
def test_a_tasks_error_comes_back(cluster, failure):
    def fail(value, item):
        raise value

    with connect(cluster.address, carry_on) as executor, pytest.raises(type(failure)):
        list(executor.map(fail, executor.share(failure), range(3)))


def test_stopping_early_frees_the_cluster(cluster):
    with connect(cluster.address, carry_on) as executor:
        results = executor.map(adder(), executor.share((0,)), range(10**9))
        assert next(results)[0] == 0
        del results
        wait_until(lambda: not any(executor._client.has_what().values()))


def test_a_cluster_without_workers_or_that_vanishes_fails_clearly(processes, monkeypatch):
    monkeypatch.setattr(dask_executor, "WORKER_WAIT_SECONDS", 0.3)
    cluster = Cluster(processes)
    cluster.scheduler.wait_for(lambda: "Scheduler at" in cluster.scheduler.log)
    with pytest.raises(ServiceError, match="no worker"), connect(cluster.address, carry_on) as idle:
        list(idle.map(adder(), idle.share((0,)), range(3)))

    cluster.add_workers(1)
    monkeypatch.setattr(dask_executor, "CONNECT_SECONDS", 2)
    with pytest.raises(ServiceError, match="reached"), connect(cluster.address, carry_on) as doomed:
        for _ in doomed.map(adder(), doomed.share((0,)), range(100)):
            cluster.scheduler.kill()


def test_an_absent_scheduler_or_library_fails_clearly(monkeypatch):
    monkeypatch.setattr(dask_executor, "CONNECT_SECONDS", 0.3)
    address = f"tcp://127.0.0.1:{free_port()}"
    with pytest.raises(ServiceError, match="cannot be reached"), connect(address, carry_on):
        pass
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ServiceError, match=r"\[dask\] extra"), connect(address, carry_on):
        pass


def test_tls_admits_only_a_client_with_a_certificate(processes, tmp_path):
    certificate, key = str(tmp_path / "cert.pem"), str(tmp_path / "key.pem")
    command = "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=dask"
    subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True)
    cluster = Cluster(
        processes, "--tls-ca-file", certificate, "--tls-cert", certificate, "--tls-key", key
    )
    cluster.add_workers(1)
    with pytest.raises(ServiceError, match="TLS"), connect(cluster.address, carry_on):
        pass
    tls = {"ca-file": certificate, "client": {"cert": certificate, "key": key}}
    with (
        dask.config.set({"distributed.comm.tls": dask.config.get("distributed.comm.tls") | tls}),
        connect(cluster.address, carry_on) as executor,
    ):
        assert next(executor.map(adder(), executor.share((1,)), [2]))[0] == 3
