"""A model is not served with a store that lacks its deletions and events."""

import lzma
import re
from pathlib import Path

import pytest
from samples import sample_frames
from serving import in_process, ok, post

import recblend as rb
from recblend.errors import SettingError
from recblend.server.lineage import default_store, store_of
from recblend.server.training import load_with_store


@pytest.fixture(params=[True, False], ids=["timed", "untimed"])
def log(request):
    return sample_frames(times=request.param)[0]


@pytest.fixture
def first(log, tmp_path):
    """The store of a model that has been served."""
    rb.train(rb.load(log), "popular").save(tmp_path / "m.recblend")
    with in_process(tmp_path / "m.recblend", default_store(tmp_path / "m.recblend")) as client:
        ok(client.delete("/v1/users/1"))
        ok(post(client, {"user": "new", "item": 101}))
        return client.service.store.name


def test_a_model_that_was_trained_with_a_store_needs_that_one(log, first, tmp_path):
    data = load_with_store(first, log)
    assert store_of(tmp_path / "m-v2.recblend", data, first) == first
    for given in None, str(tmp_path / "mistyped.sqlite"):
        with pytest.raises(SettingError, match=f"Give --store {re.escape(first)}"):
            store_of(tmp_path / "m-v2.recblend", data, given)
    with pytest.raises(SettingError, match="trained with another store"):
        store_of(tmp_path / "elsewhere" / "m.recblend", data, None)
    assert [path.name for path in tmp_path.glob("*.sqlite")] == ["m.recblend.sqlite"]


def test_a_model_from_the_same_files_is_not_given_a_new_store(log, first, tmp_path):
    (tmp_path / "m.recblend").unlink()
    later = rb.load(log.sample(fraction=0.8, seed=0))
    with pytest.raises(SettingError, match=f"Give --store {re.escape(first)} to keep them"):
        store_of(tmp_path / "m-v2.recblend", later, None)
    assert store_of(tmp_path / "m-v2.recblend", later, str(tmp_path / "afresh.sqlite")) is None
    assert store_of(tmp_path / "m.recblend", later, None) == first


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_an_unrelated_model_with_the_same_ids_gets_its_own(log, first, seed, tmp_path):
    (tmp_path / "other.db").write_text("No database")
    other = rb.load(sample_frames(seed=seed, times="timestamp" in log.columns)[0])
    assert store_of(tmp_path / "other.recblend", other, None) is None


def test_a_store_of_version_1_is_known_by_its_model(tmp_path):
    fixtures = Path(__file__).with_name("version-1")
    for name, packed in ("m.recblend", "shop.recblend.xz"), ("m.recblend.sqlite", "store.sqlite.xz"):
        (tmp_path / name).write_bytes(lzma.decompress((fixtures / packed).read_bytes()))
    with pytest.raises(SettingError, match="to keep them"):
        store_of(tmp_path / "m-v2.recblend", rb.load(fixtures / "ratings.csv"), None)
    assert store_of(tmp_path / "other.recblend", rb.load(sample_frames()[0]), None) is None
