"""The `forest-service` command: the one place where the parts are wired together.

Heavy imports wait until a command needs them, so that refusals are quick and processes start
side by side.
"""

import argparse
import ctypes
import fcntl
import gc
import logging
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import ValidationError

from service.api.server.metric_files import reserve_files, shared_folder
from service.errors import ServiceError, Unavailable
from service.listening import bind
from service.logs import configure_logging
from service.settings import Settings
from service.worker.supervisor import Supervisor, end_with_supervisor, own_command

if TYPE_CHECKING:
    from service.store.store import Store

log = logging.getLogger(__name__)

DATABASE_WAIT_SECONDS = 10
SLOW_START_SECONDS = 4
# From glibc's malloc.h.
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8


def main() -> None:
    arguments = build_parser().parse_args()
    configure_logging()
    on_signals(lambda: sys.exit(0))
    if getattr(arguments, "supervised", None):
        # A child has nothing to tidy up yet, and the compiler can swallow an exception.
        on_signals(lambda: os._exit(0))
        end_with_supervisor()
    try:
        arguments.run(arguments, Settings())
    except ValidationError as error:
        # Without the values, which may be secrets.
        faults = (
            "".join(f"FOREST_{str(name).upper()}: " for name in fault["loc"][:1]) + fault["msg"]
            for fault in error.errors()
        )
        sys.exit(f"forest-service: {'; '.join(faults)}")
    except ServiceError as error:
        cause = " ".join(str(error.__cause__ or "").split())
        sys.exit(f"forest-service: {error.detail}" + (f" Cause: {cause}" if cause else ""))


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="forest-service",
        description="Random forests over HTTP. Settings come from FOREST_* environment variables.",
    )
    parser.add_argument("--version", action="version", version=version("forest-service"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, run: Callable[..., None], description: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=description, description=description)
        command.set_defaults(run=run)
        return command

    server = add("serve", serve, "migrate, then run the API and one worker")
    server.add_argument("--host", default="127.0.0.1", help="beyond loopback, a key is required")
    server.add_argument("--port", type=int, default=8000, help="default: %(default)s")
    server.add_argument("--processes", type=int, default=1, help="API processes (default: 1)")
    server.add_argument("--no-worker", action="store_true", help="leave jobs to other workers")
    server.add_argument("--socket", type=int, help=argparse.SUPPRESS)
    for command in (server, add("worker", work, "run a worker alone")):
        command.add_argument("--supervised", help=argparse.SUPPRESS)
    add("migrate", migrate, "bring the database's schema up to date")
    add("compile", compile_kernels, "compile the kernels ahead of the first start")
    return parser


def serve(arguments: argparse.Namespace, settings: Settings) -> None:
    # glibc gives each thread a heap, and each keeps what a large upload has freed in it.
    tune_malloc({M_ARENA_MAX: 1})
    if arguments.supervised:
        run_api(socket.socket(fileno=arguments.socket), settings)
        return
    if arguments.processes < 1:
        raise ServiceError("bad_setting", "--processes must be at least 1.")
    with ExitStack() as stack:
        listener = stack.enter_context(bind(arguments.host, arguments.port, settings))
        store = stack.enter_context(open_store(settings))
        children = []

        def release_job(worker: str) -> None:
            with suppress(ServiceError):
                store.leases.expire(worker)

        if not arguments.no_worker:
            children.append(stack.enter_context(Supervisor(["worker"], on_death=release_job)))
        if arguments.processes > 1:
            stack.enter_context(shared_folder())
        load_kernels(training=False)
        descriptor = listener.fileno()
        for _ in range(arguments.processes - 1):
            api = Supervisor(["serve", "--socket", str(descriptor)], shared_files=[descriptor])
            children.append(stack.enter_context(api))
        run_api(listener, settings, children)


def run_api(
    listener: socket.socket, settings: Settings, children: Sequence[Supervisor] = ()
) -> None:
    reserve_files()
    from service.api.server.running import Server

    def stop_children() -> None:
        """They wind down while this process finishes its requests, not afterwards."""
        for child in children:
            child.stop()

    Server(settings, stop_children).run([listener])


def work(arguments: argparse.Namespace, settings: Settings) -> None:
    # Before any library starts its threads: on Linux, each inherits the priority of its creator.
    os.nice(max(0, settings.worker_niceness - os.nice(0)))
    # By default a heap holds arrays of up to 32 MB, and keeps much of them after they are freed.
    tune_malloc({M_MMAP_THRESHOLD: 4 << 20, M_TRIM_THRESHOLD: 64 << 20})
    with open_store(settings) as store:
        from service.worker.worker import Worker

        def abandon() -> None:
            if worker.stopping:
                os._exit(0)
            os.execv(sys.executable, own_command(sys.argv[1:]))

        worker = Worker(store, settings, arguments.supervised, abandon)
        load_kernels(training=True)
        # Otherwise every full collection in a job would go through all that the imports made.
        gc.freeze()
        on_signals(worker.stop)
        log.info("worker ready", extra={"threads": settings.threads})
        worker.run()


def migrate(arguments: argparse.Namespace, settings: Settings) -> None:
    with open_store(settings):
        log.info("the schema is up to date")


def compile_kernels(arguments: argparse.Namespace, settings: Settings) -> None:
    load_kernels(training=True)
    log.info("the kernels are compiled")


@contextmanager
def open_store(settings: Settings) -> Iterator["Store"]:
    """A store with the present schema. A server that is still starting gets a few seconds."""
    from service.store.store import Store

    deadline = time.monotonic() + DATABASE_WAIT_SECONDS
    with closing(Store(settings)) as store:
        while True:
            try:
                if store.migrate():
                    log.info("schema migrated")
                break
            except Unavailable as error:
                is_hopeless = store.database.is_sqlite or "password" in str(error.__cause__)
                if is_hopeless or time.monotonic() > deadline:
                    raise
                time.sleep(0.5)
        yield store


def load_kernels(training: bool) -> None:
    from service.training.warmup import warm_up

    notice = threading.Timer(
        SLOW_START_SECONDS,
        log.info,
        ["loading the kernels; a first start compiles them, which can take a minute"],
    )
    with ExitStack() as stack:
        notice.start()
        stack.callback(notice.cancel)
        # Processes that start together take turns: the first compiles, and the rest read its
        # cache. Each kind locks a folder of the package, which works where that is read-only.
        folder = os.open(Path(__file__).parent / ("worker" if training else "api"), os.O_RDONLY)
        stack.callback(os.close, folder)
        with suppress(OSError):
            fcntl.flock(folder, fcntl.LOCK_EX)
        warm_up(training)


def tune_malloc(options: dict[int, int]) -> None:
    with suppress(AttributeError):  # only glibc has it
        for option, value in options.items():
            ctypes.CDLL(None).mallopt(option, value)


def on_signals(handler: Callable[[], None]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: handler())
