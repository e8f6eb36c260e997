"""The answers that are no lists of items: audiences and predicted ratings."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from recblend.errors import DataError
from recblend.recommender.audience import MOST_ACTIVE
from recblend.server.list_messages import Pair
from recblend.server.listing import Answer, Job
from recblend.server.live import Live


class UnknownItemError(DataError):
    """The item was never there, or has been deleted."""


def position_of(live: Live, item: str) -> int:
    """One that is only out of the catalogue may still have a page."""
    (position,) = live.data.items.find([item]).tolist()
    if position < 0 or not live.without_deleted([item]):
        raise UnknownItemError(f"There is no item {item!r}.")
    return int(position)


def audience_job(live: Live, item: str, k: int) -> Job:
    items, served = np.array([position_of(live, item)], np.int32), live.served
    # The scores come from the folded data. Whoever has acted on the item since is judged by their live events.
    recent = list({change.user for change in live.recent if change.item == item and change.user is not None})
    seen = live.queries(recent).seen if recent else None
    takers = [] if seen is None else [recent[row] for row in seen.users[seen.items == items[0]]]
    excluded = live.data.users.find([*live.erased, *takers])

    def answer() -> Answer:
        lists, name = served.recommender.audience_lists(items, k, excluded)
        is_listed = lists.items[0] >= 0
        users = served.view.typed_users(served.data.users.values.gather(lists.items[0, is_listed]).cast(pl.String))
        source = MOST_ACTIVE if lists.from_fallback.any() else name
        rows = enumerate(zip(users, lists.scores[0, is_listed].tolist(), strict=True), 1)
        return {
            "users": [{"user": user, "rank": rank, "score": score, "source": source} for rank, (user, score) in rows]
        }

    return answer


def predictions_job(live: Live, pairs: Sequence[Pair]) -> Job:
    users, items = [str(pair.user) for pair in pairs], [str(pair.item) for pair in pairs]
    rows = {user: row for row, user in enumerate(dict.fromkeys(users))}
    recommender, view = live.recommender, live.view
    queries = live.queries(list(rows) or [""])

    def answer() -> Answer:
        data = recommender.data
        ratings = recommender.ratings(queries, np.array([rows[one] for one in users], np.int32), data.items.find(items))
        columns = view.typed_users(users), view.typed(items), ratings.tolist()
        return {"predictions": [{"user": u, "item": i, "prediction": p} for u, i, p in zip(*columns, strict=True)]}

    return answer
