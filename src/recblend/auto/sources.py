"""Which candidate sources suit the data. To add one, yield an entry from a group of `_table`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from recblend.auto.defaults import MOST_SASREC_EPOCHS, SASREC_BUDGET
from recblend.auto.profile import Profile
from recblend.auto.ratings import quick_rating_model
from recblend.auto.views import by_basket, by_run
from recblend.data.dataset import Dataset
from recblend.models.als import ALS, Factors
from recblend.models.content import Content, Resemblance
from recblend.models.content_ridge import ContentRidge
from recblend.models.ease import EASE
from recblend.models.graph_filter import GraphFilter
from recblend.models.likelihood_knn import LikelihoodKNN, LikelyUsers
from recblend.models.popular import Popular, Trending
from recblend.models.recent_cooccurrence import RecentCooccurrence
from recblend.models.rp3 import RP3
from recblend.models.sasrec.model import SASRec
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

CATEGORY_KINDS = ("category", "list", "flag")
LATEST, LIKES = Weighting("seen", 3), Weighting("liked")
IN_A_SESSION = ("visitor", "session", "session, with repeats")
IN_BASKETS = ("bought-together", "basket")
WITH_CONTEXT = (*IN_BASKETS, "similar")
BASKETS, RECENT_BASKETS = partial(by_basket, half_life=0.4), partial(by_basket, half_life=0.12)
SESSIONS = partial(by_basket, half_life=0.4, placement="similar")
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
    model: Model
    weight: float = 0.0
    kind: Kind = "collaborative"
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
    sources = [source for source in _table(data, profile) if profile.has(*source.needs)]
    for number, model in enumerate(members, 1):
        sources.append(CandidateSource(f"{model.name}, member {number}", model, weight=1.0))
    return sources


def _table(data: Dataset, profile: Profile) -> Iterator[CandidateSource]:
    for group in _popularity, _whole_history, _in_order, _baskets, _content:
        yield from group(data, profile)


def _popularity(data: Dataset, profile: Profile) -> Iterator[CandidateSource]:
    source, (narrow, wide) = partial(CandidateSource, kind="popularity"), PERIODS[profile.split]
    yield source("popular", Popular(), weight=0.5)
    yield source("trending", Trending(), weight=3.0, needs=("future",))
    # An item that has only just taken off has too few events for any other source to retrieve it.
    yield source("trending, rising", Trending(half_life_share=0.01, beta=0.5), weight=2.0, needs=("future",))
    yield source("temporal-popularity, narrow", narrow, needs=("times",))
    weight = 0.0 if profile.has("future") else _if_few_items(profile, 1.5)
    yield source("temporal-popularity, wide", wide, weight=weight, needs=("times",))


def _whole_history(data: Dataset, profile: Profile) -> Iterator[CandidateSource]:
    yield CandidateSource("slim", _slim(profile), weight=1.5)
    yield CandidateSource("slim, likes", _slim(profile), weight=1.0, needs=("ratings",), asked_with=LIKES)
    yield CandidateSource(
        "rp3", RP3(100 if profile.has("thorough") else profile.neighbours, alpha=0.75, beta=0.15), weight=0.5
    )
    recent = RecentCooccurrence(neighbours=profile.neighbours)
    yield CandidateSource("trending among similar users", recent, weight=1.5, needs=("future",))
    als = ALS(96, profile.sweeps, profile.als_penalty)
    # For what comes much later, the finer tastes that more factors would find in little data add nothing.
    is_small = not profile.has("effort") or (profile.has("future", "few events") and not profile.has("high effort"))
    yield CandidateSource("als", replace(SMALL_ALS, regularization=als.regularization) if is_small else als, weight=1.5)
    confident = replace(als, factors=48 if profile.als_penalty is None else 96, alpha=40)
    yield CandidateSource("als, confident", confident, needs=("thorough",))
    few = "few users", "few events"
    yield CandidateSource("likelihood-knn", LikelihoodKNN(), weight=1.0, needs=few, scenarios=_near_term(profile))
    if data.n_users <= profile.head / 2:  # Then the solution lies in the users' space, and every item can take part.
        ease = EASE(3 * profile.penalty, damping=0.3)
    else:
        ease = EASE(profile.penalty, damping=0.3, head=profile.head, neighbours=300)
    yield CandidateSource("ease", ease, weight=1.0, needs=("thorough",), asked_with=LIKES)
    # Where items are many and none is a hit, users and items fall into communities, which the leading vectors find.
    graph = GraphFilter(order=0, iterations=3)
    if profile.has("high effort") or (profile.has("thorough", "flat popularity") and not profile.has("order")):
        yield CandidateSource("graph-filter", graph, weight=float(profile.has("high effort")))
    yield CandidateSource("predicted rating", quick_rating_model(data, profile), needs=("ratings",))


def _in_order(data: Dataset, profile: Profile) -> Iterator[CandidateSource]:
    is_ordered, near_term = profile.has("order"), _near_term(profile)
    latest = partial(CandidateSource, weight=1.0, needs=("order",), asked_with=LATEST, scenarios=near_term)
    yield latest("slim, latest events", _slim(profile))
    yield latest("sequence, latest events", _nearby(profile))
    yield CandidateSource("sequence", _nearby(profile), weight=0.5, needs=("times",))
    following = partial(
        CandidateSource, model=Following(3, 0, beta=0.5, neighbours=50, values="seen"), needs=("order",)
    )
    yield following("sequence, next", weight=1.0, asked_with=Weighting("seen", 1))
    yield following("sequence, next to latest events", asked_with=Weighting("seen", 6))
    further = Following(backward=0) if is_ordered else Following(backward=1, half_life=0)
    yield CandidateSource("sequence, further", further, weight=0.5, needs=("thorough", "times"))
    knn, weight = SessionKNN(ordered=is_ordered), 2.0 if is_ordered else 1.0
    yield CandidateSource("session-knn", knn, weight=weight, needs=("times", "effort"), scenarios=near_term)
    als, weighting = ALS(64, profile.sweeps), LATEST if is_ordered else Weighting("seen")
    yield CandidateSource("als, by runs", als, needs=("thorough", "times"), view=by_run, asked_with=weighting)
    epochs = min(max(SASREC_BUDGET // ((profile.n_folds + 1) * len(data.histories.items) + 1), 2), MOST_SASREC_EPOCHS)
    neural = partial(CandidateSource, model=SASRec(epochs=epochs, values="seen"), needs=("high effort", "jax", "order"))
    yield neural("sasrec", weight=3.0)
    yield neural("sasrec, unscaled", is_raw=True)


def _baskets(data: Dataset, profile: Profile) -> Iterator[CandidateSource]:
    ease = EASE(150, damping=0.7, head=min(profile.head, 2500), neighbours=100)
    yield CandidateSource(
        "bought together, with latest events", ease, needs=("groups",), view=BASKETS, asked_with=LATEST
    )
    source = partial(CandidateSource, needs=("groups",), view=BASKETS, scenarios=IN_BASKETS, reads_context=True)
    yield source("bought together", ease, weight=6.0)
    yield source("bought together, unscaled", ease, is_raw=True)
    yield source("bought together, lately", RP3(100, alpha=1.0, beta=0.1), weight=2.0, view=RECENT_BASKETS)
    yield source("bought together, in likely baskets", LikelihoodKNN())
    yield source("sequence, context", _nearby(profile), needs=("groups", "times"), view=None, scenarios=WITH_CONTEXT)
    viewed = partial(source, needs=("sessions",), view=SESSIONS, scenarios=("similar",))
    yield viewed("viewed together", RP3(profile.neighbours, alpha=1.0, beta=0.3), weight=6.0)
    yield viewed("viewed together, in likely sessions", LikelihoodKNN())


def _content(data: Dataset, profile: Profile) -> Iterator[CandidateSource]:
    source = partial(CandidateSource, kind="content", needs=("content",))
    ridge = ContentRidge(prior=0, head=1000 if profile.has("thorough") else 256)
    yield source("content-ridge", ridge)
    yield source(
        "content-ridge, latest events", ridge, needs=("content", "order"), asked_with=LATEST, scenarios=IN_A_SESSION
    )
    yield source("content", PROFILE, scenarios=_near_term(profile))
    categories = tuple(block.name for block in data.catalogue.blocks if block.kind in CATEGORY_KINDS)
    nearest, weight = Content("highest", categories, numbers=False, values="positive"), _if_few_items(profile, 1.5)
    yield source("content, nearest categories", nearest, weight=weight, scenarios=("visitor",), is_raw=True)
    # A rare category that most of a history shares is its theme.
    common = Content("profile", tuple(f"{name}:tfidf" for name in categories), numbers=False, values="positive")
    yield source("content, common categories", common, weight=weight, scenarios=("visitor",), is_raw=True)
    of_context = partial(source, needs=("content", "groups"), scenarios=WITH_CONTEXT, reads_context=True)
    yield of_context("content-ridge, context", ridge)
    yield of_context("content, context", PROFILE, weight=_if_few_items(profile, 1.0))


def _slim(profile: Profile) -> SLIM:
    return SLIM(profile.penalty / 8, damping=0.5, content=5, neighbours=32, iterations=2)


def _nearby(profile: Profile) -> Following:
    neighbours = 200 if profile.has("thorough") else profile.neighbours
    return Following(20, backward=1, half_life=0, beta=0.5, neighbours=neighbours, values="seen")


def _near_term(profile: Profile) -> tuple[str, ...]:
    """The scenarios for a source that tells what comes right after a history. For somebody who comes back much later,
    it would cost time and add nothing."""
    return IN_A_SESSION if profile.has("future") else ()


def _if_few_items(profile: Profile, weight: float) -> float:
    """For a source whose retrieval takes a pass over every item."""
    return weight if profile.has("few items") else 0.0
