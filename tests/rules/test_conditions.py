"""Filters, held to SQLite's reading of the same text."""

import sqlite3
from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

import recblend as rb
from recblend.rules import Rules

SIZE = 40
RNG = np.random.default_rng(0)


def with_gaps(values):
    return [None if RNG.random() < 0.2 else value for value in values.tolist()]


TODAY = datetime.now(UTC).date()
ITEMS = pl.DataFrame(
    {
        "item": range(SIZE),
        "price": with_gaps(RNG.integers(1, 20, SIZE) / 2),
        "stock": with_gaps(RNG.integers(0, 4, SIZE)),
        "brand": with_gaps(RNG.choice(["Acme", "acme", "O'Neill", "50% off", "a.b", "Café"], SIZE)),
        "on_sale": with_gaps(RNG.random(SIZE) < 0.5),
        "added": with_gaps(np.datetime64("2024-01-01") + RNG.integers(0, 9, SIZE)),
        "Unit Cost": RNG.integers(1, 9, SIZE),
        "fresh": [TODAY - timedelta(days=10 * number + 5) for number in range(SIZE)],
        "tags": [["red", "big"], ["red"], ["blue", "small"], None] * (SIZE // 4),
        "weight": pl.Series([4.99, 0.1] * (SIZE // 2), dtype=pl.Float32),
    }
)
USERS = pl.DataFrame({"user": [1, 2, 3], "colour": ["red", "blue", None], "budget": [3, 8, 5]})
EVENTS = pl.DataFrame({"user": [1, 2, 3, 3], "item": [0, 1, 2, 3]})


@pytest.fixture(scope="module")
def rec():
    return rb.train(rb.load(EVENTS, ITEMS, USERS), "popular")


@pytest.fixture(scope="module")
def database():
    table = ITEMS.drop("tags", "weight").cast({"added": pl.String, "fresh": pl.String})
    connection = sqlite3.connect(":memory:")
    connection.execute("PRAGMA case_sensitive_like = ON")
    connection.execute(f"CREATE TABLE items ({', '.join(f'[{name}]' for name in table.columns)})")
    connection.executemany(f"INSERT INTO items VALUES ({', '.join('?' * table.width)})", table.rows())
    yield connection
    connection.close()


def passing(rec, text, user=1, **options):
    options = {"k": SIZE, "include_seen": True} | options
    return set(rec.recommend([user], filter=text, **options)["item"])


def random_condition(rng, depth):
    if depth and rng.random() < 0.75:
        left, right = random_condition(rng, depth - 1), random_condition(rng, depth - 1)
        return rng.choice([f"({left} AND {right})", f"{left} or {right}", f"NOT ({left})", f"{left} AND NOT {right}"])
    compare, number, negate = (
        rng.choice(["<", "<=", "=", "<>", "!=", ">", ">="]),
        rng.integers(8),
        rng.choice(["", "NOT"]),
    )
    return rng.choice(
        [
            f"price {compare} {number}",
            f"{number}.5 {compare} PRICE",
            f'price - "Unit Cost" {compare} -{number} / 2.0',
            f"price / stock {compare} {number}",
            f"stock {negate} BETWEEN 1 AND {number}",
            f"stock {negate} IN (0, {number})",
            f"stock {negate} IN ({number}, NULL)",
            f"brand {compare} 'Acme'",
            f"brand {negate} IN ('O''Neill', 'Café')",
            f"brand {negate} LIKE '{rng.choice(['_cme', 'a%', '%.%', 'Caf_'])}'",
            f"brand {negate} LIKE '%!%%' ESCAPE '!'",
            f"{rng.choice(['price', 'brand', 'added', 'on_sale'])} IS {negate} NULL",
            f"on_sale IS {negate} {rng.choice(['TRUE', 'FALSE'])}",
            f"on_sale = {rng.choice(['TRUE', 'false', '1', '0'])}",
            f"stock IS {negate} DISTINCT FROM {rng.choice(['1', 'NULL', 'price'])}",
            f"added {compare} '2024-01-0{number + 1}'",
            f"item {compare} {number}",
            "on_sale",
            "stock",
            "price = NULL",
        ]
    )


@pytest.mark.filterwarnings("ignore:No item passes")
@pytest.mark.parametrize("seed", range(8))
def test_a_filter_selects_what_sqlite_does(rec, database, seed):
    rng = np.random.default_rng(seed)
    for _ in range(60):
        text = str(random_condition(rng, rng.integers(4)))
        assert passing(rec, text) == {item for (item,) in database.execute(f"SELECT item FROM items WHERE {text}")}, (
            text
        )


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("tags = 'red'", lambda row: "red" in (row["tags"] or [])),
        ("'big' IN tags", lambda row: "big" in (row["tags"] or [])),
        ("tags <> 'big'", lambda row: row["tags"] and "big" not in row["tags"]),
        ("tags IN ('big', 'blue')", lambda row: {"big", "blue"} & set(row["tags"] or [])),
        ("tags NOT IN ('big', 'blue')", lambda row: row["tags"] == ["red"]),
        ("tags LIKE 'b%'", lambda row: row["tags"] and row["tags"] != ["red"]),
        ("tags IS NULL", lambda row: row["tags"] is None),
        ("brand ILIKE 'ACME'", lambda row: row["brand"] in ("Acme", "acme")),
        ("weight = 4.99", lambda row: row["item"] % 2 == 0),
        ("price = '4.5' OR item = '7'", lambda row: row["price"] == 4.5 or row["item"] == 7),
        ("on_sale = 'yes'", lambda row: row["on_sale"]),
        ("added >= DATE '2024-01-05'", lambda row: row["added"] and row["added"] >= date(2024, 1, 5)),
        ("added < '2024-01-03T02:00+03:00'", lambda row: row["added"] and row["added"] <= date(2024, 1, 2)),
        ("fresh > CURRENT_DATE - INTERVAL '30 days'", lambda row: row["item"] < 3),
        ("fresh + INTERVAL '3' WEEK > CURRENT_TIMESTAMP", lambda row: row["item"] < 2),
        ("price <= user.budget", lambda row: row["price"] and row["price"] <= 3),
        ("user.colour IN tags", lambda row: "red" in (row["tags"] or [])),
        ("brand IN tags OR tags = tags", lambda row: row["tags"]),
        ("NOT tags = brand", lambda row: row["tags"] and row["brand"]),
        ("TRUE", lambda row: True),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_lists_dates_and_attributes(rec, text, holds):
    assert passing(rec, text) == {row["item"] for row in ITEMS.iter_rows(named=True) if holds(row)}


def test_a_filter_can_refer_to_the_item_on_the_page(rec):
    like_the_first = {item for item in range(1, SIZE) if item % 4 < 2}
    assert passing(rec, "tags = context.tags", placement="trending", context=[0]) == like_the_first
    assert passing(rec, "item < context.item", placement="trending", context=[9, 3]) == {0, 1, 2}
    assert passing(rec, "tags = context.tags", placement="trending", context=[3]) == set()
    assert passing(rec, "'red' IN context.tags AND item = 2", placement="trending", context=[0]) == {2}
    assert passing(rec, "brand NOT IN context.tags", placement="trending", context=[3]) == set()


def test_a_missing_attribute_matches_nothing_unless_the_filter_allows_for_it(rec):
    assert passing(rec, "tags = user.colour", user=3) == set()
    assert len(passing(rec, "user.colour IS NULL OR tags = user.colour", user=3)) == SIZE


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("prise < 5", "no column 'prise'. The columns are: price, stock"),
        ("brand = Acme", "no column 'Acme'.*single quotes"),
        ("user.age > 5", "users have no column 'age'"),
        ("page.brand = brand", "context.COLUMN"),
        ("price <", "missing near < at character 7"),
        ("price < 5 stock", "stock at character 11"),
        ("(price < 5", "missing"),
        ("brand = 'Acme", "never closed"),
        (" ", "no condition"),
        ("price < 'cheap'", r"price \(numbers\) cannot be compared with 'cheap' \(text\)"),
        ("brand > 5", r"brand \(text\) cannot be compared"),
        ("brand", "must be compared"),
        ("added > 'May'", "not a date"),
        ("added > 2024-01-01", r"added \(dates\) cannot be compared"),
        ("added > CURRENT_DATE - 30", "INTERVAL"),
        ("tags > 'a'", "holds lists"),
        ("item IN (SELECT item FROM read_csv('items.csv'))", "SELECT at character 10 is not allowed"),
        ("lower(brand) = 'acme'", "functions cannot be called"),
        ("\"read_csv\"('items.csv') = 1", "functions cannot be called"),
        ("price < 5; DROP TABLE items", "; at character 10"),
        ("brand || 'x' = 'y'", "not supported"),
        ("brand::int = 1", "not supported"),
        ("price = ?", "not supported"),
    ],
)
def test_a_mistake_names_the_column_or_the_place(rec, text, message):
    with pytest.raises(rb.SettingError, match=message):
        passing(rec, text)


@pytest.mark.parametrize(
    "text", ["price < 5 OR " * 400 + "TRUE", "(" * 17 + "stock" + ")" * 17, "NOT " * 30 + "stock", "- " * 100 + "1"]
)
def test_length_and_depth_are_limited(text):
    with pytest.raises(rb.LimitError, match="at most"):
        Rules.of(filter=text)


def test_a_long_flat_condition_is_within_the_limits(rec):
    assert passing(rec, " OR ".join(f"item={number}" for number in range(5, 330))) == set(range(5, SIZE))


@pytest.mark.filterwarnings("ignore:No item passes")
def test_any_run_of_words_is_a_filter_or_a_clear_mistake(rec):
    operands = "price brand tags added on_sale user.colour context.price 1 2.5 1e999 'a' '2024-01-01' NULL TRUE"
    others = '( ) , AND OR NOT IN IS LIKE BETWEEN ESCAPE = < <> + - * / % . INTERVAL DAY DATE CURRENT_DATE "" AS ANY @a'
    words = f"{operands} {others}".split()
    rng, accepted = np.random.default_rng(0), 0
    for _ in range(3000):
        try:
            passing(rec, " ".join(rng.choice(words, rng.integers(1, 6))), k=1)
            accepted += 1
        except rb.SettingError:
            continue
    assert 20 < accepted < 1000
