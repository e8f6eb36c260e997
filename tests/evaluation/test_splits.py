from dataclasses import replace
from typing import get_args

import numpy as np
import polars as pl
import pytest
from samples import sample_frames

import recblend as rb
from recblend.data.splits import Folds, Split, validation_cut

SPLITS = get_args(Split)


def rows(histories):
    return set(zip(histories.users.tolist(), histories.items.tolist(), histories.values.tolist(), strict=True))


def sample(seed=0, **options):
    return replace(rb.load(sample_frames(seed=seed, **options)[0]), seed=seed)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("split", SPLITS)
def test_the_sides_are_apart_and_add_up_to_the_data(split, seed):
    data = sample(seed)
    cut = Folds(split).cut(data)
    told = rows(cut.known) - rows(cut.train.histories)
    sides = rows(cut.train.histories), rows(cut.held_out), told
    assert sides[0] and sides[1] and bool(told) == (split == "new-users")
    assert set().union(*sides) == rows(data.histories) and sum(map(len, sides)) == len(data.histories.items)


@pytest.mark.parametrize("split", SPLITS)
def test_a_cut_follows_the_seed_and_not_the_order_of_rows(split):
    events = sample_frames()[0]
    shuffled = rb.load(events.sample(fraction=1, shuffle=True, seed=1))
    held_out = rows(Folds(split).cut(rb.load(events)).held_out)
    assert held_out == rows(Folds(split).cut(shuffled).held_out)
    if split not in ("next", "future"):
        assert held_out != rows(Folds(split).cut(replace(shuffled, seed=1)).held_out)


@pytest.mark.parametrize("split", ["random", "new-users", "new-items"])
def test_folds_hold_everything_out_exactly_once(split):
    data = sample()
    hidden = [rows(data.histories) - rows(Folds(split, 4).cut(data, fold).train.histories) for fold in range(4)]
    assert set().union(*hidden) == rows(data.histories) and sum(map(len, hidden)) == len(data.histories.items)


def test_windows_in_time_roll_back_and_never_train_on_the_future():
    data, start_of_later = sample(), np.inf
    for fold in range(3):
        cut = Folds("future", 3).cut(data, fold)
        assert cut.train.histories.times.max() < cut.held_out.times.min() <= cut.held_out.times.max() < start_of_later
        assert len(cut.held_out.items) == pytest.approx(0.1 * len(data.histories.items), rel=0.1)
        start_of_later = cut.held_out.times.min()


def test_windows_of_latest_events_roll_back_through_each_history():
    data = rb.load(pl.DataFrame({"user": 1, "item": range(22), "timestamp": range(22)}))
    for fold, (start, stop) in enumerate([(17, 22), (12, 17), (7, 12), (4, 7)]):
        cut = Folds("next", 4).cut(data, fold)
        assert cut.held_out.items.tolist() == list(range(start, stop))
        assert cut.train.histories.items.tolist() == list(range(start))


def test_events_at_one_moment_are_not_held_out_by_id():
    events = pl.DataFrame({"user": np.repeat(np.arange(200), 10), "item": np.tile(np.arange(10), 200), "timestamp": 5})
    counts = Folds("next").cut(rb.load(events)).held_out.item_counts
    assert counts.min() > 70 and counts.max() < 130


def test_visitors_tell_of_three_likes_without_times():
    cut = Folds("new-users").cut(sample())
    assert cut.known.lengths.max() == 3 and cut.known.times is None and cut.known.values.min() >= 4
    assert not cut.train.histories.lengths[(cut.known.lengths + cut.held_out.lengths) > 0].any()


def test_new_items_have_no_events_and_are_the_only_candidates():
    cut = Folds("new-items").cut(sample())
    assert not cut.train.histories.item_counts[cut.candidates].any() and cut.candidates[cut.held_out.items].all()


def test_a_model_that_validates_itself_mirrors_the_split_on_other_events():
    cut = Folds("random").cut(sample())
    assert cut.train.validation == "random" and Folds("future").cut(sample()).train.validation == "future"
    assert not rows(validation_cut(cut.train).held_out) & rows(cut.held_out)


@pytest.mark.parametrize("split", SPLITS)
def test_tags_that_would_give_the_test_away_are_gone(split):
    events = sample_frames(n_users=30, n_items=30)[0]
    everybody = events.select("user").unique().join(events.select("item").unique(), how="cross")
    data = rb.load(events, items=everybody.with_columns(tag=pl.format("by{}", "user")))
    cut = Folds(split).cut(data)
    left = set(cut.train.catalogue.remarks.select("author", "row").iter_rows())
    assert left and not left & {(str(data.users.values[user]), item) for user, item, _ in rows(cut.held_out)}
    if split == "new-items":
        assert not any(cut.candidates[item] for _, item in left)
    if split == "new-users":
        assert not {author for author, _ in left} & set(map(str, data.users.values.gather(cut.held_out.users)))


def test_a_repeated_pair_is_on_one_side_only():
    events = sample_frames(ratings=False, times=False)[0]
    cut = Folds("random").cut(rb.load(pl.concat([events, events, events.head(50)])))
    train, test = ({row[:2] for row in rows(side)} for side in (cut.train.histories, cut.held_out))
    assert not train & test and len(train | test) == len(events)
    assert cut.train.histories.values.sum() + cut.held_out.values.sum() == 2 * len(events) + 50


def test_users_with_one_event_between_longer_histories():
    users = [1] * 12 + [2] + [3] * 12 + [4] + [5] * 2
    events = pl.DataFrame({"user": users, "item": range(28), "rating": np.arange(28) % 5 + 1, "timestamp": range(28)})
    data = rb.load(events)
    cut = Folds("next").cut(data)
    assert cut.held_out.lengths.tolist() == [5, 0, 5, 0, 1]
    assert rows(cut.train.histories) | rows(cut.held_out) == {(u - 1, i, i % 5 + 1) for i, u in enumerate(users)}


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (("later",), "must be one of"),
        (("random", 0), "from 1 to 100"),
        (("next",), "no times"),
        (("future",), "no times"),
    ],
)
def test_a_wrong_split_is_refused(arguments, complaint):
    with pytest.raises(rb.SettingError, match=complaint):
        Folds(*arguments).cut(sample(times=False))
