"""Real `forest-service` processes."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import httpx
import psutil

from tests.postgres import free_port

# A first start compiles the kernels.
START_SECONDS = 600


def wait_until(condition, seconds=60, pause=0.02):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not true after {seconds} s: {condition}"
        time.sleep(pause)
    return value


def environment_with(settings):
    """This process's environment, with the given FOREST_* settings and no others."""
    inherited = {name: value for name, value in os.environ.items() if name[:7] != "FOREST_"}
    return inherited | {f"FOREST_{name.upper()}": str(value) for name, value in settings.items()}


class Process:
    def __init__(self, command, folder, settings):
        self.log_path = folder / f"{time.monotonic_ns()}.log"
        with self.log_path.open("wb") as log:
            self.popen = subprocess.Popen(
                command,
                cwd=folder,
                env=environment_with(settings),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,
            )
        self.pid = self.popen.pid
        self.url = self.port = self.client = None

    @property
    def log(self):
        return self.log_path.read_text()

    def workers(self):
        """The supervised worker processes."""
        found = []
        for child in psutil.Process(self.pid).children():
            with suppress(psutil.Error):
                found += [child] if "worker" in child.cmdline() else []
        return found

    def wait_for(self, condition):
        def holds():
            has_ended = self.popen.poll() is not None
            with suppress(httpx.TransportError):
                if condition():
                    return True
            assert not has_ended, f"the process has ended:\n{self.log}"

        return wait_until(holds, START_SECONDS)

    def stop(self):
        """Ask for a graceful shutdown, and return the exit status."""
        self.popen.terminate()
        return self.popen.wait(60)

    def kill(self):
        """kill -9, children included."""
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.popen.wait()


class Processes:
    """Starts processes in a folder, and kills them on exit. Keywords are FOREST_* settings."""

    def __init__(self, folder, program=(sys.executable, "-m", "service"), **settings):
        self.folder = folder
        self.program = program
        # At its usual low priority, a worker would crawl on a busy test machine.
        self.settings = {"worker_niceness": 0} | settings
        self.started = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.started:
            process.kill()
            if process.client:
                process.client.close()
            # Shown when the test has failed.
            print(process.popen.args, process.log[-5000:], sep="\n")

    def start(self, *arguments, program=None, **settings):
        command = [*(program or self.program), *map(str, arguments)]
        self.started.append(Process(command, self.folder, self.settings | settings))
        return self.started[-1]

    def serve(self, *arguments, port=None, **settings):
        """A service that is ready, with `.url` and an httpx `.client` that sends no key."""
        port = port or free_port()
        process = self.start("serve", "--port", port, *arguments, **settings)
        process.port, process.url = port, f"http://127.0.0.1:{port}"
        process.client = httpx.Client(base_url=process.url, timeout=90, trust_env=False)
        process.wait_for(lambda: process.client.get("/health/ready").is_success)
        return process

    def worker(self, **settings):
        """A worker that has begun to look for jobs."""
        process = self.start("worker", **settings)
        process.wait_for(lambda: "worker ready" in process.log)
        return process
