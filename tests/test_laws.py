"""The six laws that every model and hybrid obeys, and the edge cases that all of them handle."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from every_model import EVERY_MODEL, NEEDS
from numpy.testing import assert_allclose, assert_array_equal
from polars.testing import assert_frame_equal
from samples import dataset_of, sample_frames

import recblend as rb
from recblend.kernels import pool
from recblend.record import Record, layouts
from recblend.scoring.queries import Queries

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::recblend.RecblendWarning")

# What each kind of data has. There are more users than one block holds, so that threads have work to share.
KINDS = {"everything": {"ratings", "times", "content"}, "clicks": {"times", "content"}, "bare": set()}
N_USERS = 140
NEW_USER, NEW_ITEM, UNDESCRIBED_ITEM, UNKNOWN_USER = 9001, 9002, 9003, 9999


def frames(kind):
    has = KINDS[kind]
    events, items, users = sample_frames(N_USERS, ratings="ratings" in has, times="times" in has)
    if "ratings" not in has:  # with repeats and returns
        events = events.with_columns(quantity=np.random.default_rng(1).choice([1, 1, 1, 1, 2, 9, -1], len(events)))
    return (events, items, users) if "content" in has else (events,)


@cache
def data_of(kind):
    return rb.load(*frames(kind))


@cache
def trained(name, kind, updated=False):
    if not updated:
        return rb.train(data_of(kind), EVERY_MODEL[name], threads=2)
    events = pl.DataFrame({"user": [1, 1, NEW_USER, NEW_USER], "item": [NEW_ITEM, 103, UNDESCRIBED_ITEM, 104]})
    films = pl.DataFrame({"item": [NEW_ITEM, 105], "title": ["Zyzzyva chase (2001)", "Fog"], "genres": ["Action"] * 2})
    return trained(name, kind).update(events, films if "content" in KINDS[kind] else None)


def names_for(kind):
    return [name for name in EVERY_MODEL if NEEDS.get(name, set()) <= KINDS[kind]]


FITS = [(name, kind) for kind in KINDS for name in names_for(kind)]
every_fit = pytest.mark.parametrize(("name", "kind"), FITS)
every_name = pytest.mark.parametrize("name", EVERY_MODEL)


@pytest.fixture(params=[*FITS, *((*fit, "updated") for fit in FITS if fit[1] != "clicks")], ids="-".join)
def rec(request):
    return trained(*request.param)


def some_queries(rec):
    """Known users, the one added last, and an unknown one."""
    return Queries.of(rec.data, np.array([*range(18), rec.data.n_users - 1, -1], np.int32))


def answers_of(rec):
    return [rec.scorer.score, rec.scorer.predict] if rec.biases is not None else [rec.scorer.score]


def assert_close(found, expected):
    assert_allclose(found, expected, rtol=1e-3, atol=1e-3 * np.nanmax(np.abs(expected), initial=0.1))


def contents(value):
    """Everything that a record holds, as plain values that compare."""
    if isinstance(value, Record):
        return [contents(getattr(value, name)) for name in layouts(type(value))]
    if isinstance(value, tuple):
        return [contents(one) for one in value]
    if isinstance(value, pl.Series | pl.DataFrame):
        return repr(pl.DataFrame(value).rows())
    return (value.shape, value.tobytes()) if isinstance(value, np.ndarray) else value


def test_a_score_is_finite_or_no_opinion(rec):
    queries = some_queries(rec)
    for answer in answers_of(rec):
        scores = answer(queries)
        assert (scores.shape, scores.dtype) == ((len(queries), rec.data.n_items), np.float32)
        assert not np.isinf(scores).any() and np.isfinite(scores).mean() > 0.5
    assert rec.recommend(users=[1, UNKNOWN_USER], k=100)["score"].is_finite().all()


@every_fit
def test_neither_row_order_nor_threads_change_a_result(name, kind):
    shuffled = [table.sample(fraction=1, shuffle=True, seed=3) for table in frames(kind)]
    with pool.threads(1):
        again = rb.train(rb.load(*shuffled), EVERY_MODEL[name]).recommend()
    assert_frame_equal(again, trained(name, kind).recommend(), check_exact=True)


def test_a_batch_changes_no_result(rec):
    queries = some_queries(rec)
    for answer in answers_of(rec):
        together = answer(queries)
        for rows in ([0], [19], [18, 7, 7, 2]):
            assert_close(answer(queries.take(np.array(rows, np.int32))), together[rows])


def test_a_shortlist_gets_the_same_scores(rec):
    queries, n_items = some_queries(rec), rec.data.n_items
    own = np.random.default_rng(0).integers(n_items, size=(len(queries), 7), dtype=np.int32)
    shared = np.array([n_items - 1, 0, 5], np.int32)
    for answer in answers_of(rec):
        full = answer(queries)
        assert_close(answer(queries, own), np.take_along_axis(full, own, axis=1))
        assert_close(answer(queries, shared), full[:, shared])


def test_an_explanation_adds_up_to_the_score(rec):
    lists = rec.recommend(users=[1, 2, NEW_USER, UNKNOWN_USER], k=5, explain=True)
    totals = lists.select(pl.sum_horizontal("collaborative", "content", "popularity", "baseline")).to_series()
    assert_close(totals.to_numpy(), lists["score"].to_numpy())
    whole = rec.recommend(users=[3], k=1000)
    for item, score in whole["item", "score"][[0, 20, -1]].rows():
        assert rec.explain(3, item)["amount"].sum() == pytest.approx(score, rel=2e-3, abs=2e-3)


def test_a_list_is_full_and_holds_only_eligible_items_once(rec):
    rng, data = np.random.default_rng(5), rec.data
    every, users = data.items.values.to_list(), [1, 2, 3, NEW_USER, UNKNOWN_USER]
    for k, share, diversity in (5, 0.9, 0), (12, 0.25, 0), (8, 0.6, 0.7):
        only, exclude = ({item for item in every if rng.random() < chance} for chance in (share, 0.2))
        lists = rec.recommend(users, k, only=only, exclude=exclude, diversity=diversity)
        for user, row in zip(users, data.users.find(users), strict=True):
            seen = {every[item] for item in data.histories.take(np.array([row])).items}
            eligible, listed = only - exclude - seen, lists.filter(user=user)
            assert set(listed["item"]) <= eligible and listed["item"].n_unique() == min(k, len(eligible))
            assert listed["rank"].to_list() == list(range(1, min(k, len(eligible)) + 1))


def test_answering_and_updating_change_nothing(rec):
    queries = some_queries(rec)
    before = contents((rec, queries.histories, queries.attributes))
    for answer in answers_of(rec):
        answer(queries)[:] = 0  # A result is the caller's own.
    rec.recommend(users=[1], explain=True, diversity=0.5), rec.similar(101)
    rec.update(pl.DataFrame({"user": [2], "item": [7777]})), rec.update(pl.DataFrame({"user": [2], "item": [101]}))
    assert contents((rec, queries.histories, queries.attributes)) == before


@every_fit
def test_training_changes_no_input(name, kind):
    trained(name, kind)
    assert contents(data_of(kind)) == contents(rb.load(*frames(kind)))


def test_saving_and_loading_change_no_score(rec, tmp_path):
    rec.save(tmp_path / "model")
    loaded = rb.Recommender.load(tmp_path / "model")
    assert loaded.model == rec.model
    for found, expected in zip(answers_of(loaded), answers_of(rec), strict=True):
        assert_array_equal(found(some_queries(loaded)), expected(some_queries(rec)))
    assert_frame_equal(loaded.similar(101), rec.similar(101), check_exact=True)


@pytest.mark.parametrize(("name", "kind"), [(n, kind) for kind in KINDS for n in NEEDS if (n, kind) not in FITS])
def test_a_model_says_what_the_data_lacks(name, kind):
    with pytest.raises(rb.DataError, match="|".join(NEEDS[name] - KINDS[kind])):
        rb.train(data_of(kind), EVERY_MODEL[name])


def test_a_visitor_gets_what_a_known_user_with_that_history_gets():
    events = frames("everything")[0].filter(pl.col("user") < 4)
    for name in EVERY_MODEL:
        rec = trained(name, "everything")
        assert_frame_equal(rec.recommend(history=events), rec.recommend(users=[1, 2, 3]))


@every_name
@pytest.mark.parametrize("kind", ["everything", "clicks"], ids=["12-lowest-rating", "13-returned"])
def test_what_everybody_disliked_is_not_recommended(name, kind):
    if name not in names_for(kind):
        pytest.skip("it learns from ratings")
    events, items, users = frames(kind)
    column, worst = ("rating", 1.0) if kind == "everything" else ("quantity", -1)
    flop = events.unique("user", keep="last", maintain_order=True).with_columns(pl.lit(worst).alias(column), item=999)
    items = pl.concat([items, pl.DataFrame({"item": [999]})], how="diagonal_relaxed")
    rec = rb.train(rb.load(pl.concat([events, flop], how="vertical_relaxed"), items, users), EVERY_MODEL[name])
    fans = rec.recommend(history=events.filter(pl.col("user") <= 40).with_columns(pl.col("user") + 1000), k=10)
    assert (fans["item"] == 999).sum() <= 2  # By chance it would be in 8 of these lists.
    assert rec.recommend(users=[UNKNOWN_USER], k=100).filter(item=999)["rank"].item() > 45
    reasons = rec.recommend(history=flop.head(1), explain=True)["reason"]
    assert len(reasons) == 10 and not reasons.str.contains("you liked|you had").any()


@every_fit
def test_a_list_is_never_padded(name, kind):
    rec = trained(name, kind)
    every = rec.data.items.values.to_list()
    assert sorted(rec.recommend(history=every[:5], k=100)["item"]) == every[5:]
    for nothing in rec.recommend(history=every, explain=True, diversity=0.3), rec.recommend(users=[], explain=True):
        assert nothing.is_empty() and nothing.columns[:5] == ["user", "item", "rank", "score", "source"]


@every_name
def test_filters_hold_for_a_fallback(name):
    rec = trained(name, "everything")
    hidden = rec.recommend(users=[UNKNOWN_USER], k=3, where={"genres": "Drama"})["item"].to_list()
    dramas = frames("everything")[1].filter(pl.col("genres").str.contains("Drama"))["item"]
    listed = rec.recommend(users=[UNKNOWN_USER], k=100, exclude=hidden, where={"genres": "Drama"})
    assert len(hidden) == 3 and set(listed["item"]) == set(dramas) - set(hidden)


@every_name
def test_an_added_item_is_found_and_recommended(name):
    rec = trained(name, "everything")
    rec.similar(101), rec.recommend([1], where={"genres": "Action"}, diversity=0.5)  # Whatever is cached is now.
    films = {"item": [901, 902], "title": ["Zyzzyva quokka", "Zyzzyva quokka returns"], "genres": ["Polka|Action"] * 2}
    grown = rec.update(items=pl.DataFrame(films))
    assert len(grown.similar(901)) == 10 and 901 not in grown.similar(901)["item"]
    assert sorted(grown.recommend([1], where={"genres": "Polka"}, diversity=0.5)["item"]) == [901, 902]
    assert 901 in grown.recommend([1], k=100, where={"genres": "Action"})["item"]
    if name in ("auto", "content", "two-step", "weighted", "switching"):
        assert 902 in grown.similar(901, k=3)["item"]


@every_fit
def test_unknown_users_get_a_fallback_and_unknown_items_named(name, kind):
    rec = trained(name, kind)
    with pytest.warns(rb.RecblendWarning, match=f"Unknown user.*{UNKNOWN_USER}"):
        lists = rec.recommend(users=[UNKNOWN_USER])
    assert len(lists) == 10 and lists["source"].str.starts_with("fallback:").all()
    with pytest.warns(rb.RecblendWarning, match="Unknown item.*'nonesuch'"):
        assert_frame_equal(rec.recommend(history=[101, "nonesuch", 102]), rec.recommend(history=[101, 102]))


@every_name
@pytest.mark.parametrize(
    "pairs", [[(1, 101)], [(1, 101), (1, 102), (1, 105)], [(1, 101), (2, 101), (3, 101)]], ids=["row", "user", "item"]
)
def test_tiny_data_gives_a_finite_model_or_a_clear_error(name, pairs, tmp_path):
    events = pl.DataFrame(pairs, ["user", "item"], orient="row").with_columns(rating=4, timestamp=1_600_000_000)
    for items in None, frames("everything")[1]:
        data = dataset_of(events, items)
        if items is None and "content" in NEEDS.get(name, ()):
            with pytest.raises(rb.DataError, match="content"):
                rb.train(data, EVERY_MODEL[name])
            continue
        rb.train(data, EVERY_MODEL[name]).save(tmp_path / "model")
        rec = rb.Recommender.load(tmp_path / "model")
        lists = rec.recommend(users=[1, UNKNOWN_USER], k=2, explain=True)
        assert len(lists.filter(user=UNKNOWN_USER)) == min(2, data.n_items) and lists["score"].is_finite().all()
        if rec.biases is not None:
            assert rec.predict([(1, 101), (UNKNOWN_USER, 5)])["prediction"].to_list() == [4, 4]


def test_an_empty_table_is_a_clear_error():
    with pytest.raises(rb.DataError, match=r"no .*rows"):
        rb.load(frames("everything")[0].clear())


def test_threads_are_capped_at_the_usable_cores(monkeypatch):
    monkeypatch.setattr(pool, "usable_cores", lambda: 2)
    counts = []

    class Watched(rb.Popular):
        def fit(self, data):
            counts.append(pool.thread_count())
            return super().fit(data)

    for threads in 96, None, 1:
        rb.train(data_of("bare"), Watched(), threads=threads)
    assert counts == [2, 2, 1]


def test_a_seed_settles_every_random_choice():
    one, same, other = (rb.train(data_of("bare"), rb.ALS(iterations=2), seed=seed).recommend() for seed in (1, 1, 2))
    assert one.equals(same) and not one.equals(other)
