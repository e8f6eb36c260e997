"""Converts the manifest of format 1, which stored records under their class names, to format 2.

The names here are history: they stay as they are when classes are renamed.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from recblend.storage.fingerprint import DIGITS
from recblend.storage.objects import Entry

STORED_NAMES = {
    "Auto": "auto",
    "Catalogue": "catalogue",
    "Clock": "clock",
    "NumberBlock": "number-block",
    "TermBlock": "term-block",
    "VectorBlock": "vector-block",
    "StoreMark": "store-mark",
    "Dataset": "dataset",
    "Feedback": "feedback",
    "Histories": "histories",
    "Ids": "ids",
    "Cascade": "cascade",
    "CascadeScorer": "cascade-scorer",
    "Fusion": "fusion",
    "MetaLevel": "meta-level",
    "KindredUsers": "meta-level-scorer",
    "Mixed": "mixed",
    "MixedScorer": "mixed-scorer",
    "Switching": "switching",
    "SwitchingScorer": "switching-scorer",
    "TwoStep": "two-step",
    "TwoStepScorer": "two-step-scorer",
    "Weighted": "weighted",
    "WeightedScorer": "weighted-scorer",
    "Sparse": "sparse-matrix",
    "ALS": "als",
    "Factors": "als-scorer",
    "Bias": "bias",
    "Biases": "bias-scorer",
    "Content": "content",
    "Resemblance": "content-scorer",
    "Design": "content-design",
    "ContentRidge": "content-ridge",
    "ContentTastes": "content-ridge-scorer",
    "EASE": "ease",
    "HollowLinks": "links-without-diagonal",
    "FM": "fm",
    "Posterior": "fm-scorer",
    "ItemKNN": "item-knn",
    "ItemNeighbours": "item-knn-scorer",
    "MF": "mf",
    "Popular": "popular",
    "Trending": "trending",
    "Tally": "popular-scorer",
    "RP3": "rp3",
    "Sequence": "sequence",
    "SLIM": "slim",
    "SVD": "svd",
    "Projection": "svd-scorer",
    "Tastes": "mf-scorer",
    "Topics": "topics",
    "Mixture": "topics-scorer",
    "UserKNN": "user-knn",
    "UserNeighbours": "user-knn-scorer",
    "Recommender": "recommender",
    "SparseLinks": "sparse-links",
    "DenseLinks": "dense-links",
    "FactorLinks": "factor-links",
    "ChainLinks": "chain-links",
    "LinkScorer": "link-scorer",
    "Weighting": "weighting",
}
AUTO_SCORERS = "Ranking", "Habits"


class OldAuto(NamedTuple):
    """A trained `auto`, whose scoring code is gone."""

    position: int  # in the list of objects
    settings: int | None  # their position; None inside a user's own hybrid that keeps none
    repeats: dict[str, Any] | None  # the fields of what it knew of each item's repeats


def version_of(checksum: bytes) -> str:
    """Format 1 gave models no version."""
    return checksum.hex()[:DIGITS]


def converted(entries: list[Entry], checksum: bytes) -> list[Entry]:
    """Every object keeps its position. The parts of an old `auto` stay unknown, so they can never be built."""
    return [_converted(entry, checksum) for entry in entries]


def _converted(entry: Entry, checksum: bytes) -> Entry:
    if "record" not in entry:
        return entry
    name, fields = entry["record"], entry["fields"]
    if name not in STORED_NAMES:
        return {"class": name, "fields": fields}
    if name == "Recommender":
        fields = fields | {"version": version_of(checksum)}
    return {"record": STORED_NAMES[name], "fields": fields}


def old_autos(entries: list[Entry]) -> list[OldAuto]:
    """A hybrid's settings and its scorer hold their members in one order, so that order pairs them."""
    root = entries[-1]["fields"]
    scorers = _outermost(entries, root["scorer"], AUTO_SCORERS)
    settings = _outermost(entries, root["model"], ("Auto",))
    return [OldAuto(position, next(settings, None), _repeats_in(entries, position)) for position in scorers]


def _repeats_in(entries: list[Entry], position: int) -> dict[str, Any] | None:
    repeats = entries[position]["fields"].get("repeats")
    return repeats and entries[repeats["object"]]["fields"]


def _outermost(entries: list[Entry], value: Any, names: tuple[str, ...]) -> Iterator[int]:
    if isinstance(value, list):
        for one in value:
            yield from _outermost(entries, one, names)
    elif isinstance(value, dict):
        entry = entries[value["object"]]
        if entry.get("record") in names:
            yield value["object"]
            return
        fields = entry.get("fields", {})
        if entry.get("record") == "Mixed":  # It fits no member whose share is 0.
            fields = {"members": [one for one in fields["members"] if entries[one["object"]]["member"][1]]}
        yield from _outermost(entries, entry.get("member") or list(fields.values()), names)
