"""A real service to measure, and the calls that every benchmark makes."""

import io
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx
import polars as pl


class Client(httpx.Client):
    """Raises on any error, with the service's own words."""

    process: subprocess.Popen
    start_seconds: float

    def request(self, *arguments: Any, **options: Any) -> httpx.Response:
        response = super().request(*arguments, **options)
        if response.is_error:
            raise RuntimeError(f"{response.status_code} {response.url}: {response.text[:500]}")
        return response

    def upload(self, frame: pl.DataFrame, **options: Any) -> str:
        return self.upload_file(parquet(frame), **options).json()["id"]

    def upload_file(self, data: bytes, **options: Any) -> httpx.Response:
        # In pieces: given one body, httpx copies the rest of it after each send, in quadratic time.
        pieces = (data[start : start + 2**20] for start in range(0, len(data), 2**20))
        return self.post("/v1/datasets", content=pieces, params=options)

    def run_job(self, **request: Any) -> tuple[dict, float]:
        """The model, and the seconds from the POST to `succeeded`."""
        started = time.perf_counter()
        job = self.post("/v1/jobs", json=request).json()
        while job["status"] in ("queued", "running"):
            job = self.get(f"/v1/jobs/{job['id']}", params={"wait": 60}).json()
        seconds = time.perf_counter() - started
        if job["status"] != "succeeded":
            raise RuntimeError(f"The job ended as {job['status']}: {job['error']}")
        return self.get(f"/v1/models/{job['model_id']}").json(), seconds

    def train(self, **request: Any) -> dict:
        return self.run_job(**request)[0]


def parquet(frame: pl.DataFrame) -> bytes:
    file = io.BytesIO()
    frame.write_parquet(file)
    return file.getvalue()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def live_server(
    command: list[str], port: int, folder: Path, **environment: Any
) -> Iterator[Client]:
    """Run a server until it answers /health/ready, and stop it afterwards."""
    variables = os.environ | {name: str(value) for name, value in environment.items()}
    log_path = folder / f"{port}.log"
    with (
        log_path.open("wb") as log,
        Client(base_url=f"http://127.0.0.1:{port}", timeout=900, trust_env=False) as client,
    ):
        started = time.perf_counter()
        client.process = subprocess.Popen(command, cwd=folder, env=variables, stderr=log)
        try:
            while not is_ready(client):
                if client.process.poll() is not None:
                    raise RuntimeError(f"The server did not start:\n{log_path.read_text()}")
                time.sleep(0.02)
            client.start_seconds = time.perf_counter() - started
            yield client
        finally:
            client.process.terminate()
            client.process.wait()


def is_ready(client: Client) -> bool:
    with suppress(httpx.TransportError, RuntimeError):
        return client.get("/health/ready").is_success
    return False


@contextmanager
def live_service(
    *arguments: str, folder: Path | None = None, **environment: Any
) -> Iterator[Client]:
    """`forest-service serve` on SQLite, in a new folder unless one is given."""
    port = free_port()
    command = [sys.executable, "-m", "service", "serve", "--port", str(port), *arguments]
    with (
        tempfile.TemporaryDirectory() as scratch,
        live_server(command, port, folder or Path(scratch), **environment) as client,
    ):
        yield client
