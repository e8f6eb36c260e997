"""Stretches of a log to hold out. A pair falls where its first event does, and training sees no later repeat."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from recblend.arrays import Doubles, Flags, Longs
from recblend.data.dataset import Dataset
from recblend.data.event_log import EventLog
from recblend.data.histories import Histories
from recblend.errors import SettingError

FUTURE_SHARE = 0.1
NEXT_EVENTS = 5


@dataclass(frozen=True, eq=False)
class Window:
    data: Dataset
    pairs: Histories  # the data's, in the order that the flags go by
    hidden: Flags
    later: Flags  # neither held out nor trained on
    starts: Doubles | None = None  # each user's last moment in training, where the window goes by time
    end: float = np.inf
    start: float = np.inf  # where the window opens at one moment for all

    @classmethod
    def marked(cls, data: Dataset, hidden: Flags) -> Self:
        """Any entries of the data's histories."""
        return cls(data, data.histories, hidden, np.zeros_like(hidden))

    @classmethod
    def future(cls, data: Dataset, opens: float = 1 - FUTURE_SHARE, closes: float = 1.0) -> Self:
        """Between the moments when these shares of all events had happened."""
        events = data.events if data.has_repeats else data.histories
        start, end = np.quantile(require_times(events, "future"), [opens, closes])
        times = require_times(data.debuts, "future")
        hidden = (times > start) & (times <= end)
        return cls(data, data.debuts, hidden, times > end, np.full(data.n_users, start), end, start)

    @classmethod
    def next(cls, data: Dataset, rng: np.random.Generator, back: int = 0, among: Flags | None = None) -> Self:
        """The latest items of all users, or of the marked ones, once `back` such windows have been taken off."""
        pairs, times = data.debuts, require_times(data.debuts, "next")
        left = np.ones(len(times), np.bool_) if among is None else among[pairs.users]
        hidden, later = np.zeros_like(left), np.zeros_like(left)
        for _ in range(1 + back):
            later, left, hidden = later | hidden, left & ~hidden, np.zeros_like(left)
            hidden[left] = latest_events(pairs.where(left), rng)
        starts = np.full(data.n_users, np.inf)
        np.minimum.at(starts, pairs.users[hidden | later], times[hidden | later])
        return cls(data, pairs, hidden, later, starts)

    @property
    def held_out(self) -> Histories:
        return self.pairs.where(self.hidden)

    def events(self) -> EventLog:
        """All events of this stretch, repeats too."""
        log = self.data.events
        assert log.times is not None and self.starts is not None
        return log.where((log.times > self.starts[log.users]) & (log.times <= self.end))

    def before(self, absent: Flags | bool = False) -> Dataset:
        """The data as it stood when the window opened, less any pairs that are marked as absent."""
        train = replace(self.data, histories=self.pairs).without(self.hidden | self.later | absent)
        log = train.log
        if self.starts is not None and log is not None and log.times is not None:
            train = train.with_events(log.where(log.times <= self.starts[log.users]))
        return train.with_anonymous_until(self.start)


def latest_events(histories: Histories, rng: np.random.Generator) -> Flags:
    """Each user's last few events, and never more than half of theirs."""
    kept = histories.lengths - np.minimum(NEXT_EVENTS, histories.lengths // 2)
    return places_in_time(histories, rng) >= kept[histories.users]


def places_in_time(histories: Histories, rng: np.random.Generator) -> Longs:
    """Of each event in its history, from 0. Equal times go in random order."""
    times, users = require_times(histories, "next"), histories.users
    # Rows are in time order already, so one sort of (moment, noise) shuffles the ties.
    moment = np.cumsum((np.diff(times, prepend=0.0) != 0) | (np.diff(users, prepend=-1) != 0))
    places = np.empty(len(times), np.int64)
    places[np.argsort(moment + rng.random(len(times)) / 2)] = np.arange(len(times)) - histories.indptr[users]
    return places


def require_times(histories: Histories | EventLog, split: str) -> Doubles:
    if histories.times is None:
        raise SettingError(f"The split '{split}' goes by time, and the data has no times. Use --split random.")
    return histories.times
