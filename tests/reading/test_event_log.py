"""Every event is kept, and means the same however and whenever it arrives."""

import os
import time
from collections import defaultdict

import numpy as np
import polars as pl
import pytest

import recblend as rb
from recblend.data.bounds import bounded
from recblend.data.loading import read_events
from recblend.data.posted import posted_events
from recblend.data.splits import Folds
from recblend.data.updating import appended, unseen, updated

pytestmark = pytest.mark.filterwarnings("ignore::recblend.RecblendWarning")

DAY = 86_400
WEIGHTS = {"view": 1, "cart": 3, "purchase": 20, "return": -20, "dislike": -4, "skip": -1, "gift": 8, "impression": 0}


def values_of(data):
    histories = data.histories
    pairs = zip(data.users.values.gather(histories.users), data.items.values.gather(histories.items), strict=True)
    return dict(zip(pairs, histories.values.tolist(), strict=True))


def groups_of(data, log, codes):
    """The items of each basket or session."""
    groups = defaultdict(list)
    for code, item in zip([] if codes is None else codes, data.items.values.gather(log.items), strict=False):
        groups[code].append(item)
    return sorted(sorted(items) for code, items in groups.items() if code >= 0)


def contents(data):
    def table(rows, values):
        times = [None] * len(rows.items) if rows.times is None else rows.times
        ids = data.users.values.gather(rows.users), data.items.values.gather(rows.items)
        return sorted(zip(*ids, times, np.round(values, 3), strict=True))

    return (
        table(data.histories, data.histories.values),
        table(data.events, data.events.values),
        table(data.consumed, data.consumed.values),
        groups_of(data, data.events, data.events.baskets),
        groups_of(data, data.anonymous, data.anonymous.baskets),
    )


def random_log(kind, seed, size=240):
    """The log, and the options that it needs."""
    rng = np.random.default_rng(seed)
    log = pl.DataFrame({"user": rng.integers(6, size=size), "item": rng.integers(8, size=size)})
    log = log.with_columns(timestamp=1_600_000_000 + rng.integers(60, size=size)) if seed % 2 else log
    if kind == "ratings":
        return log.with_columns(rating=rng.choice([-1, 1, 2, 3, 4, 5], size)), {"unrated": -1}
    if kind == "verdicts":
        return log.with_columns(liked=rng.choice(["yes", "no"], size)), {}
    if kind == "counts":
        return log.with_columns(spent=rng.integers(-2, 6, size)), {"columns": {"count": "spent"}}
    orders = pl.format("o{}", pl.Series(rng.integers(5, size=size)))
    log = log.with_columns(order_id=orders, user=pl.when(pl.Series(rng.random(size) < 0.8)).then("user"))
    if kind == "orders":
        return log.with_columns(status=rng.choice(["paid", "paid", "refunded"], size)), {}
    events = log.with_columns(event=rng.choice([*WEIGHTS, "view", "view", "purchase"], size))
    return events, {"event_weights": {"purchase": 20, "gift": 8}}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", ["ratings", "verdicts", "counts", "orders", "types"])
def test_any_batching_of_updates_equals_one_load(kind, seed, tmp_path):
    log, options = random_log(kind, seed)
    cuts = [*np.sort(np.random.default_rng(seed).choice(range(60, len(log) - 1), 5, replace=False)), len(log) - 1]
    rb.train(rb.load(log[: cuts[0]], **options), "popular").save(tmp_path / "m.recblend")
    model = rb.Recommender.load(tmp_path / "m.recblend")
    for start, stop in zip(cuts, [*cuts[1:], len(log)], strict=True):
        model = model.update(log[start:stop])
    assert contents(model.data) == contents(rb.load(log, **options))


@pytest.mark.parametrize("seed", [1, 3, 5])
def test_strengths_agree_with_the_rules_applied_pair_by_pair(seed):
    log, options = random_log("types", seed)
    expected = {}
    for pair, rows in log.drop_nulls("user").filter(pl.col("event") != "impression").group_by("user", "item"):
        events = [(WEIGHTS[word], word, moment) for word, moment in rows.select("event", "timestamp").rows()]
        heaviest = max(-weight for weight, _, _ in events)
        disliked = max((moment for _, word, moment in events if word == "dislike"), default=0)
        expected[pair] = sum(w for w, _, moment in events if w < 0 or (w >= heaviest and moment > disliked))
    assert values_of(rb.load(log, **options)) == expected


@pytest.mark.parametrize(("first", "last", "right"), [(["play"] * 50, "skip", 49), (["buy"] * 5, "return", 20)])
def test_a_late_rejection_takes_back_only_its_own_weight(first, last, right):
    model = rb.train(rb.load({"user": [1] * len(first), "item": [1] * len(first), "event": first}), "popular")
    assert values_of(model.update({"user": 1, "item": 1, "event": last}).data) == {(1, 1): right}


def test_posting_to_one_row_equals_updating_the_whole():
    log, options = random_log("types", 1)
    data, late = rb.load(log[:150], **options), log[150:].filter(user=2)
    columns = late.cast({"user": str, "item": str}).rename({"event": "type", "timestamp": "time", "order_id": "basket"})
    position = data.users.find([2])
    row = data.events.take(position)
    for one in columns.iter_slices(1):
        row = appended(data, row, posted_events(data, one.to_dict(as_series=False)), users=position)
    whole = rb.load(pl.concat([log[:150], late]), **options)
    expected = whole.events.take(position)
    assert row.histories(False).values.tolist() == whole.histories.take(position).values.tolist()
    assert groups_of(data, row, row.baskets) == groups_of(whole, expected, expected.baskets)


def test_an_event_that_the_data_has_counts_once():
    data = rb.load({"user": [1, 1], "item": [1, 2], "time": [10, 20]})
    again = read_events({"user": [1, 1, 1, 2], "item": [1, 1, 2, 1], "time": [10, 10, 21, 10]})
    assert values_of(updated(data, unseen(data, again))) == {(1, 1): 2, (1, 2): 2, (2, 1): 1}


def test_baskets_sessions_and_rows_without_a_user_are_kept_in_the_model_file(write, tmp_path):
    rows = ["ann,b,1,s,9", "ann,a,1,s,9", "ann,c,2,s,5", "bob,a,1,t,7", ",a,3,,8", ",c,3,,8", ",d,,u,9", ",e,,,9"]
    path = write("\n".join(["user,item,InvoiceNo,session_id,time", *rows]))
    rb.train(rb.load(path), "popular").save(tmp_path / "m.recblend")
    data = rb.Recommender.load(tmp_path / "m.recblend").data
    assert data.items.values.gather(data.events.items).to_list() == ["c", "b", "a", "a"]
    assert groups_of(data, data.events, data.events.baskets) == [["a"], ["a", "b"], ["c"]]
    assert groups_of(data, data.events, data.events.sessions) == [["a"], ["a", "b", "c"]]
    assert groups_of(data, data.anonymous, data.anonymous.users) == [["a", "c"], ["d"]]
    assert data.summary.left_out == (("with no user in 'user'", 1),)


def test_a_plain_log_is_held_once():
    data = rb.load({"user": [1, 1, 2], "item": [1, 2, 1], "rating": [5, 3, 4]})
    assert data.events.items is data.histories.items and not data.has_repeats


@pytest.mark.parametrize("column", ["session_id", "order_id"])
@pytest.mark.parametrize("users", [{}, {"user": [None] * 5}])
def test_a_log_with_no_users_trains(column, users):
    data = rb.load({column: list("aabbc"), "item": [1, 2, 1, 2, 3]} | users)
    assert rb.train(data, "item-knn").recommend(history=[1], k=1)["item"].to_list() == [2]


def test_only_one_of_two_files_needs_baskets(write):
    views, orders = write("user,item,event\n1,a,view\n", "v.csv"), write("user,item,event,order_id\n1,b,buy,7\n")
    data = rb.load([views, orders])
    assert groups_of(data, data.events, data.events.baskets) == [["b"]]


def test_cuts_leak_no_anonymous_event():
    log = random_log("orders", 1)[0].drop("status")
    data = rb.load(log)
    train = Folds("future").cut(data).train
    start = np.quantile(log.drop_nulls("user")["timestamp"], 0.9)
    early = log.filter(pl.col("user").is_null(), pl.col("timestamp") <= start)
    assert sorted(train.anonymous.times) == sorted(early["timestamp"]) and train.events.times.max() <= start
    cut = Folds("new-items").cut(data)
    assert len(cut.train.anonymous.items) and not cut.candidates[cut.train.anonymous.items].any()


def listed(model, user=1):
    return set(model.recommend([user], k=100)["item"])


def test_a_view_hides_an_article_but_not_a_product():
    log = {"user": [1, 1, 1, 1, 2], "item": list("abcde")}
    news = rb.load(log | {"event": ["read", "share", "like", "impression", "read"]}, {"item": list("abcde")})
    shop = rb.load(log | {"event": ["view", "cart", "purchase", "dislike", "view"]})
    assert listed(rb.train(news, "popular")) == {"d", "e"}
    assert listed(rb.train(shop, "popular")) == {"a", "b", "e"}


def test_a_later_view_hides_nothing_where_the_log_was_of_purchases():
    model = rb.train(rb.load({"user": [1, 2], "item": ["a", "b"], "quantity": [1, 3]}), "popular")
    assert listed(model.update({"user": 1, "item": "b", "event": "view"})) == {"b"}


def test_a_later_view_does_not_replace_a_rating():
    model = rb.train(rb.load({"user": [1, 2], "item": ["a", "b"], "rating": [1, 5]}), "popular")
    later = model.update({"user": [1, 1], "item": ["a", "b"], "event": ["view", "view"]})
    assert values_of(later.data) == {(1, "a"): 1, (1, "b"): 4.5, (2, "b"): 5}


def test_an_unrated_item_is_seen_and_teaches_nothing():
    log = {"user": [1, 1, 1, 2, 2, 2, 2], "item": list("abcabcd"), "rating": [4, -1, None, 2, 5, 3, 4]}
    model = rb.train(rb.load(log, unrated=-1), "popular")
    assert listed(model) == {"d"} and model.data.feedback.low == 2
    assert (1, "b") not in values_of(model.data)
    assert listed(model.update({"user": 1, "item": "d", "rating": -1})) == set()
    assert set(model.recommend(history={"a": 5, "b": -1})["item"]) == {"c", "d"}


def high_ratings():
    """Items 0 and 1 go together, as do 2 and 3."""
    pairs = [(user, item, 4 + user % 2) for user in range(12) for item in ((0, 1) if user < 6 else (2, 3))]
    return rb.load(pairs, columns={"user": 1, "item": 2, "rating": 3})


def test_a_low_rating_is_a_dislike_where_the_log_had_only_high_ones():
    model = rb.train(high_ratings(), "ease")
    assert model.recommend(history={0: 5})["item"][0] == 1
    assert model.recommend(history={0: 1})["item"][-1] == 1
    data = updated(model.data, posted_events(model.data, {"user": ["99"], "item": ["0"], "weight": [-1]}))
    value = np.float32([values_of(data)[99, 0]])
    assert data.feedback.preference(value) < 0 and not data.feedback.is_liked(value)


@pytest.mark.parametrize("event", [{"weight": [0]}, {"type": ["impression"]}])
def test_an_event_of_weight_0_is_nothing(event):
    for data in high_ratings(), rb.load({"user": [1, 2], "item": [1, 2]}):
        events = posted_events(data, {"user": ["1"], "item": ["2"]} | event)
        assert contents(updated(data, events)) == contents(data)
        assert appended(data, data.events.take(slice(0, 1)), events).lengths == data.events.lengths[0]


@pytest.mark.parametrize("ahead", [8 * 3600, 72 * 365 * DAY])
@pytest.mark.parametrize("exported", [0, 2 * DAY])
def test_a_row_dated_ahead_does_not_outrank_a_later_one(ahead, exported, write):
    saved = int(time.time()) - exported
    rows = [f"{user},{item},3,{saved - DAY + user}" for user in range(3) for item in range(3)]
    path = write("\n".join(["user,item,rating,timestamp", *rows, f"1,1,5,{saved + ahead}"]))
    os.utime(path, (saved, saved))
    data = rb.load(path)
    assert values_of(data)[1, 1] == 5 and data.latest_time <= saved
    later = posted_events(data, {"user": ["1"], "item": ["1"], "rating": [1], "time": [saved + 1]})
    assert values_of(updated(data, later))[1, 1] == 1


def test_a_few_stray_dates_do_not_move_the_present():
    times = [*range(10**9, 10**9 + 100 * DAY, DAY), 10**9 + 3000 * DAY]
    log = {"user": range(101), "item": [1] * 60 + [2] * 40 + [3], "time": times}
    data = rb.load({name: list(cells) for name, cells in log.items()})
    assert data.latest_time == times[-2]
    assert rb.train(data, rb.Trending(half_life_days=7)).recommend(["new"])["item"].to_list() == [2, 3, 1]


def test_a_simulated_log_keeps_its_own_calendar():
    times = [4e9, 4e9 + DAY, 4e9 + 2 * DAY]
    model = rb.train(rb.load({"user": [1, 1], "item": [1, 2], "time": times[:2]}), "popular")
    assert model.update({"user": 1, "item": 3, "time": times[2]}).data.events.times.tolist() == times


def test_a_crawler_teaches_no_more_than_a_heavy_user_and_its_items_stay_seen():
    rng = np.random.default_rng(0)
    people = pl.DataFrame({"user": rng.integers(2, 200, 2000), "item": rng.integers(100, size=2000), "time": 1})
    crawler = pl.DataFrame({"user": 1, "item": range(5000), "time": range(1, 5001)})
    data = rb.load(pl.concat([people, crawler], how="vertical_relaxed"))
    fitted_on = bounded(data).histories
    assert fitted_on.take(slice(0, 1)).items.tolist() == list(range(4500, 5000))
    assert fitted_on.lengths[1:].tolist() == data.histories.lengths[1:].tolist()
    model = rb.train(data, "item-knn")
    assert listed(model, 1) == set()
    assert model.recommend(history=[3000], k=1)["source"][0].startswith("fallback")


def test_a_model_reads_later_tables_as_it_read_its_own(write):
    first = write("who;what;stars;junk;date\n1;a;4,5;1;25/01/2024\n1;b;2;5;26/01/2024\n")
    data = rb.load(first, columns={"user": "who", "item": "what"})
    later = rb.train(data, "popular").update(write("who;what;stars;junk;date\n2;a;3;1;01/02/2024\n", "later.csv"))
    assert values_of(later.data)[2, "a"] == 3
    assert later.data.events.times.max() - data.events.times.max() == 6 * DAY
    assert values_of(later.update({"user": 3, "item": "b", "rating": 5}).data)[3, "b"] == 5
    assert later.recommend(history=write("what,stars\na,5\n", "history.csv"))["item"].to_list() == ["b"]


def test_items_that_nobody_rated_leave_fm_as_it_is():
    events = random_log("ratings", 1)[0].filter(pl.col("rating") > 0).with_columns(pl.col("item") * 10)
    model = rb.FM(factors=2, iterations=8)
    plain, padded = (rb.train(rb.load(events, items), model) for items in (None, {"item": list(range(500))}))
    assert padded.predict(events)["prediction"].to_list() == pytest.approx(
        plain.predict(events)["prediction"].to_list()
    )
    assert np.isfinite(padded.predict([(1, 499)])["prediction"].item())
