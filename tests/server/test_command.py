"""`recblend serve` as a process."""

import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
import psutil
import pytest
from serving import history, in_process, launched, ok, post, until

import recblend as rb

ALONE = {"connection": "close"}  # A new connection may reach another worker.


def test_workers_share_a_model_and_swap_it_under_load(files, clicked, tmp_path):
    stop = threading.Event()
    rb.train(rb.load(files / "clicks.csv", files / "items.csv"), "popular").save(tmp_path / "next")

    def load(client, user):
        sent = 0
        while not stop.is_set():
            ok(post(client, {"user": user, "item": 101}))
            sent += 1
            assert ok(client.get(f"/v1/users/{user}/history", headers=ALONE))["items"][0]["item"] == 101
            assert len(ok(client.get(f"/v1/users/{user}/recommendations", headers=ALONE))["items"]) == 10
        return sent

    with launched(tmp_path, "serve", clicked, "--port", 0, "--workers", 2) as client, ThreadPoolExecutor() as threads:
        loads = [threads.submit(load, client, user) for user in "ab"]
        try:
            children = psutil.Process(client.process.pid).children()

            def mapped():
                return [one.path for child in children for one in child.memory_maps() if "recblend-serve" in one.path]

            until(lambda: mapped().count(str(next(tmp_path.glob("*/model.recblend")))) == 2)
            Path(clicked).write_bytes(Path(clicked).read_bytes()[:5000])
            until(lambda: "Keeping the old model" in client.log())
            shutil.copyfile(tmp_path / "next", clicked)  # In place, as cp does.
            until(lambda: client.log().count("Now serving the new model: popular") == 2)
        finally:
            stop.set()
        sent = sum(one.result() for one in loads)
        assert re.search(rf'recblend_changes_total{{kind="event"}} {sent}\.0', client.get("/metrics").text)
        client.process.kill()
        until(lambda: not any(child.is_running() and child.status() != "zombie" for child in children))


def kill_workers(client):
    """While the supervisor waits for one of them to answer its check."""
    children = psutil.Process(client.process.pid).children()
    workers = [child for child in children if any(one.status == "LISTEN" for one in child.net_connections())]
    for worker in workers:
        worker.suspend()
    time.sleep(0.6)
    for worker in workers:
        worker.kill()


def test_a_worker_that_restarts_while_the_config_is_bad_takes_the_last_good_one(clicked, tmp_path):
    config = tmp_path / "shop.toml"
    config.write_text("[placements.short]\nk = 2\n")
    with launched(tmp_path, "serve", clicked, "--port", 0, "--workers", 2, "--config", config) as client:

        def length():
            return len(ok(client.get("/v1/users/1/recommendations?placement=short", headers=ALONE))["items"])

        config.write_text("[placements.short]\nk = 3\n")
        until(lambda: length() == 3)
        config.write_text("[placements.short")
        kill_workers(client)
        assert length() == 3
        assert "Starting with the old config" in client.log()


def test_a_worker_that_restarts_while_the_new_model_lacks_a_column_takes_the_old_one(shop):
    (config := shop / "shop.toml").write_text('[placements.cheap]\nfilter = "price < 9"\n')
    with launched(shop, "serve", shop / "model", "--port", 0, "--workers", 2, "--config", config) as client:

        def version():
            return ok(client.get("/v1/users/u1/recommendations?placement=cheap", headers=ALONE))["model"]

        items = pl.read_csv(shop / "items.csv").drop("price")
        old, new = version(), rb.train(rb.load(shop / "log.csv", items, shop / "users.csv"), "ease")
        new.save(shop / "model")
        until(lambda: "Keeping the old model" in client.log())
        kill_workers(client)
        assert version() == old
        config.write_text("[placements.cheap]\n")
        until(lambda: version() == new.version)


def test_a_killed_server_keeps_its_events_and_a_stopped_one_finishes_its_requests(clicked, tmp_path):
    with launched(tmp_path, "serve", clicked, "--port", 0) as client:
        ok(post(client, {"user": "u", "item": 101}))
        client.process.kill()
    with launched(tmp_path, "serve", clicked, "--port", 0) as client:
        assert history(client, "u") == {101: 1}
        with socket.create_connection(("127.0.0.1", client.base_url.port)) as slow:
            head = "POST /v1/events HTTP/1.1", "Host: localhost", "Content-Type: application/json", "Content-Length: 14"
            slow.sendall("\r\n".join([*head, "Expect: 100-continue", "", ""]).encode())
            assert b" 100 " in slow.recv(99)
            for path in "/v1/events", "/v1/items":
                with socket.create_connection(("127.0.0.1", client.base_url.port)) as abandoned:
                    abandoned.sendall("\r\n".join([f"POST {path} HTTP/1.1", *head[1:], "", "{"]).encode())
            client.process.terminate()
            until(lambda: all(one.status != "LISTEN" for one in psutil.Process(client.process.pid).net_connections()))
            slow.sendall(b'{"events": []}')
            assert b" 200 " in slow.recv(99)
        assert client.process.wait(60) == 0
        assert "Traceback" not in client.log()
    assert not list(tmp_path.glob("recblend-serve-*"))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can limit the files of a running process")
def test_a_full_disk_shows_in_the_health_until_there_is_room(clicked, tmp_path):
    def store_is(state):
        return ok(client.get("/healthz"))["store"] == state

    with launched(tmp_path, "serve", clicked, "--port", 0, "--keep-alive", 1) as client:
        server = psutil.Process(client.process.pid)
        usual = server.rlimit(psutil.RLIMIT_FSIZE)
        server.rlimit(psutil.RLIMIT_FSIZE, (100_000, usual[1]))
        events = [{"user": "u" * 100, "item": 101}] * 100
        until(lambda: post(client, *events).status_code == 503)
        with socket.create_connection(("127.0.0.1", client.base_url.port), timeout=10) as idle:
            idle.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert b'"store":"down"' in idle.makefile("rb").read()  # It ends when the keep-alive does.
        assert store_is("down") and "recblend_store_up 0.0" in client.get("/metrics").text
        server.rlimit(psutil.RLIMIT_FSIZE, usual)
        until(lambda: store_is("up"))
        ok(post(client, *events))


def test_a_model_under_a_new_name_is_not_served_with_an_empty_store(clicked, tmp_path):
    with in_process(clicked, f"{clicked}.sqlite") as client:
        ok(client.delete("/v1/users/1"))
    command = [sys.executable, "-m", "recblend", "serve", shutil.copy(clicked, tmp_path / "v2"), "--port", "0"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, f"Give --store {clicked}.sqlite" in done.stderr) == (2, True)
    assert not list(tmp_path.glob("v2.*"))


def test_a_file_that_is_no_model_is_one_message(files):
    command = [sys.executable, "-m", "recblend", "serve", files / "items.csv", "--port", "0"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "items.csv is not a recblend model" in done.stderr
    assert not list(files.glob("*.sqlite"))


def test_the_demo_opens_the_explorer(tmp_path):
    with launched(tmp_path, "demo", "--serve", "--model", "popular", BROWSER="true") as client:
        assert "recblend explorer" in client.get("/").text
        assert ok(client.get("/v1/model"))["model"] == "popular"
