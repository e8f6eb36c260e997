"""Lists, folds and trials on the cluster, from Python and from the command line."""

import json

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import recblend as rb
from recblend.cli import main

ALS = rb.ALS(factors=8, iterations=3)
CLOSE = {"rel_tol": 1e-4, "abs_tol": 1e-5}


@pytest.fixture(scope="module")
def trained(data):
    return rb.train(data, rb.Weighted([(ALS, 0.6), (rb.Content(), 0.4)]))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"k": 3, "where": {"genres": "Comedy"}, "exclude": [102, 106], "include_seen": True, "diversity": 0.5},
        {"users": [7, 3], "explain": True},
        {"history": [101, 105]},
        {"users": []},
    ],
    ids=str,
)
def test_parts_hold_the_lists_of_one_machine(cluster, trained, options, tmp_path):
    rows, expected = cluster.recommend(trained, tmp_path / "lists", **options), trained.recommend(**options)
    assert_frame_equal(pl.read_parquet(tmp_path / "lists"), expected, **CLOSE)
    assert rows == len(expected)


def test_variety_without_content_goes_by_everybody_s_histories(cluster, frames):
    trained = rb.train(rb.load(frames[0]), rb.RP3())
    batches = list(cluster.recommend_in_batches(trained, diversity=0.6))
    assert len(batches) == 4
    assert_frame_equal(pl.concat(batches), trained.recommend(diversity=0.6))


def test_a_worker_gets_the_model_once(cluster, trained, tmp_path, monkeypatch):
    def fetched(dask_worker):
        keys = [key for entry in dask_worker.transfer_incoming_log for key in entry["keys"]]
        dask_worker.transfer_incoming_log.clear()
        return [key for key in keys if key.startswith("shared")]

    cluster.client.run(fetched)
    cluster.recommend(trained, tmp_path / "lists")
    assert len(list((tmp_path / "lists").iterdir())) == 4
    assert sum(map(len, cluster.client.run(fetched).values())) <= 1  # The other got it from the scheduler.


def test_a_rerun_leaves_only_its_own_parts(cluster, trained, tmp_path):
    cluster.recommend(trained, tmp_path / "lists")
    killed_run = tmp_path / ".lists.recblend-0123456789ab"
    killed_run.mkdir()
    (killed_run / "part-000007.recblend.parquet").write_bytes(b"PAR1")
    with pytest.warns(rb.RecblendWarning, match="Unknown user"):
        cluster.recommend(trained, tmp_path / "lists", users=[1, 99_999], k=2)
    assert [path.name for path in tmp_path.rglob("*")] == ["lists", "part-000000.recblend.parquet"]
    assert pl.read_parquet(tmp_path / "lists")["user"].to_list() == [1, 1, 99_999, 99_999]


def test_nothing_but_earlier_lists_is_replaced(cluster, trained, tmp_path):
    (tmp_path / "part-00000.parquet").write_text("another tool's")
    with pytest.raises(rb.RecblendError, match=r"holds part-00000\.parquet"):
        cluster.recommend(trained, tmp_path)
    with pytest.raises(rb.RecblendError, match="it is a file"):
        cluster.recommend(trained, tmp_path / "part-00000.parquet")
    with pytest.raises(rb.RecblendError, match="Cannot write"):
        cluster.recommend(trained, tmp_path / "no" / "lists")
    cluster.recommend(trained, tmp_path / "lists", users=[1])
    with pytest.raises(rb.RecblendError, match="holds an input"):
        cluster.recommend(trained, tmp_path / "lists", exclude=tmp_path / "lists")
    assert (tmp_path / "part-00000.parquet").read_text() == "another tool's"


def test_folds_give_the_figures_of_one_machine(cluster, data):
    options = {"models": {"als": ALS}, "split": "random", "folds": 3}
    ours, theirs = cluster.evaluate(data, **options), rb.evaluate(data, **options)
    for model in "als", "popular":
        assert ours.value(model, "ndcg@10") == theirs.value(model, "ndcg@10") > 0


def test_trials_are_those_of_one_machine_and_run_on_every_worker(cluster, data):
    def done():
        return cluster.client.run(lambda dask_worker: dask_worker.state.executed_count)

    before = done()
    ours, theirs = cluster.tune(data, "rp3", trials=8), rb.tune(data, "rp3", trials=8, at_once=2)
    assert_frame_equal(ours.trials.drop("seconds"), theirs.trials.drop("seconds"))
    assert [count - before[worker] >= 2 for worker, count in done().items()] == [True, True]


def test_a_worker_s_notes_and_refusals_reach_the_caller(cluster, frames):
    data = rb.load(frames[0].drop("rating"))
    with pytest.raises(rb.DataError, match="learns from ratings"):
        cluster.evaluate(data, "bias")
    lists = pl.DataFrame({"user": [1, 2, None], "item": [101, 102, None], "rank": 1})
    lists = pl.concat([lists, pl.DataFrame({"user": [1], "item": [None], "rank": 2})], how="vertical_relaxed")
    with pytest.warns(rb.RecblendWarning, match="left out"):
        cluster.evaluate(data, [], answers={"today": lists})


def test_every_command_takes_an_address(cluster, data, folder, tmp_path, monkeypatch, capsys):
    def run(command):
        with pytest.raises(SystemExit) as stop:
            main([*command.split(), "--cluster", cluster.client.scheduler.address])
        printed = capsys.readouterr()
        assert not stop.value.code, printed.err
        return printed.out

    monkeypatch.chdir(tmp_path)
    (tmp_path / "events").symlink_to(folder)
    run("tune events --model rp3 --trials 2 --output tuned.toml")
    run("train events --model tuned.toml --output m.recblend")
    run("recommend m.recblend -k 3 --output lists.parquet")
    run("recommend m.recblend -k 3 --output lists.csv")
    expected = rb.train(rb.load(folder), "tuned.toml").recommend(k=3)
    for lists in pl.read_parquet("lists.parquet/*.parquet"), pl.read_csv("lists.csv"):
        assert_frame_equal(lists, expected, check_dtypes=False)
    assert "tuned" in json.dumps(json.loads(run("evaluate events --model tuned.toml --folds 2 --json")))
