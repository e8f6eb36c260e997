"""Tables and queries in SQLite and PostgreSQL."""

import os
import secrets
import socket
import sqlite3
import traceback
import uuid
from contextlib import closing
from datetime import UTC, datetime

import pytest
import sqlalchemy as sql

import recblend as rb
from recblend.cli import main
from recblend.data.reading import databases
from recblend.data.reading.locations import recorded, without_password

SHOP = """
CREATE TABLE customers (id INTEGER, email TEXT, age INTEGER);
CREATE TABLE products (id TEXT, name TEXT, price NUMERIC(6, 2));
CREATE TABLE orders (customer_id INTEGER, product_id TEXT, quantity INTEGER, created_at TIMESTAMP);
INSERT INTO customers VALUES (1, 'ann@example.org', 30), (2, 'bob@example.org', 41);
INSERT INTO products VALUES ('007', 'Mug', 4.5), ('7', 'Cup', 12), ('#1', 'Pot', NULL);
INSERT INTO orders VALUES
    (1, '007', 2, '2024-01-31 10:00:00'), (1, '7', 1, '2024-02-01 10:00:00'), (2, '#1', 3, '2024-02-02 10:00:00')
"""
BOUGHT = {(1, "007"): 2, (1, "7"): 1, (2, "#1"): 3}


def run(url, script):
    with sql.create_engine(url, poolclass=sql.NullPool, isolation_level="AUTOCOMMIT").connect() as connection:
        for statement in script.split(";"):
            connection.exec_driver_sql(statement)


@pytest.fixture(scope="module")
def postgres():
    server = os.environ.get("RECBLEND_TEST_POSTGRES") or pytest.skip("RECBLEND_TEST_POSTGRES is not set")
    name = f"sources_{secrets.token_hex(4)}"
    run(server, f"CREATE DATABASE {name}")
    url = sql.make_url(server).set(database=name)
    url = url.set(password=url.password or "hunter2").render_as_string(hide_password=False)
    run(url, SHOP)
    yield url
    run(server, f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def sqlite(tmp_path):
    run(f"sqlite:///{tmp_path}/our shop.db", SHOP)
    return f"{tmp_path}/our shop.db"


@pytest.fixture(params=["file", "sqlite", "postgres"])
def shop(request):
    if request.param == "postgres":
        return request.getfixturevalue("postgres")
    return ("sqlite:///" if request.param == "sqlite" else "") + request.getfixturevalue("sqlite")


def command(capsys, *words):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, words)))
    return stop.value.code, "".join(capsys.readouterr())


def test_tables_are_picked_by_name_or_by_their_columns(shop, pairs):
    assert pairs(f"{shop}#Orders") == pairs(shop) == BOUGHT
    for data in rb.load(shop, shop, shop), rb.load(shop, f"{shop}#products", f"{shop}#customers"):
        assert data.catalogue.table.rows() == [("Pot", None), ("Mug", 4.5), ("Cup", 12)]
        assert data.attributes.table["age"].to_list() == [30, 41]
        assert data.histories.times.min() == datetime(2024, 1, 31, 10, tzinfo=UTC).timestamp()


def test_a_query_may_hold_any_character(shop, pairs):
    query = "-- recent\nSELECT * FROM orders WHERE product_id LIKE '#%' OR product_id IN ('a@b', ':c?');"
    assert pairs(rb.Query(shop, query)) == pairs(f"{shop}#{query}") == {(2, "#1"): 3}


def test_mistakes_are_named(shop):
    with pytest.raises(rb.DataError, match=r"no table 'order'\. Its tables are 'customers', 'orders', 'products'"):
        rb.load(f"{shop}#order")
    with pytest.raises(rb.DataError, match=r"cannot be read: .*nope"):
        rb.load(rb.Query(shop, "SELECT nope FROM orders"))
    with pytest.raises(rb.DataError, match="no usable rows"):
        rb.load(rb.Query(shop, "SELECT * FROM orders WHERE 1 = 0"))


def test_a_query_cannot_write(shop, pairs):
    with pytest.raises(rb.DataError):
        rb.load(rb.Query(shop, "WITH one AS (SELECT 1) DELETE FROM orders RETURNING *"))
    assert pairs(shop) == BOUGHT


def test_two_tables_that_fit_are_not_chosen_between(sqlite):
    run(f"sqlite:///{sqlite}", "CREATE VIEW reviews AS SELECT * FROM orders")
    with pytest.raises(rb.DataError, match=r"Name one as .*shop\.db#orders"):
        rb.load(sqlite)


def test_a_missing_file_is_not_created(tmp_path):
    with pytest.raises(rb.DataError, match="There is no file"):
        rb.load(f"sqlite:///{tmp_path}/absent.db#orders")
    assert not list(tmp_path.iterdir())


def test_types_may_change_from_batch_to_batch(tmp_path, pairs, monkeypatch):
    monkeypatch.setattr(databases, "ROWS_A_BATCH", 2)
    rows = [(1, 7, None), (1, 8, None), (2, 7, 4), (2, 8, 5), (3, "x", 4.5), (3, 9, 1), (4, 2**62, "3")]
    with closing(sqlite3.connect(tmp_path / "log.db", autocommit=True)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("CREATE TABLE log (user, item, rating)")
        connection.executemany("INSERT INTO log VALUES (?, ?, ?)", rows)
        assert pairs(tmp_path / "log.db") == {(user, str(item)): float(rating) for user, item, rating in rows[2:]}


def test_the_types_of_postgresql(postgres):
    run(postgres, "CREATE SCHEMA IF NOT EXISTS web")
    user = uuid.UUID(int=7 << 100)
    run(
        postgres,
        f"""CREATE TABLE web."Log" AS SELECT '{user}'::uuid AS user_id, 12345678901234567::numeric AS item_id,
        '2024-01-01 05:30+05:30'::timestamptz AS created_at""",
    )
    items = "SELECT 12345678901234567 AS item_id, ARRAY['a', 'b'] AS tags, true AS organic, current_date AS added"
    data = rb.load(f"{postgres}#web.Log", rb.Query(postgres, items))
    assert (data.users.values[0], data.items.values[0]) == (str(user), 12345678901234567)
    assert data.histories.times.tolist() == [datetime(2024, 1, 1, tzinfo=UTC).timestamp()]
    assert data.catalogue.table.row(0)[:2] == (["a", "b"], True)


def test_commands_read_a_server_and_keep_its_password_to_themselves(postgres, tmp_path, capsys):
    model, query = tmp_path / "shop.recblend", f"{postgres}#SELECT * FROM orders"
    trained = command(capsys, "train", query, "--items", f"{postgres}#products", "--model", "popular", "-o", model)
    inspected = command(capsys, "inspect", f"{postgres}#orders")
    refused = command(capsys, "inspect", postgres.replace("sources_", "absent_"))
    assert (trained[0], inspected[0]) == (0, 0) and "does not exist" in refused[1]
    password = f":{sql.make_url(postgres).password}@"
    assert password not in trained[1] + inspected[1] + refused[1] and password.encode() not in model.read_bytes()


def test_an_output_cannot_replace_the_database(sqlite, capsys):
    assert "also an input" in command(capsys, "train", f"sqlite:///{sqlite}#orders", "-o", sqlite)[1]


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://ann:{}@{}/shop",
        "postgres://ann:{}#x@{}/shop#orders",
        "postgresql://ann:x@{}@{}/shop#SELECT '@'",
        "postgresql://ann@{1}/shop?password={0}&sslmode=odd#orders",
        "postgresql://ann:{}@{}x/shop",
        "postgresql:/ann:{}@{}/shop",
        "postgresql+absent://ann:{}@{}/shop",
        "mysql://ann:{}@{}/shop",
        "https://ann:{}@{}/log.csv",
        "password={} host={}",
    ],
)
def test_no_error_holds_the_password(form):
    password = secrets.token_hex(6)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # It holds the port and does not listen, so connections are refused.
        address = f"127.0.0.1:{ours.getsockname()[1]}"
        with pytest.raises(rb.DataError) as refusal:
            rb.load(form.format(password, address))
    assert password not in "".join(traceback.format_exception(refusal.value))


def test_a_recorded_source_has_no_password_and_a_full_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    query = rb.Query("postgresql://ann:secret@db/shop?password=secret", "SELECT * FROM t WHERE a = 'x:y@z'")
    assert recorded(query) == "postgresql://ann@db/shop#SELECT * FROM t WHERE a = 'x:y@z'"
    assert "secret" not in repr(query)
    assert recorded("logs/*.zip#a.csv") == f"{tmp_path}/logs/*.zip#a.csv"
    assert recorded([{"user": 1}]) is None
    assert without_password("postgresql://db:5432/shop#orders") == "postgresql://db:5432/shop#orders"
