"""What the cluster trains is what one machine trains."""

import tracemalloc

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from same_lists import assert_same_lists

import recblend as rb

ALS = rb.ALS(factors=8, iterations=3)
SHARDED = {
    "als": ALS,
    "als-without-content": rb.ALS(factors=20, iterations=2, content=0),
    "item-knn": rb.ItemKNN(neighbours=7),
    "centred-item-knn": rb.ItemKNN(similarity="centred"),
    "rp3": rb.RP3(neighbours=9),
    "sequence": rb.Sequence(window=3, neighbours=20),
    "ease": rb.EASE(),
    "damped-ease": rb.EASE(damping=0.4, content=3, head=120),
    "popular": rb.Popular(),
    "bias": rb.Bias(),
    "hybrid": rb.Switching(rb.Weighted([(ALS, 0.6), (rb.Content(), 0.4)]), rb.RP3()),
}


def assert_same_data(ours, theirs):
    assert ours.users.values.equals(theirs.users.values, check_dtypes=True)
    assert ours.items.values.equals(theirs.items.values, check_dtypes=True)
    assert ours.feedback == theirs.feedback
    assert ours.catalogue.table.equals(theirs.catalogue.table)
    for name in "indptr", "items", "values", "times", "item_counts":
        np.testing.assert_array_equal(getattr(ours.histories, name), getattr(theirs.histories, name), strict=True)
    assert described_events(ours) == described_events(theirs)
    assert (set(ours.summary.roles), ours.summary.rows_used) == (set(theirs.summary.roles), theirs.summary.rows_used)


def described_events(data):
    log = data.events
    types = log.by_type([f"{one.name} {one.weight}" for one in log.event_types], "")
    baskets = None if log.baskets is None else data.basket_keys.values.gather(log.baskets).to_list()
    return log.indptr.tolist(), log.items.tolist(), log.values.tolist(), types.tolist(), baskets


def in_parts(events, folder, rows=700):
    for number, part in enumerate(events.iter_slices(rows)):
        part.write_parquet(folder / f"{number:03}.parquet")
    return folder


@pytest.mark.filterwarnings("error::recblend.RecblendWarning")
@pytest.mark.parametrize("model", SHARDED.values(), ids=SHARDED)
def test_lists_equal_those_of_one_machine(cluster, frames, data, folder, model, tmp_path):
    cluster.train(folder, model, items=frames[1], user_features=frames[2], seed=4, output=tmp_path / "m.recblend")
    ours, theirs = rb.Recommender.load(tmp_path / "m.recblend"), rb.train(data, model, seed=4)
    assert ours.model == model
    assert_same_data(ours.data, data)
    assert_same_lists(ours, theirs)
    if theirs.biases:
        assert_frame_equal(ours.predict(frames[0].head(500)), theirs.predict(frames[0].head(500)))


def test_factors_agree_to_float_tolerance(cluster, data):
    ours, theirs = cluster.train(data, ALS).scorer, rb.train(data, ALS).scorer
    np.testing.assert_allclose(ours.factors, theirs.factors, atol=1e-4)
    np.testing.assert_allclose(ours.diagonal, theirs.diagonal, rtol=1e-4)
    assert np.abs(theirs.factors).max() > 0.1


def test_tied_links_are_cut_as_on_one_machine(cluster, frames):
    data, model = rb.load(frames[0].select("user", "item").head(1500)), rb.ItemKNN(neighbours=3)
    ours, theirs = (one.scorer.links.matrix.dense() for one in (cluster.train(data, model), rb.train(data, model)))
    np.testing.assert_array_equal(ours, theirs)


def test_a_model_that_cannot_be_sharded_trains_on_one_worker_and_says_so(cluster, folder):
    with pytest.warns(rb.RecblendWarning, match="One worker trains on all the data, because 'svd'"):
        ours = cluster.train(folder, rb.SVD(factors=4))
    assert_frame_equal(ours.recommend(k=3), rb.train(rb.load(folder), rb.SVD(factors=4)).recommend(k=3))


def messy_logs():
    rng, size = np.random.default_rng(5), 3000
    pairs = pl.DataFrame({"user": rng.integers(60, size=size), "item": rng.integers(30, size=size)})
    day = pl.Series("timestamp", 1.6e9 + 86_400 * rng.integers(5, size=size))
    rated = pairs.with_columns(day, rating=rng.integers(1, 6, size))
    row = pl.int_range(size)
    return {
        "ratings given again at one moment": rated,
        "gaps": rated.with_columns(
            pl.when(row % 7 > 0, row >= 800).then("timestamp"),
            pl.when(row % 11 > 0).then("rating"),
            pl.when(row % 13 > 0).then("user"),
        ),
        "ratings that are all 1": pairs.with_columns(rating=1),
        "text ids and descriptions": pairs.with_columns(
            pl.col("user").cast(str).str.zfill(3),
            item=pl.format("sku{}", "item"),
            description=pl.format("a {} thing", pl.col("item") % 4),
            quantity=rng.integers(-1, 4, size),
        ),
        "returns in another part than the views": pairs.with_columns(
            day, event=pl.Series(rng.choice(["view", "view", "view", "purchase", "return", "dislike"], size))
        ),
        "orders that were cancelled": pairs.with_columns(
            day, order_id=pl.format("o{}", row % 4), status=pl.Series(rng.choice(["paid", "paid", "voided"], size))
        ),
        "one user": rated.with_columns(user=1),
        "two rows": rated.head(2),
    }


@pytest.mark.filterwarnings("ignore::recblend.RecblendWarning")
@pytest.mark.parametrize("events", messy_logs().values(), ids=messy_logs())
def test_parts_are_read_as_one_machine_reads_the_whole(cluster, events, tmp_path):
    assert_same_data(cluster.train(in_parts(events, tmp_path), rb.ALS(factors=2, iterations=1)).data, rb.load(events))


def test_folder_names_are_columns(cluster, frames, data, tmp_path):
    frames[0].write_parquet(tmp_path, partition_by="rating")
    assert_same_data(cluster.train(tmp_path, "popular", items=frames[1], user_features=frames[2]).data, data)


def test_rows_left_out_are_reported_with_their_file_and_row(cluster, frames, tmp_path):
    events = frames[0].with_columns(pl.when(pl.int_range(pl.len()) != 9000).then("rating"))
    with pytest.warns(rb.RecblendWarning, match=r"000\.parquet: left out 1 row with no rating .*row 9001"):
        cluster.train(in_parts(events, tmp_path, 20_000), "popular")


def test_bad_input_gets_a_clear_error(cluster, frames, folder, tmp_path):
    with pytest.raises(rb.DataError, match="no item in common"):
        cluster.train(folder, "als", items=pl.DataFrame({"item": ["x"], "title": ["X"]}))
    with pytest.raises(rb.DataError, match="needs item content"):
        cluster.train(folder, "content")
    frames[0].clear().write_parquet(tmp_path / "a.parquet")
    with pytest.raises(rb.DataError, match="no usable rows"):
        cluster.train(tmp_path, "als")
    frames[0].head(40).write_parquet(tmp_path / "a.parquet")
    frames[0].head(40).drop("rating").write_parquet(tmp_path / "b.parquet")
    with pytest.raises(rb.DataError, match=r"b\.parquet.* rating column"):
        cluster.train(tmp_path, "als")
    (tmp_path / "b.parquet").write_bytes((tmp_path / "a.parquet").read_bytes()[:-9])
    with pytest.raises(rb.DataError, match=r"b\.parquet cannot be read"):
        cluster.train(tmp_path, "als")
    with pytest.raises(rb.RecblendError, match="also an input"):
        cluster.train(tmp_path / "a.parquet", "als", output=tmp_path / "a.parquet")


def test_this_process_never_holds_all_events(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr("recblend.cluster.shards.EVENTS_A_SHARD", 170_000)
    row = pl.int_range(2_000_000)
    events = pl.select(user=row % 2000, item=row // 2000, rating=row % 7 % 5 + 1, timestamp=1_600_000_000 + row)
    events.write_parquet(tmp_path / "events.parquet")
    model = rb.ALS(factors=2, iterations=1)
    cluster.train(events.head(5000), model)  # Imports are not counted.
    tracemalloc.start()
    try:
        trained = cluster.train(tmp_path / "events.parquet", model, output=tmp_path / "m.recblend")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    histories = trained.data.histories
    assert len(histories.items) == len(events)
    assert peak < (histories.items.nbytes + histories.values.nbytes + histories.times.nbytes) / 2
