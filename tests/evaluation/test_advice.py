from dataclasses import replace

import polars as pl
import pytest
from samples import sample_frames

import recblend as rb


@pytest.fixture(scope="module")
def data():
    events, items, _ = sample_frames(n_users=300)
    return rb.load(events, items=items)


def with_training_times(results, seconds):
    (fold,) = results.folds
    answers = {
        name: replace(one, train_seconds=seconds.get(name, 0), answer_seconds=0) for name, one in fold.answers.items()
    }
    return replace(results, folds=(replace(fold, answers=answers),))


def test_a_tie_goes_to_the_leader_unless_another_model_is_much_cheaper(data):
    twins = rb.evaluate(data, {"first": rb.EASE(), "second": rb.EASE()})
    assert [twins.standing(figure) for figure in twins.ranked[:2]] == ["leads", "not distinct, p = 1.000"]
    assert with_training_times(twins, {"first": 60, "second": 2}).advice.startswith("Ship second: it is within 5%")
    for seconds in {"first": 60, "second": 50}, {"first": 0.9, "second": 0.1}:
        assert with_training_times(twins, seconds).advice.startswith("Ship first, the likeliest")


def test_weaknesses_give_the_share_of_lists_without_a_hit(data):
    results = rb.evaluate(data, "ease", k=3)
    missed = (results.per_user().filter(model="ease")["value"] == 0).mean()
    assert results.advice == "Ship ease."
    assert results.weaknesses[0] == f"{missed:.0%} of the lists of ease have no relevant item in the top 3."


def test_weaknesses_name_the_group_that_is_served_worst():
    train = pl.DataFrame(
        [(user, item) for user in range(200) for item in range(1, 3 if user < 100 else 9)],
        ["user", "item"],
        orient="row",
    )
    test = pl.DataFrame({"user": range(200), "item": 0})
    lists = pl.DataFrame({"user": range(100, 200), "item": 0, "rank": 1})
    results = rb.evaluate(rb.load(train), [], test=test, answers={"theirs": lists})
    assert (
        "worst for users with 2 items: NDCG@10 0.0000, against 1.0000 for those with 8 items" in results.weaknesses[1]
    )


@pytest.mark.parametrize("split", ["next", "random", "future"])
def test_a_user_is_in_one_group_however_many_folds_there_are(data, split):
    results = rb.evaluate(data, [], split=split, folds=3)
    groups = results.segments("ndcg").filter(pl.col("segment") != "new users", by="history length")
    assert groups["users"].sum() == results.counts.judged_users
