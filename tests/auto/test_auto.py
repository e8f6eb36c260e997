"""What `auto` promises beyond the laws, on generated data whose tastes are known."""

import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from samples import GENRES, sample_frames

import recblend as rb
from recblend.auto import profile
from recblend.ranking import features, pipeline
from recblend.scoring.queries import Queries, Weighting

QUICK = rb.Auto(shortlist=60, lists=1500)


@pytest.fixture(scope="module")
def frames():
    return sample_frames(n_users=400, n_items=160, most_events=30)


@pytest.fixture(scope="module")
def trained(frames):
    events, items, users = frames
    return rb.train(rb.load(events, items, users), QUICK)


def genres_of(lists):
    return [GENRES[(item - 101) % 4] for item in lists["item"]]


def fans_of(users, genre):
    return users.filter(pl.col("club") == f"{genre} club")["user"].to_list()


def test_the_summary_says_how_good_the_model_is_against_what_and_for_how_many(trained):
    _, verdict, _, *cases = trained.scorer.summary
    assert re.fullmatch(
        r"The model is clearly useful: for \d+ held-out users, .* times as good .*trending items.", verdict
    )
    assert {"known users", "visitors", "in a session"} <= {line.split(":")[0].strip() for line in cases}
    assert all(re.search(r": 0\.\d+ against 0\.\d+ for .* \([\d,]+ lists\)", line) for line in cases)


def test_the_summary_claims_nothing_for_events_at_random_or_for_too_few():
    rng = np.random.default_rng(0)
    noise = pl.DataFrame({"user": rng.integers(400, size=4000), "item": rng.integers(100, size=4000)})
    assert "not clearly better" in rb.train(rb.load(noise), QUICK).scorer.summary[1]
    assert rb.train(rb.load(noise.head(30))).scorer.summary[1].startswith("Too few users")


def test_low_effort_still_finds_each_users_genre(frames):
    rec, fans = rb.train(rb.load(*frames), rb.Auto(effort="low")), fans_of(frames[2], "Drama")
    assert genres_of(rec.recommend(fans, k=5)).count("Drama") > 0.8 * 5 * len(fans)


def test_a_feature_of_ones_own_is_learned_saved_and_missed_by_name(tmp_path, monkeypatch):
    """Each user takes an item and then the next by number, which few others show."""
    for registry in "ITEM_FEATURES", "REQUEST_FEATURES":
        monkeypatch.setitem(getattr(features, registry), "own", None)
        del getattr(features, registry)["own"]

    @rb.request_feature("own")
    def follows_the_first(candidates):
        histories = candidates.queries.histories
        firsts = np.append(histories.items, 0)[histories.indptr[:-1]]
        return candidates.items == (firsts[:, None] + 1) % 150

    firsts = np.random.default_rng(0).integers(150, size=120)
    log = {"user": np.repeat(range(120), 2), "item": np.column_stack([firsts, (firsts + 1) % 150]).ravel()}
    data = rb.load(log | {"timestamp": 1_700_000_000 + np.arange(240)}, {"item": range(150)})
    rb.train(data, rb.Auto(features=["own"]), split="next").save(tmp_path / "model")
    rec = rb.Recommender.load(tmp_path / "model")
    assert rec.scorer.ranker.scenarios["returning"].weights[rec.scorer.ranker.features.index("own")] > 1
    del features.REQUEST_FEATURES["own"]
    with pytest.raises(rb.RecblendError, match="no feature named 'own'"):
        rb.Recommender.load(tmp_path / "model").recommend([1])


def test_users_visitors_and_users_with_only_attributes_get_their_genre(trained, frames):
    assert genres_of(trained.recommend(fans_of(frames[2], "Drama"), k=5)).count("Drama") > 0.85 * 5 * len(
        fans_of(frames[2], "Drama")
    )
    assert genres_of(trained.recommend(history=[104, 108, 112], k=10)).count("Horror") >= 9
    joined = trained.update(user_features=pl.DataFrame({"user": [9001], "club": ["Comedy club"]}))
    assert genres_of(joined.recommend([9001], k=10)).count("Comedy") >= 8


def test_a_new_item_competes_in_the_ordinary_lists_of_those_it_suits(trained, frames):
    film = pl.DataFrame({"item": [900], "title": ["The ghost crypt returns (2001)"], "genres": ["Horror"]})
    updated = trained.update(items=film)

    def share(genre):
        fans = fans_of(frames[2], genre)
        return (updated.recommend(fans, k=35)["item"] == 900).sum() / len(fans)

    assert share("Horror") > 0.5 and share("Comedy") < 0.1


def test_likes_after_training_raise_a_new_item(trained):
    film = pl.DataFrame({"item": [900], "title": ["The fog (2001)"], "genres": ["Horror"]})
    likes = pl.DataFrame({"user": range(2, 40), "item": 900, "rating": 5.0})
    before, after = trained.update(items=film), trained.update(likes, film)
    assert after.explain(1, 900)["amount"].sum() > before.explain(1, 900)["amount"].sum() + 1


def test_dislikes_push_a_genre_down(trained):
    def horror(rating):
        history = {102: 5, 106: 5} | dict.fromkeys([104, 108, 112, 116], rating)
        return genres_of(trained.recommend(history=history, k=10)).count("Horror")

    assert horror(1) <= 1 and horror(5) >= 5


def test_a_filter_changes_no_score(trained):
    whole = trained.recommend([1], k=12)
    rest = trained.recommend([1], k=10, exclude=whole["item"][:2])
    assert rest["item"].to_list() == whole["item"][2:].to_list()
    np.testing.assert_allclose(rest["score"], whole["score"][2:], atol=1e-4)


def test_reasons_name_the_users_own_items_and_shared_content(trained):
    (row,) = trained.recommend(history=[104], k=1, explain=True).to_dicts()
    assert row["reason"].startswith("because you liked") and "shares" in row["reason"]
    assert set(trained.explain(item=row["item"], history=[104, 108, 112])["item"].drop_nulls()) <= {104, 108, 112}


def test_similar_items_share_the_genre(trained):
    assert genres_of(trained.similar(104, k=10)).count("Horror") == 10


def test_random_content_does_no_harm(frames):
    events, items, _ = frames
    rng = np.random.default_rng(0)
    noise = items.select(
        "item", words=pl.Series([" ".join(f"w{n}" for n in rng.integers(60, size=6)) for _ in range(160)])
    )

    def ndcg(*content):
        return rb.evaluate(rb.load(events, *content), {"auto": QUICK}, split="random").value("auto", "ndcg@10")

    assert ndcg(noise) > 0.95 * ndcg()


@pytest.mark.parametrize("columns", [["user", "item"], ["user", "item", "rating", "timestamp"]])
def test_twenty_rows_are_enough_and_the_sources_follow_the_data(frames, columns):
    small = rb.train(rb.load(frames[0].select(columns).gather_every(5).head(20)), rb.Auto(members=[rb.SVD()]))
    names = small.scorer.summary[0]
    assert ("sequence" in names) == ("predicted rating" in names) == ("rating" in columns)
    assert "svd" in names and "content" not in names
    assert small.recommend(k=3)["score"].is_finite().all()


def test_it_beats_its_strongest_members_on_real_data(shared_data):
    folder = shared_data / "ml-latest-small"
    data = rb.load(folder / "ratings.csv", folder / "movies.csv")
    results = rb.evaluate(data, ["auto", "ease", "sequence"], split="next", seed=1)
    assert results.value("auto", "ndcg@10") > 1.2 * max(results.value(name, "ndcg@10") for name in ("ease", "sequence"))


def test_a_few_unmet_items_in_a_dense_log_are_launches_and_compete_as_added_ones_do(trained, frames):
    idle = frames[1].tail(1)
    updated = trained.update(items=idle.with_columns(item=900))
    listed, added = updated.recommend([1], only=[idle["item"][0], 900])["score"]
    assert listed == pytest.approx(added, abs=0.1)


def pipeline_of(data, split):
    training = QUICK.training(replace(data, split=split))
    return training.pipeline(data, {fit: fit.run(data) for fit in training.fits})


@pytest.mark.parametrize("split", ["random", "next", "future"])
def test_shortlists_chosen_from_sparse_rows_are_those_chosen_from_every_score(frames, split, monkeypatch):
    data = rb.load(*frames[:2])
    whole, queries = replace(pipeline_of(data, split), length=20), Queries.of(data, slice(0, 50))
    for asked in queries, replace(queries, allowed=np.arange(data.n_items) % 2 == 0, include_seen=True):
        dense = whole.shortlists(asked, "returning")
        with monkeypatch.context() as patch:
            patch.setattr(pipeline, "MOST_ITEMS_FOR_DENSE_PASSES", 10)
            sparse = whole.shortlists(asked, "returning")
        assert (dense.items == sparse.items).mean() > 0.99  # Rounding may swap two.
        assert np.ptp(dense.retrieval.dense() - sparse.retrieval.dense(), axis=1).max() < 1e-3


def test_an_item_that_has_just_taken_off_reaches_the_shortlists_for_the_future():
    rng, count = np.random.default_rng(0), 20_000
    steady = {"user": rng.integers(1000, size=count), "item": rng.zipf(1.2, count) % 500, "timestamp": np.arange(count)}
    sudden = {"user": [5000, 5001, 5002], "item": [900] * 3, "timestamp": [count] * 3}
    events = pl.concat([pl.DataFrame(steady), pl.DataFrame(sudden)])
    data = rb.load(events.with_columns(1_700_000_000 + 60 * pl.col("timestamp")))
    shortlists = pipeline_of(data, "future").shortlists(Queries.of(data, slice(0, 100)), "returning")
    assert (shortlists.items == data.items.find([900])).any(axis=1).mean() > 0.9


def test_an_event_after_a_long_pause_moves_other_peoples_lists_no_more_than_a_prompt_one(frames):
    rec, last = rb.train(rb.load(frames[0]), QUICK, split="future"), frames[0]["timestamp"].max()
    prompt, late = (
        rec.update({"user": [9001], "item": [105], "rating": [5], "timestamp": [last + pause]}).recommend(range(1, 50))
        for pause in (60, 10**8)
    )
    assert prompt.equals(late)


def test_on_a_large_catalogue_lists_are_the_top_of_all_scores_also_after_saving(frames, monkeypatch, tmp_path):
    for module in profile, pipeline:
        monkeypatch.setattr(module, "MOST_ITEMS_FOR_DENSE_PASSES", 10)
    rb.train(rb.load(*frames), QUICK).save(tmp_path / "model")
    rec = rb.Recommender.load(tmp_path / "model")
    queries = Queries.of(rec.data, slice(0, 40))
    scores = np.where(queries.weights(Weighting("seen")).dense() > 0, -np.inf, rec.scorer.score(queries))
    for k in 5, 100:  # within the shortlist, and past it
        np.testing.assert_allclose(rec.lists(queries, k).scores, -np.sort(-scores)[:, :k], atol=1e-5)
    assert genres_of(rec.recommend(history=[104, 108, 112], k=10)).count("Horror") >= 9
