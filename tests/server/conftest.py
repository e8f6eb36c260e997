import os
import shutil
import uuid
import warnings

import numpy as np
import polars as pl
import pytest
from samples import sample_frames

import recblend as rb


@pytest.fixture(autouse=True)
def _quiet_as_a_server():
    warnings.simplefilter("ignore", rb.RecblendWarning)


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    """Tables with ratings and without, and a model of each."""
    folder = tmp_path_factory.mktemp("served")
    events, items, users = sample_frames()
    tables = {"ratings": events, "clicks": events.drop("rating"), "items": items, "users": users}
    for name, table in tables.items():
        table.write_csv(folder / f"{name}.csv")
    blend = rb.Weighted([(rb.ALS(factors=8), 0.5), (rb.Content(), 0.4), (rb.Bias(), 0.1)])
    rb.train(rb.load(events, items, users), blend).save(folder / "rated.recblend")
    rb.train(rb.load(tables["clicks"], items), rb.ALS(factors=8)).save(folder / "clicked.recblend")
    return folder


@pytest.fixture
def rated(files, tmp_path):
    return shutil.copy(files / "rated.recblend", tmp_path / "rated.recblend")


@pytest.fixture
def clicked(files, tmp_path):
    return shutil.copy(files / "clicked.recblend", tmp_path / "clicked.recblend")


@pytest.fixture
def sqlite(tmp_path):
    return str(tmp_path / "store.sqlite")


@pytest.fixture
def postgres():
    """The address of an empty schema."""
    import sqlalchemy as sql

    if not os.environ.get("RECBLEND_TEST_POSTGRES"):
        pytest.skip("RECBLEND_TEST_POSTGRES names no PostgreSQL database (.ci/run starts one)")
    url, schema = sql.make_url(os.environ["RECBLEND_TEST_POSTGRES"]), f"test_{uuid.uuid4().hex}"
    engine = sql.create_engine(url, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE SCHEMA {schema}")
        yield url.update_query_dict({"options": f"-csearch_path={schema}"}).render_as_string(hide_password=False)
        connection.exec_driver_sql(f"DROP SCHEMA {schema} CASCADE")
    engine.dispose()


@pytest.fixture(params=["sqlite", "postgres"])
def store(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def client(rated, sqlite):
    from serving import in_process

    with in_process(rated, sqlite) as client:
        yield client


@pytest.fixture(scope="session")
def shop_files(tmp_path_factory):
    """A log with types, orders and times, a catalogue with prices, and a model of them."""
    folder, rng = tmp_path_factory.mktemp("shop"), np.random.default_rng(0)
    rows = []
    for order in range(300):
        user, moment = f"u{order % 40}", 1_600_000_000 + 3600 * order
        looked_at, *bought = rng.choice(np.arange(order % 4, 40, 4), 4, replace=False)
        rows.append((user, f"p{looked_at}", "view", None, moment))
        rows += [(user, f"p{item}", "purchase", f"o{order}", moment + 60) for item in bought[: 1 + order % 3]]
    pl.DataFrame(rows, ["user", "item", "event", "order_id", "timestamp"], orient="row").write_csv(folder / "log.csv")
    items = [(f"p{n}", f"Thing number {n}", f"brand {n % 5}", 1.5 + n, n % 3) for n in range(40)]
    pl.DataFrame(items, ["item", "title", "brand", "price", "stock"], orient="row").write_csv(folder / "items.csv")
    users = {"user": [f"u{n}" for n in range(40)], "likes": [f"brand {n % 5}" for n in range(40)]}
    pl.DataFrame(users).write_csv(folder / "users.csv")
    rb.train(rb.load(*(folder / f"{name}.csv" for name in ("log", "items", "users"))), "ease").save(folder / "model")
    return folder


@pytest.fixture
def shop(shop_files, tmp_path):
    """A copy of that folder, with the files' times."""
    return shutil.copytree(shop_files, tmp_path / "shop")


@pytest.fixture
def shop_client(shop, sqlite):
    from serving import in_process

    with in_process(shop / "model", sqlite) as client:
        yield client
