"""Brings a trained model up to later data without training it, so that it can be judged on what follows."""

import numpy as np
import polars as pl

from recblend.arrays import Flags, Ints, Longs
from recblend.data.catalogue import Catalogue, Facts
from recblend.data.dataset import Dataset
from recblend.data.event_log import EventLog
from recblend.data.ids import Ids
from recblend.data.reading.events import Events
from recblend.data.updating import updated
from recblend.recommender.facade import Recommender


def are_known(known: Dataset, data: Dataset) -> Flags:
    """For each pair in the histories of `data`, whether `known` has it too. The two are matched by ids."""
    return places_in(known, data, data.histories.users, data.histories.items) >= 0


def places_in(known: Dataset, data: Dataset, users: Ints, items: Ints) -> Longs:
    """Where pairs, given as positions in `data`, are in the histories of `known`; -1 for those that are not."""
    users, items = known.users.find(data.users.values)[users], known.items.find(data.items.values)[items]
    wanted = np.where((users >= 0) & (items >= 0), users.astype(np.int64) * known.n_items + items, -1)
    pairs = known.histories.users.astype(np.int64) * known.n_items + known.histories.items
    if not len(pairs):
        return np.full(len(wanted), -1)
    order = np.argsort(pairs)
    places = order[np.searchsorted(pairs, wanted, sorter=order).clip(max=len(pairs) - 1)]
    return np.where(pairs[places] == wanted, places, -1)


def caught_up(trained: Recommender, data: Dataset) -> Recommender:
    """With the events, items and users of `data` that it lacks. It keeps its own positions, so ask it by ids."""
    own, log = trained.data, data.events
    places = places_in(own, data, log.users, log.items)
    is_new = places < 0
    if log.times is not None and own.histories.times is not None:
        is_new[places >= 0] = log.times[places >= 0] > own.histories.times[places[places >= 0]]
    item_facts = _new_rows(own.items, data.items, data.catalogue)
    user_facts = _new_rows(own.users, data.users, data.attributes)
    return trained.with_data(updated(own, _events_of(log.where(is_new), data), item_facts, user_facts))


def _events_of(log: EventLog, data: Dataset) -> Events:
    types, words = _with_nulls(log.types), pl.Series([one.name for one in log.event_types], dtype=pl.String)
    return Events(
        users=data.users.values.gather(log.users),
        items=data.items.values.gather(log.items),
        values=log.values,
        has_ratings=data.feedback.has_ratings,
        times=log.times,
        types=None if types is None else words.gather(types),
        baskets=_with_nulls(log.baskets),
        sessions=_with_nulls(log.sessions),
        event_types=log.event_types,
    )


def _with_nulls(codes: Ints | None) -> pl.Series | None:
    return None if codes is None else pl.Series(codes, dtype=pl.Int64).replace(-1, None)


def _new_rows(known: Ids, ids: Ids, catalogue: Catalogue) -> list[Facts]:
    is_new = pl.Series(known.find(ids.values) < 0)
    columns = catalogue.table.filter(is_new) if catalogue.table.width else catalogue.table
    return [Facts(ids.values.filter(is_new), columns)] if is_new.any() else []
