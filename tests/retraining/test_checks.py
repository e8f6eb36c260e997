import numpy as np
import polars as pl
import pytest
from samples import sample_frames

import recblend as rb
from recblend.errors import SettingError
from recblend.recommender.catching_up import are_known, caught_up
from recblend.retraining.checks import data_problems
from recblend.retraining.interval import parse_interval
from recblend.retraining.quality import compare_with_live

pytestmark = pytest.mark.filterwarnings("ignore::recblend.RecblendWarning")

YEAR = 365 * 86_400


def part(events, start, stop):
    return events[int(start * len(events)) : int(stop * len(events))]


def shuffled(frame, column):
    ids = frame[column].unique().sort()
    return frame.with_columns(pl.col(column).replace_strict(ids, ids.shuffle(0)))


def failed(live, new, **options):
    return {problem.check for problem in data_problems(rb.load(*live), rb.load(*new), **options)}


def other_shop(later=0):
    events, items, _ = sample_frames(n_users=400, n_items=80, most_events=30, seed=9)
    return events.with_columns(pl.col("timestamp") + later), items


ORDINARY = {
    "the same": lambda events, items: (part(events, 0, 0.9), items),
    "more events": lambda events, items: (events, items),
    "a moving window": lambda events, items: (part(events, 0.15, 1), items),
    "ids as text": lambda events, items: (events.cast({"user": pl.String, "item": pl.String}), items),
    "a few users gone": lambda events, items: (events.filter(pl.col("user") > 10), items),
    "a few items gone from the catalogue": lambda events, items: (events, items[8:]),
    "titles in capitals": lambda events, items: (events, items.with_columns(pl.col("title").str.to_uppercase())),
}
WRONG = {
    "cut off early": ("collapse", lambda events, items: (part(events, 0, 0.4), items)),
    "cut off late": ("collapse", lambda events, items: (part(events, 0, 0.87), items)),
    "cut off, in order of users": ("collapse", lambda events, items: (part(events.sort("user"), 0, 0.9), items)),
    "cut off, newest first": ("collapse", lambda events, items: (part(events, 0.5, 1), items)),
    "catalogue cut off": ("collapse", lambda events, items: (events, items[:40])),
    "no times": ("collapse", lambda events, items: (events.drop("timestamp"), items)),
    "shuffled items": ("ids", lambda events, items: (shuffled(events, "item"), items)),
    "shuffled users": ("ids", lambda events, items: (shuffled(events, "user"), items)),
    "shuffled catalogue": ("ids", lambda events, items: (events, shuffled(items, "item"))),
    "another shop": ("ids", lambda events, items: (other_shop()[0], items)),
    "another shop, years later": ("ids", lambda events, items: other_shop(5 * YEAR)),
    "out of ten": ("scale", lambda events, items: (events.with_columns(pl.col("rating") * 2), items)),
    "reversed": ("scale", lambda events, items: (events.with_columns(rating=6 - pl.col("rating")), items)),
    "no ratings": ("scale", lambda events, items: (events.drop("rating"), items)),
}


@pytest.mark.parametrize("case", ORDINARY)
def test_an_ordinary_later_export_passes(case, log):
    assert failed((part(log[0], 0, 0.9), log[1]), ORDINARY[case](*log)) == set()


@pytest.mark.parametrize("case", WRONG)
def test_a_wrong_export_fails_the_check_that_names_its_fault(case, log):
    check, export = WRONG[case]
    assert failed((part(log[0], 0, 0.9), log[1]), export(*log)) == {check}


def test_exports_that_do_not_overlap_are_told_apart_by_what_is_popular(log):
    live = [part(log[0], 0, 0.5)]
    assert failed(live, [part(log[0], 0.505, 1)]) == set()
    assert failed(live, [other_shop(5 * YEAR)[0]]) == {"ids"}


def test_strengths_in_another_unit_fail_and_further_repeats_do_not(log):
    plays = log[0].drop("rating").with_columns(quantity=2)
    assert failed([plays], [plays.with_columns(quantity=2000)]) == {"scale"}
    assert failed([plays], [pl.concat([plays, plays.with_columns(pl.col("timestamp") + YEAR)])]) == set()


def test_users_whom_the_store_deleted_are_not_missed(log):
    rest = [log[0].filter(pl.col("user") > 200)]
    assert failed([log[0]], rest) == {"collapse"}
    assert failed([log[0]], rest, deleted_users=map(str, range(201))) == set()


@pytest.mark.parametrize("kind", ["ratings", "typed"])
def test_a_model_that_has_caught_up_holds_the_later_events_once(kind, log):
    events, items = log
    if kind == "typed":
        events = events.drop("rating").with_columns(event=pl.lit("view"), order_id=pl.col("timestamp"))
        again = events.sample(900, seed=0).with_columns(pl.col("timestamp") + 9 * YEAR // 100, event=pl.lit("purchase"))
        events = pl.concat([events, again]).sort("timestamp")
    earlier = events.filter(pl.col("timestamp") < events["timestamp"].median(), pl.col("item") != 110)
    trained, data = rb.train(rb.load(earlier, items.filter(pl.col("item") != 110)), "ease"), rb.load(events, items)
    assert are_known(trained.data, data).sum() == len(earlier.unique(["user", "item"]))
    found = caught_up(trained, data).data
    assert are_known(found, data).all() and len(found.events.items) == len(events)
    assert found.histories.values.sum() == pytest.approx(data.histories.values.sum())
    assert found.catalogue.table["title"].null_count() == 0


def test_a_training_that_has_lost_what_the_live_model_knew_is_worse(log):
    """The earlier events that the new data holds are noise, and the later ones are true."""
    events = log[0].drop("rating")
    earlier, later = part(events, 0, 0.8), part(events, 0.8, 1)
    live = rb.train(rb.load(earlier), "ease")
    noise = earlier.with_columns(item=np.random.default_rng(0).integers(101, 181, len(earlier)))
    assert [one.is_worse for one in compare_with_live(live, rb.load(pl.concat([noise, later])))] == [True]
    assert [one.is_worse for one in compare_with_live(live, rb.load(events))] == [False]
    assert compare_with_live(live, rb.load(earlier)) == []


def test_neither_model_is_judged_on_events_that_it_learned_from(log):
    """In a log of pure noise, only a leak could lift a model that remembers pairs above chance."""
    rng = np.random.default_rng(0)
    events = pl.DataFrame({"user": rng.integers(500, size=6000), "item": rng.integers(400, size=6000)})
    live = rb.train(rb.load(events[:4000]), rb.ItemKNN())
    (found,) = compare_with_live(live, rb.load(events))
    assert found.new.users > 200 and max(found.live.value, found.new.value) < 0.04


def test_a_model_that_predicts_ratings_is_judged_on_those_too(log):
    live = rb.train(rb.load(part(log[0], 0, 0.8)), "bias")
    assert [one.measure for one in compare_with_live(live, rb.load(log[0]))] == ["NDCG@10", "RMSE"]


def test_intervals_have_units():
    assert [parse_interval(text) for text in ("45s", "30m", "1.5h", "1d")] == [45, 1800, 5400, 86_400]
    for text in "6", "0s", "-1h", "h", "1e9d", "":
        with pytest.raises(SettingError, match="as in 30m"):
            parse_interval(text)
