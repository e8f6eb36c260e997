"""Fills the kernel cache by doing on generated data what users do, so that no list of kernels has to be kept."""

import warnings
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any, get_args

import numpy as np
import polars as pl

from recblend.data.dataset import Dataset
from recblend.data.loading import load
from recblend.errors import DataError, LimitError, MissingExtraError, RecblendWarning, SettingError
from recblend.progress import track
from recblend.recommender import Recommender, train
from recblend.scoring.queries import Placement
from recblend.storage.names import MODELS
from recblend.workflows.evaluating import evaluate

TASTES = 8
START, SPAN = 1_600_000_000, 400 * 86_400
# Large data takes other paths: columns that need more than 16 bits, and events in several blocks.
LARGE = {"n_users": 3_000, "n_items": 90_000, "n_events": 300_000}
LARGE_MODELS = "auto", "item-knn", "rp3", "slim"  # Between them, they take all those paths.
BATCH = 40  # users, which is enough for the kernels that serve many at once

# What a model or a placement raises where the data does not suit it, as with a rating model and no ratings.
UNSUITED = DataError, LimitError, SettingError


def compile_all(models: Collection[str] = MODELS) -> None:
    """Trains each model on each kind of data, asks it everything, and evaluates."""
    with warnings.catch_warnings(action="ignore", category=RecblendWarning):
        small, large = list(_small_data_sets()), _large_data_set()
        jobs = [(data, model) for data in small for model in models]
        jobs += [(large, model) for model in models if model in LARGE_MODELS]
        for data, model in track(jobs, "Compiling"):
            try:
                rec = train(data, model)
            except (*UNSUITED, MissingExtraError):
                continue
            compile_answers(rec)
        for data in small:
            evaluate(data, "popular").table()


def compile_answers(rec: Recommender) -> None:
    """Makes every kind of request, for one user, a visitor and a batch, and takes in an event and an item."""
    users, items = rec.data.users.values[:BATCH].to_list(), rec.data.items.values[:3].to_list()
    batch = {"users": users}
    askers: list[dict[str, Any]] = [{"users": users[:1]}, batch, {"history": items}, {"history": []}]
    with warnings.catch_warnings(action="ignore", category=RecblendWarning):
        for who in askers:
            for placement in get_args(Placement):
                with suppress(*UNSUITED):
                    context = None if placement in ("for-you", "trending", "buy-again") else items[:1]
                    rec.recommend(placement=placement, context=context, explain=who is not batch, **who)
            rec.recommend(session=items, **who)
            rec.recommend(only=items, **who)
            rec.recommend(diversity=0.5, **who)
        rec.similar(items[0])
        rec.audience(items)
        with suppress(*UNSUITED):
            rec.predict([(user, items[0]) for user in users])
        with suppress(*UNSUITED):
            _updated(rec, users[0], items[0]).recommend(users[:1])


def _updated(rec: Recommender, user: object, item: object) -> Recommender:
    event = {"user": user, "item": item}
    if rec.data.feedback.has_ratings:
        event["rating"] = rec.data.feedback.plain_like
    new_item = -1 if isinstance(item, int) else "new item"
    return rec.update([event], items=[{"item": new_item}])


def _small_data_sets() -> Iterator[Dataset]:
    events, items, users = _tables(n_users=400, n_items=300, n_events=12_000)
    yield load(events.select("user", "item", "rating", "time"), items, users)
    yield load(events.select("user", "item", "time", "event", "basket", "session"), items)
    events, _, _ = _tables(n_users=120, n_items=800, n_events=16_000)  # long histories
    yield load(events.select("user", "item").unique(maintain_order=True))


def _large_data_set() -> Dataset:
    events, items, _ = _tables(**LARGE)
    return load(events.select("user", "item", "rating", "time"), items.select("item", "genre"))


def _tables(n_users: int, n_items: int, n_events: int) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """Events, items and users. Users mostly keep to the items of their taste, so that there is something to learn."""
    rng = np.random.default_rng(0)
    sitting = rng.integers(n_events // 4, size=n_events)
    user = sitting % n_users
    taste = np.where(rng.random(n_events) < 0.8, user, rng.integers(TASTES, size=n_events)) % TASTES
    item = (n_items // TASTES * rng.random(n_events) ** 2).astype(int) * TASTES + taste
    event = rng.choice(["view", "cart", "purchase"], n_events)
    events = pl.DataFrame(
        {
            "user": user,
            "item": item,
            "rating": rng.integers(1, 4, n_events) + 2 * (taste == user % TASTES),
            "time": START + rng.integers(SPAN, size=n_events)[sitting] + rng.integers(600, size=n_events),
            "event": event,
            "session": sitting,
        }
    ).with_columns(basket=pl.when(pl.col("event") == "purchase").then("session"))
    items = pl.select(item=pl.int_range(n_items)).with_columns(
        title=pl.format("volume {} of series{}", "item", pl.col("item") % (3 * TASTES)),
        genre=pl.format("genre{}", pl.col("item") % TASTES),
        price=pl.col("item") % 17 + 0.5,
    )
    users = pl.select(user=pl.int_range(n_users)).with_columns(region=pl.format("region{}", pl.col("user") % 4))
    return events, items, users
