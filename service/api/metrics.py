"""Prometheus metrics.

With PROMETHEUS_MULTIPROC_DIR set, the processes of one server share their counts through files.
Figures about jobs and drift come from the database, so they cover every process wherever it runs.
"""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector, mark_process_dead
from prometheus_client.registry import Collector
from starlette.types import Scope

from service.errors import ServiceError
from service.model.monitoring.shift import measure_shift
from service.store.jobs import Durations
from service.store.served import first_of_last
from service.store.store import Store

LATENCY_BOUNDS = (0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.3, 1, 3, 10, 60)
# Labels take only known values, or a client could make series without end.
METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"})
MOST_ALIASES = 100
DRIFT_DAYS = 2


class Telemetry:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"forest_{name}", meaning, labels, registry=registry)

        def gauge(name: str, meaning: str) -> Gauge:
            return Gauge(f"forest_{name}", meaning, registry=registry, multiprocess_mode="livesum")

        self._requests = counter("requests", "Requests answered.", "method", "route", "status")
        self._latency = Histogram(
            "forest_request_duration_seconds",
            "From a request's headers to the end of its answer.",
            ("method", "route"),
            buckets=LATENCY_BOUNDS,
            registry=registry,
        )
        self._series: dict[tuple[str, str, int], tuple[Counter, Histogram]] = {}
        self._predictions = counter("predictions", "Rows predicted, by the alias called.", "alias")
        self._aliases: set[str] = {""}
        self.cache_hits = counter("model_cache_hits", "Requests that needed no query.")
        self.cache_misses = counter("model_cache_misses", "Requests that looked a model up.")
        self.cache_loads = counter("model_cache_loads", "Models read from the database.")
        self.cache_evictions = counter("model_cache_evictions", "Models dropped to make room.")
        self.cache_bytes = gauge("model_cache_bytes", "Memory that cached models take.")
        self.cache_models = gauge("model_cache_models", "Cached models.")

    def count_request(self, scope: Scope, status: int, seconds: float) -> None:
        method = scope["method"] if scope["method"] in METHODS else "other"
        key = (method, getattr(scope.get("route"), "path", "none"), status)
        # Looking labels up in the library costs more than counting.
        series = self._series.get(key)
        if series is None:
            series = self._series[key] = self._requests.labels(*key), self._latency.labels(*key[:2])
        series[0].inc()
        series[1].observe(seconds)

    def count_predictions(self, alias: str, n_rows: int) -> None:
        """An empty alias is a call by id."""
        if len(self._aliases) <= MOST_ALIASES:
            self._aliases.add(alias)
        self._predictions.labels(alias if alias in self._aliases else "(other)").inc(n_rows)

    def render(self, store: Store) -> bytes:
        """Blocks."""
        everything = CollectorRegistry(auto_describe=False)
        if folder := os.environ.get("PROMETHEUS_MULTIPROC_DIR"):
            _forget_dead_processes(folder)
            MultiProcessCollector(everything, folder)
        else:
            everything.register(self._registry)
        everything.register(_StoreCollector(store))
        return generate_latest(everything)


def _forget_dead_processes(folder: str) -> None:
    """Their counts stay in the totals; their caches are gone."""
    for file in Path(folder).glob("gauge_livesum_*.db"):
        pid = int(file.stem.rpartition("_")[2])
        try:
            os.kill(pid, 0)
        except OSError:
            mark_process_dead(pid, folder)


class _StoreCollector(Collector):
    def __init__(self, store: Store) -> None:
        self._store = store

    def collect(self) -> Iterator[Metric]:
        try:
            statistics = self._store.jobs.statistics()
            drift = list(_drift_gauges(self._store))
        except ServiceError:
            statistics = None
        yield GaugeMetricFamily(
            "forest_database_up", "Whether the database answered.", statistics is not None
        )
        if statistics is None:
            return
        jobs = GaugeMetricFamily("forest_jobs", "Jobs by status.", labels=["status"])
        for status, count in statistics.counts.items():
            jobs.add_metric([status], count)
        yield jobs
        yield GaugeMetricFamily(
            "forest_queue_depth", "Jobs that wait for a worker.", statistics.counts["queued"]
        )
        yield GaugeMetricFamily(
            "forest_queue_oldest_seconds",
            "How long the first job in the queue has waited.",
            statistics.oldest_queued_seconds,
        )
        yield _histogram("forest_job_wait_seconds", "Queue time", statistics.waiting)
        yield _histogram("forest_job_duration_seconds", "Run time", statistics.running)
        yield from drift


def _drift_gauges(store: Store) -> Iterable[Metric]:
    meanings = {
        "rows": "Rows that the alias's model served today and yesterday.",
        "columns": "How many columns have drifted in those rows.",
        "max_psi": "The largest population stability index of a column.",
        "prediction": "Whether the prediction has drifted.",
    }
    gauges = [
        GaugeMetricFamily(f"forest_drift_{name}", meaning, labels=["alias"])
        for name, meaning in meanings.items()
    ]
    first_day = first_of_last(DRIFT_DAYS)
    for alias, model_id in store.served.aliases_in_use(first_day, MOST_ALIASES).items():
        if days := store.served.since(model_id, first_day):
            n_rows, psi, drifted = measure_shift(
                days[0].reference, np.sum([day.counts for day in days], axis=0)
            )
            values = n_rows, drifted[:-1].sum(), psi[:-1].max(), drifted[-1]
            for gauge, value in zip(gauges, values, strict=True):
                gauge.add_metric([alias], float(value))
    return gauges


def _histogram(name: str, meaning: str, durations: Durations) -> Metric:
    buckets = [(str(bound), count) for bound, count in durations.buckets]
    return HistogramMetricFamily(
        name,
        f"{meaning} of the jobs that succeeded.",
        buckets=[*buckets, ("+Inf", durations.count)],
        sum_value=durations.total_seconds,
    )
