"""The kinds of request that the ranker learns. To add one, add an entry to `SCENARIOS`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from recblend.arrays import Flags
from recblend.auto import examples
from recblend.auto.examples import Examples
from recblend.auto.folds import Fold
from recblend.scoring.queries import Placement


class Situation(NamedTuple):
    """What tells the scenarios of some queries apart. Flags have a value for each query."""

    placement: Placement
    include_seen: bool
    has_history: Flags
    in_session: Flags | bool  # The latest event is a moment ago.
    is_visitor: Flags | bool  # So are all the others, or the history has no times.
    is_stale: bool  # The log has grown since the sources were fitted.


@dataclass(frozen=True)
class Scenario:
    name: str
    title: str  # in the summary of training
    matches: Callable[[Situation], Flags | bool]
    examples: Callable[[Fold, int, np.random.Generator], Examples]
    share: float  # of the setting `lists`
    needs: tuple[str, ...] = ()  # facts of the `Profile`
    after_updates: bool = False  # whether the fold takes in more of the log first


def _placement(name: Placement, title: str, share: float, *needs: str) -> Scenario:
    return Scenario(
        name, title, lambda it: it.placement == name, partial(examples.baskets, placement=name), share, needs
    )


# A query belongs to the first scenario that matches it, of those that the data allows.
SCENARIOS = (
    _placement("bought-together", "bought together", 0.3, "groups"),
    _placement("basket", "for a basket", 0.25, "groups"),
    _placement("buy-again", "buy again", 0.15, "repeats", "future"),
    Scenario("no history", "users with no history", lambda it: ~it.has_history, examples.users_without_history, 0.1),
    Scenario(
        "session, with repeats",
        "in a session, seen items too",
        lambda it: it.include_seen and it.in_session | it.is_visitor,
        examples.sessions_with_repeats,
        share=0.08,
        needs=("repeats", "order"),
    ),
    Scenario(
        "returning, with repeats",
        "known users, seen items too",
        lambda it: it.include_seen,
        examples.returning_with_repeats,
        share=0.15,
        needs=("repeats", "order"),
    ),
    Scenario("visitor", "visitors", lambda it: it.is_visitor, examples.visitors, 0.4, needs=("times",)),
    Scenario("session", "in a session", lambda it: it.in_session, examples.sessions, 0.15, needs=("future",)),
    Scenario(
        "updated",
        "known users, after updates",
        lambda it: it.is_stale,
        examples.returning_users,
        share=0.2,
        needs=("future",),
        after_updates=True,
    ),
    Scenario("returning", "known users", lambda _: True, examples.returning_users, share=1.0),
    # Without times a visitor is just a user with a short history, so these examples join those above.
    Scenario("returning", "known users", lambda _: False, examples.visitors, share=0.3, needs=("no times",)),
)
