import os
import shutil
import uuid
import warnings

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
