"""`auto` after a good part of the log has come in by `update`, where items come into fashion and go."""

import numpy as np
import polars as pl
import pytest

import recblend as rb
from recblend.auto.folds import Fold

QUICK = rb.Auto(shortlist=60, lists=3000)
DAY, START = 86_400, 1_700_000_000
TRAINED, UPDATED = START + 85 * DAY, START + 95 * DAY


@pytest.fixture(scope="module")
def log():
    """Each of 300 items sells for about a week, mostly to one of four tastes. Its content says nothing of either."""
    rng, count = np.random.default_rng(0), 20_000
    launches, sizes = rng.uniform(0, 105, 300), rng.lognormal(0, 1.2, 300)
    items = rng.choice(300, count, p=sizes / sizes.sum())
    users = 4 * rng.integers(200, size=count) + np.where(
        rng.random(count) < 0.7, items % 4, rng.integers(4, size=count)
    )
    times = START + (DAY * (launches[items] + rng.exponential(6, count))).astype(np.int64)
    events = pl.DataFrame({"user": users, "item": items, "timestamp": times}).sort("timestamp")
    catalogue = pl.DataFrame({"item": range(300), "genres": [f"genre {item % 5}" for item in range(300)]})
    return events.unique(["user", "item"], keep="first", maintain_order=True), catalogue


def between(events, start, end):
    return events.filter(pl.col("timestamp").is_between(start, end, closed="right"))


@pytest.fixture(scope="module")
def trained(log):
    return rb.train(rb.load(between(log[0], 0, TRAINED), log[1]), QUICK, split="future")


@pytest.fixture(scope="module")
def updated(trained, log):
    return trained.update(between(log[0], TRAINED, UPDATED))


def test_updates_keep_most_of_what_retraining_gives_and_beat_trending(updated, log):
    later = between(log[0], UPDATED, UPDATED + 10 * DAY)

    def hits(rec):
        return len(rec.recommend(range(800), k=5).join(later, on=["user", "item"]))

    data = rb.load(between(log[0], 0, UPDATED), log[1])
    assert hits(updated) > 0.7 * hits(rb.train(data, QUICK, split="future"))
    assert hits(updated) > 1.1 * hits(rb.train(data, "trending"))


def test_updates_in_steps_and_a_saved_copy_answer_alike(trained, updated, log, tmp_path):
    middle = TRAINED + DAY // 4
    trained.update(between(log[0], TRAINED, middle)).update(between(log[0], middle, UPDATED)).save(tmp_path / "model")
    assert rb.Recommender.load(tmp_path / "model").recommend(range(50)).equals(updated.recommend(range(50)))


def test_every_unseen_item_is_listed_once_and_explained_in_full(updated, log):
    listed, seen = updated.recommend([1], k=300), between(log[0], 0, UPDATED).filter(user=1)["item"]
    assert sorted(listed["item"]) == sorted(set(range(300)) - set(seen))
    for item, score in listed.select("item", "score").gather_every(30).rows():
        assert updated.explain(1, item)["amount"].sum() == pytest.approx(score, abs=1e-3)


@pytest.mark.parametrize("number", range(4))
def test_a_fold_after_updates_adds_earlier_events_than_it_holds_out_and_keeps_the_vocabulary(log, number):
    tags = log[0].select("user", "item", tag=pl.format("tag{}", pl.col("item") // 2))
    data = rb.load(log[0], [log[1], tags])
    fold = Fold.of(data, "future", number, n_folds=4, most_users=1000)
    before, after = fold.train, fold.after_updates()
    assert before.histories.times.max() < after.train.histories.times.max() < after.held_out.times.min()
    assert after.train.catalogue.features.width == before.catalogue.features.width < data.catalogue.features.width
