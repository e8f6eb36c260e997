"""Every figure of an evaluation, as an amount and a weight for each user, so that one estimator serves them all."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal, NamedTuple

import numpy as np

from recblend.arrays import Doubles, Flags, Floats, Ints, Longs
from recblend.errors import SettingError
from recblend.evaluation.truth import Answers, Truth
from recblend.kernels.jit import kernel
from recblend.kernels.pool import run_blocks
from recblend.kernels.sparse import Sparse
from recblend.scoring.quality import Hits

LISTS_PER_BLOCK = 4_096


class Terms(NamedTuple):
    users: Ints
    amounts: Doubles
    weights: Doubles


@dataclass(frozen=True, eq=False)
class Run:
    """One model's answers in one fold. A segment narrows the users, or the held-out items, that count."""

    truth: Truth
    answers: Answers
    item_vectors: Callable[[], Sparse]
    users: Flags | None = None
    items: Flags | None = None

    @cached_property
    def counted(self) -> Flags:
        """Which of the test users count."""
        return self.truth.is_judged if self.users is None else self.users[self.truth.test_users]

    @cached_property
    def hits(self) -> Hits:
        assert self.answers.lists is not None
        relevant = self.truth.relevant
        narrowed = relevant if self.items is None else relevant.where(self.items[relevant.indices])
        return Hits.of(self.answers.lists, narrowed)

    def lists(self, k: int) -> Ints:
        assert self.answers.lists is not None
        return np.ascontiguousarray(self.answers.lists[self.counted, :k])

    def terms(self, amounts: np.ndarray, weights: np.ndarray) -> Terms:
        return Terms(self.truth.test_users[self.counted], amounts, weights.astype(np.float64))


def _accuracy(name: str, label: str, metric: Callable[[Hits, int], Doubles]) -> Measure:
    return Measure(name, label, "accuracy", partial(_user_values, metric), of_hits=metric)


def _user_values(metric: Callable[[Hits, int], Doubles], run: Run, k: int) -> Terms:
    values = metric(run.hits, k)[run.counted]
    return run.terms(np.nan_to_num(values), ~np.isnan(values))


def _losses(loss: np.ufunc, run: Run, _: int) -> Terms:
    assert run.answers.predictions is not None
    events = run.truth.held_out
    losses, users = loss(run.answers.predictions.astype(np.float64) - events.values), events.users
    counts = np.ones(len(losses), np.bool_) if run.users is None else run.users[users]
    counts = counts if run.items is None else counts & run.items[events.items]
    return Terms(users[counts], losses[counts], np.ones(np.count_nonzero(counts)))


def _coverage(run: Run, k: int) -> Terms:
    """Jackknife values: their mean is the coverage, and a user stands out by the items that nobody else is shown."""
    lists = run.lists(k)
    shown = np.bincount(lists[lists >= 0], minlength=len(run.truth.items))
    alone = _listed_sums(shown == 1, lists)
    items = np.count_nonzero(shown) + len(lists) * alone - alone.sum()
    return run.terms(items / run.truth.listable_items, np.ones(len(lists)))


def _novelty(run: Run, k: int) -> Terms:
    lists, truth = run.lists(k), run.truth
    bits = np.log2((truth.trained_users + 1) / (truth.item_counts + 1))
    return run.terms(_listed_sums(bits, lists), (lists >= 0).sum(axis=1))


def _popularity_bias(run: Run, k: int) -> Terms:
    lists, relevant, popularity = run.lists(k), run.truth.relevant, run.truth.item_counts + 1.0
    lengths = (lists >= 0).sum(axis=1)
    chosen = (relevant.with_values(popularity[relevant.indices]).row_sums() / relevant.lengths)[run.counted]
    return run.terms(_listed_sums(popularity, lists) / np.maximum(lengths, 1), chosen * (lengths > 0))


def _diversity(run: Run, k: int) -> Terms:
    lists, vectors = run.lists(k), run.item_vectors()
    lengths = (lists >= 0).sum(axis=1)
    blocks = run_blocks(
        lambda start, stop: _cosine_sums(lists[start:stop], *vectors.arrays, vectors.width), len(lists), LISTS_PER_BLOCK
    )
    alike = np.concatenate([np.empty(0), *blocks]) / np.maximum(lengths * (lengths - 1) / 2, 1)
    return run.terms(np.clip(1 - alike, 0, 1) * (lengths > 1), lengths > 1)


@dataclass(frozen=True)
class Measure:
    name: str
    label: str
    kind: Literal["accuracy", "beyond accuracy", "error"]
    terms: Callable[[Run, int], Terms]
    is_share: bool = True
    of_hits: Callable[[Hits, int], Doubles] = Hits.ndcg  # for a measure of accuracy
    k: int = 0

    @classmethod
    def named(cls, name: str, k: int, deepest: int) -> Measure:
        """From a name such as `recall@20`, `recall` (at k) or `rmse`."""
        plain, at, cutoff = str(name).lower().partition("@")
        measure = MEASURES.get(plain.replace("-", "_"))
        if measure is None or (at and (measure.kind == "error" or not cutoff.isdecimal())):
            raise SettingError(f"There is no metric named {name!r}. The metrics are: {', '.join(MEASURES)}.")
        if at and not 1 <= int(cutoff) <= deepest:
            raise SettingError(f"{name} needs lists of {cutoff} items, and they have {deepest}. Ask for that k too.")
        return measure.at(int(cutoff) if at else k)

    def at(self, k: int) -> Measure:
        if self.kind == "error":
            return self
        return replace(self, name=f"{self.name}@{k}", label=f"{self.label}@{k}", k=k)

    def applies_to(self, answers: Answers) -> bool:
        return (answers.predictions if self.kind == "error" else answers.lists) is not None


MEASURES = {
    measure.name: measure
    for measure in [
        _accuracy("ndcg", "NDCG", Hits.ndcg),
        _accuracy("precision", "Precision", Hits.precision),
        _accuracy("recall", "Recall", Hits.recall),
        _accuracy("graded_ndcg", "Graded NDCG", Hits.graded_ndcg),
        _accuracy("map", "MAP", Hits.average_precision),
        _accuracy("mrr", "MRR", Hits.reciprocal_rank),
        _accuracy("hit_rate", "Hit rate", Hits.hit_rate),
        Measure("rmse", "RMSE", "error", partial(_losses, np.square), is_share=False),
        Measure("mae", "MAE", "error", partial(_losses, np.abs), is_share=False),
        Measure("coverage", "Coverage", "beyond accuracy", _coverage),
        Measure("novelty", "Novelty", "beyond accuracy", _novelty, is_share=False),
        Measure("diversity", "Diversity", "beyond accuracy", _diversity),
        Measure("popularity_bias", "Popularity bias", "beyond accuracy", _popularity_bias, is_share=False),
    ]
}


def _listed_sums(item_values: np.ndarray, lists: Ints) -> Doubles:
    return np.append(item_values, 0.0)[lists].sum(axis=1)


@kernel
def _cosine_sums(lists: Ints, indptr: Longs, columns: Ints, values: Floats, width: int) -> Doubles:
    """Over all pairs in each list: every item's product with the sum of those before it."""
    sums, before = np.zeros(len(lists)), np.zeros(width, np.float32)
    for row in range(len(lists)):
        total = 0.0
        for item in lists[row]:
            if 0 <= item < len(indptr) - 1:
                for entry in range(indptr[item], indptr[item + 1]):
                    total += values[entry] * before[columns[entry]]
                    before[columns[entry]] += values[entry]
        sums[row] = total
        for item in lists[row]:
            if 0 <= item < len(indptr) - 1:
                for entry in range(indptr[item], indptr[item + 1]):
                    before[columns[entry]] = 0
    return sums
