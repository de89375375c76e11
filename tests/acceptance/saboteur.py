"""`python saboteur.py MISHAP COMMAND...` is `forest-service COMMAND...`, with a timed mishap."""

import os
import signal
import sys
import threading
import time
from pathlib import Path

from service import cli
from service.store.aliases import Aliases
from service.store.blobs import Blobs
from service.store.datasets import Datasets
from service.store.leases import Leases
from service.worker.heartbeat import Heartbeat

report = Heartbeat.report


def before(owner, method, action):
    original = getattr(owner, method)

    def patched(*arguments, **options):
        action(*arguments)
        return original(*arguments, **options)

    setattr(owner, method, patched)


def in_training(action):
    before(Heartbeat, "report", lambda heartbeat, share: share > 0.1 and action(heartbeat, share))


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def freeze(*_):
    os.kill(os.getpid(), signal.SIGSTOP)


def hang(*_):
    print("hanging", flush=True)
    time.sleep(600)


def linger(heartbeat, share):
    """Train slowly, until a file named `go` appears."""
    while not Path("go").exists():
        report(heartbeat, share)
        time.sleep(0.02)


def freeze_between_transactions():
    renew, renewing = Leases.renew, threading.Lock()

    def guarded_renew(*arguments):
        with renewing:
            renew(*arguments)

    def guarded_freeze(*_):
        with renewing:
            freeze()

    Leases.renew = guarded_renew
    before(Leases, "succeed", guarded_freeze)


def die_between_chunks():
    sys.modules[Blobs.__module__].CHUNK_BYTES = 1000
    before(Blobs, "_keep", die)


MISHAPS = {
    "die after the claim": lambda: before(Datasets, "parquet", die),
    "die in training": lambda: in_training(die),
    "die between chunks": die_between_chunks,
    # The model and the job's success are written by then, but not committed.
    "die before the commit": lambda: before(Aliases, "point", die),
    "freeze before the commit": lambda: before(Aliases, "point", freeze),
    "freeze before publishing": freeze_between_transactions,
    "linger": lambda: in_training(linger),
    "hang": lambda: in_training(hang),
}

if __name__ == "__main__":
    MISHAPS[sys.argv.pop(1)]()
    cli.main()
