import inspect
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from samples import sample_frames

import recblend as rb
from recblend.data.ids import IDS_A_JOIN, Ids

pytestmark = pytest.mark.filterwarnings("error")


def test_the_whole_round_in_python(folder):
    data = rb.load("ratings.csv", items=["items.csv"])
    rec = rb.train(data, rb.Weighted([(rb.ALS(factors=64), 0.6), (rb.Content(), 0.4)]), seed=0, threads=2)
    lists = rec.recommend(users=[1, 2], k=10, only=None, exclude=None, where={"genres": "Comedy"})
    assert lists.columns == ["user", "item", "rank", "score", "source", "title"]
    assert set(lists["source"]) == {"weighted"} and set((lists["item"] - 101) % 4) == {1}
    assert rec.explain(1, lists["item"][0])["amount"].sum() == pytest.approx(lists["score"][0], abs=1e-4)
    rec = rec.update(
        interactions=pd.DataFrame({"user": [1], "item": [7]}), items=pd.DataFrame({"item": [7], "title": ["New"]})
    )
    rec.save("films.recblend")
    assert rb.Recommender.load("films.recblend").recommend([1, 2], only=[7])["user", "title"].rows() == [(2, "New")]
    assert {"history", "where", "diversity"} < set(inspect.signature(rec.recommend).parameters)


@pytest.mark.parametrize(
    "users",
    [
        7,
        "7",
        7.0,
        ["7.0"],
        (7, "7"),
        {7},
        range(7, 8),
        np.array([7]),
        pl.Series([7.0]),
        pd.Series(["7"]),
        pd.DataFrame({"user": [7]}),
    ],
    ids=repr,
)
def test_an_id_can_be_given_in_any_form(films, users):
    assert_frame_equal(films.recommend(users), films.recommend([7]))


def test_leading_zeros_make_another_id(films):
    with pytest.warns(rb.RecblendWarning, match="Unknown user.*'007'"):
        assert films.recommend(["007"], k=1)["user"].to_list() == ["007"]


def test_many_ids_are_found_alike_at_first_and_later():
    for values in pl.int_range(3 * IDS_A_JOIN, eager=True), pl.int_range(3 * IDS_A_JOIN, eager=True).cast(pl.String):
        ids = Ids(values)
        assert all(
            ids.find([7, "8", 9.0, "007", None, "x", -1]).tolist() == [7, 8, 9, -1, -1, -1, -1] for _ in range(5)
        )


def test_a_filter_can_be_a_file(films, folder):
    best = films.recommend([1], k=4)["item"]
    best.head(2).to_frame().write_csv("hidden.csv")
    for exclude in "hidden.csv", folder / "hidden.csv":
        assert films.recommend([1], k=2, exclude=exclude)["item"].equals(best.tail(2))


@pytest.mark.parametrize("filters", [{"only": []}, {"where": {"genres": "Polka"}}, {"only": [101], "exclude": 101}])
def test_filters_that_leave_nothing_say_so(films, filters):
    with pytest.warns(rb.RecblendWarning, match="No item passes"):
        assert films.recommend([1], **filters).is_empty()


@pytest.mark.parametrize(
    "history",
    [
        [(101, 5), (102, 1)],
        [{"item": 101, "rating": 5}, {"item": 102, "rating": 1}],
        {"item": [101, 102], "rating": [5, 1]},
        pl.DataFrame({"item": [101, 102], "rating": [5, 1]}),
        pd.DataFrame({"item": ["101", "102"], "rating": [5.0, 1.0]}),
    ],
    ids=["pairs", "rows", "columns", "polars", "pandas"],
)
def test_a_visitors_ratings_can_be_given_in_any_form(films, history):
    expected = films.recommend(history={101: 5, 102: 1})
    assert_frame_equal(films.recommend(history=history), expected)
    assert not expected.equals(films.recommend(history=[101, 102]))


def test_an_empty_history_gets_a_marked_fallback(films):
    assert films.recommend(history=[], k=2)["source"].to_list() == ["fallback:popular"] * 2


def test_a_rating_column_of_ones_means_the_same_later_as_in_training():
    events = sample_frames(ratings=False)[0].with_columns(rating=1)
    with warnings.catch_warnings(action="ignore"):
        rec = rb.train(rb.load(events), "rp3")
    assert_frame_equal(rec.recommend(history=events), rec.recommend())
    with pytest.raises(rb.DataError, match="trained without"):
        rec.update(events.with_columns(rating=2))


def test_a_reason_names_a_liked_title_and_what_is_shared():
    events, items, _ = sample_frames()
    rec = rb.train(rb.load(events, items), "content")
    best = rec.recommend(history={102: 5, 104: 1}, k=1, explain=True).row(0, named=True)
    assert best["reason"].startswith(f"because you liked {items['title'][1]}; shares ") and "Comedy" in best["reason"]
    parts = rec.explain(history={102: 5, 104: 1}, item=best["item"])
    assert parts.row(0)[:2] == ("content", "content") and parts["item"][0] == 102


def test_predict_takes_no_pairs_too(films):
    assert films.predict([]).shape == (0, 3)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda rec: rb.train("ratings.csv"), "recblend.load"),
        (lambda rec: rb.train(rec.data, rb.ALS), r"ALS\(\)"),
        (lambda rec: rb.train(rec.data, "popular", seed=-1), "seed"),
        (lambda rec: rb.train(rec.data, "popular", threads=0), "threads"),
        (lambda rec: rb.train(rec.data, "popular", split="latest"), "random, next, future"),
        (lambda rec: rb.train(rec.data, "ease").predict([(1, 101)]), "predicts no ratings"),
        (lambda rec: rec.recommend([1], k=2.5), "whole number"),
        (lambda rec: rec.recommend([1, None]), "empty"),
        (lambda rec: rec.recommend([1, float("nan")]), "empty"),
        (lambda rec: rec.recommend([1], where="genres=Drama"), "maps columns"),
        (lambda rec: rec.recommend([1], exclude="absent.csv"), "absent.csv"),
        (lambda rec: rec.recommend(history={101: "good"}), "number"),
        (lambda rec: rec.recommend(history={101: 9}), "scale of 1 to 5"),
        (lambda rec: rec.predict([(1, 101, 5)]), "one user and one item"),
        (lambda rec: rec.similar(7), "no item '7'"),
        (lambda rec: rec.similar(101, k=0), "at least 1"),
        (lambda rec: rec.explain(1), "one item"),
        (lambda rec: rec.update(pl.DataFrame({"item": [101]})), "user"),
        (lambda rec: rec.save("absent/folder/model"), "Cannot write"),
    ],
)
def test_a_mistake_names_its_cause(films, call, cause):
    with pytest.raises(rb.RecblendError, match=cause):
        call(films)


def events_of(data):
    histories = data.histories
    users, items = data.users.values.gather(histories.users), data.items.values.gather(histories.items)
    times = histories.times if data.has_times else histories.values
    return sorted(zip(users, items, histories.values.tolist(), times.tolist(), strict=True))


@pytest.mark.filterwarnings("ignore::recblend.RecblendWarning")
@pytest.mark.parametrize("seed", range(12))
def test_updating_in_steps_equals_loading_everything(seed):
    rng = np.random.default_rng(seed)
    log = pl.DataFrame({"user": rng.integers(20, size=120), "item": rng.integers(15, size=120)})
    log = log.with_columns(pl.Series("rating" if seed & 1 else "quantity", [1, 5, *rng.integers(1, 6, 118)]))
    log = log.with_columns(timestamp=1_600_000_000 + rng.integers(9, size=120) * 1000) if seed & 2 else log
    first, second = sorted(rng.choice(np.arange(5, 119), 2, replace=False))
    rec = rb.train(rb.load(log[:first]), "popular").update(log[first:second]).update(log[second:])
    whole = rb.train(rb.load(log), "popular")
    assert events_of(rec.data) == events_of(whole.data)
    scores = [one.recommend(k=99).sort("user", "item")["user", "item", "score"] for one in (rec, whole)]
    assert_frame_equal(*scores)


def test_an_event_without_a_time_is_the_latest_and_a_new_user_is_known(films):
    rated = sample_frames()[0].filter(user=1)["item"][0]
    grown = films.update([{"user": 1, "item": rated, "rating": 1}, {"user": 500, "item": 101, "rating": 5}])
    history = grown.data.histories.take(slice(0, 1))
    assert (grown.data.items.values[int(history.items[-1])], history.values[-1]) == (rated, 1)
    assert_frame_equal(grown.recommend([500]).drop("user"), grown.recommend(history={101: 5}).drop("user"))


def test_a_return_that_arrives_later_undoes_the_views_too():
    def log(*events):
        return [{"user": user, "item": item, "event": event} for user, item, event in events]

    before = log((1, "mug", "view"), (1, "mug", "cart"), (1, "mug", "purchase"), (1, "cup", "view"), (2, "mug", "cart"))
    updated = rb.train(rb.load(before), "popular").update(log((1, "mug", "return")))
    assert updated.data.histories.matrix().dense().tolist() == [[1, 0], [0, 3]]
