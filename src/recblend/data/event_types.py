"""Types of event: the words for them, their usual weights, and what a user may say otherwise."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from recblend.data.feedback import Feedback
from recblend.data.reading.names import key
from recblend.record import Record

# For each kind of event, its usual weight and the words for it.
KINDS = {
    "view": (1, "(detail)?view(ed)?|pv|click(ed)?|open(ed)?|visit(ed)?|read|(currently)?reading|listen(ed)?"),
    "play": (1, "play(ed)?|watch(ed|ing)?|stream(ed)?"),
    "cart": (3, "(add(ed)?to)?(cart|basket|bag)s?|(begin)?checkout"),
    "save": (3, "(add(ed)?to)?wish(list)?|saved?|bookmark(ed)?|shared?|follow(ed)?|comment(ed)?|download(ed)?"),
    "like": (5, "liked?|loved?|fav|favou?rited?|star(red)?|thumbs?up|upvoted?|positive|good"),
    "purchase": (5, "purchased?|buy|bought|order(ed|s)?|transaction|sale|paid|completed?|shipped|delivered"),
    "dislike": (-4, "disliked?|hated?|thumbs?down|downvoted?|negative|bad|hide|notinterested|dropped"),
    "skip": (-1, "skip(ped)?"),
    "impression": (0, "impressions?|shown|display(ed)?"),
    "return": (-5, "return(ed)?|refund(ed)?|cancel(l?ed|lation)?"),
    "cancelled": (-5, "cancelledorder"),
    "uncart": (-3, "removed?from(cart|basket|bag)|(cart|basket)removed?"),
    "unlike": (-5, "unliked?|unfavou?rited?"),
}
OBJECT = "(product|item|page|video|article|track|content)?"  # as in "item_viewed" and "view_item"
# How an order stands. Unlike a return, a cancelled order takes back nothing that was bought in another.
STATUSES = {
    "cancelled": "return(ed)?|refund(ed)?|cancell?ed|void(ed)?|failed|declined|rejected|charge(d)?back|expired",
    "purchase": (
        "pending(payment)?|processing|onhold|open|closed|authori[sz]ed|approved|confirmed|invoiced|success(ful)?"
        "|succeeded|(un)?fulfill?ed|partial(ly.+)?"
    ),
    "save": "(planto|wantto|to)(watch|read|play)",
}
# Kinds that are no verdict on an item: they hide nothing in a shop, and never replace a rating.
BROWSING = ("view", "play", "cart", "save", "skip", "uncart")
CANCELLED = "cancelled order"
UNDOES = {"return": "purchase", "cancelled": "purchase", "uncart": "cart", "unlike": "like"}


@dataclass(frozen=True)
class EventType(Record):
    name: str  # as the log spells it
    kind: str  # one of KINDS, "unrated", or empty for a word of the user's own
    weight: float


UNRATED = EventType("unrated", "unrated", 0.0)  # in a log of ratings: seen, with no opinion given


@dataclass(frozen=True)
class TypeValues(Record):
    """What a column of values beside the types of event means."""

    rated: tuple[str, ...]  # the types whose value is a rating
    measured: tuple[str, ...]  # those whose value multiplies their weight, as the share of a video that was watched
    scale: Feedback | None  # of the ratings

    def type_of(self, word: str, rating: float, weights: Mapping[str, float]) -> EventType:
        """Among other events, each rating is a type of its own, such as "rating 1.0": a high one weighs as a like,
        or as its word is said to, and a low one is a dislike."""
        assert self.scale is not None
        known = event_types_of([word, "like"], weights)
        weight = known[word].weight if word in known and not known[word].kind else known["like"].weight
        preference = float(self.scale.preference(np.array([rating], np.float32))[0])
        return EventType(f"{word} {rating:.1f}", "dislike" if preference < 0 else "like", weight * preference)


@lru_cache(1024)
def event_kind(word: str) -> str | None:
    return next(
        (kind for kind, (_, words) in KINDS.items() if re.fullmatch(f"{OBJECT}({words}){OBJECT}", key(word))), None
    )


@lru_cache(1024)
def status_kind(word: str) -> str | None:
    """For a word in a column of statuses, which may have a prefix, as in "wc-refunded"."""
    plain = key(re.sub(r"(?i)^(order|payment|(?!un|no)[a-z]{2})[-_ ](?!hold|read|watch|play)", "", word))
    return next((kind for kind, words in STATUSES.items() if re.fullmatch(words, plain)), event_kind(plain))


def event_types_of(
    words: Iterable[str], weights: Mapping[str, float] | None = None, are_statuses: bool = False
) -> dict[str, EventType]:
    """The words that have a weight: a given one, that of a given synonym, or the usual one."""
    given = {event_key(str(word)): float(weight) for word, weight in (weights or {}).items()}
    usual = {kind: float(weight) for kind, (weight, _) in KINDS.items()}
    usual |= {kind: weight for word, weight in given.items() if (kind := event_kind(word))}
    # Taking something back weighs as much as it did, unless the user says otherwise.
    usual |= {undo: -usual[done] for undo, done in UNDOES.items() if undo not in map(event_kind, given)}
    found = {}
    for word in words:
        kind = (status_kind if are_statuses else event_kind)(word) or ""
        if (weight := given.get(event_key(word), usual.get(kind))) is not None:
            found[word] = EventType(word, kind, weight)
    return found


def event_key(word: str) -> str:
    """One spelling for a type. Codes such as -1 and 1 keep their punctuation."""
    return word.strip().removesuffix(".0") if re.search(r"\d", word) else key(word) or word
