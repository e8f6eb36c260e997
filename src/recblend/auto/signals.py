"""Which signals suit the data: with ratings or not, times or not, content or not, small or large."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from recblend.arrays import Floats
from recblend.auto import peers
from recblend.auto.echoes import Echoes
from recblend.auto.evidence import Signal
from recblend.auto.fashion import Contemporary, trending_among_peers
from recblend.auto.ratings import factorisation_for
from recblend.data.catalogue import Catalogue
from recblend.data.dataset import Dataset, Validation
from recblend.data.feedback import Feedback
from recblend.data.histories import Histories
from recblend.data.ids import Ids
from recblend.models.als import ALS, Factors
from recblend.models.content import Content, Resemblance
from recblend.models.content_ridge import ContentRidge, Tastes
from recblend.models.ease import EASE
from recblend.models.fm import FM
from recblend.models.mf import MF
from recblend.models.popular import Popular, Trending
from recblend.models.rp3 import RP3
from recblend.models.sequence import Sequence
from recblend.models.slim import SLIM
from recblend.scoring.links import FactorLinks, LinkScorer
from recblend.scoring.protocol import Model, Scorer
from recblend.scoring.queries import Weighting
from recblend.scoring.topk import MOST_ITEMS_FOR_DENSE_PASSES

MOST_USERS_FOR_NEIGHBOURS = 50_000
FEWEST_EVENTS_IN_HEAD = 6
MOST_EVENTS_OF_SMALL_DATA = 1_500_000
SITTING = 15  # events
# For `Contemporary.blurred`. What a user passed over before matters as much as what came after they left.
SPANS = {
    "random": ((0.003, 0.003, 0), (0.015, 0.015, 0)),
    "next": ((0.003, 0.008, 1), (0.002, 0.2, 0.5)),
    "future": ((0.05, 0.002, 5), (0.002, 1.0, 0.5)),
}


class Shared(NamedTuple):
    """What the signals of known items and those of new ones both use."""

    predictor: Scorer | None
    content: tuple[Tastes, Resemblance] | None

    @classmethod
    def of(cls, data: Dataset, rater: Model | None) -> Shared:
        content = (ContentRidge().fit(data), resemblance(Content(), data)) if data.catalogue.has_content else None
        return cls(None if rater is None else rater.fit(data), content)


@dataclass(frozen=True)
class Plan:
    """Made once from the whole data, so that every cut gives the same signals."""

    split: Validation
    ease: EASE
    als: ALS
    is_large: bool  # Then what costs most for the least gain is left out.
    rater: FM | MF | None  # a quick stand-in, in rehearsals, for the model that predicts ratings in the end
    extra: tuple[Model, ...] = ()

    @classmethod
    def of(cls, data: Dataset, split: Validation, extra: tuple[Model, ...]) -> Plan:
        counts = data.histories.item_counts
        is_large = len(data.histories.items) > MOST_EVENTS_OF_SMALL_DATA
        head = int(np.clip(np.count_nonzero(counts >= FEWEST_EVENTS_IN_HEAD), 1000, 6000 if is_large else 4000))
        # With few users the solution lies in their space, and every item can take part.
        ease = EASE(damping=0.3) if data.n_users <= head / 2 else EASE(damping=0.3, content=10, head=head)
        penalty = float(np.clip(3 * np.median(np.sort(counts)[-head:]), 100, 2000))
        rater = FM(6, 16) if not is_large and isinstance(factorisation_for(data), FM) else MF(14, 8)
        als = ALS(128, 3 if is_large else 5, ALS().penalty(int(counts.max(initial=0))))
        ease = replace(ease, regularization=penalty)
        return cls(split, ease, als, is_large, rater if data.feedback.has_ratings else None, extra)

    @property
    def is_ordered(self) -> bool:
        """Whether what is asked for comes after the history."""
        return self.split != "random"

    @property
    def slims(self) -> tuple[SLIM, ...]:
        """From broad to sharp. They also reach the items that the head of `ease` leaves out."""
        penalty = self.ease.regularization
        if self.is_large:
            return (SLIM(penalty / 3, damping=0.3, content=10, neighbours=50, iterations=2),)
        return (
            SLIM(penalty, damping=0.3, content=10, neighbours=64, iterations=3),
            SLIM(penalty / 6, damping=0.5, content=10, neighbours=20, iterations=3),
            SLIM(penalty / 20, damping=0.5, content=1, neighbours=10, iterations=2),
        )

    def signals(self, data: Dataset, shared: Shared) -> tuple[Signal, ...]:
        groups = [self._collaborative(data, shared.predictor)]
        groups += [self._in_time(data)] if data.has_times else []
        groups += [self._content(data, *shared.content)] if shared.content else []
        extra = (Signal(model.name, "collaborative", model.fit(data), 1.0) for model in self.extra)
        return tuple(signal for group in (*groups, extra) for signal in group)

    def _collaborative(self, data: Dataset, predictor: Scorer | None) -> Iterator[Signal]:
        yield Signal("popular", "popularity", Popular().fit(data), 0.5)
        ease = self.ease.fit(data)
        yield Signal("ease", "collaborative", ease, 1.0)
        broad = replace(
            self.ease, regularization=16 * self.ease.regularization, values="positive", damping=1, content=0
        )
        yield Signal("ease", "collaborative", broad.fit(data))
        for place, slim in enumerate(self.slims):
            yield Signal("slim", "collaborative", slim.fit(data), 0.0 if place else 1.0)
        yield Signal("rp3", "collaborative", RP3().fit(data), 0.5)
        if data.n_users <= MOST_USERS_FOR_NEIGHBOURS:
            yield Signal(peers.NAME, "collaborative", peers.Peers.of(data), 0.5)
        yield Signal("als", "collaborative", self.als.fit(data))
        yield Signal("als", "collaborative", ALS(48, self.als.iterations, alpha=40).fit(data), 0.5)
        if predictor is not None:
            yield Signal("ease", "collaborative", replace(ease, weighting=Weighting("liked")), 1.0)
            pull = 0.5 if not self.is_large and data.n_items <= MOST_ITEMS_FOR_DENSE_PASSES else 0.0
            yield Signal("predicted rating", "collaborative", predictor, pull)
        if self.is_ordered:
            yield Signal("ease, lately", "collaborative", _lately(ease, 1), timed=True)
            yield Signal("ease, lately", "collaborative", _lately(ease, 6), 1.0, timed=True)

    def _in_time(self, data: Dataset) -> Iterator[Signal]:
        around = Sequence(20, backward=1, half_life=0, beta=0.5, values="seen").fit(data)
        yield Signal("sequence", "collaborative", around, 0.3)
        als = ALS(64, self.als.iterations).fit(_in_sittings(data))
        sittings = LinkScorer("als", "collaborative", FactorLinks(whitened(als)), Weighting("seen"), als.trained)
        if self.is_ordered:
            following = Sequence(3, backward=0, beta=0.5, neighbours=100, values="seen").fit(data)
            yield Signal("sequence", "collaborative", Sequence(backward=0).fit(data), 1.0, timed=True)
            yield Signal("sequence", "collaborative", _lately(around, 4), 0.5, timed=True)
            yield Signal("sequence", "collaborative", _lately(following, 1), 0.5, timed=True)
            yield Signal("echoes", "collaborative", Echoes.of(data), 2.0, timed=True)
            yield Signal("sequence", "collaborative", _lately(following, 6), timed=True)
            yield Signal("als, lately", "collaborative", _lately(sittings, 3), timed=True)
        else:
            yield Signal("sequence", "collaborative", Sequence(backward=1, half_life=0).fit(data), 0.5)
            yield Signal("als", "collaborative", sittings)
            yield Signal("echoes", "collaborative", Echoes.of(data, throughout=True), 1.0, timed=True)
        yield from self._in_fashion(data)

    def _in_fashion(self, data: Dataset) -> Iterator[Signal]:
        others, name = Contemporary.of(data), "popular at the time"
        pull = 1.5 if self.split != "future" and data.n_items <= MOST_ITEMS_FOR_DENSE_PASSES else 0.0
        narrow, wide = SPANS[self.split]
        yield Signal(name, "popularity", others.blurred(*narrow), timed=True)
        yield Signal(name, "popularity", others.blurred(*wide), pull, timed=True)
        if self.split == "future":
            yield Signal("trending", "popularity", Trending().fit(data), 3.0)
            # An item that has only just taken off has too few events for any other signal to shortlist it.
            yield Signal("rising", "popularity", Trending(half_life_share=0.01, beta=0.5).fit(data), 2.0)
            yield Signal("trending among peers", "collaborative", trending_among_peers(data), 2.0, timed=True)

    def _content(self, data: Dataset, ridge: Tastes, profile: Resemblance) -> Iterator[Signal]:
        ridge = replace(ridge, prior=0.0)
        yield Signal("content-ridge", "content", ridge, 0.3 if data.n_items <= MOST_ITEMS_FOR_DENSE_PASSES else 0.0)
        yield Signal("content", "content", profile)
        if data.feedback.has_ratings:
            yield Signal("content-ridge", "content", replace(ridge, weighting=Weighting("centred")))
        if self.is_ordered:
            yield Signal("content-ridge", "content", replace(ridge, weighting=Weighting("seen", 3)), timed=True)


def resemblance(model: Content, data: Dataset) -> Resemblance:
    """For lists alone, which spares each update a fit of the biases."""
    return replace(model.fit(data), biases=None)


def whitened(als: Factors) -> Floats:
    """As links, these give its solution for a user to first order: linear, so that any weighting can ask."""
    return np.divide(np.nan_to_num(als.factors), np.sqrt(als.diagonal), dtype=np.float32)


def _lately(scorer: Scorer, half_life: float) -> LinkScorer:
    assert isinstance(scorer, LinkScorer)
    return replace(scorer, weighting=Weighting("seen", half_life))


def _in_sittings(data: Dataset) -> Dataset:
    """Each run of a few events as a user of its own."""
    histories = data.histories
    later = np.repeat(histories.indptr[1:], histories.lengths) - np.arange(len(histories.items))
    bounds = np.union1d(histories.indptr, np.flatnonzero(later % SITTING == 0))
    users, seen = Ids.of(range(len(bounds) - 1)), np.ones_like(histories.values)
    sittings = Histories(bounds, histories.items, seen, None, data.n_items)
    return replace(data, users=users, histories=sittings, log=None, feedback=Feedback(), attributes=Catalogue.of(users))
