import json
import pickle
from dataclasses import dataclass
from itertools import combinations
from typing import get_args

import numpy as np
import polars as pl
import pytest
import pytrec_eval
from samples import sample_frames

import recblend as rb
from recblend.data.splits import Split
from recblend.models.popular import Tally


@pytest.fixture(scope="module")
def frames():
    return sample_frames(n_users=200)


@pytest.fixture(scope="module")
def data(frames):
    return rb.load(frames[0], items=frames[1])


@pytest.fixture(scope="module")
def results(data):
    return rb.evaluate(data, {"ease": rb.EASE(), "bias": "bias"}, split="random", k=[10, 3])


def by_user(frame, column="item"):
    return dict(frame.group_by("user", maintain_order=True).agg(column).iter_rows())


def events(*rows):
    return pl.DataFrame(rows, schema=["user", "item", "rating"], orient="row")


@pytest.mark.parametrize("split", get_args(Split))
def test_figures_are_those_of_trec_eval_on_the_lists_that_users_get(data, frames, split):
    results = rb.evaluate(data, "content", split=split, k=5)
    tables = results.split_tables()
    trained = rb.train(rb.load(tables["train"], items=frames[1]), "content")
    known = tables.get("history", tables["train"])
    lists = by_user(trained.recommend(history=known, k=5, only=tables.get("candidates")))
    liked = tables["test"].filter(pl.col("rating") >= 4, pl.col("user").is_in(known["user"].implode()))
    grades = {}
    for user, item, rating in liked.select("user", "item", "rating").iter_rows():
        grades.setdefault(str(user), {})[str(item)] = int(rating)
    run = {user: {str(item): -float(rank) for rank, item in enumerate(lists[int(user)])} for user in grades}
    names = {"precision": "P_5", "recall": "recall_5", "graded_ndcg": "ndcg_cut_5", "map": "map_cut_5"}
    names |= {"mrr": "recip_rank", "hit_rate": "success_5"}
    trec = pytrec_eval.RelevanceEvaluator(grades, set(names.values())).evaluate(run)
    for ours, theirs in names.items():
        assert results.value("content", ours) == pytest.approx(
            np.mean([one[theirs] for one in trec.values()]), abs=1e-6
        )
    each = results.per_user("recall").filter(model="content")
    assert dict(each.select("user", "value").iter_rows()) == pytest.approx(
        {int(u): m["recall_5"] for u, m in trec.items()}
    )


def test_figures_beyond_accuracy_follow_their_formulas(data, frames, results):
    train, test = results.split_tables().values()
    liked = by_user(test.filter(pl.col("rating") >= 4, pl.col("user").is_in(train["user"].implode())))
    lists = by_user(rb.train(rb.load(train, items=frames[1]), rb.EASE()).recommend(list(liked), k=10))
    counts = dict.fromkeys(frames[1]["item"], 0) | dict(train["item"].value_counts().iter_rows())
    listed = [item for items in lists.values() for item in items]
    vectors = dict(zip(data.items.values, data.catalogue.features.dense(), strict=True))

    def cosine(a, b):
        return vectors[a] @ vectors[b] / np.linalg.norm(vectors[a]) / np.linalg.norm(vectors[b])

    def popularity(groups):
        return np.mean([np.mean([counts[item] + 1 for item in items]) for items in groups.values()])

    expected = {
        "coverage": len(set(listed)) / len(counts),
        "novelty": np.mean([-np.log2((counts[item] + 1) / (train["user"].n_unique() + 1)) for item in listed]),
        "diversity": 1 - np.mean([cosine(*pair) for items in lists.values() for pair in combinations(items, 2)]),
        "popularity_bias": popularity(lists) / popularity(liked),
    }
    assert {name: results.value("ease", name) for name in expected} == pytest.approx(expected, rel=1e-5)


def test_one_pass_serves_every_cutoff(data, results):
    alone = rb.evaluate(data, {"ease": rb.EASE()}, split="random", k=3)
    assert results.metric.name == "ndcg@10"
    for name in ("ndcg@3", "precision@3", "coverage@3"):
        assert results.value("ease", name) == pytest.approx(alone.value("ease", name))
    assert results.curves().filter(model="ease", metric="recall", k=3)["value"].item() == alone.value("ease", "recall")


def test_the_verdict_tells_a_real_lead_from_noise_and_from_too_few_users(data):
    assert "content is best" in rb.evaluate(data, "content", split="new-items", folds=3).verdict
    twins = rb.evaluate(data, [rb.EASE(), rb.EASE()])
    assert twins.models == ["ease", "ease 2", "popular"] and "cannot tell it from ease 2" in twins.verdict
    few = rb.evaluate(data, "ease", split="new-users")
    assert few.verdict.startswith(f"Too few users to judge: this split leaves {few.counts.judged_users},")


def test_folds_count_a_user_once_and_can_run_elsewhere(data):
    def elsewhere(work, tasks):
        return [pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(work))(task))) for task in tasks]

    here, there = (rb.evaluate(data, "ease", split="random", folds=3, map=how) for how in (map, elsewhere))
    each = here.per_user().filter(model="ease")
    assert each.equals(there.per_user().filter(model="ease"))
    assert here.ranked[0].users == each["user"].n_unique() == here.counts.judged_users < len(each)
    assert here.value("ease") == pytest.approx(each["value"].mean())


def test_results_export(results):
    exported = json.loads(results.to_json())
    assert (
        exported["models"]["bias"]["rmse"] == results.value("bias", "rmse")
        and exported["models"]["ease"]["rmse"] is None
    )
    assert exported["protocol"]["models"]["ease"]["model"] == "ease" and exported["best"] == results.table()["model"][0]
    figures = results.to_frame().filter(~pl.col("metric").str.ends_with("seconds"))
    assert ((figures["low"] <= figures["value"]) & (figures["value"] <= figures["high"])).all(ignore_nulls=False)
    assert results.verdict in repr(results) and "<table>" in results._repr_html_()


def test_segments_of_users_add_up_to_the_whole(results):
    parts = results.segments("ndcg").filter(pl.col("segment") != "new users", by="history length", model="ease")
    assert len(parts) == 4 and parts["users"].sum() == results.counts.judged_users
    assert (parts["value"] * parts["users"]).sum() / parts["users"].sum() == pytest.approx(results.value("ease"))
    tiers = dict(results.segments("recall").filter(model="popular").select("segment", "value").iter_rows())
    assert tiers["head"] > 0.8 and tiers["tail"] < 0.05


def test_a_trained_model_is_judged_on_the_rows_that_it_has_not_seen(data, frames, results, tmp_path):
    train, test = results.split_tables().values()
    trained = rb.train(rb.load(train, items=frames[1]), rb.EASE())
    trained.save(tmp_path / "ease.recblend")
    for evaluated in rb.evaluate(rb.load(test), trained), rb.evaluate(data, tmp_path / "ease.recblend"):
        assert evaluated.value("ease") == pytest.approx(results.value("ease"))
    assert evaluated.counts.rows_already_in_training == len(train)
    with pytest.raises(rb.DataError, match="in the training data too"):
        rb.evaluate(rb.load(train), trained)
    with pytest.raises(rb.DataError, match="in the training data too"):
        rb.evaluate(rb.load(test), [trained, rb.train(data, "popular")])


def test_models_trained_at_different_times_are_updated_and_judged_on_what_neither_has_seen(frames):
    log, time = frames[0], pl.col("timestamp")
    early, late = (log["timestamp"].quantile(share) for share in (0.1, 0.8))
    old, new = (rb.train(rb.load(log.filter(time <= moment)), "bias") for moment in (early, late))
    results = rb.evaluate(rb.load(log), {"old": old, "new": new})
    test = log.filter(time > late)
    assert results.counts.held_out_rows == len(test) and old.data.n_users < new.data.n_users
    for name, model in {"old": old.update(log.filter(time > early, time <= late)), "new": new}.items():
        alone = rb.evaluate(rb.load(test), model)
        for metric in "ndcg", "rmse":
            assert results.value(name, metric) == pytest.approx(alone.value("bias", metric), rel=1e-4)


def test_given_test_data_takes_its_tags_out_of_training():
    tags = pl.DataFrame({"user": [1, 2, 2], "item": [2, 1, 2], "tag": ["secret", "open", "open"]})
    train = rb.load(events((1, 1, 5), (2, 1, 4), (2, 2, 1)), items=tags)
    cut, _ = rb.evaluate(train, [], test=events((1, 2, 5), (1, 99, 5))).comparison.cut(0)
    assert set(cut.train.catalogue.remarks["value"]) == {"open"}


@dataclass(frozen=True)
class Flat(rb.Model):
    name = "flat"

    def fit(self, data):
        return Tally(self, np.ones(data.n_items, np.float32))


@pytest.mark.parametrize("favoured", [range(30), range(270, 300)])
def test_equal_scores_do_no_better_than_chance(favoured):
    rng = np.random.default_rng(0)
    train = rb.load(pl.DataFrame({"user": range(300), "item": range(300)}))
    test = pl.DataFrame({"user": range(300), "item": rng.choice(favoured, 300)})
    assert rb.evaluate(train, Flat(), test=test, k=30).value("flat", "recall") < 0.2


def test_no_list_scores_0_and_nothing_relevant_is_left_out_and_counted():
    train = rb.load(events((1, "a", 5), (2, "a", 4), (3, "a", 1), (3, "c", 3), (4, "b", 2)))
    test, lists = events((1, "b", 5), (2, "b", 5), (3, "b", 1)), pl.DataFrame({"user": [1, 3], "item": "b", "rank": 1})
    results = rb.evaluate(train, [], test=test, answers={"theirs": lists})
    assert results.value("theirs", "recall") == 0.5
    assert (results.counts.judged_users, results.counts.users_with_nothing_relevant) == (2, 1)
    assert "1 user with nothing relevant" in str(results) and "no list for 1 judged user" in str(results)


@pytest.mark.parametrize("model", ["bias", "svd", "item-knn", "user-knn", "mf", "content", "weighted"])
def test_users_and_items_absent_from_training(data, model):
    test = events((1, 160, 4), (1, 9999, 5), (9999, 101, 4), (9999, 9999, 1), (9998, 102, 5))
    results = rb.evaluate(data, model, test=test)
    predictions = results.folds[0].answers[model].predictions
    assert len(predictions) == 5 and ((predictions >= 1) & (predictions <= 5)).all()
    with pytest.warns(rb.RecblendWarning):
        errors = (rb.train(data, model).predict(test)["prediction"] - test["rating"]).to_numpy()
    apart = dict(results.segments("mae").filter(model=model).select("segment", "value").iter_rows())
    assert results.value(model, "rmse") == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-5)
    assert apart["new users"] == pytest.approx(np.abs(errors[2:]).mean(), rel=1e-5)
    assert apart["new items"] == pytest.approx(np.abs(errors[[0, 1, 3]]).mean(), rel=1e-5)
    assert (results.counts.judged_users, results.counts.users_without_history) == (1, 2)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"k": 0}, "k must be"),
        ({"k": []}, "k must be"),
        ({"metric": "auc"}, "no metric named"),
        ({"metric": "recall@50"}, "Ask for that k"),
        ({"metric": "coverage"}, "cannot decide"),
        ({"metric": "rmse"}, "None of the models predicts"),
        ({"models": "eaze"}, "Did you mean"),
        ({"seed": -1}, "seed must be"),
        ({"test": events((1, 160, 1))}, "No user can be judged"),
        ({"test": events((1, 160, 5)), "folds": 3}, "nothing is cut"),
    ],
)
def test_mistakes_are_named(data, options, complaint):
    with pytest.raises(rb.RecblendError, match=complaint):
        rb.evaluate(data, **({"models": "popular"} | options))


def test_a_split_that_holds_nothing_out_is_refused():
    with pytest.raises(rb.DataError, match="nothing of 2 interactions"):
        rb.evaluate(rb.load(pl.DataFrame({"user": [1, 2], "item": 1, "timestamp": 5})), "popular")
