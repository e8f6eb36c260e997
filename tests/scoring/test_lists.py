"""Top-k against a plain sort, and diversity against a plain greedy loop."""

from dataclasses import dataclass

import numpy as np
import pytest
from samples import sample_dataset

import recblend as rb
from recblend.data.feedback import Feedback
from recblend.data.histories import Histories
from recblend.kernels.sparse import Sparse
from recblend.rules.diversity import diverse_order
from recblend.scoring.protocol import Scorer
from recblend.scoring.queries import Queries
from recblend.scoring.topk import Lists, top_k


@dataclass
class ByLength(Scorer):
    """Looks a user's scores up by the length of their history."""

    table: np.ndarray

    def _score(self, queries, items):
        return self.table[queries.histories.lengths]

    def explain(self, query, item):
        raise NotImplementedError


@pytest.mark.parametrize("seed", range(30))
def test_top_k_is_a_plain_sort_of_the_eligible_items_then_the_fallbacks(seed):
    rng = np.random.default_rng(seed)
    n_users, n_items, k = rng.choice([1, 9, 140]), rng.choice([1, 15, 17, 300, 2500]), rng.choice([1, 3, 40, 400])
    seen = rng.random((n_users, n_items)) < rng.choice([0, 0.01, 0.5]) * rng.random((n_users, 1))
    shape = 2, seen.sum(axis=1).max() + 1, n_items
    own, spare = (rng.normal(size=shape).round(rng.choice([0, 6])) * rng.choice([1e-30, 1, 1e30])).astype(np.float32)
    own[rng.random(own.shape) < rng.choice([0, 0.3, 0.99])] = np.nan
    allowed, include_seen = rng.random(n_items) < rng.choice([0.05, 0.8, 1]), bool(seed % 3 == 0)
    histories = Histories(*Sparse.of(seen).arrays, None, int(n_items))
    lists = top_k(ByLength(own), Queries(histories, Feedback(), None, allowed, include_seen), k, ByLength(spare))
    for user, length in enumerate(histories.lengths):
        eligible, silent = allowed & (include_seen | ~seen[user]), np.isnan(own[length])
        expected = np.append(-np.sort(-own[length, eligible & ~silent]), -np.sort(-spare[length, eligible & silent]))[
            :k
        ]
        items, rest = np.split(lists.items[user], [len(expected)])
        assert (rest == -1).all() and eligible[items].all() and len(set(items)) == len(items)
        assert np.where(silent, spare[length], own[length])[items].tolist() == expected.tolist()
        assert lists.scores[user, : len(items)].tolist() == expected.tolist()
        assert lists.from_fallback[user, : len(items)].tolist() == silent[items].tolist()


@pytest.mark.parametrize("seed", range(10))
def test_diversity_is_maximal_marginal_relevance(seed):
    rng = np.random.default_rng(seed)
    size, k, diversity = int(rng.integers(2, 40)), int(rng.integers(1, 45)), rng.random()
    vectors = Sparse.of(rng.random((50, 8)) * (rng.random((50, 8)) < 0.5)).unit_rows()
    pool, cosines = rng.permutation(50)[:size].astype(np.int32), vectors.dense() @ vectors.dense().T
    merit = dict(zip(pool, 1 - np.log(np.arange(1, size + 1)) / np.log(size + 1), strict=True))
    expected = [pool[0]]
    while len(expected) < min(k, size):
        gains = {one: (1 - diversity) * merit[one] - diversity * cosines[one, expected].max() for one in pool}
        expected.append(max((one for one in pool if one not in expected), key=gains.get))
    order = diverse_order(
        Lists(pool[None], pool[None] / np.float32(2), np.zeros((1, size), bool)), k, diversity, vectors
    )
    assert pool[order[0, :k]].tolist() == expected


def test_diversity_adds_genres_and_a_short_list_starts_a_longer_one():
    rec = rb.train(sample_dataset(n_items=160), "content")

    def genres(diversity):
        lists = rec.recommend(k=6, diversity=diversity)
        return len(set(zip(lists["user"], lists["item"] % 4, strict=True)))

    assert genres(0) < genres(0.5) < genres(1)
    short, long = (rec.recommend([1], k, diversity=0.5)["item"] for k in (7, 130))
    assert short.equals(long.head(7)) and long.n_unique() == 130


def test_diversity_keeps_a_fallback_below_the_models_own_items():
    rec = rb.train(sample_dataset(), rb.EASE(head=20))
    sources = rec.recommend([1], k=30, diversity=1, explain=True)["source"].to_list()
    assert sources == sorted(sources) and set(sources) == {"ease", "fallback:popular"}
