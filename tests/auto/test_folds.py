"""Nothing that the ranker is asked for reaches the sources that it learns to trust."""

from dataclasses import replace

import numpy as np
import pytest
from samples import sample_dataset

from recblend.auto import examples
from recblend.auto.defaults import COLD_ITEM_PARTS
from recblend.auto.folds import Fold, cold_item_cut
from recblend.auto.profile import split_for


def pairs(histories, users=None):
    rows = histories.users if users is None else users[histories.users]
    return set(zip(rows.tolist(), histories.items.tolist(), strict=True))


@pytest.mark.parametrize("split", ["random", "next", "future"])
@pytest.mark.parametrize("number", [0, 1, 3])
def test_held_out_events_are_not_trained_on(split, number):
    data = sample_dataset(seed=number)
    fold = Fold.of(data, split, number, n_folds=4, most_users=50)
    train = fold.train.histories
    assert pairs(fold.held_out) and pairs(fold.held_out) <= pairs(data.histories) - pairs(train)
    assert pairs(fold.later) and not pairs(fold.later) & pairs(train)
    if split == "future":
        assert train.times.max() < fold.held_out.times.min()
    if split == "next":
        assert (train.times[train.indptr[1:] - 1][fold.held_out.users] <= fold.held_out.times).all()


@pytest.mark.parametrize("split", ["random", "next", "future"])
def test_a_visitor_gives_some_held_out_items_and_is_asked_for_others(split):
    fold = Fold.of(sample_dataset(n_users=300), split, 0, n_folds=4, most_users=300)
    users, queries, chosen = examples.visitors(fold, 100, np.random.default_rng(0))
    assert pairs(queries.histories) and not pairs(queries.histories) & pairs(chosen)
    assert pairs(queries.histories, users) | pairs(chosen, users) <= pairs(fold.later)
    assert (queries.histories.times is None) == (split == "random")


@pytest.mark.parametrize("number", range(3))
def test_a_session_holds_the_start_of_the_window_and_is_asked_for_the_rest(number):
    fold = Fold.of(sample_dataset(n_users=300, seed=number), "future", number, n_folds=4, most_users=300)
    users, queries, chosen = examples.sessions(fold, 300, np.random.default_rng(0))
    known, whole = queries.histories, pairs(fold.train.histories.take(users)) | pairs(fold.held_out.take(users))
    assert pairs(known) | pairs(chosen) == whole and not pairs(known) & pairs(chosen)
    assert (known.lengths > fold.train.histories.lengths[users]).all()
    assert (known.times[known.indptr[1:] - 1][chosen.users] <= chosen.times).all()


def test_each_item_is_cold_in_exactly_one_cut():
    data = sample_dataset()
    cuts = [cold_item_cut(data, number) for number in range(COLD_ITEM_PARTS)]
    np.testing.assert_array_equal(sum(cut.candidates.astype(int) for cut in cuts), data.histories.item_counts > 0)
    assert not any(cut.train.histories.item_counts[cut.candidates].any() for cut in cuts)


def test_the_default_split_is_the_future_where_enough_users_return():
    many = sample_dataset()
    assert [split_for(data) for data in (many, sample_dataset(n_users=20), sample_dataset(times=False))] == [
        "future",
        "next",
        "random",
    ]
    assert split_for(replace(many, split="random")) == "random"
