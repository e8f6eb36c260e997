"""Splits a ranker's score among its features, and the strongest sources' parts among the user's items."""

from collections import defaultdict

import numpy as np

from recblend.arrays import Floats
from recblend.ranking.candidates import Source
from recblend.ranking.features import Label
from recblend.ranking.pipeline import Pipeline
from recblend.scoring.explanation import Explanation, Part
from recblend.scoring.queries import Queries

SOURCES_TRACED, ITEMS_TRACED = 4, 3


def explained(pipeline: Pipeline, query: Queries, item: int, credits: Floats) -> Explanation:
    """From the ranker's credit to each feature. Features whose names agree up to a comma make one part."""
    totals: dict[Label, float] = defaultdict(float)
    for (name, kind), credit in zip(pipeline.labels, credits.tolist(), strict=True):
        totals[name.partition(",")[0], kind] += credit
    by_credit = sorted(zip(credits.tolist(), pipeline.sources, strict=False), key=lambda pair: pair[0])
    strongest = {(one.name.partition(",")[0], one.kind): one for _, one in by_credit if one.kind != "popularity"}
    traced = sorted(strongest, key=lambda label: -totals[label])[:SOURCES_TRACED]
    parts: list[Part] = []
    for label, amount in totals.items():
        causes = _causes(strongest[label], query, item) if label in traced and amount > 0 else []
        whole = sum(part.amount for part in causes)
        parts += [Part(*label, amount * part.amount / whole, part.item, part.shares) for part in causes]
        parts += [Part(*label, amount)] if amount and not causes else []
    return Explanation(tuple(parts))


def _causes(source: Source, query: Queries, item: int) -> list[Part]:
    """The user's items that count most in this source's score."""
    if np.isnan(source.score(query, np.array([item], np.int32))).any():
        return []
    parts = source.scorer.explain(source.asked(query), item).parts
    return sorted((part for part in parts if part.item >= 0 and part.amount > 0), key=lambda part: -part.amount)[
        :ITEMS_TRACED
    ]
