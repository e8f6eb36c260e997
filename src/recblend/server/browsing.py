"""Looking around in what is served: what the explorer page needs beside lists."""

from typing import Annotated, Any

import numpy as np
import polars as pl
from pydantic import Field

from recblend.data.content.rows import rows_per_column
from recblend.data.content.terms import TermBlock
from recblend.data.dataset import Dataset
from recblend.server.listing import Answer, Job
from recblend.server.live import Live
from recblend.server.messages import MAX_ID, MAX_K, MAX_LIST, K, PathId, Request
from recblend.server.search import search_items

MOST_FACETS, MOST_VALUES = 4, 60


class Search(Request):
    q: Annotated[str, Field(max_length=MAX_ID, description="The start of an id, or words of a title")] = ""
    k: K = 10


class ItemSearch(Search):
    item: list[PathId] = Field(default=[], max_length=MAX_K, description="Just these items, in place of q. Repeatable")


def about_job(live: Live) -> Job:
    recommender, data, available = live.recommender, live.data, live.available
    feedback = data.feedback
    return lambda: {
        "model": recommender.model.name,
        "summary": list(recommender.scorer.summary),
        "users": data.n_users,
        "items": data.n_items if available is None else int(available.sum()),
        "events": len(data.histories.items),
        "ratings": {"low": feedback.low, "high": feedback.high, "liked": feedback.liked}
        if feedback.has_ratings
        else None,
        "columns": data.catalogue.table.columns,
        "facets": _facets(data),
    }


def _facets(data: Dataset) -> dict[str, list[str]]:
    """Columns to filter by, each with its commonest values."""
    facets = {}
    for block in data.catalogue.blocks:
        is_column = block.kind in ("category", "list") and block.name in data.catalogue.table.columns
        if is_column and isinstance(block, TermBlock) and block.spellings is not None:
            counts = rows_per_column(block.counts)
            commonest = np.argsort(-counts, kind="stable")[: min(MOST_VALUES, np.count_nonzero(counts))]
            facets[block.name] = sorted(block.spellings.gather(commonest), key=str.casefold)
    return dict(sorted(facets.items(), key=lambda facet: len(facet[1]) == MOST_VALUES)[:MOST_FACETS])


def items_job(live: Live, search: ItemSearch) -> Job:
    data, view, available = live.data, live.view, live.available

    def answer() -> Answer:
        found = data.items.find(search.item) if search.item else search_items(data, search.q, available)[: search.k]
        return {"items": view.cards(found[found >= 0].tolist(), details=True)}

    return answer


def users_job(live: Live, search: Search) -> Job:
    data, view, erased = live.data, live.view, list(live.erased)

    def answer() -> Answer:
        ids = data.users.values.cast(pl.String)
        wanted = ids.str.starts_with(search.q.strip()) & ~ids.is_in(erased) & pl.Series(data.histories.lengths > 0)
        return {"users": view.typed_users(ids.filter(wanted).head(search.k))}

    return answer


def history_job(live: Live, user: str) -> Job:
    history, view, feedback = live.queries([user]).histories, live.view, live.data.feedback

    def answer() -> Answer:
        latest = slice(None, -MAX_LIST - 1, -1)
        values = history.values[latest]
        columns: dict[str, Any] = {"rating" if feedback.has_ratings else "weight": values}
        columns |= {"liked": feedback.is_liked(values)}
        columns |= {} if history.times is None else {"timestamp": history.times[latest]}
        cards = view.cards(history.items[latest].tolist())
        return {"items": [card | row for card, row in zip(cards, pl.DataFrame(columns).to_dicts(), strict=True)]}

    return answer
