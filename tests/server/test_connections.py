"""A request that is never finished does not hold its connection."""

import socket
import threading
import time

import pytest
import uvicorn
from serving import until

from recblend.server import connections
from recblend.server.app import application
from recblend.server.service import Service
from recblend.server.store import Store

WHOLE = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
HEAD = b"POST /v1/events HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: 99\r\n\r\n"


@pytest.fixture
def connect(clicked, sqlite, monkeypatch):
    monkeypatch.setattr(connections, "REQUEST_TIMEOUT", 0.5)
    app = application(Service(clicked, Store(sqlite)))
    server = uvicorn.Server(uvicorn.Config(app, http=connections.TimeLimitedProtocol, log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        running = threading.Thread(target=server.run, args=([listener],))
        running.start()
        until(lambda: server.started)
        yield lambda: socket.create_connection(listener.getsockname(), timeout=30)
        server.should_exit = True
        running.join()


def test_half_sent_requests_time_out_and_idle_connections_stay(connect, caplog):
    with connect() as idle:
        idle.sendall(WHOLE)
        halves = {half: connect() for half in (b"", WHOLE[:20], HEAD + b"{")}
        for half, connection in halves.items():
            connection.sendall(half)
        for connection in halves.values():
            with connection:
                assert connection.makefile("rb").read().startswith(b"HTTP/1.1 408")
        time.sleep(0.1)
        idle.sendall(WHOLE[:20])
        answers = idle.makefile("rb").read()
    assert answers.startswith(b"HTTP/1.1 200") and b"HTTP/1.1 408" in answers
    assert "Traceback" not in caplog.text
