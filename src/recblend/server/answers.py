"""Questions, and the JSON that answers them."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from recblend.arrays import Flags
from recblend.data.feedback import Feedback
from recblend.data.loading import AS_IT_COMES
from recblend.errors import DataError
from recblend.recommender.asking import allowed_items
from recblend.recommender.reasons import Reason
from recblend.scoring.topk import Lists
from recblend.server.changes import Change
from recblend.server.live import Live
from recblend.server.messages import Asking, Listing, Pair, QueryFilters, SimilarQuery, UserQuery, cursor_of
from recblend.server.shelf import Shelf

Answer = dict[str, Any]
# Set up on the event loop, from what is live at that moment. It can then run on any thread.
Job = Callable[[], Any]


class UnknownItemError(DataError):
    """The item was never there, or has been deleted."""


class Filters(NamedTuple):
    only: tuple[str, ...] | None = None
    exclude: tuple[str, ...] | None = None
    where: tuple[tuple[str, tuple[str, ...]], ...] = ()

    @classmethod
    def of(cls, only: Iterable[Any] | None, exclude: Iterable[Any] | None, where: Mapping[str, Any]) -> Filters:
        wanted = {name: values if isinstance(values, list) else [values] for name, values in where.items()}
        conditions = tuple((name, tuple(map(str, values))) for name, values in wanted.items())
        return cls(None if only is None else tuple(only), tuple(exclude or ()) or None, conditions)

    @classmethod
    def of_query(cls, query: QueryFilters) -> Filters:
        where = defaultdict(list)
        for name, _, value in (condition.partition("=") for condition in query.where):
            where[name].append(value)
        return cls.of(query.only or None, query.exclude, where)

    def allowed(self, live: Live) -> Flags | None:
        if self == NO_FILTERS:
            return live.available
        allowed = allowed_items(live.data, self.only, self.exclude, dict(self.where), AS_IT_COMES)
        return allowed if allowed is None or live.available is None else allowed & live.available


NO_FILTERS = Filters()


class Style(NamedTuple):
    """Questions of one style can be answered together."""

    filters: Filters
    include_seen: bool
    diversity: float
    timed: bool  # False for a visitor whose events have no times
    explain: bool


@dataclass(frozen=True)
class Wish:
    """A question, apart from who asks it."""

    listing: Listing
    style: Style
    shown: tuple[int, ...]

    @classmethod
    def of(cls, listing: UserQuery | Asking) -> Wish:
        if isinstance(listing, UserQuery):
            filters, timed = Filters.of_query(listing), True
        else:
            filters = Filters.of(listing.only, listing.exclude, listing.where or {})
            timed = listing.user is not None or any(event.timestamp for event in listing.history or ())
        style = Style(filters, listing.include_seen, listing.diversity, timed, listing.explain)
        return cls(listing, style, listing.shown())

    @cached_property
    def depth(self) -> int:
        return len(self.shown) + self.listing.offset + self.listing.k


class Question(NamedTuple):
    asker: str | list[Change]  # a user, or a visitor's events
    wish: Wish

    @classmethod
    def of(cls, asking: Asking, feedback: Feedback) -> Question:
        events = [event.change(feedback) for event in asking.history or ()]
        return cls(events if asking.user is None else str(asking.user), Wish.of(asking))


def lists_job(live: Live, questions: Sequence[Question]) -> Job:
    """For questions of one style."""
    style, recommender, shelf = questions[0].wish.style, live.recommender, live.shelf
    askers = [one if isinstance(one, str) else live.visitor(one, style.timed) for one, _ in questions]
    queries = live.queries(askers, style.filters.allowed(live), style.include_seen)

    def answer() -> list[Answer]:
        lists = recommender.lists(queries, max(wish.depth for _, wish in questions), style.diversity)
        names = recommender.sources(queries, lists)
        named = [[names] * lists.items.shape[1]] * len(questions) if isinstance(names, str) else names.tolist()
        rows = zip(lists.items.tolist(), lists.scores.tolist(), named, strict=True)
        answers: list[Answer] = []
        for row, ((asker, wish), (items, scores, sources)) in enumerate(zip(questions, rows, strict=True)):
            places, cursor = _page(shelf, items, wish)
            cards = shelf.cards([items[place] for place in places], wish.listing.details)
            rank = wish.depth - wish.listing.k
            for card, place in zip(cards, places, strict=True):
                rank += 1
                card["rank"], card["score"], card["source"] = rank, scores[place], sources[place]
            if style.explain:
                for card, reason in zip(cards, reasons(lists, row, places), strict=True):
                    card["explanation"] = _why(shelf, reason)
            answers.append({"items": cards, "next": cursor})
            if not isinstance(asker, str):
                answers[-1]["unknown_items"] = unknown(asker)
        return answers

    def reasons(lists: Lists, row: int, places: list[int]) -> list[Reason]:
        page = Lists(lists.items[:, places], lists.scores[:, places], lists.from_fallback[:, places])
        return recommender.reasons(queries, page, row) if places else []

    def unknown(events: list[Change]) -> list[int | str]:
        items = list(dict.fromkeys(str(event.item) for event in events))
        missing = [item for item, place in zip(items, recommender.data.items.find(items), strict=True) if place < 0]
        return shelf.typed(missing) if missing else []

    return answer


def _page(shelf: Shelf, items: list[int], wish: Wish) -> tuple[list[int], str | None]:
    """The places in a list that make up the page, and the cursor of the next.

    A cursor holds what has been shown, so pages do not overlap even if an event reorders the list between them.
    """
    keys, k, offset = shelf.keys, wish.listing.k, wish.listing.offset
    sums = [zlib.crc32(keys[item]) for item in items[: wish.depth] if item >= 0]
    if wish.shown:
        shown = set(wish.shown)
        places = [place for place, checksum in enumerate(sums) if checksum not in shown][:k]
        sums = [*wish.shown, *(sums[place] for place in places)]
    else:
        places = list(range(offset, len(sums)))
    return places, cursor_of(sums) if len(places) == k else None


def _why(shelf: Shelf, reason: Reason) -> Answer:
    because = shelf.cards(list(reason.because))
    return {"reason": reason.text, "signals": reason.signals, "parts": reason.kinds, "because": because}


def similar_job(live: Live, item: str, query: SimilarQuery) -> Job:
    (position,) = live.data.items.find([item]).tolist()
    if position < 0 or (live.available is not None and not live.available[position]):
        raise UnknownItemError(f"There is no item {item!r}.")
    recommender, shelf, allowed = live.recommender, live.shelf, Filters.of_query(query).allowed(live)

    def answer() -> Answer:
        lists = recommender.similar_lists(position, query.offset + query.k, allowed)
        places = np.flatnonzero(lists.items[0] >= 0)[query.offset :]
        cards = shelf.cards(lists.items[0, places].tolist(), query.details)
        sources = recommender.similar_sources(lists)[0]
        for card, place in zip(cards, places.tolist(), strict=True):
            card |= {"rank": place + 1, "score": float(lists.scores[0, place]), "source": str(sources[place])}
        return {"items": cards}

    return answer


def predictions_job(live: Live, pairs: Sequence[Pair]) -> Job:
    users, items = [str(pair.user) for pair in pairs], [str(pair.item) for pair in pairs]
    rows = {user: row for row, user in enumerate(dict.fromkeys(users))}
    recommender, shelf = live.recommender, live.shelf
    queries = live.queries(list(rows) or [""])

    def answer() -> Answer:
        data = recommender.data
        ratings = recommender.ratings(queries, np.array([rows[one] for one in users], np.int32), data.items.find(items))
        columns = shelf.typed_users(users), shelf.typed(items), ratings.tolist()
        return {"predictions": [{"user": u, "item": i, "prediction": p} for u, i, p in zip(*columns, strict=True)]}

    return answer
