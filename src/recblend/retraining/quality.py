"""Compares a new training with the live model, on events that neither has learned from.

The later half of what is new since the live model is held out. A trial model is trained on all the rest, and the live
model takes in the same events as a server would, without training. Both then answer for the same users.
"""

import warnings
from dataclasses import dataclass

import numpy as np
import polars as pl

from recblend.arrays import Doubles, Flags, Ints
from recblend.data.dataset import Dataset
from recblend.data.histories import Histories
from recblend.errors import RecblendWarning
from recblend.evaluation.statistics import Estimate, paired_p
from recblend.recommender import Recommender, train
from recblend.recommender.catching_up import are_known, caught_up
from recblend.scoring.quality import Hits, relevant_items

K = 10
HELD_SHARE_OF_NEW, MOST_HELD_SHARE = 0.5, 0.1
FEWEST_USERS, MOST_USERS = 20, 5000
# A model is worse if it loses more than this share, and a paired test puts that beyond chance. The test is two-sided,
# so by each measure at most one in 50 trainings that are just as good is refused.
MOST_LOSS, SIGNIFICANCE = 0.02, 0.04
HOLD_OUT_STREAM = 140


@dataclass(frozen=True)
class Comparison:
    measure: str
    live: Estimate
    new: Estimate
    higher_is_better: bool

    @property
    def is_worse(self) -> bool:
        loss = self.live.value - self.new.value if self.higher_is_better else self.new.value - self.live.value
        return loss > MOST_LOSS * self.live.value and paired_p(self.live, self.new) < SIGNIFICANCE

    def __str__(self) -> str:
        return (
            f"{self.measure} is {self.new.value:.4f} against the live model's {self.live.value:.4f}, "
            f"on held-out events of {self.new.users:,} users."
        )


def compare_with_live(live: Recommender, data: Dataset) -> list[Comparison]:
    """Of the lists, and of predicted ratings where there are any. Empty if too few users have new events."""
    rng = data.rng(HOLD_OUT_STREAM)
    hidden = _latest_new_pairs(live.data, data, rng)
    held_out = data.histories.where(hidden)
    users = np.flatnonzero(relevant_items(held_out, data.feedback).lengths).astype(np.int32)
    if len(users) < FEWEST_USERS:
        return []
    users = np.sort(rng.permutation(users)[:MOST_USERS])
    earlier, held_out = data.without(hidden), held_out.take(users)
    with warnings.catch_warnings(action="ignore", category=RecblendWarning):  # The real training gives its own notes.
        old, new = caught_up(live, earlier), train(earlier, live.model)
        ndcg = [_ndcg(model, data, users, held_out) for model in (old, new)]
        comparisons = [Comparison(f"NDCG@{K}", ndcg[0], ndcg[1], higher_is_better=True)]
        if old.biases is not None and new.biases is not None:
            rmse = [_rmse(model, data, users, held_out) for model in (old, new)]
            comparisons.append(Comparison("RMSE", rmse[0], rmse[1], higher_is_better=False))
    return comparisons


def _latest_new_pairs(live: Dataset, data: Dataset, rng: np.random.Generator) -> Flags:
    """Without times, or at equal times, chance decides."""
    histories = data.histories
    new = rng.permutation(np.flatnonzero(~are_known(live, data)))
    if histories.times is not None:
        new = new[np.argsort(-histories.times[new], kind="stable")]
    hidden = np.zeros(len(histories.items), np.bool_)
    hidden[new[: int(min(HELD_SHARE_OF_NEW * len(new), MOST_HELD_SHARE * len(hidden)))]] = True
    return hidden


def _ndcg(model: Recommender, data: Dataset, users: Ints, held_out: Histories) -> Estimate:
    listable = data.items.values if data.available is None else data.items.values.filter(data.available)
    found = model.recommend(data.users.values.gather(users), K, only=listable)
    lists = np.full((len(users), K), -1, np.int32)
    rows = np.searchsorted(users, data.users.find(found["user"]))
    lists[rows, found["rank"].to_numpy() - 1] = data.items.find(found["item"])
    values = Hits.of(lists, relevant_items(held_out, data.feedback)).ndcg(K)
    return _mean(np.arange(len(users), dtype=np.int32), values, len(users))


def _rmse(model: Recommender, data: Dataset, users: Ints, held_out: Histories) -> Estimate:
    pairs = {"user": data.users.values.gather(users[held_out.users]), "item": data.items.values.gather(held_out.items)}
    errors = model.predict(pl.DataFrame(pairs))["prediction"].to_numpy() - held_out.values
    return _mean(held_out.users, np.square(errors, dtype=np.float64), len(users)).root()


def _mean(rows: Ints, values: Doubles, n_rows: int) -> Estimate:
    return Estimate.of_ratio(rows, values, np.ones(len(values)), n_rows, is_share=False)
