"""The kinds of request that the ranker learns. To add one, add an entry to `SCENARIOS`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from recblend.arrays import Flags
from recblend.auto import examples
from recblend.auto.defaults import FUTURE_SHRINKAGE, NO_HISTORY_WEIGHTS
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
class Priors:
    """What a scenario's ranker assumes before it has seen any example."""

    shrinkage: float = 0.0  # the share of the prior weights that is added to the learned ones
    is_focused: bool = False  # whether the setting `focus` applies
    weights: Mapping[str, float] | None = None  # by feature; by default the sources' weights in retrieval
    learned: tuple[str, ...] | None = None  # the only features to learn from, and then without the network


@dataclass(frozen=True)
class Scenario:
    name: str
    title: str  # in the summary of training
    matches: Callable[[Situation], Flags | bool]
    examples: Callable[[Fold, int, np.random.Generator], Examples]
    share: float  # of the setting `lists`
    needs: tuple[str, ...] = ()  # facts of the `Profile`
    after_updates: bool = False  # whether the fold takes in more of the log first
    priors: Priors = Priors()  # Their shrinkage counts on the `future` split only.


def _placement(name: Placement, title: str, share: float, needs: tuple[str, ...]) -> Scenario:
    make = partial(examples.baskets, placement=name)
    return Scenario(name, title, lambda it: it.placement == name, make, share, needs)


SHRUNK = Priors(FUTURE_SHRINKAGE)

# A query belongs to the first scenario that matches it, of those that the data allows.
SCENARIOS = (
    _placement("bought-together", "bought together", share=0.3, needs=("groups",)),
    _placement("basket", "for a basket", share=0.25, needs=("groups",)),
    _placement("similar", "similar items", share=0.2, needs=("sessions",)),
    _placement("buy-again", "buy again", share=0.15, needs=("repeats", "future")),
    Scenario(
        "no history",
        "users with no history",
        lambda it: ~it.has_history,
        examples.users_without_history,
        share=0.1,
        priors=Priors(weights=NO_HISTORY_WEIGHTS, learned=("als",)),
    ),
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
    Scenario(
        "visitor",
        "visitors",
        lambda it: it.is_visitor,
        examples.visitors,
        share=0.4,
        needs=("times",),
        priors=Priors(FUTURE_SHRINKAGE, is_focused=True),
    ),
    Scenario(
        "session",
        "in a session",
        lambda it: it.in_session,
        examples.sessions,
        share=0.15,
        needs=("future",),
        priors=SHRUNK,
    ),
    Scenario(
        "updated",
        "known users, after updates",
        lambda it: it.is_stale,
        examples.returning_users,
        share=0.2,
        needs=("future",),
        after_updates=True,
        priors=SHRUNK,
    ),
    Scenario("returning", "known users", lambda _: True, examples.returning_users, share=1.0, priors=SHRUNK),
    # Without times a visitor is just a user with a short history, so these examples join those above.
    Scenario("returning", "known users", lambda _: False, examples.visitors, share=0.3, needs=("no times",)),
)
