"""Servers and stores for the tests. Everything listens on loopback, on a port that the system picks."""

import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx2
from starlette.testclient import TestClient

from recblend.server.app import application
from recblend.server.service import Service
from recblend.server.store import Store


@contextmanager
def in_process(model, store, key=None, config=None):
    service = Service(model, Store(store), config=config)
    with TestClient(application(service, key), base_url="http://localhost") as client:
        client.service = service
        yield client


@contextmanager
def launched(folder, *arguments, **variables):
    """Runs the real command. The client has its `process`, and `log` to read its standard error."""
    log = folder / f"log-{time.monotonic_ns()}"
    clean = {name: value for name, value in os.environ.items() if name not in ("RECBLEND_STORE", "RECBLEND_API_KEY")}
    with log.open("w") as file:
        command = [sys.executable, "-m", "recblend", *map(str, arguments)]
        process = subprocess.Popen(command, stderr=file, env=clean | {"TMPDIR": str(folder)} | variables)
    try:
        until(lambda: "Ctrl-C" in log.read_text() or process.poll() is not None, 400)
        assert process.poll() is None, log.read_text()
        with httpx2.Client(
            base_url=re.search(r"http://[\d.]+:\d+", log.read_text())[0], trust_env=False, timeout=60
        ) as client:
            client.process, client.log = process, log.read_text
            yield client
    finally:
        process.terminate()
        process.wait(60)


def until(condition, seconds=120):
    """The limit only ends a test that hangs. It leaves time to compile kernels on a busy machine."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def ok(response):
    assert response.status_code == 200, response.text
    return response.json()


def items_of(response):
    return [row["item"] for row in ok(response)["items"]]


def listed(client, user, **query):
    return items_of(client.get(f"/v1/users/{user}/recommendations", params=query))


def history(client, user):
    rows = ok(client.get(f"/v1/users/{user}/history"))["items"]
    return {row["item"]: row.get("rating", row.get("weight")) for row in rows}


def post(client, *events):
    return client.post("/v1/events", json={"events": list(events)})


def details(client, item):
    return ok(client.get("/v1/items", params={"item": item}))["items"][0]["details"]


def feed(client, *items):
    return client.post("/v1/items", json={"items": list(items)})


def stored(client):
    return [change for run in client.service.store.changes(0) for change in run]


def folded(client):
    """Waits until the server has folded in every change. An attribute's put makes that due."""
    ok(client.put("/v1/users/somebody-else", json={}))
    assert not client.service.live.recent
