"""Which candidate sources suit the data. To add one, add an entry to `_table`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from recblend.auto.profile import Profile
from recblend.auto.ratings import quick_rating_model
from recblend.auto.views import by_basket, by_run
from recblend.data.dataset import Dataset
from recblend.models.als import ALS, Factors
from recblend.models.content import Content, Resemblance
from recblend.models.content_ridge import ContentRidge
from recblend.models.ease import EASE
from recblend.models.likelihood_knn import LikelihoodKNN, LikelyUsers
from recblend.models.popular import Popular, Trending
from recblend.models.rp3 import RP3
from recblend.models.sequence import Sequence as Following
from recblend.models.session_knn import SessionKNN
from recblend.models.slim import SLIM
from recblend.models.temporal_popularity import TemporalPopularity
from recblend.ranking.candidates import Source
from recblend.scoring.explanation import Kind
from recblend.scoring.links import FactorLinks, LinkScorer
from recblend.scoring.precision import with_half_floats
from recblend.scoring.protocol import Model, Scorer
from recblend.scoring.queries import Weighting

View = Callable[[Dataset], Dataset]

FEWEST_EVENTS_IN_HEAD = 6
FLAT_POPULARITY = 0.06  # of the users
CATEGORY_KINDS = ("category", "list", "flag")
LATEST = Weighting("seen", 3)
IN_A_SESSION = ("visitor", "session", "session, with repeats")
WITH_CONTEXT = ("bought-together", "basket")
BASKETS, RECENT_BASKETS = partial(by_basket, half_life=0.4), partial(by_basket, half_life=0.12)
# The cold items' ranker uses these too, and what both use is fitted and stored once.
SMALL_ALS, PROFILE = ALS(48, 5), Content()
# The periods that count for `temporal-popularity`, narrow and wide. What a user passed over before their events
# matters as much as what came after they left.
PERIODS = {
    "random": (TemporalPopularity(0.003, 0.003, 0), TemporalPopularity(0.015, 0.015, 0)),
    "next": (TemporalPopularity(0.003, 0.008, 1), TemporalPopularity(0.002, 0.2, 1)),
    "future": (TemporalPopularity(0.05, 0.002, 6), TemporalPopularity(0.002, 1.0, 1)),
}


class Fit(NamedTuple):
    """Sources with the same model and view share one fit."""

    model: Model
    view: View | None = None

    def run(self, data: Dataset) -> Scorer:
        scorer = self.model.fit(data if self.view is None else self.view(data))
        if isinstance(scorer, Resemblance):  # Lists need no biases, which each update would fit again.
            scorer = replace(scorer, biases=None)
        if self.view is not None and isinstance(scorer, Factors):  # Users are no rows of the view, so cannot be solved.
            scorer = LinkScorer(ALS.name, "collaborative", FactorLinks(scorer.whitened), Weighting(), scorer.trained)
        if self.view is not None and isinstance(scorer, LikelyUsers):
            scorer = replace(scorer, follows_updates=False)
        return with_half_floats(scorer)


@dataclass(frozen=True)
class CandidateSource:
    """Names that agree up to a comma are one part of an explanation. For the other fields, see `Source`."""

    name: str
    kind: Kind
    model: Model
    weight: float = 0.0
    needs: tuple[str, ...] = ()  # facts of the `Profile`
    view: View | None = None
    asked_with: Weighting | None = None  # in place of the model's own weighting of a history
    scenarios: tuple[str, ...] = ()
    reads_context: bool = False
    is_raw: bool = False

    @property
    def fit(self) -> Fit:
        return Fit(self.model, self.view)

    def fitted(self, scorers: Mapping[Fit, Scorer]) -> Source:
        scorer = scorers[self.fit]
        if self.asked_with is not None:
            scorer = replace(scorer, weighting=self.asked_with)
        return Source(self.name, self.kind, scorer, self.weight, self.scenarios, self.reads_context, self.is_raw)


def sources_for(data: Dataset, profile: Profile, members: Sequence[Model] = ()) -> list[CandidateSource]:
    sources = [source for source in _table(data, profile) if profile.has(source.needs)]
    for number, model in enumerate(members, 1):
        sources.append(CandidateSource(f"{model.name}, member {number}", "collaborative", model, weight=1.0))
    return sources


def _table(data: Dataset, profile: Profile) -> Iterator[CandidateSource]:
    is_small, is_future = profile.has(["few events"]), profile.has(["future"])
    dense = 1.0 if profile.has(["few items"]) else 0.0  # for weights that cost a pass over every item
    counts = data.histories.item_counts
    head = int(np.clip(np.count_nonzero(counts >= FEWEST_EVENTS_IN_HEAD), 1000, 3000 if is_small else 5000))
    penalty = float(np.clip(3 * np.median(np.sort(counts)[-head:]), 100, 2000))
    sweeps = 5 if is_small and profile.has(["effort"]) else 3
    collaborative, popularity, content = (partial(_entry, kind) for kind in ("collaborative", "popularity", "content"))

    yield popularity("popular", Popular(), weight=0.5)
    yield popularity("trending", Trending(), weight=3.0, needs=("future",))
    # An item that has only just taken off has too few events for any other source to retrieve it.
    yield popularity("trending, rising", Trending(half_life_share=0.01, beta=0.5), weight=2.0, needs=("future",))
    narrow, wide = PERIODS[profile.split]
    yield popularity("temporal-popularity, narrow", narrow, needs=("times",))
    yield popularity("temporal-popularity, wide", wide, weight=0 if is_future else 1.5 * dense, needs=("times",))

    # Somebody who comes back later is not told apart by their last few events, so those would cost time for nothing.
    now = IN_A_SESSION if is_future else ()
    is_ordered, timed, ordered = profile.has(["order"]), ("times",), ("order",)
    slim = SLIM(penalty / 8, damping=0.5, content=5, neighbours=32, iterations=2)
    yield collaborative("slim", slim, weight=1.5)
    yield collaborative("slim, likes", slim, weight=1.0, needs=("ratings",), asked_with=Weighting("liked"))
    yield collaborative("slim, latest events", slim, weight=1.0, needs=ordered, asked_with=LATEST, scenarios=now)
    yield collaborative("rp3", RP3(100, alpha=0.75, beta=0.15), weight=0.5)
    # Where even the most popular item reaches few users, the usual penalty wipes out most of what there is to learn.
    is_flat = counts.max(initial=0) < FLAT_POPULARITY * np.count_nonzero(data.histories.lengths)
    low_penalty = ALS().penalty(int(counts.max(initial=0))) / 2 if is_flat else None
    yield collaborative("als", ALS(96, sweeps, low_penalty) if profile.has(["effort"]) else SMALL_ALS, weight=1.5)
    yield collaborative("likelihood-knn", LikelihoodKNN(), weight=1.0, needs=("few users", "few events"), scenarios=now)
    if profile.has(["ratings"]):
        yield collaborative("predicted rating", quick_rating_model(data, profile))
    # For what comes next in time, the sources that need this add nothing to the others.
    thorough = ("thorough",)
    # With few users the solution lies in their space, and every item can take part.
    ease = EASE(3 * penalty, damping=0.3)
    ease = ease if data.n_users <= head / 2 else replace(ease, regularization=penalty, head=head, neighbours=300)
    yield collaborative("ease", ease, weight=1.0, needs=thorough, asked_with=Weighting("liked"))
    yield collaborative("als, confident", ALS(96 if is_flat else 48, sweeps, low_penalty, alpha=40), needs=thorough)
    by_runs = Weighting("seen", 3 * is_ordered)
    yield collaborative("als, by runs", ALS(64, sweeps), needs=("thorough", "times"), view=by_run, asked_with=by_runs)

    near = Following(20, backward=1, half_life=0, beta=0.5, neighbours=100 if is_future else 200, values="seen")
    following = Following(3, backward=0, beta=0.5, neighbours=50, values="seen")
    yield collaborative("sequence", near, weight=0.5, needs=timed)
    yield collaborative("sequence, latest events", near, weight=1.0, needs=ordered, asked_with=LATEST, scenarios=now)
    yield collaborative("sequence, next", following, weight=1.0, needs=ordered, asked_with=Weighting("seen", 1))
    yield collaborative("sequence, next to latest events", following, needs=ordered, asked_with=Weighting("seen", 6))
    further = Following(backward=0) if is_ordered else Following(backward=1, half_life=0)
    yield collaborative("sequence, further", further, weight=0.5, needs=("thorough", "times"))
    session_knn = SessionKNN(300, ordered=is_ordered)
    yield collaborative("session-knn", session_knn, weight=1.0 + is_ordered, needs=("times", "effort"), scenarios=now)

    together = partial(collaborative, model=EASE(150, damping=0.7, head=min(head, 2500), neighbours=100), view=BASKETS)
    of_context = {"needs": ("groups",), "scenarios": WITH_CONTEXT, "reads_context": True}
    yield together("bought together", weight=6.0, **of_context)
    yield together("bought together, with latest events", needs=("groups",), asked_with=LATEST)
    yield together("bought together, unscaled", is_raw=True, **of_context)
    yield collaborative("bought together, lately", RP3(100, 1.0, 0.1), weight=2.0, view=RECENT_BASKETS, **of_context)
    yield collaborative("bought together, in likely baskets", LikelihoodKNN(), view=BASKETS, **of_context)
    yield collaborative("sequence, context", near, **of_context | {"needs": ("groups", "times")})

    ridge = ContentRidge(prior=0, head=1000 if profile.has(thorough) else 512)
    of_context["needs"] = ("groups", "content")
    yield content("content-ridge", ridge, needs=("content",))
    after_latest = {"needs": ("content", "order"), "asked_with": LATEST, "scenarios": IN_A_SESSION}
    yield content("content-ridge, latest events", ridge, **after_latest)
    yield content("content-ridge, context", ridge, **of_context)
    yield content("content", PROFILE, needs=("content",), scenarios=now)
    yield content("content, context", PROFILE, weight=dense, **of_context)
    categories = tuple(block.name for block in data.catalogue.blocks if block.kind in CATEGORY_KINDS)
    nearest = Content("highest", categories, numbers=False, values="positive")
    for_visitors = {"needs": ("content",), "scenarios": ("visitor",), "is_raw": True}
    yield content("content, nearest categories", nearest, weight=1.5 * dense, **for_visitors)


def _entry(kind: Kind, name: str, model: Model, *more: object, **options: object) -> CandidateSource:
    return CandidateSource(name, kind, model, *more, **options)  # type: ignore[arg-type]
