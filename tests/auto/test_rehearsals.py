from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from samples import dataset_of, sample_dataset

from recblend.auto.echoes import Echoes
from recblend.auto.fashion import Contemporary, trending_among_peers
from recblend.auto.peers import LOYALTY, Peers
from recblend.auto.rehearsals import NEW_ITEM_PARTS, Rehearsal, in_visits, split_for, with_new_items
from recblend.data.histories import Histories
from recblend.scoring.queries import Queries


def pairs(histories):
    return set(zip(histories.users.tolist(), histories.items.tolist(), strict=True))


@pytest.mark.parametrize("split", ["random", "next", "future"])
@pytest.mark.parametrize("number", [0, 1, 3])
def test_nothing_that_a_lesson_asks_for_reaches_its_signals(split, number):
    data = sample_dataset(seed=number)
    rehearsal = Rehearsal.of(data, split, number, most_users=50)
    cut, visits = rehearsal.returning, rehearsal.told(0)
    train = cut.train.histories
    assert pairs(cut.held_out) and pairs(cut.held_out) <= pairs(data.histories) - pairs(train)
    assert pairs(visits.held_out) and not pairs(visits.held_out) & pairs(visits.known)
    assert visits.known.times is None and not train.lengths[visits.held_out.users].any()
    if split == "future":
        assert train.times.max() < cut.held_out.times.min()
    if split == "next":
        assert (train.times[train.indptr[1:] - 1][cut.held_out.users] <= cut.held_out.times).all()


@pytest.mark.parametrize("number", range(3))
def test_a_rehearsed_visit_tells_the_start_of_the_window_and_holds_out_the_rest(number):
    whole = Rehearsal.of(sample_dataset(n_users=300, seed=number), "future", number, most_users=300).returning
    cut = in_visits(whole, number, 300)
    told, asked = pairs(cut.known) - pairs(whole.known), np.unique(cut.held_out.users)
    assert {user for user, _ in told} == set(asked) == set(np.flatnonzero(whole.held_out.lengths > 1))
    assert pairs(cut.held_out) == {pair for pair in pairs(whole.held_out) if pair[0] in asked} - told
    assert (cut.known.times[cut.known.indptr[1:] - 1][cut.held_out.users] <= cut.held_out.times).all()


def test_each_item_is_new_in_exactly_one_cut():
    data = sample_dataset()
    cuts = [with_new_items(data, number) for number in range(NEW_ITEM_PARTS)]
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


def log_of(*histories):
    """Each history is its first moment and its items."""
    rows = [(user, item, start + n) for user, (start, items) in enumerate(histories) for n, item in enumerate(items)]
    return dataset_of(pl.DataFrame(rows, schema=["user", "item", "timestamp"], orient="row"))


def last_users_scores(scorer, data):
    return scorer.score(Queries.of(data, slice(data.n_users - 1, None)))[0]


def test_echoes_follow_a_combination_that_pairs_cannot_tell():
    # Items 0 and 1 are each followed by 4 and by 5 equally often; only together do they mean 4.
    patterns = [[0, 1, 4], [2, 3, 4], [0, 2, 5], [3, 1, 5]]
    data = log_of(*[(0, [6] * (n % 2) + pattern) for n in range(9) for pattern in patterns], (0, [7, 0, 1]))
    scorer, query = Echoes.of(data), Queries.of(data, slice(data.n_users - 1, None))
    scores = last_users_scores(scorer, data)
    assert scores[4] > 1.5 * scores[5]
    assert scorer.explain(query, 4).total == pytest.approx(scores[4], rel=1e-4)


def test_echoes_throughout_fill_a_gap_far_from_the_end_of_a_history():
    patterns = [[0, 4, 1], [2, 4, 3], [0, 5, 2], [3, 5, 1]]
    others = [(0, [6] * (n % 2) + pattern) for n in range(9) for pattern in patterns]
    data = log_of(*others, (0, [7, 0, 1, *range(8, 60)]))
    scorer, query = Echoes.of(data, throughout=True), Queries.of(data, slice(data.n_users - 1, None))
    scores = last_users_scores(scorer, data)
    assert scores[4] > 1.5 * scores[5] > 0
    parts = scorer.explain(query, 4)
    assert parts.total == pytest.approx(scores[4], rel=1e-4) and {part.item for part in parts.parts} == {0, 1}


def test_peers_vote_by_the_odds_that_the_history_is_theirs():
    data = sample_dataset(ratings=False)
    seen, told = data.histories.matrix().dense(), [3, 7, 11, 19]
    shares = seen / (seen.sum(axis=1, keepdims=True) + 2)
    odds = np.prod(1 + LOYALTY * shares[:, told] * len(seen) / (shares.sum(axis=0)[told] + 0.01), axis=1) ** 0.75
    second = np.sort(odds)[-2]
    history = Histories(np.array([0, 4]), np.array(told, np.int32), np.ones(4, np.float32), None, data.n_items)
    scorer, query = Peers.of(data), Queries(history, data.feedback)
    np.testing.assert_allclose(scorer.score(query)[0], (np.minimum(odds, second) - 1) / second @ seen, rtol=2e-3)
    assert scorer.explain(query, 15).total == pytest.approx(scorer.score(query)[0, 15], rel=1e-4)


def test_fashion_follows_the_time_of_the_user_or_of_the_log():
    early, late = [(n, [0, 1]) for n in range(60)], [(1000 + n, [0, 2]) for n in range(30)]
    data = log_of(*early, *late, (20, [0]))
    then = last_users_scores(Contemporary.of(data).blurred(0.02, 0.02, 0), data)
    now = last_users_scores(trending_among_peers(data), data)
    assert then[1] > 100 * then[2] and now[2] > 100 * now[1]
