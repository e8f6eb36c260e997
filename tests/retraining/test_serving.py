"""Retraining beside real servers."""

import os
import re
import shutil

import polars as pl
import pytest
from serving import history, launched, ok, post, until

import recblend as rb
from recblend.cli import main
from recblend.retraining.versions import Versions

pytestmark = pytest.mark.filterwarnings("ignore::recblend.RecblendWarning")


@pytest.fixture
def model(log, tmp_path, monkeypatch):
    monkeypatch.delenv("RECBLEND_STORE", raising=False)
    log[0].write_csv(tmp_path / "ratings.csv")
    rb.train(rb.load(tmp_path / "ratings.csv"), "ease").save(tmp_path / "model")
    return tmp_path / "model"


def run(*arguments):
    with pytest.raises(SystemExit) as ended:
        main(list(map(str, arguments)))
    return ended.value.code


def served_version(client):
    return ok(client.get("/v1/users/1/recommendations"))["model"]


def metric(client, name):
    return float(re.search(rf"^{re.escape(name)} (\S+)", client.get("/metrics").text, re.MULTILINE)[1])


def test_events_and_deletions_last_through_retraining_a_wrong_file_and_rollback(model, log, tmp_path):
    first = rb.Recommender.load(model).version
    with launched(tmp_path, "serve", model, "--port", 0) as client:
        ok(post(client, {"user": "ann", "item": 101, "rating": 5}))
        ok(client.delete("/v1/users/7"))
        assert run("retrain", model) == 0
        second = rb.Recommender.load(model)
        assert second.data.histories.take(second.data.users.find(["ann", 7])).lengths.tolist() == [1, 0]
        until(lambda: served_version(client) == second.version)
        ok(post(client, {"user": "ann", "item": 102, "rating": 4}))
        ok(client.delete("/v1/users/8"))

        rb.train(rb.load(log[0].with_columns(pl.col("item") + 500)), "popular").save(tmp_path / "other")
        shutil.copyfile(tmp_path / "other", model)
        until(lambda: metric(client, 'recblend_model_refused{check="ids"}') == 1)
        assert served_version(client) == second.version and "another log" in client.log()

    with launched(tmp_path, "serve", model, "--port", 0) as client:
        assert served_version(client) == second.version
        assert run("rollback", model, "--to", first) == 0
        until(lambda: served_version(client) == first)
        assert history(client, "ann") == {101: 5, 102: 4}
        assert history(client, 7) == history(client, 8) == {}
        assert metric(client, 'recblend_model_refused{check="ids"}') == 0


def test_one_of_two_servers_retrains_and_both_swap(model, tmp_path):
    first, options = rb.Recommender.load(model).version, ("serve", model, "--port", 0, "--retrain-every", "1h")
    with launched(tmp_path, "serve", model, "--port", 0) as client:
        ok(post(client, {"user": "ann", "item": 101, "rating": 5}))
    os.utime(model, (0, 0))
    with launched(tmp_path, *options) as one, launched(tmp_path, *options) as other:
        until(lambda: served_version(one) == served_version(other) != first)
        assert metric(other, 'recblend_retraining_last_seconds{outcome="live"}') > 0
        assert (one.log() + other.log()).count("in process") == 1
    assert [entry.action for entry in Versions(model).history()] == ["found", "retrain"]
