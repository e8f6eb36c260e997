"""Makes a fold's validation examples: requests of one kind, with the right answers."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from recblend.arrays import Ints, Longs
from recblend.auto.defaults import GIVEN_BY_A_VISITOR, GIVEN_IN_A_SESSION, MOST_DRAWS_A_USER, RATING_VISITOR_SHARE
from recblend.auto.folds import Fold
from recblend.data.event_log import EventLog
from recblend.data.histories import Histories
from recblend.data.placement_splits import examples_of
from recblend.data.windows import NEXT_EVENTS
from recblend.kernels.sparse import Sparse
from recblend.scoring.queries import Placement, Queries

# Of the known users' baskets or sessions, the share that is asked with a history.
PERSONAL_SHARE = {"similar": 0.4, "bought-together": 0.4, "basket": 0.85}


class Examples(NamedTuple):
    """A row for each request."""

    users: Ints
    queries: Queries
    chosen: Histories  # what followed; the likes among it that the request may list are relevant


def returning_users(fold: Fold, most: int, rng: np.random.Generator) -> Examples:
    """Users ask with all that training knows of them."""
    liked = fold.held_out.where(fold.data.feedback.is_liked(fold.held_out.values))
    users = _sample((liked.lengths > 0) & (fold.train.histories.lengths > 0), most, rng)
    return Examples(users, Queries.of(fold.train, users), fold.held_out.take(users))


def returning_with_repeats(fold: Fold, most: int, rng: np.random.Generator) -> Examples:
    """A window of time holds repeats. Holding out each user's last items does not, so hidden users stand in."""
    found = returning_users(fold, most, rng) if fold.split == "future" else _continuations(fold, most, rng, None)
    return _with_seen(found)


def users_without_history(fold: Fold, most: int, rng: np.random.Generator) -> Examples:
    """New users ask with their attributes alone. Where they are few, known ones stand in."""
    later, is_new = fold.later.take(slice(0, fold.data.n_users)), fold.train.histories.lengths == 0
    users = np.concatenate([_sample((later.lengths > 0) & marked, most, rng) for marked in (is_new, ~is_new)])[:most]
    queries = replace(Queries.of(fold.train, np.full_like(users, -1)), attributes=_attributes(fold, users))
    return Examples(users, queries, later.take(users).histories(fold.data.feedback.has_ratings))


def sessions(fold: Fold, most: int, rng: np.random.Generator) -> Examples:
    """Users ask after the first few events of their window, with their earlier history."""
    return _continuations(fold, most, rng, GIVEN_IN_A_SESSION)


def sessions_with_repeats(fold: Fold, most: int, rng: np.random.Generator) -> Examples:
    return _with_seen(sessions(fold, most, rng))


def visitors(fold: Fold, most: int, rng: np.random.Generator) -> Examples:
    """Users give their first few items in order, and nothing else. On the random split these are any of theirs."""
    feedback, is_ordered = fold.data.feedback, fold.split != "random"
    users, log = _drawn_rows(fold, most, rng, is_ordered)
    gives_ratings = rng.random(len(users)) < RATING_VISITOR_SHARE
    log = log.where(gives_ratings[log.users] | feedback.is_liked(log.values))
    log = replace(log, values=np.where(gives_ratings[log.users], log.values, np.float32(feedback.plain_like)))
    counts = np.minimum(
        rng.choice(GIVEN_IN_A_SESSION if is_ordered else GIVEN_BY_A_VISITOR, len(users)), log.lengths - 1
    )
    places = _places(log)
    given = log.where(places < counts[log.users])
    if given.times is not None:
        ends = given.times.take(given.indptr[1:] - 1, mode="clip") if len(given.times) else np.zeros(len(users))
        given = replace(given, times=ends[given.users] + _places(given) if is_ordered else None)
    queries = Queries(given.histories(feedback.has_ratings), feedback, _attributes(fold, users))
    return Examples(users, queries, log.where(places >= counts[log.users]).histories(feedback.has_ratings))


def baskets(fold: Fold, most: int, rng: np.random.Generator, placement: Placement) -> Examples:
    """Some items of a held-out basket are the context, or the user's own are the candidates."""
    found = examples_of(placement, fold.train, fold.later, rng)
    is_again = placement == "buy-again"
    found = found.first_of_each_owner() if is_again else found
    found = found.take(_sample(np.ones(len(found), np.bool_), most, rng))
    is_personal = rng.random(len(found)) < PERSONAL_SHARE.get(placement, 1)
    queries = Queries.of(fold.train, np.where(is_personal, found.users, np.int32(-1)), include_seen=True)
    if is_again:
        return Examples(
            found.owners, replace(queries, placement=placement, candidates=queries.histories), found.relevant
        )
    queries = replace(queries, placement=placement, context=found.context, barred=found.context)
    return Examples(found.owners, queries, found.relevant)


def _continuations(fold: Fold, most: int, rng: np.random.Generator, given: tuple[int, ...] | None) -> Examples:
    """Users ask in the midst of their held-out events: after one of the `given` numbers of them, or after any."""
    data = fold.data
    users, log = _drawn_rows(fold, most, rng, is_ordered=True)
    anywhere = 1 + rng.integers(np.maximum(log.lengths - 1, 1))
    counts = anywhere if given is None else np.minimum(rng.choice(given, len(users)), log.lengths // 2)
    places = _places(log) - counts[log.users]
    horizon = np.inf if fold.split == "future" else NEXT_EVENTS
    earlier, told = fold.train.events.take(users), log.where(places < 0)
    both = EventLog.stacked([earlier, told]).regrouped(np.concatenate([earlier.users, told.users]), len(users))
    queries = Queries.of_events(fold.train, both, _attributes(fold, users))
    return Examples(users, queries, log.where((places >= 0) & (places < horizon)).histories(data.feedback.has_ratings))


def _drawn_rows(fold: Fold, most: int, rng: np.random.Generator, is_ordered: bool) -> tuple[Ints, EventLog]:
    """Users with several held-out events, some more than once, and those events. Equal times go in random order."""
    users = _sample(fold.later.lengths[: fold.data.n_users] > 1, most, rng)
    users = np.tile(users, int(np.clip(most // max(len(users), 1), 1, MOST_DRAWS_A_USER)))
    log = fold.later.take(users)
    # By user and item, so that the order of a file's rows changes nothing.
    noise = np.sin(1e4 * rng.random(log.n_items)[log.items] * (1 + rng.random(len(users))[log.users]))
    times = log.times if is_ordered and log.times is not None else noise
    return users, log.reordered(np.lexsort((log.values, noise, times, log.users)))


def _attributes(fold: Fold, users: Ints) -> Sparse | None:
    return Queries.of(fold.train, users).attributes


def _places(log: EventLog) -> Longs:
    return np.arange(len(log.items)) - log.indptr[log.users]


def _sample(marked: np.ndarray, most: int, rng: np.random.Generator) -> Ints:
    return rng.permutation(np.flatnonzero(marked).astype(np.int32))[:most]


def _with_seen(examples: Examples) -> Examples:
    return examples._replace(queries=replace(examples.queries, include_seen=True))
