"""Events as the transformer reads them, in training and in answering alike."""

from dataclasses import replace

import numpy as np

from recblend.data.dataset import Dataset
from recblend.data.event_log import EventLog
from recblend.data.feedback import Feedback
from recblend.data.histories import Histories
from recblend.data.windows import places_in_time
from recblend.scoring.queries import Values, Weighting


def sequences_of(histories: Histories, events: EventLog | None, feedback: Feedback, values: Values) -> EventLog:
    """The events that count, oldest first, and at one moment in item order. Repeats are kept, but not of ratings."""
    liked = histories.where(Weighting(values).matrix(histories, feedback).values > 0)
    if events is None or events.times is None or feedback.has_ratings:
        return EventLog.of_histories(liked)
    events = replace(events, types=None, baskets=None, sessions=None, event_types=())
    events = events.where(events.are_among(liked) & ((events.values > 0) | (values == "seen")))
    assert events.times is not None
    return events.reordered(np.lexsort((events.items, events.times, events.users)))


def training_sequences(data: Dataset, values: Values) -> EventLog:
    """Of every user, and of every anonymous session."""
    logs = [(data.histories, data.log)]
    if len(data.anonymous) and data.anonymous.times is not None:
        logs.append((data.anonymous.histories(data.feedback.has_ratings), data.anonymous))
    return EventLog.stacked([sequences_of(histories, events, data.feedback, values) for histories, events in logs])


def in_random_order_at_ties(log: EventLog, rng: np.random.Generator) -> EventLog:
    """So that training cannot learn the order of ids from events at one moment."""
    events = Histories(log.indptr, log.items, log.values, log.times, log.n_items)
    order = np.empty(len(log.items), np.int64)
    order[log.indptr[log.users] + places_in_time(events, rng)] = np.arange(len(order))
    return log.reordered(order)
