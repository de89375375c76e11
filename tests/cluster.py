"""A Dask cluster of real processes on loopback."""

import sys

from tests.postgres import free_port

DASK = (sys.executable, "-m", "dask")


class Cluster:
    def __init__(self, processes, *tls_options):
        self.processes = processes
        self.options = ("--host", "127.0.0.1", "--no-dashboard", *tls_options)
        # Even without a dashboard, Dask opens an HTTP port for health checks.
        self.options += ("--dashboard-address", "127.0.0.1:0")
        port = free_port()
        protocol = "tls" if tls_options else "tcp"
        self.address = f"{protocol}://127.0.0.1:{port}"
        self.scheduler = processes.start(
            "scheduler", "--port", port, "--protocol", protocol, *self.options, program=DASK
        )

    def add_workers(self, count):
        arguments = ("worker", self.address, "--nthreads", 1, "--no-nanny", *self.options)
        workers = [self.processes.start(*arguments, program=DASK) for _ in range(count)]
        for worker in workers:
            worker.wait_for(lambda worker=worker: "Registered to" in worker.log)
        return workers
