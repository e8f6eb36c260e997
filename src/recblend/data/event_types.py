"""Types of event: the words for them, their usual weights, and what a user may say otherwise."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache

from recblend.data.reading.names import key
from recblend.record import Record

# For each kind of event, its usual weight and the words for it.
KINDS = {
    "view": (1, "(page|product|item|detail)?view(ed|item)?|pv|click(ed)?|open(ed)?|visit(ed)?|read|listen(ed)?"),
    "play": (1, "play(ed)?|watch(ed)?|stream(ed)?"),
    "cart": (3, "(add(ed)?to)?(cart|basket|bag)s?|(begin)?checkout"),
    "save": (3, "(add(ed)?to)?wish(list)?|saved?|bookmark(ed)?|shared?|follow(ed)?|comment(ed)?|download(ed)?"),
    "like": (5, "liked?|loved?|fav|favou?rited?|thumbs?up|upvoted?"),
    "purchase": (5, "purchased?|buy|bought|order(ed|s)?|transaction|sale|paid|completed?|shipped|delivered"),
    "dislike": (-4, "disliked?|hated?|thumbs?down|downvoted?|hide|notinterested"),
    "skip": (-1, "skip(ped)?"),
    "impression": (0, "impression|shown"),
    "return": (-5, "return(ed)?|refund(ed)?|cancel(l?ed|lation)?"),
    "uncart": (-3, "removed?from(cart|basket|bag)"),
    "unlike": (-5, "unliked?|unfavou?rited?"),
}
UNDOES = {"return": "purchase", "uncart": "cart", "unlike": "like"}


@dataclass(frozen=True)
class EventType(Record):
    name: str  # as the log spells it
    kind: str  # one of KINDS, "unrated", or empty for a word of the user's own
    weight: float


UNRATED = EventType("unrated", "unrated", 0.0)  # in a log of ratings: seen, with no opinion given


@lru_cache(1024)
def event_kind(word: str) -> str | None:
    return next((kind for kind, (_, words) in KINDS.items() if re.fullmatch(words, key(word))), None)


def event_types_of(words: Iterable[str], weights: Mapping[str, float] | None = None) -> dict[str, EventType]:
    """The words that have a weight: a given one, that of a given synonym, or the usual one."""
    given = {event_key(str(word)): float(weight) for word, weight in (weights or {}).items()}
    usual = {kind: float(weight) for kind, (weight, _) in KINDS.items()}
    usual |= {kind: weight for word, weight in given.items() if (kind := event_kind(word))}
    # Taking something back weighs as much as it did, unless the user says otherwise.
    usual |= {undo: -usual[done] for undo, done in UNDOES.items() if undo not in map(event_kind, given)}
    found = {}
    for word in words:
        kind = event_kind(word) or ""
        if (weight := given.get(event_key(word), usual.get(kind))) is not None:
            found[word] = EventType(word, kind, weight)
    return found


def event_key(word: str) -> str:
    """One spelling for a type. Codes such as -1 and 1 keep their punctuation."""
    return word.strip().removesuffix(".0") if re.search(r"\d", word) else key(word) or word
