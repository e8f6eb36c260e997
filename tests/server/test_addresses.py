"""The ways to name a store, and the databases that it may be in."""

import uuid
from contextlib import closing, contextmanager

import pytest
import sqlalchemy as sql
from serving import history, in_process, ok, post

from recblend.errors import RecblendError, SettingError
from recblend.server.store import Change, Store, schema
from recblend.server.store.address import Address
from recblend.server.store.database import Database

EVENT = Change("event", user="Zoë 日本", item="😀", weight=1.0, time=0.0)


def assert_works(address):
    with closing(Store(address)) as store:
        (added,) = store.append([[EVENT, Change("put item", item="日本", facts={"名": "😀"})]])[1]
        assert [change[:9] for run in store.changes(added[0].position - 1) for change in run] == [
            change[:9] for change in added
        ]
        assert "secret" not in store.name


@pytest.mark.parametrize(
    "address",
    ["password=secret colour=red", "Server=db;Password=secret", "postgresql:/me:secret@db/x", "me:secret@db/x"],
)
def test_a_mistyped_address_makes_no_file_and_shows_no_password(address, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SettingError, match="postgresql://USER") as raised:
        Store(address)
    assert "secret" not in str(raised.value) and not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["./day=1.sqlite", "50% é?#.sqlite", "12:30.db"])
def test_a_file_may_have_an_odd_name(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_works(name)
    assert (tmp_path / name).stat().st_size


def test_postgres_is_named_by_keywords_by_several_hosts_or_for_a_pooler(postgres, tmp_path):
    url = sql.make_url(postgres)
    password, port, options = url.password or "secret", url.port or 5432, url.query["options"]
    keywords = f"port={port} user={url.username} password={password} dbname={url.database} options={options}"
    assert_works(f"host={url.host} {keywords}")
    assert_works(f"host={tmp_path},{url.host} {keywords}")  # Nothing listens in that folder.
    hosts, query = f"{url.host}:{port},{url.host}:{port}", f"options={options.replace('=', '%3D')}"
    assert_works(f"postgresql://{url.username}:{password}@{hosts}/{url.database}?{query}&prepare_threshold=None")
    assert_works(f"{postgres}&prepare_threshold=None")
    with closing(Store(postgres)) as store:
        for _ in range(10):
            store.latest_once()
        with store.database.reading() as connection:
            assert not connection.scalar(sql.text("SELECT count(*) FROM pg_prepared_statements"))


@contextmanager
def database_in(encoding, postgres):
    url, name = sql.make_url(postgres), f"test_{uuid.uuid4().hex}"
    engine = sql.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sql.NullPool)
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name} ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0")
        try:
            yield url.set(database=name, query={}).render_as_string(hide_password=False)
        finally:
            connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")


def test_a_database_with_no_encoding_holds_any_text(postgres):
    with database_in("SQL_ASCII", postgres) as address:
        assert_works(address)


def test_a_latin1_database_is_refused_unless_it_has_a_store_already(clicked, postgres):
    with database_in("LATIN1", postgres) as address:
        with pytest.raises(RecblendError, match=r"encoding LATIN1.*CREATE DATABASE"):
            Store(address)
        with closing(Database(Address.of(address))) as database, database.writing() as connection:
            schema.prepare(connection, "the store")
        with in_process(clicked, address) as client:
            ok(post(client, {"user": "Zoë", "item": 101}))
            assert "LATIN1" in post(client, {"user": "日本", "item": 101}).json()["detail"]
            assert history(client, "Zoë") == {101: 1}
            assert ok(client.get("/healthz"))["store"] == "up"
