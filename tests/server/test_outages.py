"""With the database down, reads go on and writes get 503."""

import select
import socket
import socketserver
import sqlite3
import threading
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest
import sqlalchemy as sql
from serving import history, in_process, listed, ok, post, until

from recblend.server import follower, service
from recblend.server.store import database


def assert_outage_is_survived(client, outage):
    ok(post(client, {"user": "u", "item": 101}))
    ok(client.delete("/v1/items/110"))
    before, late = listed(client, "u", k=99), {"user": "u", "item": 102, "id": "late"}
    with outage:
        assert listed(client, "u", k=99) == before
        for response in post(client, late), client.put("/v1/items/9", json={}):
            assert (response.status_code, response.headers["retry-after"]) == (503, "1")
        assert listed(client, "u", k=99) == before
        assert ok(client.get("/healthz"))["store"] == "down"
        assert "recblend_store_up 0.0" in client.get("/metrics").text
    until(lambda: ok(client.get("/healthz"))["store"] == "up")
    until(lambda: post(client, late).status_code == 200)
    assert history(client, "u") == {101: 1, 102: 1}


def test_sqlite_locked_by_another_program(clicked, sqlite, monkeypatch):
    monkeypatch.setattr(database, "LOCK_TIMEOUT", 0.1)

    @contextmanager
    def locked():
        with closing(sqlite3.connect(sqlite)) as other:
            other.execute("BEGIN EXCLUSIVE")
            yield

    with in_process(clicked, sqlite) as client:
        assert_outage_is_survived(client, locked())


def test_sqlite_file_taken_away(clicked, sqlite):
    @contextmanager
    def moved():
        elsewhere = Path(sqlite).rename(f"{sqlite}.moved")
        yield
        elsewhere.rename(sqlite)

    with in_process(clicked, sqlite) as client:
        assert_outage_is_survived(client, moved())


class Relay(socketserver.BaseRequestHandler):
    """Stands between the server and the tests' PostgreSQL, and can hang up or fall silent."""

    def handle(self):
        with suppress(OSError), socket.create_connection(self.server.database) as database:
            ends = {self.request: database, database: self.request}
            while self.server.state != "hung up":
                for end in select.select([] if self.server.state == "silent" else list(ends), [], [], 0.01)[0]:
                    if self.server.state == "open":
                        if not (content := end.recv(65536)):
                            return
                        ends[end].sendall(content)


@pytest.mark.parametrize("state", ["hung up", "silent"])
def test_postgres_out_of_reach(clicked, postgres, state, monkeypatch):
    url = sql.make_url(postgres)
    relay = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay)
    relay.daemon_threads, relay.database, relay.state = True, (url.host, url.port or 5432), "open"
    threading.Thread(target=relay.serve_forever, args=(0.01,), daemon=True).start()

    @contextmanager
    def outage():
        with monkeypatch.context() as impatient:
            impatient.setattr(follower, "READ_TIMEOUT", 0.2)
            impatient.setattr(service, "WRITE_TIMEOUT", 0.2)
            relay.state = state
            yield
            until(lambda: ok(client.get("/healthz"))["store"] == "down")
        relay.state = "open"

    relayed = url.set(host="127.0.0.1", port=relay.server_address[1]).render_as_string(hide_password=False)
    with relay, in_process(clicked, relayed) as client:
        assert_outage_is_survived(client, outage())
        relay.shutdown()
