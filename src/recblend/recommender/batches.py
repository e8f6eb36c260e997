"""Makes requests from the options of `recommend` and `audience`, in batches whose answers have a bounded size."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from recblend.arrays import Flags, Ints
from recblend.data.dataset import Dataset
from recblend.data.loading import AS_IT_COMES, Reading
from recblend.errors import SettingError
from recblend.memory import require_memory
from recblend.progress import track
from recblend.recommender.inputs import GivenItems, Users, ids_in, note, note_lost_zeros, note_unknown, users_of
from recblend.recommender.request import Context, Request, typed_like
from recblend.rules import Config, PlacementSpec, Rules
from recblend.rules.config import RULE_KEYS
from recblend.rules.diversity import POOL
from recblend.rules.eligibility import BoundRules, check_rules, references_of
from recblend.rules.rules import NO_RULES, listed
from recblend.scoring.topk import checked_k

ROWS_A_BATCH = 200_000
BYTES_A_ROW = 64
NO_CONFIG = Config()
OPTIONS = frozenset({"history", "session", "context", "placement", "config", "explain", "reading", *RULE_KEYS})

type Options = Mapping[str, Any]


class Batch(NamedTuple):
    """Brings its own histories, so it can be answered anywhere."""

    users: pl.Series
    requests: tuple[Request, ...]  # one for each placement of the page
    explain: bool
    names_placements: bool


class AudienceRequest(NamedTuple):
    ids: pl.Series
    items: Ints  # their positions; -1 for an unknown one
    k: int
    excluded_users: Ints | None
    include_seen: bool | None

    def take(self, span: slice) -> AudienceRequest:
        return self._replace(ids=self.ids[span], items=self.items[span])


def audience_request(
    data: Dataset,
    items: Any,
    k: int,
    *,
    exclude_users: Any = None,
    include_seen: bool | None = None,
    reading: Reading = AS_IT_COMES,
) -> AudienceRequest:
    ids = typed_like(ids_in(items, "item", reading).unique(maintain_order=True), data.items)
    positions = data.items.find(ids)
    note_unknown("item", ids, positions, "given the most active users", data.items)
    _require_rows(len(ids) * min(checked_k(k), data.n_users), "Lower k, or ask for fewer items at a time.")
    excluded = None if exclude_users is None else data.users.find(ids_in(exclude_users, "user", reading))
    return AudienceRequest(ids, positions, k, excluded, include_seen)


def batches(
    data: Dataset, users: Any, k: int | None, options: Options, *, fewest: int = 1, all_kept: bool = False
) -> Iterator[Batch]:
    """At least `fewest`, if there are users enough. `all_kept` says that all answers must fit in memory at once."""
    if unknown := options.keys() - OPTIONS:
        raise TypeError(f"recommend() got an unexpected keyword argument {min(unknown)!r}")
    k = None if k is None else checked_k(k)
    reading, explain = data.later_reading(options.get("reading", AS_IT_COMES)), options.get("explain", False)
    placements = _placements(data, options, reading)
    given = {
        name: GivenItems.read(source, reading)
        for name in ("context", "session")
        if (source := options.get(name)) is not None
    }
    who = users_of(data, users, options.get("history"), list(given.values()), reading)
    rows = {name: items.rows_for(data, who) for name, items in given.items()}
    _note_unknown_items(data, rows, placements)

    def batch(span: slice) -> Batch:
        some, own = who.take(span), {name: items.take(of_user[span]) for name, (items, of_user) in rows.items()}
        first = Request(placements[0], some.histories, some.positions, own.get("context"), k, events=some.events)
        first = first.with_session(data, own["session"].items) if "session" in own else first
        requests = first, *(replace(first, placement=placement) for placement in placements[1:])
        return Batch(some.ids, requests, explain, not isinstance(options.get("placement"), str | None))

    allowed = [_allowed_to_all(data, placement.rules) for placement in placements]
    if not all(flags is None or flags.any() for flags in allowed):
        note("No item passes the filters, so every list is empty.")
    if len(who) <= 1:
        return iter([batch(slice(0, 1))])
    lengths = []
    for placement, flags in zip(placements, allowed, strict=True):
        check_rules(placement.rules, data)  # before any output is written
        length = placement.length(k, rows["context"][0].given if "context" in rows else None)
        lengths.append(min(length, data.n_items if flags is None else int(np.count_nonzero(flags))))
    if all_kept:
        _require_rows(len(who) * sum(lengths), "Lower k, or use recommend_in_batches.")
    looks_deep = explain or any(placement.rules.reorders for placement in placements)
    size = ROWS_A_BATCH // max(sum(lengths), POOL if looks_deep else 1)
    return map(batch, _spans(who, min(max(size, 32), max(-(-len(who) // fewest), 256))))


def _require_rows(rows: int, advice: str) -> None:
    if rows > 10 * ROWS_A_BATCH:
        require_memory(BYTES_A_ROW * rows, f"A table of {rows:,} rows", advice)


def _spans(users: Users, size: int) -> Iterator[slice]:
    for start in track(range(0, len(users), size), "Recommending") if len(users) > size else [0]:
        yield slice(start, start + size)


def _placements(data: Dataset, options: Options, reading: Reading) -> list[PlacementSpec]:
    config = options.get("config") or NO_CONFIG
    config = config if isinstance(config, Config) else Config.read(config)
    names = listed(options.get("placement"))
    if not names or len(set(map(str, names))) < len(names):
        raise SettingError(f"placement is one name, or a list of different ones, not {options.get('placement')!r}.")
    rules = _rules(data, options, reading)
    return [config.placement(name, rules) for name in names]


def _rules(data: Dataset, options: Options, reading: Reading) -> Rules:
    given = {key: options[key] for key in RULE_KEYS if options.get(key) is not None}
    if not given:
        return NO_RULES
    if "only" in given:
        ids = ids_in(given["only"], "item", reading)
        note_unknown("item", ids, data.items.find(ids), "not listed", data.items)
        given["only"] = ids.to_list()
    if "exclude" in given:
        ids = ids_in(given["exclude"], "item", reading)
        note_lost_zeros(ids, data.items, "so not excluded")
        given["exclude"] = ids.to_list()
    rules = Rules.of(**given)
    if rules.pins:
        ids = pl.Series([item for item, _ in rules.pins])
        note_unknown("item", ids, data.items.find(ids), "not pinned", data.items)
    return rules


def _allowed_to_all(data: Dataset, rules: Rules) -> Flags | None:
    """None where there are no rules, or where they depend on the user or the page."""
    return None if rules is NO_RULES or references_of(rules) else BoundRules(rules, data).allowed(data.available)


def _note_unknown_items(
    data: Dataset, rows: Mapping[str, tuple[Context, Ints]], placements: list[PlacementSpec]
) -> None:
    for name, (items, _) in rows.items():
        is_kept = name == "context" and any(placement.kind == "rerank" for placement in placements)
        if items.unknown is not None:
            fate = "listed last" if is_kept else f"left out of the {name}"
            note_unknown("item", items.unknown, np.full(len(items.unknown), -1, np.int32), fate, data.items)
