import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from samples import sample_frames

import recblend as rb

TRAIN = pl.DataFrame({"user": [1, 2, 2, 2, 2], "item": list("sabcd"), "rating": [5, 4, 3, 2, 1]})
TEST = pl.DataFrame({"user": 1, "item": ["a", "b"], "rating": [5, 1]})


def evaluated(k=3, **columns):
    return rb.evaluate(rb.load(TRAIN), [], test=TEST, answers={"theirs": pl.DataFrame({"user": 1} | columns)}, k=k)


@pytest.mark.parametrize(
    "columns",
    [
        {"item": list("cab")},
        {"item": list("abc"), "rank": [1, 2, 0]},
        {"item": list("abc"), "score": [0.5, 0.1, 0.9]},
        {"item": list("abc"), "Rank": [2, 3, 1], "score": [3, 2, 1]},
    ],
)
def test_a_list_goes_by_rank_or_score_or_the_order_of_rows(columns):
    assert evaluated(**columns).value("theirs", "mrr") == 0.5


def test_in_a_file_a_repeated_item_counts_once():
    results = evaluated(item=list("aaa"))
    assert results.value("theirs", "recall") == 1 and results.value("theirs", "precision") == pytest.approx(1 / 3)


def test_seen_and_unknown_items_keep_their_places_and_are_noted():
    results = evaluated(item=["s", "nowhere", "a"])
    assert results.value("theirs", "mrr") == pytest.approx(1 / 3)
    assert "does not know 1 listed item" in str(results) and "had 1 listed item in training" in str(results)


def test_in_a_file_equal_scores_do_not_follow_the_rows():
    train = rb.load(pl.DataFrame({"user": range(200), "item": np.arange(200) % 20 + 100}))
    test = pl.DataFrame({"user": range(200), "item": 0})
    truth_first = pl.DataFrame({"user": np.repeat(range(200), 20), "item": np.tile(range(20), 200), "score": 1.0})
    assert rb.evaluate(train, [], test=test, answers={"flat": truth_first}, k=2).value("flat", "recall") < 0.2


def test_predictions_are_marked_and_then_decide():
    results = evaluated(item=list("bac"), prediction=[2.0, 3.0, 1.0])
    assert results.metric.name == "rmse" and results.value("theirs") == pytest.approx(np.sqrt(2.5))


@pytest.mark.parametrize(
    ("columns", "complaint"),
    [
        ({"item": ["a"], "prediction": [3.0]}, "lack 1 of the 2 held-out ratings, such as user 1 with item 'b'"),
        ({"item": list("aab"), "prediction": [3.0, 4.0, 1.0]}, "several different predictions"),
        ({"item": list("ab"), "rank": ["1", "second"]}, "'second' as the rank of row 2"),
        ({"item": list("ab"), "rating": [3.0, 4.0]}, "Name it rank, score or prediction"),
        ({"item": list("xy")}, "no item in common"),
        ({"user": "someone", "item": list("ab")}, "no user in common"),
    ],
)
def test_answers_that_cannot_be_marked_are_refused(columns, complaint):
    with pytest.raises(rb.DataError, match=complaint):
        evaluated(**columns)


def test_recblends_own_files_get_the_metrics_of_the_model(tmp_path):
    events, items, _ = sample_frames()
    data = rb.load(events, items=items)
    tables = rb.evaluate(data, []).split_tables()
    trained = rb.train(rb.load(tables["train"], items=items), "svd")
    trained.recommend().write_csv(tmp_path / "lists.csv")
    answers = {"lists": tmp_path / "lists.csv", "ratings": trained.predict(tables["test"])}
    results = rb.evaluate(data, "svd", answers=answers)
    assert results.value("lists", "ndcg") == pytest.approx(results.value("svd", "ndcg"))
    assert results.value("ratings", "rmse") == pytest.approx(results.value("svd", "rmse"))


def test_agrees_with_the_referee(shared_data, tmp_path):
    def referee(*arguments):
        command = [sys.executable, shared_data.parent / "referee.py", *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    referee("split", "ml-latest-small", "next", tmp_path, "--seed", "1")
    train = rb.load(tmp_path / "train.csv")
    rb.train(train, "svd").recommend().write_csv(tmp_path / "lists.csv")
    results = rb.evaluate(train, "svd", test=tmp_path / "truth.csv", answers={"file": tmp_path / "lists.csv"})
    expected = json.loads(referee("score", tmp_path, tmp_path / "lists.csv"))
    for name in ("svd", "file"):
        assert len(expected) == 3 and {metric: round(results.value(name, metric), 4) for metric in expected} == expected
