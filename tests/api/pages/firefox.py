"""A stock Firefox, driven by WebDriver BiDi. Playwright needs a build of its own."""

import itertools
import json
import shutil
import subprocess
from contextlib import closing, contextmanager, suppress

import pytest
from websocket import create_connection

from tests.postgres import free_port
from tests.processes import wait_until

ENTER = "\ue007"


class Tab:
    def __init__(self, socket):
        self._socket, self._ids = socket, itertools.count()
        self._call("session.new", capabilities={})
        self._context = self._call("browsingContext.create", type="tab")["context"]

    def go_to(self, url):
        self._call("browsingContext.navigate", context=self._context, url=url, wait="complete")

    def type_into(self, selector, text):
        """Key by key over what the field holds, and then Enter."""
        self._on(selector, "focus()")
        self._on(selector, "select()")
        keys = [{"type": way, "value": key} for key in text + ENTER for way in ("keyDown", "keyUp")]
        keyboard = {"type": "key", "id": "keyboard", "actions": keys}
        self._call("input.performActions", context=self._context, actions=[keyboard])

    def text_of(self, selector):
        return wait_until(lambda: self._on(selector, "textContent"))

    def _on(self, selector, member):
        script = f"document.querySelector({json.dumps(selector)})?.{member}"
        target = {"context": self._context}
        done = self._call("script.evaluate", expression=script, target=target, awaitPromise=False)
        return done["result"].get("value")

    def _call(self, method, **params):
        self._socket.send(json.dumps({"id": next(self._ids), "method": method, "params": params}))
        answer = json.loads(self._socket.recv())
        assert answer["type"] == "success", answer
        return answer["result"]


@contextmanager
def firefox(profile):
    if (path := shutil.which("firefox-esr") or shutil.which("firefox")) is None:
        pytest.skip("Firefox is not installed: it was not found on PATH")
    port = free_port()

    def connect():
        with suppress(ConnectionError):
            url = f"ws://127.0.0.1:{port}/session"
            return create_connection(url, 60, suppress_origin=True, http_no_proxy=["127.0.0.1"])

    options = ["--headless", "--no-remote", "--profile", profile, f"--remote-debugging-port={port}"]
    with subprocess.Popen([path, *options]) as process:
        try:
            with closing(wait_until(connect)) as socket:
                yield Tab(socket)
        finally:
            process.terminate()
