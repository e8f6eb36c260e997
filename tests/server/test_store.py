"""The store's promises, on both databases."""

import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sql

from recblend.errors import RecblendError
from recblend.server.store import Change, Store, StoreDownError, schema


def event(name):
    return Change("event", 0, "user", "item", None, 1.0, 0.0, name)


def ids_in(store, after=0):
    return [change.event_id for run in store.changes(after) for change in run]


def test_a_follower_of_racing_writers_misses_nothing(store):
    def write(writer):
        with closing(Store(store)) as own:
            for n in range(25):
                own.append([[event(f"{writer}-{n}"), event(f"shared-{n}")]])

    writers = [threading.Thread(target=write, args=(writer,)) for writer in range(3)]
    for writer in writers:
        writer.start()
    seen, position = [], 0
    with closing(Store(store)) as follower:
        while any(writer.is_alive() for writer in writers) or follower.latest() > position:
            for run in follower.changes(position):
                seen, position = seen + [change.event_id for change in run], run[-1].position
            time.sleep(0.0001)  # A thread that never rests keeps Python's lock from the writers for seconds.
    assert sorted(seen) == sorted(f"{writer}-{n}" for writer in (0, 1, 2, "shared") for n in range(25))


def test_a_busy_writer_on_a_slow_disk_lets_others_in(store):
    writing, enough = threading.Event(), threading.Event()

    def slow_commit(_):
        writing.set()
        time.sleep(0.05)

    def write_without_pause(own):
        while not enough.is_set():
            own.append([[event(None)]])

    with closing(Store(store)) as busy, ThreadPoolExecutor() as pool:
        sql.event.listen(busy.database.engine, "commit", slow_commit)
        hog = pool.submit(write_without_pause, busy)
        try:
            assert writing.wait(60)
            with closing(Store(store)) as late:
                for n in range(10):
                    writing.clear()
                    assert writing.wait(60)
                    late.append([[event(str(n))]])
        finally:
            enough.set()
        hog.result()
        assert [name for name in ids_in(busy) if name] == list("0123456789")


def test_servers_that_start_together_make_one_store(store):
    together = threading.Barrier(6)

    def identity(_):
        together.wait()
        with closing(Store(store)) as opened:
            return opened.identity()

    with ThreadPoolExecutor(together.parties) as pool:
        assert len(set(pool.map(identity, range(together.parties)))) == 1


def test_a_store_opens_and_is_read_while_another_program_writes(sqlite):
    with closing(Store(sqlite)) as first:
        first.append([[event("a")]])
    with closing(sqlite3.connect(sqlite)) as other:
        other.execute("BEGIN EXCLUSIVE")
        with closing(Store(sqlite, create=False)) as reader:
            assert ids_in(reader) == ["a"]


def test_a_batch_that_fails_midway_leaves_nothing(store):
    with closing(Store(store)) as opened:
        with pytest.raises(StoreDownError):
            opened.append([[event("a"), event("b")._replace(kind=None)]])
        opened.append([[event("c")]])
        assert ids_in(opened) == ["c"]


def test_an_older_store_is_upgraded_once_and_a_newer_one_refused(store, monkeypatch):
    with closing(Store(store)) as first:
        first.append([[event("a")]])
    with monkeypatch.context() as later:
        step = "ALTER TABLE recblend_changes ADD COLUMN note TEXT"
        later.setattr(schema, "UPGRADES", [*schema.UPGRADES, lambda connection: connection.exec_driver_sql(step)])
        for _ in range(2):
            with closing(Store(store)) as upgraded:
                assert ids_in(upgraded) == ["a"]
    with pytest.raises(RecblendError, match=r"has version 3.*Upgrade recblend"):
        Store(store)


def test_a_store_restored_from_a_backup_gives_no_position_twice(sqlite):
    Store(sqlite).close()
    backup, positions = Path(sqlite).read_bytes(), []
    for _ in range(2):
        Path(sqlite).write_bytes(backup)
        with closing(Store(sqlite)) as restored:
            positions += [change.position for change in restored.append([[event("a")]])[1][0]]
    assert positions[0] < positions[1]


def test_a_wrong_address_is_named_without_its_password(tmp_path):
    (tmp_path / "text").write_text("This is no database, and must be left as it is.")
    causes = {
        f"postgresql://me:secret@/films?host={tmp_path}": "Cannot use the store",
        "mysql://me:secret@localhost/films": "SQLite or PostgreSQL",
        "sqlite://": "lose every event",
        str(tmp_path / "text"): "not a database",
        str(tmp_path / "absent"): "no store at",
    }
    for address, cause in causes.items():
        with pytest.raises(RecblendError, match=cause) as raised:
            Store(address, create=False)
        assert "secret" not in str(raised.value)
    assert [path.name for path in tmp_path.iterdir()] == ["text"]


KILLER = """
import os, random, signal, sys, time
from recblend.server.store import Change, Store

random.seed(0)
Store(sys.argv[1]).close()  # Loads the driver once, for all the writers.
for life in range(20):
    started, tell = os.pipe()
    if (writer := os.fork()) == 0:
        store = Store(sys.argv[1])
        for batch in range(10_000):
            store.append([[Change("event", 0, "u", "i", None, 1.0, 0.0, f"{life}-{batch}/{n}") for n in range(5)]])
            os.write(1, f"{life}-{batch} ".encode())
            os.write(tell, b".")
        os._exit(0)
    os.close(tell)
    os.read(started, 1)
    time.sleep(random.random() / 50)
    os.kill(writer, signal.SIGKILL)
    os.waitpid(writer, 0)
"""


def test_twenty_kills_lose_no_acknowledged_batch_and_tear_none(store):
    done = subprocess.run(
        [sys.executable, "-c", KILLER, store], capture_output=True, text=True, timeout=300, check=True
    )
    acknowledged = set(done.stdout.split())
    with closing(Store(store)) as survivor:
        stored = ids_in(survivor)
    batches = {name.partition("/")[0] for name in stored}
    assert len({name.partition("-")[0] for name in acknowledged}) == 20
    assert acknowledged <= batches
    assert len(stored) == 5 * len(batches)
