"""Builds the model's `Request` for a batch, and the JSON of its lists."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from recblend.arrays import Flags, Ints
from recblend.data.dataset import Dataset
from recblend.data.event_log import EventLog
from recblend.data.updating import appended
from recblend.recommender import Context, Request, Response
from recblend.recommender.reasons import Reason
from recblend.recommender.request import histories_in_order
from recblend.rules import PlacementSpec
from recblend.rules.rules import parsed
from recblend.scoring.queries import item_rows
from recblend.server.catalogue_view import CatalogueView
from recblend.server.changes import events_of
from recblend.server.list_messages import cursor_of
from recblend.server.list_requests import ListRequest, Page
from recblend.server.live import Live
from recblend.server.served import Served
from recblend.server.trial_counts import TrialCounts

type Answer = dict[str, Any]
# Set up on the event loop, from what is live at that moment. It can then run on any thread.
type Job = Callable[[], Any]

FOR_YOU = PlacementSpec()


def lists_job(live: Live, asked: Sequence[ListRequest]) -> Job:
    """For requests with one batch key. The job gives each of them an answer for each of its pages."""
    served, available, now = live.served, live.available, live.latest_time
    users = [one.user for one in asked]
    positions = live.positions(users)
    posted = live.events(users, positions) if live.has_events_on_top(users) else None
    asked = [_without_deleted_items(live, one) for one in asked]

    def answer() -> list[list[Answer]]:
        who = _who(served, asked, positions, posted, now)
        pages_by_placement = list(zip(*(one.pages for one in asked), strict=True))
        requests = [_request(served, who, pages, available) for pages in pages_by_placement]
        requests = [_exploring(served, request, asked) for request in requests]
        responses = served.recommender.respond_together(requests)
        lists = [_lists(served.view, *pair) for pair in zip(responses, pages_by_placement, strict=True)]
        answers = [list(row) for row in zip(*lists, strict=True)]
        for one, row in zip(asked, answers, strict=True):
            for page, listed in zip(one.pages, row, strict=True):
                listed["model"] = served.recommender.version
                if one.user is None or page.context or one.session_items:
                    listed["unknown_items"] = _unknown_items(served, one, page)
        return answers

    return answer


def _without_deleted_items(live: Live, request: ListRequest) -> ListRequest:
    """`rerank` lists whatever it is given, even what the model does not know, so these are taken out before."""
    if all(page.spec.kind != "rerank" for page in request.pages):
        return request
    pages = [
        replace(page, context=live.without_deleted(page.context))
        if page.context and page.spec.kind == "rerank"
        else page
        for page in request.pages
    ]
    return request._replace(pages=tuple(pages))


def _who(
    served: Served, asked: Sequence[ListRequest], positions: Ints, events: EventLog | None, now: float | None
) -> Request:
    """A request that says only who asks. `events` is None where the data has all of the users' own."""
    data = served.data
    if any(one.history or one.session_events for one in asked):
        known = data.events.take(positions) if events is None else events
        events = EventLog.stacked(
            [
                _with_given_events(data, known.take(slice(row, row + 1)), positions[row : row + 1], one)
                for row, one in enumerate(asked)
            ]
        )
    if events is None:
        histories, events = data.histories.take(positions), None if data.log is None else data.log.take(positions)
    elif asked[0].is_timed:
        histories = events.histories(data.feedback.has_ratings)
    else:
        histories = histories_in_order(data, events)
    who = Request(FOR_YOU, histories, positions, time=now, events=events)
    if asked[0].session_items:
        found = [data.items.find(list(one.session_items)) for one in asked]
        return who.with_session(data, item_rows([items[items >= 0] for items in found], data.n_items))
    return who


def _with_given_events(data: Dataset, row: EventLog, position: Ints, request: ListRequest) -> EventLog:
    # A user's row has their own events in the session already.
    session = [event for event in request.session_events if request.user is None or event.user is None]
    given = [*(event.change(data) for event in request.history or ()), *session]
    row = row if request.is_timed else replace(row, times=None)
    return appended(data, row, events_of(data, given), users=position) if given else row


def _request(served: Served, who: Request, pages: Sequence[Page], available: Flags | None) -> Request:
    first, data = pages[0], served.data
    context = None if first.context is None else Context.of(data, [page.context or () for page in pages])
    shown = item_rows([served.view.with_checksums(page.shown) for page in pages], data.n_items) if first.shown else None
    depth = max(page.depth for page in pages)
    if _uses_clock(first.spec.rules.expressions):  # Else the present is the latest event's time, as in Python.
        who = replace(who, time=time.time())
    return replace(who, placement=first.spec, context=context, k=depth, available=available, shown=shown)


def _exploring(served: Served, request: Request, asked: Sequence[ListRequest]) -> Request:
    """With what the store knows of showings, where the placement needs that."""
    spec, data = request.placement, served.data
    if spec.explore:
        counts = (asked[0].trials or {}).get(spec.name) or TrialCounts()
        request = replace(request, trials=counts.for_model(served))
    if spec.max_impressions and any(one.impressions for one in asked):
        ignored = [
            [item for item, count in (one.impressions or {}).items() if count >= spec.max_impressions] for one in asked
        ]
        request = replace(request, ignored=Context.of(data, ignored).items)
    return request


def _uses_clock(expressions: Sequence[str]) -> bool:
    return any(parsed(text).uses_clock for text in expressions)


def _lists(view: CatalogueView, response: Response, pages: Sequence[Page]) -> list[Answer]:
    lists, names = response.lists, response.sources
    named = [[names] * lists.items.shape[1]] * len(pages) if isinstance(names, str) else names.tolist()
    unknown = [] if response.unknown is None else view.typed(response.unknown.cast(pl.String))
    answers = []
    for row, (page, items, scores, sources) in enumerate(
        zip(pages, lists.items.tolist(), lists.scores.tolist(), named, strict=True)
    ):
        items = items[: min(page.depth, items.index(-1) if -1 in items else len(items))]
        on_page = items[page.offset :]
        cards = _with_unknown(view, on_page, unknown, page) if unknown else view.cards(on_page, page.details)
        earlier = len(page.shown)
        for place, card in enumerate(cards, page.offset):
            card["rank"], card["score"], card["source"] = earlier + place + 1, scores[place], sources[place]
        if page.explain and cards:
            for card, reason in zip(cards, response.reasons(row, range(page.offset, len(items))), strict=True):
                card["explanation"] = _why(view, reason)
        # A cursor holds what has been shown, so pages do not overlap even if an event reorders the list between them.
        has_more = len(cards) == page.k and page.spec.kind != "rerank"
        cursor = cursor_of([*page.shown, *map(view.checksums.__getitem__, items)]) if has_more else None
        answers.append({"items": cards, "next": cursor})
    return answers


def _with_unknown(view: CatalogueView, items: list[int], unknown: list[int | str], page: Page) -> list[Answer]:
    """In `rerank`, positions past the catalogue's end stand for ids that the model does not know."""
    count = len(view.ids)
    return [view.cards([item], page.details)[0] if item < count else {"item": unknown[item - count]} for item in items]


def _why(view: CatalogueView, reason: Reason) -> Answer:
    return {
        "reason": reason.text,
        "kind": reason.kind,
        "rule": reason.rule,
        "signals": reason.signals,
        "parts": reason.kinds,
        "because": view.cards(list(reason.because)),
    }


def _unknown_items(served: Served, request: ListRequest, page: Page) -> list[int | str]:
    history = (str(event.item) for event in request.history or ())
    given = list(dict.fromkeys([*history, *request.session_items, *(page.context or ())]))
    missing = [item for item, position in zip(given, served.data.items.find(given), strict=True) if position < 0]
    return served.view.typed(missing) if missing else []
