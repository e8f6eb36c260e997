"""The tuned constants of `auto`, each with its reason. The sources' own settings are in sources.py."""

from typing import Literal, NamedTuple

from recblend.ranking.fitting import Networks

EffortName = Literal["low", "normal", "high"]


class Effort(NamedTuple):
    fold_budget: float  # in events; small data needs many validation folds, and can pay for them
    most_folds: int
    lists: float  # multiplies the setting of that name
    networks: Networks
    rating_budget: float  # see `factorisation_for`
    most_sweeps: int  # of that factorisation


EFFORTS: dict[EffortName, Effort] = {
    "low": Effort(0, most_folds=1, lists=0.25, networks=Networks(2, 0, 0), rating_budget=0, most_sweeps=0),
    "normal": Effort(1.3e6, most_folds=8, lists=1, networks=Networks(2, 32, 900), rating_budget=2.4e6, most_sweeps=50),
    "high": Effort(4e6, most_folds=16, lists=4, networks=Networks(4, 48, 8000), rating_budget=9e6, most_sweeps=150),
}
# On the splits `next` and `random` the network gains most, and goes on gaining with more of these.
THOROUGH_NETWORKS = Networks(parts=4, units=32, steps=2500)
# A network is held back the more, the more its lists have in common: a window of time, a few users or a few cold items.
DECAYS, COLD_ITEM_DECAY = {"next": 0.1, "random": 0.4, "future": 0.4}, 1.0
# The events that `sasrec` may read in all its fits together, which holds high effort to about an hour on two cores.
SASREC_BUDGET, MOST_SASREC_EPOCHS = 60_000_000, 40

# Sizes past which what costs most for the least gain is left out.
MOST_EVENTS_OF_SMALL_DATA = 1_500_000
MOST_USERS_FOR_NEIGHBOURS = 50_000

FEWEST_EVENTS_IN_HEAD = 6  # A rarer item's dense links would be noise.
LINKS_AN_EVENT = 7  # So would more sparse links than this for each event of an average item.
# Where the most popular item reaches less than this share of the users, the usual penalty of `als` wipes out too much.
FLAT_POPULARITY = 0.06

# Validation.
FEWEST_USERS_FOR_FUTURE = 20  # Even so few returning users teach live use better than `next` does from everybody.
HIDDEN_USER_SHARE = 1 / 8  # who stand for visitors, where no window of time brings new users
UPDATE_SHARES = 0.04, 0.02, 0.08  # of the log, which successive folds take in after their sources were fitted
GIVEN_BY_A_VISITOR = 1, 2, 3, 3, 4, 5, 8, 12, 25  # items; most say little
GIVEN_IN_A_SESSION = 1, 1, 2, 3, 3, 5, 8, 12
RATING_VISITOR_SHARE = 0.25  # The others give likes alone.
MOST_DRAWS_A_USER = 6  # Further examples from one user say nothing new.
LISTS_MEASURED = 1200  # for each scenario; their features are held whole, which costs memory

# A window of time turns on a few items' fortunes, so its learned weights get some of the prior too.
FUTURE_SHRINKAGE = 0.3
COLD_ITEM_SHRINKAGE = 1.0  # Items are scarce there, however many the lists.
HIT_SHARE = 0.002  # of a fold's likes. A cold item with more counts for less, or its looks would be learned by heart.
HIT_DAMPING = 0.3  # the power by which it does
COLD_ITEM_PARTS, MOST_COLD_ITEMS = 6, 4000

# Weights that no held-out event can teach. A log seldom shows what follows a return, and never a list of seen items.
FIXED_WEIGHTS = {"had before, and rejected": -20.0, "launch odds": 1.0}
REJECTED_BELOW = -12.0  # A score this low puts an item after even those that were not shortlisted.
WEIGHTS_WITHOUT_EXAMPLES = {"had before, preference": 1.0, "had before, lately": 0.5}
# All lists of users with no history are nearly the same, so a window is one example however many they are. Only the
# weight of `als`, which reads their attributes, is learned.
NO_HISTORY_WEIGHTS = {"trending": 1.4, "trending, rising": 0.2, "popular": 0.3, "als": 0.3}
# What `focus = 1` adds for a visitor. Held-out likes alone would give everybody the same hits.
FOCUS_ON_CATEGORIES = {"random": 0.65, "next": 1.15, "future": 1.15}
# Against hits. What somebody liked at any time is far more often a hit than what they choose next.
FOCUS_AGAINST_HITS = {"random": 0.4, "next": 0.1, "future": 0.1}

# A session is over after this long, or once this share of the log has passed, since times may count days or orders.
SESSION_PAUSE, SESSION_SHARE_OF_LOG = 1800.0, 0.05
STALE_GROWTH = 1.01  # of the log since training, from which the scenario for updated models answers

# Items that the catalogue lists and the log does not.
DEAD_STOCK_PENALTY = 2.0  # the most that the log of an item's chance is lowered by
LAUNCH_SHARE, FEW_LAUNCHES = 0.05, 20  # More than this share of the known items, and a few, do not arrive at once.
NEWEST_SHARE = 0.01  # An item dated later than all but this share of the known ones is a launch.
MOST_LAUNCHES = 10_000  # that one list looks at

# Audiences.
AUDIENCE_FOLDS, AUDIENCE_ITEMS, AUDIENCE_USERS = 2, 450, 5000  # so many items and users in each fold's examples

CONTENT_IN_SIMILARITY = 0.7  # beside the cosine of factors, which rare items have little of
EVENTS_FOR_TRUST = 10  # from which an item's factors count half in `similar`
