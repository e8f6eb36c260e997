"""Small seeded data sets with tastes, order and content to learn."""

import numpy as np
import polars as pl

from recblend.data.catalogue import Catalogue, Facts
from recblend.data.dataset import Dataset
from recblend.data.feedback import Feedback
from recblend.data.histories import Histories
from recblend.data.ids import Ids

GENRES = ["Action", "Comedy", "Drama", "Horror"]
WORDS = [
    ["chase", "fist", "blast"],
    ["laugh", "prank", "wedding"],
    ["tears", "letter", "winter"],
    ["ghost", "crypt", "fog"],
]


def sample_frames(n_users=80, n_items=60, seed=0, ratings=True, times=True, most_events=24):
    """Events, items and users. Each user prefers one genre; the last three items have no events."""
    rng = np.random.default_rng(seed)
    genre, taste = np.arange(n_items) % 4, rng.integers(4, size=n_users)
    fame = rng.permutation(1 / np.sqrt(1 + np.arange(n_items))) * (np.arange(n_items) < n_items - 3)
    rows = []
    for user in range(n_users):
        chance = fame * np.where(genre == taste[user], 8, 1)
        chosen = rng.choice(n_items, rng.integers(1, most_events), replace=False, p=chance / chance.sum())
        moments = 1.6e9 + np.sort(rng.integers(400, size=len(chosen))) * 86_400
        stars = np.clip(
            np.round(np.where(genre[chosen] == taste[user], 4.4, 2.6) + rng.normal(0, 0.7, len(chosen))), 1, 5
        )
        rows += zip([user + 1] * len(chosen), (chosen + 101).tolist(), stars, moments.astype(int).tolist(), strict=True)
    events = pl.DataFrame(rows, schema=["user", "item", "rating", "timestamp"], orient="row")
    items = pl.DataFrame(
        {
            "item": np.arange(n_items) + 101,
            "title": [f"The {' '.join(rng.choice(WORDS[g], 2))} no{n} ({1980 + n % 40})" for n, g in enumerate(genre)],
            "genres": [GENRES[g] + ("|Family" if n % 7 == 0 else "") for n, g in enumerate(genre)],
        }
    )
    users = pl.DataFrame({"user": np.arange(n_users) + 1, "club": [f"{GENRES[t]} club" for t in taste]})
    return events.drop(*[name for name, kept in (("rating", ratings), ("timestamp", times)) if not kept]), items, users


def dataset_of(events, items=None, users=None):
    """From clean frames, without going through the reader."""
    user_ids = Ids.of(pl.concat([events["user"], *([] if users is None else [users["user"]])]))
    item_ids = Ids.of(pl.concat([events["item"], *([] if items is None else [items["item"]])]))
    rated = "rating" in events.columns
    values = events["rating"].to_numpy().astype(np.float32) if rated else np.ones(len(events), np.float32)
    times = events["timestamp"].to_numpy().astype(np.float64) if "timestamp" in events.columns else None
    shape = len(user_ids), len(item_ids)
    return Dataset(
        user_ids,
        item_ids,
        Histories.of_events(user_ids.find(events["user"]), item_ids.find(events["item"]), values, times, shape, rated),
        Feedback.of_ratings(values) if rated else Feedback(),
        Catalogue.of(item_ids, [] if items is None else [Facts(items["item"], items.drop("item"))]),
        Catalogue.of(user_ids, [] if users is None else [Facts(users["user"], users.drop("user"))]),
    )


def sample_dataset(**options):
    return dataset_of(*sample_frames(**options))
