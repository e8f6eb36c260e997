"""Copies of a store hold all that was acknowledged, and are as private as the store."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from serving import history, in_process, listed, ok, post, until

from recblend.cli import main
from recblend.errors import RecblendError
from recblend.server.store import Change, Store
from recblend.server.store.backup import back_up
from recblend.server.store.database import hide_like


def events_in_a_plain_copy(store, copy):
    with closing(sqlite3.connect(shutil.copyfile(store, copy))) as connection:
        return connection.execute("SELECT count(*) FROM recblend_changes").fetchone()[0]


def test_a_plain_copy_of_a_running_store_has_every_acknowledged_event(client, sqlite, tmp_path):
    for n in range(20):
        ok(post(client, {"user": n, "item": 101}))
    assert events_in_a_plain_copy(sqlite, tmp_path / "first") == 20
    with closing(sqlite3.connect(sqlite)) as reader:
        reader.execute("BEGIN").execute("SELECT * FROM recblend_changes").fetchone()
        ok(post(client, {"user": 1, "item": 102}))
    until(lambda: not client.service.store.database.needs_checkpoint)
    assert events_in_a_plain_copy(sqlite, tmp_path / "second") == 21


def test_a_backup_is_restored_to_either_database(rated, store, postgres, tmp_path, capsys):
    backup, restored = str(tmp_path / "backup"), postgres if store != postgres else str(tmp_path / "restored")
    with in_process(rated, store) as client:
        ok(post(client, {"user": "u", "item": 101, "rating": 5}, {"user": 1, "item": 102, "id": "erased"}))
        ok(client.delete("/v1/users/1"))
        ok(client.delete("/v1/items/103"))
        identity = client.service.store.identity()
        with pytest.raises(SystemExit) as ended:
            main(["backup", store, backup])
    assert (ended.value.code, Path(backup).stat().st_mode & 0o777) == (0, 0o600)
    assert "with 1 event," in capsys.readouterr().err
    back_up(backup, restored)
    with in_process(rated, restored) as client:
        assert (history(client, "u"), history(client, 1)) == ({101: 5}, {})
        assert 103 not in listed(client, "u", k=99)
        assert ok(post(client, {"user": 1, "item": 102, "id": "erased"}))["duplicates"] == 1
        assert client.service.store.identity() == identity


def test_a_backup_replaces_nothing_but_an_earlier_one(store, tmp_path):
    backup, other = str(tmp_path / "backup"), tmp_path / "notes.txt"
    other.write_text("Not a store")
    event = Change("event", user="u", item="i", weight=1.0, time=0.0)
    with closing(Store(store)) as opened:
        for count in 1, 2:
            opened.append([[event]])
            assert back_up(store, backup) == count
        opened.append([[event]])
    for source, target in (backup, store), (store, str(other)), (store, store):
        with pytest.raises(RecblendError, match=r"no earlier backup|in use|also an input"):
            back_up(source, target)
    assert (back_up(store, backup), other.read_text()) == (3, "Not a store")


def test_a_new_store_is_private_and_an_old_one_becomes_as_private_as_its_model(rated, sqlite, tmp_path):
    def modes():
        return {file.stat().st_mode & 0o777 for file in tmp_path.glob("store.sqlite*")}

    umask = os.umask(0o022)
    try:
        with in_process(rated, sqlite) as client:
            ok(post(client, {"user": "u", "item": 101}))
            assert Path(f"{sqlite}-wal").exists() and modes() == {0o600}
            for model_mode, store_mode in (0o644, 0o664), (0o640, 0o660), (0o600, 0o600):
                for file in tmp_path.glob("store.sqlite*"):
                    file.chmod(0o664)
                Path(rated).chmod(model_mode)
                hide_like(Path(sqlite), Path(rated))
                assert modes() == {store_mode}
    finally:
        os.umask(umask)
