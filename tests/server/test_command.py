"""`recblend serve` as a process."""

import re
import shutil
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
from serving import history, launched, ok, post, until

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
            client.process.terminate()
            until(lambda: all(one.status != "LISTEN" for one in psutil.Process(client.process.pid).net_connections()))
            slow.sendall(b'{"events": []}')
            assert b" 200 " in slow.recv(99)
        assert client.process.wait(60) == 0
        assert "Traceback" not in client.log()
    assert not list(tmp_path.glob("recblend-serve-*"))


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
