"""Explanations in the user's terms: titles, words and shares."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any, get_args

import polars as pl

from recblend.data.dataset import Dataset
from recblend.scoring.explanation import Explanation, Kind, Part
from recblend.scoring.queries import Queries

KINDS: tuple[Kind, ...] = get_args(Kind)
ITEMS_NAMED, TERMS_NAMED, SIGNALS_NAMED = 2, 3, 3
REASON_SCHEMA = {"reason": pl.String, "signals": pl.String} | dict.fromkeys(KINDS, pl.Float64)


@dataclass(frozen=True)
class Reason:
    text: str
    signals: str  # the strongest, with their amounts
    kinds: dict[Kind, float]  # these add up to the score
    because: tuple[int, ...]  # positions of the user's items that count most

    def row(self) -> dict[str, Any]:
        return {"reason": self.text, "signals": self.signals} | {str(kind): part for kind, part in self.kinds.items()}


def reason_for(data: Dataset, query: Queries, item: int, explanation: Explanation) -> Reason:
    kinds = dict.fromkeys(KINDS, 0.0) | _totals(explanation.parts, lambda part: part.kind)
    telling = [part for part in explanation.parts if part.kind != "baseline"]
    signals = list(_totals(telling, lambda part: part.signal).items())[:SIGNALS_NAMED]
    history = query.histories
    liked = dict(zip(history.items.tolist(), query.feedback.is_liked(history.values).tolist(), strict=True))
    by_item = _totals((part for part in telling if part.item >= 0), lambda part: part.item)
    helping = [source for source, amount in by_item.items() if amount > 0]
    because = tuple([source for source in helping if liked.get(source)][:ITEMS_NAMED] or helping[:ITEMS_NAMED])
    if liked.get(item):
        text = f"you {'liked' if query.feedback.has_ratings else 'had'} it before"
    elif because:
        verb = "rated" if not liked.get(because[0]) else "liked" if query.feedback.has_ratings else "had"
        text = f"because you {verb} {' and '.join(name_of(data, source) for source in because)}"
        terms = dict.fromkeys(term for source in because for term in data.catalogue.shared(item, source))
        text += f"; shares {', '.join(list(terms)[:TERMS_NAMED])}" if terms else ""
    else:
        strongest = max(KINDS, key=lambda kind: kinds[kind] if kind != "baseline" else 0)
        text = PLAIN_REASONS[strongest if kinds[strongest] > 0 else "baseline"]
    return Reason(text, ", ".join(f"{signal} {amount:+.2f}" for signal, amount in signals), kinds, because)


PLAIN_REASONS = {
    "collaborative": "liked by users like you",
    "content": "its content suits you",
    "popularity": "popular with others",
    "baseline": "the best of what is left",
}


def name_of(data: Dataset, item: int) -> str:
    column = data.catalogue.title_column
    return str((data.catalogue.table[column][item] if column else None) or data.items.values[item])


def parts_frame(data: Dataset, explanation: Explanation) -> pl.DataFrame:
    parts = sorted(explanation.parts, key=lambda part: -part.amount)
    sources = pl.Series([part.item if part.item >= 0 else None for part in parts], dtype=pl.Int32)
    title = data.catalogue.title_column
    return pl.DataFrame(
        [
            pl.Series("signal", [part.signal for part in parts], pl.String),
            pl.Series("kind", [part.kind for part in parts], pl.String),
            pl.Series("amount", [part.amount for part in parts], pl.Float64),
            data.items.values.gather(sources).alias("item"),
            *([data.catalogue.table[title].gather(sources).alias("title")] if title else []),
            pl.Series("shares", [", ".join(part.shares) or None for part in parts], pl.String),
        ]
    )


def _totals[K: Hashable](parts: Iterable[Part], key: Callable[[Part], K]) -> dict[K, float]:
    """Largest first."""
    totals: dict[K, float] = defaultdict(float)
    for part in parts:
        totals[key(part)] += part.amount
    return dict(sorted(totals.items(), key=lambda entry: -entry[1]))
