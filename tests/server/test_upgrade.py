"""A store of version 1 opens whole. version-1/make.py says what is in it."""

import lzma
import shutil
from contextlib import closing
from pathlib import Path

import pytest
from serving import details, history, in_process, listed, ok, post, stored

import recblend as rb
from recblend.server.store import Store
from recblend.server.store.address import Address
from recblend.server.store.backup import back_up
from recblend.server.store.change_log import version_of
from recblend.server.store.database import Database
from recblend.server.training import load_with_store

FIXTURES = Path(__file__).with_name("version-1")


@pytest.fixture
def old_model(tmp_path):
    (tmp_path / "model").write_bytes(lzma.decompress((FIXTURES / "shop.recblend.xz").read_bytes()))
    return tmp_path / "model"


@pytest.fixture
def old_store(store):
    if store.endswith(".sqlite"):
        Path(store).write_bytes(lzma.decompress((FIXTURES / "store.sqlite.xz").read_bytes()))
    else:
        with closing(Database(Address.of(store))) as database, database.writing() as connection:
            connection.exec_driver_sql((FIXTURES / "postgres.sql").read_text("utf-8"))
    return store


def assert_is_whole(client):
    assert history(client, "ann") == {1: 5, 2: 3, 4: 5}
    assert history(client, "bob") == {9: 4}
    assert history(client, "zoë")[1] >= 4 > history(client, "zoë")[2]
    assert set(listed(client, "nobody")) == {1, 3, 4, 5, 9}
    assert details(client, 1) == {"title": "Tea pot", "price": 1.5, "colours": None}
    assert details(client, 9) == {"title": "Crème jug", "price": 9, "colours": ["red", "blue"]}
    assert ok(post(client, {"user": "ann", "item": 4, "id": "e1"})) == {"accepted": 0, "duplicates": 1}


def test_it_is_served_whole_and_takes_new_kinds_of_change(old_model, old_store):
    with in_process(old_model, old_store) as client:
        assert_is_whole(client)
        assert sorted(change.item for change in stored(client) if change.facts is not None) == ["1", "2", "3", "9"]
        ok(post(client, {"session": "s", "item": 5, "type": "purchase", "quantity": 2, "basket": "b"}))
        assert ok(client.post("/v1/users/dee/merge", json={"from": "s"})) == {"moved": 1}
    with in_process(old_model, old_store) as client:
        assert_is_whole(client)
        assert list(history(client, "dee")) == [5]
        ok(client.put("/v1/items/2", json={}))
        assert details(client, 2)["price"] == 2.5


def test_it_is_trained_on_whole(old_store, tmp_path):
    items = shutil.copy(FIXTURES / "items.csv", tmp_path)  # saved later than the puts, with nothing changed
    rb.train(load_with_store(old_store, FIXTURES / "ratings.csv", items), "popular").save(tmp_path / "new")
    with in_process(tmp_path / "new", old_store) as client:
        assert_is_whole(client)


def test_a_backup_leaves_it_as_it_was_and_is_whole(old_model, old_store, tmp_path):
    assert back_up(old_store, str(tmp_path / "copy.sqlite")) == 4
    with closing(Database(Address.of(old_store))) as database:
        assert version_of(database, must_exist=True) == 1
    with in_process(old_model, str(tmp_path / "copy.sqlite")) as client, closing(Store(old_store)) as original:
        assert_is_whole(client)
        assert client.service.store.identity() == original.identity()
