"""A throwaway Postgres server, run from the system's binaries."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def find_binaries():
    # Debian keeps the server's programs off PATH.
    candidates = [shutil.which("pg_ctl"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))]
    found = [Path(candidate).resolve().parent for candidate in candidates if candidate]
    return found[-1] if found else None


class Postgres:
    def __init__(self, binaries):
        self.binaries = binaries
        self.port = free_port()
        self.password = secrets.token_hex(8)
        self.folder = Path(tempfile.mkdtemp(prefix="forest-postgres-"))
        # Postgres refuses to run as root.
        self.user = "nobody" if os.geteuid() == 0 else None
        (self.folder / "password").write_text(self.password)
        if self.user:
            shutil.chown(self.folder, self.user)
        self._run(
            "initdb", "-U", "forest", "-A", "password", "--pwfile=password", "-E", "UTF8", "-N"
        )
        with (self.folder / "data" / "postgresql.conf").open("a") as configuration:
            configuration.write(
                f"port = {self.port}\nlisten_addresses = '127.0.0.1'\n"
                f"unix_socket_directories = '{self.folder}'\nfsync = off\n"
            )
        self.start()

    def start(self):
        self._run("pg_ctl", "start", "--wait", "--log", "server.log")

    def stop(self):
        """As in a crash: no checkpoint, and no goodbye to the clients."""
        self._run("pg_ctl", "stop", "--wait", "--mode", "immediate")

    def remove(self):
        self.stop()
        shutil.rmtree(self.folder)

    def url(self, name):
        return f"postgresql://forest:{self.password}@127.0.0.1:{self.port}/{name}"

    def create_database(self, options=""):
        name = f"test_{secrets.token_hex(6)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def _run(self, program, *arguments):
        result = subprocess.run(
            [self.binaries / program, "-D", "data", *arguments],
            cwd=self.folder,
            user=self.user,
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stdout + result.stderr
